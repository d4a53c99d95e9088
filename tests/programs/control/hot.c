// Hot code for conditions that run inside the program. The first argument picks a scene, and the
// second is its number of turns.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

struct node { long key; struct node *next; } last = {7}, first = {3, &last};
volatile long sink, turns, limit = -1;
volatile sig_atomic_t ticks, is_done;
__thread long own;

__attribute__((noinline)) void visit(long x, struct node *node) {
    sink = x + (long) node;
}

__attribute__((noinline)) void *loop(void *unused) {
    for (long i = 0; i < turns; i++) {
        sink += i; // in loop
        own = i;
        visit(i, i == turns - 5 ? &last : &first);
    }
    return unused;
}

// Each `at_` label is a site with another kind of instruction. Flags, the red zone, MXCSR and the
// registers that a stub uses are live across them all, and `spoiled` counts any that changed.
long spoiled, cell;
void sites(long turns);
extern char at_load[], at_divide[];
long load(long *from), divide(long by);
asm(".intel_syntax noprefix\n.text\n"
    "leaf: ret\n"
    ".type sites, @function\n"
    "sites: push rbx\n mov rbx, rdi\n"
    "again: mov qword ptr [rsp-128], rbx\n mov dword ptr [rsp-64], 0x7e00\n ldmxcsr [rsp-64]\n"
    "lea rax, [rbx+1]\n lea rcx, [rbx+2]\n lea rdx, [rbx+3]\n lea rsi, leaf[rip]\n"
    "movq xmm0, rax\n movq xmm1, rcx\n punpcklqdq xmm0, xmm1\n stc\n"
    "at_one: push rbx\n"
    "at_pop: pop r8\n mov r9d, r8d\n mov r9d, r8d\n"
    "at_three: mov r9, r8\n"
    "entered: lea r8, [r8+1]\n mov r9d, r8d\n"
    "at_relative: mov cell[rip], rbx\n"
    "at_branch: jnc spoil\n mov r9d, r8d\n"
    "at_call: call leaf\n"
    "at_indirect: call rsi\n mov r9d, r8d\n jnc spoil\n"
    // Once a turn, this comes back into the bytes that the jump at at_three spans.
    "sub r8, rbx\n cmp r8, 1\n jne check\n lea r8, [rbx+1]\n stc\n jmp entered\n"
    "check: cmp [rsp-128], rbx\n jne spoil\n cmp cell[rip], rbx\n jne spoil\n"
    "stmxcsr [rsp-64]\n cmp dword ptr [rsp-64], 0x7e00\n jne spoil\n"
    "movq r8, xmm0\n cmp r8, rax\n jne spoil\n psrldq xmm0, 8\n movq r8, xmm0\n cmp r8, rcx\n jne spoil\n"
    "movq r8, xmm1\n cmp r8, rcx\n jne spoil\n"
    "sub rdx, rcx\n sub rcx, rax\n sub rax, rbx\n imul rax, rcx\n imul rax, rdx\n cmp rax, 1\n je next\n"
    "spoil: inc qword ptr spoiled[rip]\n"
    "next: dec rbx\n jnz again\n"
    "mov dword ptr [rsp-64], 0x1f80\n ldmxcsr [rsp-64]\n pop rbx\n ret\n"
    "load:\nat_load: mov rax, [rdi]\n mov r9d, r8d\n ret\n"
    "divide: mov eax, 1\n cqo\nat_divide: idiv rdi\n mov r9d, r8d\n ret\n"
    ".att_syntax");

// A signal must never find the thread outside the program's own code.
static void on_tick(int signal, siginfo_t *info, void *context) {
    extern char __executable_start[], etext[];
    char *pc = (char *) ((ucontext_t *) context)->uc_mcontext.gregs[REG_RIP];
    spoiled += ticks && (pc < __executable_start || pc >= etext);
}

static void on_fault(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *) context)->uc_mcontext.gregs;
    char *pc = (char *) registers[REG_RIP];
    printf("handler: %s\n", pc == at_load ? "load" : pc == at_divide && info->si_addr == pc ? "divide" : "?");
    registers[REG_RIP] += 3;
}

static void *spin(void *unused) {
    while (!is_done)
        visit(0, &first);
    return unused;
}

static void in_threads(int count, void *work(void *)) {
    pthread_t threads[count];
    for (int t = 0; t < count; t++)
        pthread_create(&threads[t], NULL, work, NULL);
    // Each line of input asks for a million hits. From a `t` on, `x == limit` is true at each.
    if (work == spin) {
        puts("ready");
        for (char line[9]; fgets(line, sizeof line, stdin) && *line != 'q';) {
            limit = *line == 't' ? 0 : limit;
            for (long i = 0; i < 1000000; i++)
                visit(0, &first);
            puts("spun");
        }
        is_done = 1;
    }
    for (int t = 0; t < count; t++)
        pthread_join(threads[t], NULL);
}

int main(int argc, char **argv) {
    const char *scene = argv[1];
    turns = atol(argv[2]);
    setlinebuf(stdout);
    if (!strcmp(scene, "loop"))
        loop(NULL);
    if (!strcmp(scene, "threads"))
        in_threads(8, loop);
    if (!strcmp(scene, "fork")) {
        loop(NULL);
        int child = fork(), status;
        loop(NULL);
        if (!child)
            _exit(0);
        wait(&status);
        spoiled = status + system("true");
        loop(NULL);
    }
    if (!strcmp(scene, "sites")) {
        sigaction(SIGALRM, &(struct sigaction) {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO}, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval) {{0, 1000}, {0, 1000}}, NULL);
        ticks = 1;
        sites(turns);
        ticks = 0;
    }
    if (!strcmp(scene, "faults")) {
        struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
        sigaction(SIGSEGV, &action, NULL);
        sigaction(SIGFPE, &action, NULL);
        for (long i = turns; i >= 0; i--) {
            load(i ? &cell : NULL);
            divide(i);
        }
    }
    if (!strcmp(scene, "blocked")) {
        struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
        sigset_t blocked;
        sigfillset(&blocked);
        sigaction(SIGSEGV, &action, NULL);
        sigprocmask(SIG_SETMASK, &blocked, NULL);
        loop(NULL);
        sigprocmask(SIG_SETMASK, &action.sa_mask, &blocked);
        spoiled = !sigismember(&blocked, SIGSEGV);
        load(NULL);
    }
    if (!strcmp(scene, "spin"))
        in_threads(2, spin);
    printf("spoiled %ld\n", spoiled);
    return 0;
}
