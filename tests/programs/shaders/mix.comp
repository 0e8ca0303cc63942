// Scrambles the source into the target. With keep set, what the target held counts too.
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) buffer Target { uint target[]; };
layout(push_constant) uniform Settings { uint keep; uint salt; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    uint word = ((keep != 0 ? target[i] : 0) + source[i] + salt) * 0x9e3779b1u;
    target[i] = word ^ word >> 15;
}
