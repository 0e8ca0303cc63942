//! `VK_EXT_device_generated_commands`: a buffer chooses the pipelines, their constants and the dispatches.

use super::addresses::{follow, job};
use super::region::{HOST, LOCAL, Region};
use super::{Tagged, command, new_properties, specialized, with_wide_flags};
use crate::kit::*;
use ash::vk::{self, BufferUsageFlags2KHR as WideUsage, ShaderStageFlags as Stage};
use std::ffi::{CStr, c_void};

programs![generated_commands];

const EXTENSION: i32 = 573;
const INDIRECT_BINDABLE: vk::PipelineCreateFlags2KHR = vk::PipelineCreateFlags2KHR::from_raw(1 << 38);
const PREPROCESS: WideUsage = WideUsage::from_raw(1 << 31);
/// The place of `supportedIndirectCommandsShaderStagesPipelineBinding` among the words of the properties.
const STAGES_WITH_SETS: usize = 8;

/// `VkIndirectExecutionSetPipelineInfoEXT`: the first pipeline, and room for how many.
#[repr(C)]
struct SetPipelines(vk::Pipeline, u32);
/// `VkIndirectExecutionSetCreateInfoEXT`, whose type is 0 for pipelines.
#[repr(C)]
struct SetInfo<'a>(i32, &'a Tagged<SetPipelines>);
/// `VkWriteIndirectExecutionSetPipelineEXT`.
#[repr(C)]
struct SetWrite(u32, vk::Pipeline);
/// `VkIndirectCommandsLayoutTokenEXT`: the type, its data, and the offset in a sequence.
#[repr(C)]
struct Token(i32, *const c_void, u32);

/// `VkIndirectCommandsLayoutCreateInfoEXT`.
#[repr(C)]
struct LayoutInfo {
    flags: u32,
    stages: Stage,
    stride: u32,
    layout: vk::PipelineLayout,
    token_count: u32,
    tokens: *const Tagged<Token>,
}

/// `VkGeneratedCommandsMemoryRequirementsInfoEXT`.
#[repr(C)]
struct NeedsInfo {
    set: u64,
    layout: u64,
    sequences: u32,
    draws: u32,
}

/// `VkGeneratedCommandsInfoEXT`.
#[repr(C)]
#[derive(Default)]
struct CommandsInfo {
    stages: Stage,
    set: u64,
    layout: u64,
    stream: [u64; 2],
    preprocess: [u64; 2],
    sequences: u32,
    count_address: u64,
    draws: u32,
}

#[repr(C)]
struct Sequence {
    pipeline: u32,
    job: u64,
    groups: [u32; 3],
}

unsafe fn create<Info>(gpu: &Gpu, name: &CStr, info: Tagged<Info>) -> u64 {
    let create: unsafe extern "system" fn(vk::Device, &Tagged<Info>, usize, &mut u64) -> vk::Result =
        command(gpu, name);
    let mut made = 0;
    create(gpu.handle(), &info, 0, &mut made).result().unwrap();
    made
}

unsafe fn destroy(gpu: &Gpu, name: &CStr, object: u64) {
    command::<unsafe extern "system" fn(vk::Device, u64, usize)>(gpu, name)(gpu.handle(), object, 0);
}

unsafe fn execution_set(gpu: &Gpu, pipelines: [vk::Pipeline; 2]) -> u64 {
    let first = Tagged::new(EXTENSION, 10, SetPipelines(pipelines[0], 2));
    let set = create(gpu, c"vkCreateIndirectExecutionSetEXT", Tagged::new(EXTENSION, 3, SetInfo(0, &first)));
    let update: unsafe extern "system" fn(vk::Device, u64, u32, &Tagged<SetWrite>) =
        command(gpu, c"vkUpdateIndirectExecutionSetPipelineEXT");
    update(gpu.handle(), set, 1, &Tagged::new(EXTENSION, 8, SetWrite(1, pipelines[1])));
    set
}

/// The layout of a [`Sequence`]. Tokens must be in the order of their offsets, with the dispatch last.
unsafe fn commands_layout(gpu: &Gpu, layout: vk::PipelineLayout) -> u64 {
    let (of_pipelines, constants) = ([0, Stage::COMPUTE.as_raw()], Kernel::CONSTANTS);
    let tokens = [
        Token(0, of_pipelines.as_ptr().cast(), std::mem::offset_of!(Sequence, pipeline) as u32),
        Token(1, constants.as_ptr().cast(), std::mem::offset_of!(Sequence, job) as u32),
        Token(9, std::ptr::null(), std::mem::offset_of!(Sequence, groups) as u32),
    ];
    let (tokens, stride) = (tokens.map(|token| Tagged::new(EXTENSION, 7, token)), size_of::<Sequence>() as u32);
    let info = LayoutInfo { flags: 0, stages: Stage::COMPUTE, stride, layout, token_count: 3, tokens: tokens.as_ptr() };
    create(gpu, c"vkCreateIndirectCommandsLayoutEXT", Tagged::new(EXTENSION, 6, info))
}

/// The address and size of the memory that the driver wants for itself.
unsafe fn preprocess_memory(gpu: &Gpu, info: NeedsInfo) -> [u64; 2] {
    let ask: unsafe extern "system" fn(vk::Device, &Tagged<NeedsInfo>, &mut vk::MemoryRequirements2) =
        command(gpu, c"vkGetGeneratedCommandsMemoryRequirementsEXT");
    let mut needs = vk::MemoryRequirements2::default();
    ask(gpu.handle(), &Tagged::new(EXTENSION, 2, info), &mut needs);
    let vk::MemoryRequirements { size, alignment, memory_type_bits } = needs.memory_requirements;
    if size == 0 {
        return [0, 0];
    }
    let mut usage = vk::BufferUsageFlags2CreateInfoKHR::default().usage(PREPROCESS | WideUsage::SHADER_DEVICE_ADDRESS);
    let info = vk::BufferCreateInfo::default().size(size + alignment).push_next(&mut usage);
    [Region::create(gpu, &info, memory_type_bits, LOCAL).align(alignment).address, size]
}

unsafe fn generated_commands() {
    let features = Tagged::new(EXTENSION, 0, [vk::TRUE, vk::FALSE]);
    let gpu = with_wide_flags().extension(c"VK_EXT_device_generated_commands").feature(features).open();
    if !Stage::from_raw(new_properties::<[u32; 12]>(&gpu, EXTENSION, 1)[STAGES_WITH_SETS]).contains(Stage::COMPUTE) {
        unsupported("execution sets of compute pipelines");
    }
    let kernel = follow(&gpu);
    let pipelines = [100, 200].map(|more_salt| {
        let mut flags = vk::PipelineCreateFlags2CreateInfoKHR::default().flags(INDIRECT_BINDABLE);
        let mut info = kernel.pipeline_info().push_next(&mut flags);
        info.stage.p_specialization_info = specialized(more_salt);
        gpu.own(Ok(gpu.create_compute_pipelines(vk::PipelineCache::null(), &[info], None).unwrap()[0]))
    });
    let (set, layout) = (execution_set(&gpu, pipelines), commands_layout(&gpu, kernel.layout));

    let (source, targets) = (Region::holding(&gpu, &noise(1)), [(); 2].map(|()| Region::words(&gpu, LOCAL)));
    let sequences = [(1, targets[0]), (0, targets[1])].map(|(pipeline, target)| Sequence {
        pipeline,
        job: job(&gpu, source, target, pipeline).address,
        groups: [Kernel::GROUPS, 1, 1],
    });
    let stream = Region::aligned(&gpu, vk::BufferUsageFlags::INDIRECT_BUFFER, size_of_val(&sequences) as u64, 16, HOST);
    stream.write(&sequences);
    let info = CommandsInfo {
        stages: Stage::COMPUTE,
        set,
        layout,
        stream: [stream.address, stream.size],
        preprocess: preprocess_memory(&gpu, NeedsInfo { set, layout, sequences: 2, draws: 0 }),
        sequences: 2,
        ..Default::default()
    };
    let execute: unsafe extern "system" fn(vk::CommandBuffer, vk::Bool32, &Tagged<CommandsInfo>) =
        command(&gpu, c"vkCmdExecuteGeneratedCommandsEXT");
    gpu.run(|commands| {
        gpu.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, pipelines[0]);
        execute(commands, vk::FALSE, &Tagged::new(EXTENSION, 4, info));
    });
    gpu.expect(targets[0].buffer, &mixed(&noise(1), 201));
    gpu.expect(targets[1].buffer, &mixed(&noise(1), 100));
    destroy(&gpu, c"vkDestroyIndirectCommandsLayoutEXT", layout);
    destroy(&gpu, c"vkDestroyIndirectExecutionSetEXT", set);
}
