// Virtual calls, templates, destructors and exceptions, to step through.
#define REAL __attribute__((noinline))
volatile int sink;

struct Guard {
    int id;
    REAL ~Guard() {
        sink = id;
    }
};

struct Shape {
    virtual int area() const = 0;
};

struct Named {
    virtual int name() const = 0;
};

struct Square : Named, Shape {
    int side;
    Square(int side) : side(side) {}
    int name() const override { return 1; }
    REAL int area() const override {
        sink = side; // in area
        return side * side;
    }
};

template <class T> T twice(T x) {
    sink = 2;
    return x + x;
}

REAL void thrower(int x) {
    Guard guard{1};
    if (x > 0)
        throw x;
    sink = 0;
}

REAL void passer(int x) {
    Guard guard{2};
    thrower(x);
    sink = 1;
}

REAL int measure(const Shape *volatile shape) {
    int area = shape->area();
    return area + 1;
}

int main(int argc, char **) {
    Square square(argc + 2);
    sink = measure(&square);
    sink = twice(argc);
    sink = twice(1.5 * argc);
    auto add = [&](int x) {
        sink = x;
        return x + argc;
    };
    sink = add(4);
    try {
        passer(argc);
        sink = 5;
    } catch (int caught) {
        sink = caught; // caught
    }
    passer(0);
    return 0;
}
