// Writes each word's index through a device address, with no descriptor.
#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 64) in;
layout(buffer_reference) buffer Words { uint words[]; };
layout(push_constant) uniform Settings { Words target; };

void main() {
    target.words[gl_GlobalInvocationID.x] = gl_GlobalInvocationID.x;
}
