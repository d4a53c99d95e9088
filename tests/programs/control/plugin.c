// A library that events.c loads and unloads.
int plugged(int round) {
    return round + 10;
}
