// Writes each texel's index.
#version 450
layout(local_size_x = 64) in;
layout(binding = 0, r32ui) writeonly uniform uimageBuffer target;

void main() {
    imageStore(target, int(gl_GlobalInvocationID.x), uvec4(gl_GlobalInvocationID.x));
}
