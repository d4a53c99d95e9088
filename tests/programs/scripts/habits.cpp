// What gdb's users reach for: operators, macros, layouts and ways of printing.
#include <cerrno>

#define LIMIT 4
#define BELOW -1
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define FIELD(object, name) (object).the_##name
#define TEXT(x) #x
#define SUM(first, ...) (first + add(__VA_ARGS__))
#define total total + 1

struct Vec {
    double x, y;
    bool operator==(const Vec &other) const { return x == other.x && y == other.y; }
    double operator[](int i) const { return i ? y : x; }
    double operator()(int k) const { return k * y; }
    Vec operator-() const { return {-x, -y}; }
    Vec operator-(const Vec &other) const { return {x - other.x, y - other.y}; }
};
Vec operator*(double k, const Vec &v) { return {k * v.x, k * v.y}; }
struct Other { int operator*(const Vec &) const { return 99; } };
struct Handle {
    Vec *target;
    Vec &operator*() const { return *target; }
    Vec *operator->() const { return target; }
};
struct Base { virtual ~Base() {} int id = 1; };
struct Extra { virtual ~Extra() {} int more = 2; };
struct Derived : Base, Extra { int own = 3; };
struct Unrelated : Base {} unrelated;
class Guarded : public Base, protected virtual Extra {
    int secret = 0;
public:
    static int made;
    Guarded(int) {}
    ~Guarded() {}
    virtual const char *name(long) const { return "guarded"; }
    static void reset() {}
protected:
    void hidden() {}
} guarded(1);
struct Inner { char tag; int the_count; };
struct Padded { char a; long b; Inner inner; unsigned low : 3, high : 6; short c; union { int i; char d; } either; char last; };

Padded padded{1, 2, {3, 40}};
int runs[12] = {7, 7, 7, 7, 1, 2};
char word[8] = "ab\0cd";
#undef total
int total = 10;
#define total total + 1

int add(int a, int b) { return a + b; }

int visit(Inner inner, int round) {
    int twice = 2 * round;
    return twice + inner.tag; // visiting
}

#undef LIMIT
#define LIMIT 5

int main() {
    Vec a{1, 2}, b{3, 5};
    Handle handle{&b};
    Derived derived;
    Base *base = &derived;
    errno = 0;
    for (int round = 0; round < 3; round++) visit(padded.inner, round);
    return (a == -b) + (2 * (a - b))[0] * a(0) + handle->x - (*handle).x + Other{} * a - 93 + base->id;
}
