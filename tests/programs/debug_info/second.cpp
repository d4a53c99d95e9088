namespace {
struct Own {
    long wide = 8;
} own;
} // namespace

void prepare();
int first();

int main() {
    own.wide++;
    prepare();
    return first() == own.wide;
}
