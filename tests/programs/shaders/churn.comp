// A long stretch of arithmetic that depends on a specialization constant, so that each pipeline is compiled afresh.
#version 450
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint VARIANT = 1;
layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) buffer Target { uint target[]; };

#define STEP a = (a ^ b >> 7) * (VARIANT | 1); b += (a & 1) != 0 ? source[a & 1023] : a << 3;
#define FOUR(x) x x x x

void main() {
    uint a = gl_GlobalInvocationID.x, b = VARIANT;
    FOUR(FOUR(FOUR(STEP STEP)))
    target[gl_GlobalInvocationID.x] = a ^ b;
}
