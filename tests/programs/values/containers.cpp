// Containers large enough to have several blocks and levels, for both C++ libraries.
#include <array>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

int main() {
    std::vector<int> numbers{1, 2, 3};
    auto second = numbers.begin() + 1;
    std::vector<bool> flags{true, false};
    std::string text = "a string too long to be stored inline", brief = "hi";
    std::wstring wide = L"wide";
    std::string_view view = brief;
    std::array<float, 2> array{0.5f, -1};
    std::span<int> span(numbers);
    std::optional<int> some = 5, none;
    auto unique = std::make_unique<int>(8);
    std::shared_ptr<int> shared = std::make_shared<int>(9), copy = shared, unset;
    std::map<std::string, long double> map{{"one", 1}, {"two", 2}};
    std::map<char, short> small{{'a', 1}, {'b', 2}};
    std::unordered_map<int, std::string> hashed{{3, "three"}};
    std::set<int> set;
    std::list<int> list{4, 5};
    std::deque<int> deque;
    for (int i = 0; i < 3000; i++) deque.push_front(i), set.insert(i * 7 % 3000);
    std::queue<int> queue({6, 7});
    std::tuple<int, std::string, double> tuple{1, "two", 3.5};
    std::variant<int, double> variant = 2.5;
    auto in_map = map.find("two");
    auto in_hashed = hashed.begin();
    auto in_list = list.begin();
    return 0; // ready
}
