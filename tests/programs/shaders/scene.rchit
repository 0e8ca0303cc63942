// A hit has the colour of this shader, plus a word of its record's data.
#version 460
#extension GL_EXT_ray_tracing : require
layout(constant_id = 0) const uint tint = 0;
layout(shaderRecordEXT, std430) buffer Record { uint data[8]; };
layout(location = 0) rayPayloadInEXT uint color;

void main() {
    color = tint + data[gl_LaunchIDEXT.x % 8];
}
