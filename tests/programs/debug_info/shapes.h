// Shared by both units, and valid as C and as C++, so that dwz and type units have work to do.
#ifdef __cplusplus
namespace geometry {
#endif

enum colour { RED, GREEN = 5, BLUE };

struct point {
    int x;
    int y;
};

struct rectangle {
    struct point corner;
    long width;
    long height;
    enum colour colour;
    double weights[2];
#ifdef __cplusplus
    static const int sides = 4;
    long perimeter() const;
#endif
};

typedef unsigned short serial_number;

extern volatile long observed;

void observe(long value);
long measure(struct rectangle *shape, int factor);

static inline __attribute__((always_inline)) long stretched(long length, int factor) {
    long product = length * factor;
    observe(product); // in stretched
    return product + factor;
}

#ifdef __cplusplus
}
using namespace geometry;
#define MEMBER(name) geometry::name
#else
#define MEMBER(name) name
#endif
