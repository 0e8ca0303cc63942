// One of a thousand tiles of four pixels square, by its instance. The last eight lie on the first eight.
#version 450
layout(location = 0) in vec2 corner;
layout(location = 0) flat out float number;

void main() {
    uint tile = gl_InstanceIndex % 1000, place = tile % 992;
    gl_Position = vec4((vec2(place % 32, place / 32) + corner) / 16 - 1, (tile + 1) / 1024.0, 1);
    number = tile + 0.125;
}
