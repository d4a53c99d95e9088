// Prints expressions with the values that the compiler gives them.
#include <iostream>
#include <string>
#define SHOW(...) std::cout << std::boolalpha << #__VA_ARGS__ " => " << (__VA_ARGS__) << "\n"

struct A { int x = 1, both = 1; virtual int first() { return 10; } };
struct B {
    int y = 2, both = 2;
    virtual int h(int) { return 1; }
    virtual int h(double) { return 2; }
    int plain(int) { return 3; }
};
struct C : A, B {
    int x = 3;
    int h(int) override { return 100 + x; }
    using B::plain;
    int plain(const char *) { return 4; }
    static int shared(int n) { return n + 1; }
};
struct D : C {};
struct Top { int w = 1; int who() { return 1; } };
struct Left : virtual Top {};
struct Right : virtual Top { int w = 2; int who() { return 2; } };
struct Diamond : Left, Right {};
struct K { int g() { return 1; } int g() const { return 2; } int unused(int) { return 1; } int unused(double) { return 2; } };
struct Holder { K k; };
enum Plain { One = 1 };

int pick(int) { return 1; }
int pick(double) { return 2; }
int pick(long) { return 3; }
int pick(long long) { return 4; }
int pick(const char *) { return 5; }
int pick(char) { return 6; }
int pick(bool) { return 7; }
int pick(A *) { return 8; }
int pick(void *) { return 9; }
int near(A &) { return 1; }
int near(C &) { return 2; }
int constant(const int *) { return 1; }
int constant(int *) { return 2; }
int moved(int &) { return 1; }
int moved(int &&) { return 2; }
int moved(const int &) { return 3; }
int tie(int, double) { return 1; }
int tie(double, int) { return 2; }

int W = 55, L = 56, value = 1;
namespace other { int value = 6; }
void visit(B *base, C *whole, int turn) {
    using other::value;
    value += turn > 0; // in visit
}
template <int L> struct Row {
    template <int W, class T> int at(T) {
        return W + L; // in template
    }
};

int main() {
    using other::value;
    C c; D d; Diamond diamond; K k; const K fixed; const Holder holder{};
    B *base = &c, *no_base = nullptr; C *no_whole = nullptr;
    int i = 5; const int limit = i; short small = 1;
    std::u16string smile = u"a😀";
    typedef int Lanes __attribute__((vector_size(16)));
    Lanes lanes = {-4, 7, 0, 9};
    const wchar_t wide[] = L"wé", *to_wide = wide;
    i = 5; // ready
    SHOW(base == &c); SHOW(&c != base); SHOW(no_base == no_whole);
    SHOW((long) reinterpret_cast<B *>(&c) - (long) &c); SHOW((long) static_cast<B *>(&c) - (long) &c);
    SHOW(pick(1)); SHOW(pick(1.f)); SHOW(pick(1l)); SHOW(pick(1ll)); SHOW(pick("a")); SHOW(pick('a'));
    SHOW(pick(i > 1)); SHOW(pick(&c)); SHOW(pick(&i)); SHOW(pick(small)); SHOW(pick(One)); SHOW(near(d));
    SHOW(constant(&i)); SHOW(constant(&limit)); SHOW(moved(i)); SHOW(moved(3)); SHOW(moved(limit));
    SHOW(k.g()); SHOW(fixed.g()); SHOW(holder.k.g()); SHOW(k.unused(1.5));
    SHOW(base->h(1)); SHOW(base->h(1.5)); SHOW(c.h(1)); SHOW(c.C::h(1.5)); SHOW(base->B::h(1)); SHOW(c.first());
    SHOW(c.plain(1)); SHOW(c.plain("a")); SHOW(c.shared(1));
    SHOW(diamond.w); SHOW(diamond.who()); SHOW(diamond.Top::w); SHOW(c.x); SHOW(c.A::x); SHOW(c.B::both);
    SHOW(((lanes > 0) & lanes)[1]); SHOW((lanes & (lanes > 0))[0]);
    SHOW((((lanes > 7) & lanes) | (~(lanes > 7) & -lanes))[1]);
    SHOW(true and not false); SHOW(i < 0 or i not_eq 5); SHOW(int(2.5) * 2); SHOW(1'000 + 0xf'f);
    SHOW(wide[1] == L'é'); SHOW(sizeof(u'a'));
    SHOW(value); SHOW(::value);
    Row<4>().at<8>(1.0);
    for (int turn = 0; turn < 2000; turn++) visit(&c, &c, turn);
}
