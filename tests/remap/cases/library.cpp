// Built twice, with other names for SPACE, WIDGET and NUMBER. Its symbols use most of the Itanium grammar.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

namespace SPACE {
struct Left { virtual ~Left() = default; virtual int side() const { return 0; } };
struct Right { virtual ~Right() = default; virtual Right *self() { return this; } };
enum class Mode { fast, slow };

struct WIDGET : Left, virtual Right {
  std::string label;
  WIDGET *self() override { return this; }
  int size() const & noexcept { return 1; }
  bool operator<(const WIDGET &other) const { return label < other.label; }
  template <class T> explicit operator T *() const { return nullptr; }
};

template <class T, Mode M, int N> auto pick(T (&items)[N], int (T::*key)() const & noexcept) -> decltype((items[0].*key)() + N) {
  return (items[0].*key)();
}
template <class... T> auto count(T... items) -> decltype((sizeof(items) + ...)) { return sizeof...(items); }
static int measure(NUMBER, const WIDGET &, const WIDGET *, NUMBER *) { return 0; }

int use(std::vector<WIDGET> all, std::map<std::string, std::shared_ptr<WIDGET>> named) {
  static WIDGET pair[2];
  std::sort(all.begin(), all.end(), [](const auto &a, const auto &b) { return a < b; });
  named["a"] = std::make_shared<WIDGET>(all[0]);
  std::function<int(const WIDGET &)> size = [](const WIDGET &widget) { return widget.size(); };
  std::variant<Mode, WIDGET> either = all[0];
  std::visit([](auto &&) {}, either);
  auto both = std::make_tuple(all[0], Mode::fast);
  return pick<WIDGET, Mode::slow>(pair, &WIDGET::size) + count(pair[0], 1.0) + size(std::get<0>(both)) +
         measure({}, all[0], static_cast<WIDGET *>(all[0]), nullptr);
}
}
