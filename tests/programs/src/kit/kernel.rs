//! Compute pipelines, and the one that most programs use: `mix.comp`.

use super::{Buffer, Gpu, WORDS};
use ash::vk::{self, DescriptorType, ShaderStageFlags};

/// What `mix.comp` makes of these words.
pub fn mixed(words: &[u32], salt: u32) -> Vec<u32> {
    let mix = |word: u32| word.wrapping_add(salt).wrapping_mul(0x9e37_79b1);
    words.iter().map(|&word| mix(word) ^ mix(word) >> 15).collect()
}

#[derive(Clone, Copy)]
pub struct Kernel {
    pub set_layout: vk::DescriptorSetLayout,
    pub layout: vk::PipelineLayout,
    pub module: vk::ShaderModule,
    pub pipeline: vk::Pipeline,
}

impl Kernel {
    pub const GROUPS: u32 = WORDS as u32 / 64;
    pub const CONSTANTS: [vk::PushConstantRange; 1] =
        [vk::PushConstantRange { stage_flags: ShaderStageFlags::COMPUTE, offset: 0, size: 8 }];

    pub fn binding<'a>(number: u32, kind: DescriptorType, count: u32) -> vk::DescriptorSetLayoutBinding<'a> {
        let binding = vk::DescriptorSetLayoutBinding::default().binding(number).descriptor_type(kind);
        binding.descriptor_count(count).stage_flags(ShaderStageFlags::COMPUTE)
    }

    pub fn mix_bindings<'a>() -> [vk::DescriptorSetLayoutBinding<'a>; 2] {
        [0, 1].map(|number| Self::binding(number, DescriptorType::STORAGE_BUFFER, 1))
    }

    pub unsafe fn new(gpu: &Gpu, code: &[u32], set: &vk::DescriptorSetLayoutCreateInfo) -> Self {
        let set_layouts = [gpu.own(gpu.create_descriptor_set_layout(set, None))];
        let layout = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts);
        let layout = gpu.own(gpu.create_pipeline_layout(&layout.push_constant_ranges(&Self::CONSTANTS), None));
        let kernel =
            Self { set_layout: set_layouts[0], layout, module: gpu.shader(code), pipeline: vk::Pipeline::null() };
        let made = gpu.create_compute_pipelines(vk::PipelineCache::null(), &[kernel.pipeline_info()], None);
        Self { pipeline: gpu.own(Ok(made.unwrap()[0])), ..kernel }
    }

    pub unsafe fn mix(gpu: &Gpu) -> Self {
        Self::new(
            gpu,
            &spirv!("mix.comp"),
            &vk::DescriptorSetLayoutCreateInfo::default().bindings(&Self::mix_bindings()),
        )
    }

    pub fn pipeline_info<'a>(self) -> vk::ComputePipelineCreateInfo<'a> {
        let stage = vk::PipelineShaderStageCreateInfo::default().stage(ShaderStageFlags::COMPUTE);
        vk::ComputePipelineCreateInfo::default().layout(self.layout).stage(stage.module(self.module).name(c"main"))
    }

    pub unsafe fn set_from(self, gpu: &Gpu, pool: vk::DescriptorPool) -> vk::DescriptorSet {
        let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool);
        gpu.allocate_descriptor_sets(&info.set_layouts(&[self.set_layout])).unwrap()[0]
    }

    /// An empty set in a pool of its own.
    pub unsafe fn set(self, gpu: &Gpu) -> vk::DescriptorSet {
        self.set_from(gpu, gpu.descriptor_pool(1))
    }

    /// A write to the first binding, which runs on into the second if it has two buffers.
    pub fn write(set: vk::DescriptorSet, buffers: &[vk::DescriptorBufferInfo]) -> vk::WriteDescriptorSet<'_> {
        vk::WriteDescriptorSet::default()
            .dst_set(set)
            .descriptor_type(DescriptorType::STORAGE_BUFFER)
            .buffer_info(buffers)
    }

    pub unsafe fn set_of(self, gpu: &Gpu, source: Buffer, target: Buffer) -> vk::DescriptorSet {
        let set = self.set(gpu);
        gpu.update_descriptor_sets(&[Self::write(set, &[source.whole(), target.whole()])], &[]);
        set
    }

    /// Binds the set, unless it is null, and the constants.
    pub unsafe fn bind_inputs(
        self,
        gpu: &Gpu,
        commands: vk::CommandBuffer,
        set: vk::DescriptorSet,
        keep: bool,
        salt: u32,
    ) {
        if set != vk::DescriptorSet::null() {
            gpu.cmd_bind_descriptor_sets(commands, vk::PipelineBindPoint::COMPUTE, self.layout, 0, &[set], &[]);
        }
        let constants = [keep.into(), salt].map(u32::to_le_bytes).concat();
        gpu.cmd_push_constants(commands, self.layout, ShaderStageFlags::COMPUTE, 0, &constants);
    }

    pub unsafe fn bind(self, gpu: &Gpu, commands: vk::CommandBuffer, set: vk::DescriptorSet, keep: bool, salt: u32) {
        gpu.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, self.pipeline);
        self.bind_inputs(gpu, commands, set, keep, salt);
    }

    pub unsafe fn dispatch(self, gpu: &Gpu, commands: vk::CommandBuffer, set: vk::DescriptorSet, salt: u32) {
        self.bind(gpu, commands, set, false, salt);
        gpu.cmd_dispatch(commands, Self::GROUPS, 1, 1);
    }
}

impl Gpu {
    pub unsafe fn shader(&self, code: &[u32]) -> vk::ShaderModule {
        self.own(self.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(code), None))
    }

    /// Room for this many sets of `mix.comp`.
    pub unsafe fn descriptor_pool(&self, sets: u32) -> vk::DescriptorPool {
        let sizes = [vk::DescriptorPoolSize { ty: DescriptorType::STORAGE_BUFFER, descriptor_count: 2 * sets }];
        self.own(
            self.create_descriptor_pool(
                &vk::DescriptorPoolCreateInfo::default().max_sets(sets).pool_sizes(&sizes),
                None,
            ),
        )
    }
}
