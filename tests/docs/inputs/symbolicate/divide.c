static int share(int total, int parts) { return total / parts; }

__attribute__((export_name("per_player"))) int per_player(int coins, int players) {
  return share(coins, players) + 1;
}
