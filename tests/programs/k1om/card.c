/* A stand-in for a Knights Corner program: no compiler for the card is at hand, but its integer
   code is x86-64's. CODE is the bytes of one instruction. The program is never run. */
#define TEXT(...) #__VA_ARGS__
#define BYTES(...) ".byte " TEXT(__VA_ARGS__)

void tone_map(const int *table);

#ifndef ONLY_MAIN
void tone_map(const int *table) { /* the site */ __asm__(".globl site\nsite: " BYTES(CODE)); }
#endif

#ifndef ONLY_LIBRARY
int lut[1024] __attribute__((aligned(4096))) = {5000, 5001, 5002, 5003};

int main(void) {
    tone_map(lut); /* the call */
    __asm__ volatile(".globl after_call\nafter_call:");
    return 0;
}
#endif
