// A little of everything for the panes: variables, calls, input, output and waiting.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct point { int x, y; };
struct shape { const char *name; struct point corners[2]; int many[150]; };

int calls;

int area(struct shape *shape) {
    int width = shape->corners[1].x - shape->corners[0].x; // first line of area
    int height = shape->corners[1].y - shape->corners[0].y;
    return ++calls, width * height; // last line of area
}

void converse(void) {
    char name[64];
    printf("\033[2J\033]0;title\a\033[?1049l\033[31mname? \033[m");
    fflush(stdout);
    if (fgets(name, sizeof name, stdin)) printf("hello, %s", name);
    for (int i = 0; i < 100; i++) printf("row %d;\n", i);
}

int main(int argc, char **argv) {
    struct shape box = {"box\033[2J", {{1, 2}, {4, 8}}};
    const char *mode = argc > 1 ? argv[1] : "";
    int total = 0; // start of the sum
    for (int i = 0; i < 3; i++)
        total += area(&box); // the call
    if (!strcmp(mode, "converse")) converse();
    while (!strcmp(mode, "flood")) puts("flooding the terminal with line after line of output");
    while (!strcmp(mode, "wait")) puts("waiting"), pause();
    return total; // the end
}
