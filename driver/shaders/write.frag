#version 450
#extension GL_GOOGLE_include_directive : require
#include "samples.glsl"

layout(binding = 0) readonly buffer Staging { uint data[]; };
#if !defined(DEPTH) && !defined(STENCIL)
layout(location = 0) out TEXEL color;
#endif

void main() {
    uint at = place(uvec2(gl_FragCoord.xy));
    gl_SampleMask[0] = 1 << sample_index;
#if defined(DEPTH)
    gl_FragDepth = uintBitsToFloat(data[at]);
#elif defined(STENCIL)
    // A shader cannot write a stencil value, so each bit is set by a draw of its own.
    if ((data[at] & stencil_bit) != stencil_bit) {
        discard;
    }
#else
    color = FROM_BITS(uvec4(data[at], data[at + 1], data[at + 2], data[at + 3]));
#endif
}
