#define KEEP __attribute__((noinline))
volatile int sink;

namespace geometry {
struct Grid {
    int cells;
    KEEP explicit Grid(int n) : cells(n) {
        sink = n;
    }
    KEEP ~Grid() {
        sink = cells;
    }
    KEEP int area() const;
    KEEP bool operator<(const Grid &other) const {
        return cells < other.cells + sink;
    }
    __attribute__((always_inline)) int peek() const {
        sink = cells;
        return sink;
    }
};

int Grid::area() const {
    return cells * peek();
}

template <class T> KEEP T largest(T a, T b) {
    sink = 3;
    return a > b ? a : b;
}
} // namespace geometry

KEEP int area(int side) {
    return side * sink;
}

KEEP int area(const char *name, unsigned long index) {
    return name[index] + sink;
}

namespace {
KEEP int hidden(int x) {
    return x + sink;
}
} // namespace

int main(int argc, char **argv) {
    geometry::Grid a(argc), b(sink);
    sink = a.area() + area(argc) + area(argv[0], sink);
    sink = (a < b) + b.peek() + hidden(argc);
    sink = geometry::largest<int>(argc, sink) + geometry::largest<double>(argc, sink);
    return 0;
}
