// Adds up an array of two buffers, a texel buffer and an inline uniform block.
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Source { uint words[]; } sources[2];
layout(binding = 1) buffer Target { uint target[]; };
layout(binding = 2) uniform usamplerBuffer texels;
layout(binding = 3) uniform Inline { uvec4 extra; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    target[i] = sources[0].words[i] + 3 * sources[1].words[i] + 5 * texelFetch(texels, int(i)).x + extra[i % 4];
}
