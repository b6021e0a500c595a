namespace shop {
struct Till {
    long total = 0;
    void charge(int cents);
    void charge(long cents);
    void refund(int cents);
};

void Till::charge(int cents) { total += cents; }
void Till::charge(long cents) { total += cents; }
void Till::refund(int cents) { total -= cents; }
} // namespace shop

int main() {
    shop::Till till;
    till.charge(250);
    return till.total != 250;
}
