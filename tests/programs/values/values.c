// One of each kind of C value, and functions to call.
#include <complex.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum colour { RED, GREEN = 5, BLUE };
enum access { READ = 1, WRITE = 2, RUN = 4 };
struct point { int x, y; };
struct bits { unsigned low : 3; int negative : 5; unsigned long wide : 40; };
struct mixed { double weight; long count; };
struct big { long parts[5]; };
struct node { struct node *next; const char *name; union { int whole; float real; }; };
typedef struct point point;

long mem_table[32], *mem_ptr = &mem_table[17];
int grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
int million[1000000];
char word[8] = "lane";
enum colour colour = BLUE;
enum access access_mode = READ | RUN;
struct bits bits = {5, -3, 1ul << 39};
struct node ring = {&ring, "ring", {.whole = 7}};
long double precise = 1.1L;
double complex turn = 1.5 + 2 * I;
__int128 huge = -((__int128)1 << 100);
bool truth = true;
__thread int own = 41;
static unsigned char byte = 200;

#define KEPT __attribute__((noinline, used))
KEPT int add(int a, int b) { return a + b; }
KEPT double scale(float by, double x) { return by * x; }
KEPT long double halve(long double x) { return x / 2; }
KEPT struct mixed mix(struct point p) { return (struct mixed){p.x / 2.0, p.y}; }
KEPT struct big grow(struct big b, char more) { b.parts[4] += more; return b; }
KEPT long eight(long a, long b, long c, long d, long e, long f, short g, long h) { return a + b + c + d + e + f + 100 * g + 1000 * h; }
KEPT int peek(int *p) { return *p; }
KEPT double sum(int count, ...) {
    va_list more;
    double total = 0;
    va_start(more, count);
    while (count--) total += va_arg(more, double);
    va_end(more);
    return total;
}
int (*operation)(int, int) = add;

KEPT void look(void *anything) { __asm__ volatile("" : : "r"(anything) : "memory"); }

KEPT int inner(int count, const char *label, point where) {
    int squares[count];
    static int calls;
    struct big big = {{1, 2, 3, 4, 5}};
    for (int i = 0; i < count; i++) squares[i] = i * i;
    calls++, own++, errno = ENOENT;
    look(&big), look(&calls), look(&byte);
    look(squares); // inside
    return squares[count - 1] + where.x + strlen(label);
}

int main(int argc, char **argv) {
    for (int i = 0; i < 1000000; i++) million[i] = i;
    point origin = {argc + 2, -4};
    int result = inner(argc + 3, "label", origin);
    struct mixed mixed = mix(origin);
    printf("%d %g %Lg\n", result, mixed.weight + scale(argc, 2), halve(argc));
    return argv == NULL;
}
