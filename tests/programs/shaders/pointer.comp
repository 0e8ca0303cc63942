// Writes through a pointer that it is given as a 64-bit number.
#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(local_size_x = 64) in;
layout(buffer_reference) buffer Words { uint words[]; };
layout(push_constant) uniform Settings { uint64_t address; };

void main() {
    Words(address).words[gl_GlobalInvocationID.x] = gl_GlobalInvocationID.x;
}
