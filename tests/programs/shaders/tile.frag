// A colour from push constants, a uniform buffer and a texture, and beside it a float that no byte could hold.
#version 450
#extension GL_EXT_samplerless_texture_functions : require
layout(push_constant) uniform Pushed { uint color; };
layout(binding = 0) uniform Settings { uint bias; };
layout(binding = 1) uniform texture2D white;
layout(location = 0) flat in float number;
layout(location = 0) out vec4 painted;
layout(location = 1) out float numbered;

void main() {
    painted = unpackUnorm4x8(color + bias) * texelFetch(white, ivec2(0), 0);
    numbered = number;
}
