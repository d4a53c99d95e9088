// Containers large enough to have several blocks and levels, for both C++ libraries.
#include <array>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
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
    return 0; // ready
}
