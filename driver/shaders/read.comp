#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_samplerless_texture_functions : require
#include "samples.glsl"

layout(local_size_x = 64) in;
layout(binding = 0) writeonly buffer Staging { uint data[]; };
layout(binding = 1) uniform IMAGE image;

void main() {
    uvec2 texel = gl_GlobalInvocationID.xy + uvec2(0, first_row);
    if (texel.x < width) {
        uvec4 bits = TO_BITS(texelFetch(image, ivec3(texel, 0), int(sample_index)));
        for (uint word = 0; word < words; word++) {
            data[place(texel) + word] = bits[word];
        }
    }
}
