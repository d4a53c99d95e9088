// Classes and containers.
#include <array>
#include <deque>
#include <experimental/simd>
#include <immintrin.h>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace geometry {
struct Named { const char *name = "shape"; };
struct Shape {
    int id = 1;
    static int made;
    virtual ~Shape() {}
    virtual double area() const { return 0; }
};
int Shape::made = 3;
struct Square : Named, Shape {
    double side = 1.5;
    double area() const override {
        return side * side; // in area
    }
};
enum class Axis { X, Y };
template <class T> struct Pair { T first, second; };
int twice(int x) { return 2 * x; }
double twice(double x) { return 2.5 * x; }
void bump(int &x) { x++; }
}
struct Wrapped { __m128 lanes; };

void look(...) {}

int main() {
    using namespace geometry;
    Square square;
    Shape *shape = &square;
    int count = 4, &same = count;
    Axis axis = Axis::Y;
    Pair<short> pair{1, 2};
    std::vector<int> numbers{1, 2, 3};
    std::vector<bool> flags{true, false};
    std::string text = "a string too long to be stored inline", brief = "hi";
    std::vector<std::string> names{"a", "b"};
    std::array<float, 2> array{0.5f, -1};
    std::span<int> span(numbers);
    std::optional<int> some = 5, none;
    auto unique = std::make_unique<Pair<int>>(Pair<int>{7, 8});
    auto shared = std::make_shared<int>(9);
    std::map<std::string, int> map{{"one", 1}, {"two", 2}};
    std::unordered_map<int, double> hashed{{3, 0.25}};
    std::set<int> set{3, 1, 2};
    std::list<int> list{4, 5};
    std::deque<int> deque{6, 7};
    Wrapped wrapped{_mm_set_ps(4, 3, 2, 1)};
    std::experimental::native_simd<float> simd([](int i) { return i / 2.0f; });
    look(&same, &axis, &pair, &wrapped, &simd, &span, &some, &none, &array);
    return shape->area() < 0; // ready
}
