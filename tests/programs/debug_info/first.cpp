// second.cpp has a type and a variable of the same names.
namespace {
struct Own {
    int narrow = 3;
} own;
} // namespace

thread_local long padding = 1;
thread_local int per_thread = 11;
int never_used = 4;

void prepare() { per_thread += padding++; }

int first() { return own.narrow++ + per_thread; }
