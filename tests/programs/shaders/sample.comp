// Reads through a descriptor of each kind. It samples half a picture to the right, so that the sampler matters.
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) uniform texture2D picture;
layout(binding = 1) uniform sampler wrapping;
layout(binding = 2, rgba8) readonly uniform image2D stored;
layout(binding = 3) uniform usamplerBuffer texels;
layout(binding = 4) buffer Target { uint target[]; };
layout(binding = 5) uniform sampler2D combined;

void main() {
    int i = int(gl_GlobalInvocationID.x);
    ivec2 pixel = ivec2(i % 128, i / 128);
    vec2 place = (pixel + vec2(64.5, 0.5)) / 128;
    target[i] = packUnorm4x8(textureLod(sampler2D(picture, wrapping), place, 0))
        + 3 * packUnorm4x8(imageLoad(stored, pixel))
        + 5 * texelFetch(texels, i).x
        + 7 * packUnorm4x8(textureLod(combined, place, 0));
}
