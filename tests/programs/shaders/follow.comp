// Does what mix.comp does, between buffers whose addresses are nowhere in memory as they are.
#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint more_salt = 0;
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Job {
    uint source_high;
    uint salt;
    uint source_low;
    uint base_low;
    uint base_high;
    uint target_offset;
};
layout(push_constant) uniform Settings { Job job; };

void main() {
    uint i = gl_GlobalInvocationID.x, carry;
    uint target_low = uaddCarry(job.base_low, job.target_offset, carry);
    uint word = (Words(uvec2(job.source_low, job.source_high)).at[i] + job.salt + more_salt) * 0x9e3779b1u;
    Words(uvec2(target_low, job.base_high + carry)).at[i] = word ^ word >> 15;
}
