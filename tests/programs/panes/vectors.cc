// Vector variables in unoptimised code, long arrays, and long names.
#include <list>
#include <math.h>
#include <vector>
#include <xmmintrin.h>

namespace signals::filters {
float blend(const std::vector<float> &samples, const std::list<int> &steps, int count) {
    __m128 low = _mm_loadu_ps(&samples[0]); // first line of blend
    __m128 sum = _mm_add_ps(low, low);
    count++;
    sum[1] = 2.5f;
    return steps.size() + sum[0]; // last line of blend
}
}

int main() {
    std::vector<float> samples(1000000);
    for (int i = 0; i < 1000000; i++) samples[i] = i + 1;
    samples[900000] = NAN;
    std::list<int> steps;
    for (int i = 0; i < 150; i++) steps.push_back(3 * i);
    return signals::filters::blend(samples, steps, 0) < 0;
}
