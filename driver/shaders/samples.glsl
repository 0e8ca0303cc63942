// Rows of one sample of an image, side by side in a buffer from word `start` on, with `words` words for each texel.
layout(push_constant) uniform Piece {
    uint start;
    uint width;
    uint first_row;
    uint sample_index;
    uint words;
    uint stencil_bit;
};

#if defined(FLOAT)
#define TEXEL vec4
#define IMAGE texture2DMSArray
#define TO_BITS floatBitsToUint
#define FROM_BITS uintBitsToFloat
#elif defined(SINT)
#define TEXEL ivec4
#define IMAGE itexture2DMSArray
#define TO_BITS uvec4
#define FROM_BITS ivec4
#else
#define TEXEL uvec4
#define IMAGE utexture2DMSArray
#define TO_BITS uvec4
#define FROM_BITS uvec4
#endif

uint place(uvec2 texel) {
    return start + ((texel.y - first_row) * width + texel.x) * words;
}
