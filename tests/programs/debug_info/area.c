#include "shapes.h"

static serial_number measurements = 40;
struct point far_corner = {-3, 9};

__attribute__((noinline)) long MEMBER(measure)(struct rectangle *shape, int factor) {
    measurements += factor;
    long wide = stretched(shape->width, factor);
    observe(wide + far_corner.x++ + far_corner.y++); // in measure
#ifdef __cplusplus
    wide += shape->perimeter();
#endif
    return wide * shape->height + measurements;
}

#ifdef __cplusplus
__attribute__((noinline)) long rectangle::perimeter() const {
    observe(width);
    return sides * (width + height) / 2;
}
#endif
