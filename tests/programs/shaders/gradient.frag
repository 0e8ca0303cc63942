// Red and green are the pixel's place, and blue is a constant.
#version 450
layout(constant_id = 0) const uint blue = 0;
layout(location = 0) out vec4 color;

void main() {
    color = vec4(floor(gl_FragCoord.xy), blue, 255) / 255;
}
