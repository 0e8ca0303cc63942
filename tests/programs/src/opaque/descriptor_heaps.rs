//! `VK_EXT_descriptor_heap`, with mappings that let an ordinary shader use the heaps.

use super::courier::{Courier, Route};
use super::region::Region;
use super::sampling::{BINDINGS, Choice, Sampling, TEXEL};
use super::{Tagged, command, new_properties, with_wide_flags};
use crate::kit::*;
use ash::vk::{self, DescriptorType as Kind};
use std::ffi::c_void;

programs![heaps_in_place, heaps_copied_by_host, heaps_staged, heaps_by_update];

const EXTENSION: i32 = 136;
const HEAP_USAGE: vk::BufferUsageFlags = vk::BufferUsageFlags::from_raw(1 << 28);
const USES_HEAPS: vk::PipelineCreateFlags2KHR = vk::PipelineCreateFlags2KHR::from_raw(1 << 36);

/// `VkPhysicalDeviceDescriptorHeapPropertiesEXT`. Pairs are for samplers and resources; triples for samplers, images
/// and buffers.
#[repr(C)]
#[derive(Default)]
struct Limits {
    heap_alignments: [u64; 2],
    max_heap_sizes: [u64; 2],
    sampler_reserve: u64,
    sampler_reserve_with_embedded: u64,
    resource_reserve: u64,
    sizes: [u64; 3],
    alignments: [u64; 3],
    rest: [u64; 4],
}

/// `VkHostAddressRangeEXT` and `VkDeviceAddressRangeEXT`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Span(u64, u64);
/// `VkTexelBufferDescriptorInfoEXT`.
#[repr(C)]
struct TexelInfo(vk::Format, Span);
/// `VkImageDescriptorInfoEXT`.
#[repr(C)]
struct ImageInfo<'a>(&'a vk::ImageViewCreateInfo<'a>, vk::ImageLayout);
/// `VkResourceDescriptorInfoEXT`.
#[repr(C)]
struct ResourceInfo(Kind, *const c_void);
/// `VkBindHeapInfoEXT`: the heap, and the offset and size of its reserved range.
#[repr(C)]
struct BindInfo(Span, u64, u64);
/// `VkShaderDescriptorSetAndBindingMappingInfoEXT`.
#[repr(C)]
struct Mappings(u32, *const Tagged<Mapping>);

/// `VkDescriptorSetAndBindingMappingEXT`, for a constant offset.
#[repr(C)]
#[derive(Default)]
struct Mapping {
    set: u32,
    first_binding: u32,
    binding_count: u32,
    resource_mask: u32,
    source: i32,
    data: ConstantOffset,
}

/// `VkDescriptorMappingSourceConstantOffsetEXT`, as large as the union that it is in.
#[repr(C)]
#[derive(Default)]
struct ConstantOffset {
    heap_offset: u32,
    heap_stride: u32,
    embedded_sampler: u64,
    sampler_offset: u32,
    sampler_stride: u32,
    rest: [u64; 4],
}

type Write<Info> = unsafe extern "system" fn(vk::Device, u32, *const Info, *const Span) -> vk::Result;
type Bind = unsafe extern "system" fn(vk::CommandBuffer, &Tagged<BindInfo>);

/// Each binding has the slot of its number, in the heap or heaps that it needs.
unsafe fn pipeline(gpu: &Gpu, slot: u64) -> vk::Pipeline {
    let mapping = |binding: u32| {
        let offset = binding * slot as u32;
        let data = ConstantOffset { heap_offset: offset, sampler_offset: offset, ..Default::default() };
        let own =
            Mapping { first_binding: binding, binding_count: 1, resource_mask: !0 >> 1, data, ..Default::default() };
        Tagged::new(EXTENSION, 5, own)
    };
    let mappings: Vec<_> = (0..BINDINGS.len() as u32).map(mapping).collect();
    let mappings = Tagged::new(EXTENSION, 6, Mappings(mappings.len() as u32, mappings.as_ptr()));
    let stage = vk::PipelineShaderStageCreateInfo { p_next: (&raw const mappings).cast(), ..Default::default() };
    let stage = stage.stage(vk::ShaderStageFlags::COMPUTE).module(gpu.shader(&spirv!("sample.comp"))).name(c"main");
    let mut flags = vk::PipelineCreateFlags2CreateInfoKHR::default().flags(USES_HEAPS);
    let info = vk::ComputePipelineCreateInfo::default().stage(stage).push_next(&mut flags);
    gpu.own(Ok(gpu.create_compute_pipelines(vk::PipelineCache::null(), &[info], None).unwrap()[0]))
}

/// Writes all the descriptors of each heap with one call.
unsafe fn describe(gpu: &Gpu, limits: &Limits, slot: u64, sampling: &Sampling, choice: Choice, heaps: [*mut u8; 2]) {
    let (mut samplers, mut resources) = ((Vec::new(), Vec::new()), (Vec::new(), Vec::new()));
    let [sampler_size, image_size, buffer_size] = limits.sizes;
    for (number, kind) in (0..).zip(BINDINGS) {
        let (choice, [in_samplers, in_resources]) = (choice.at(kind), heaps.map(|heap| heap as u64 + number * slot));
        if [Kind::SAMPLER, Kind::COMBINED_IMAGE_SAMPLER].contains(&kind) {
            samplers.0.push(choice.sampler_info());
            samplers.1.push(Span(in_samplers, sampler_size));
        }
        fn kept<T>(value: T) -> *const c_void {
            std::ptr::from_mut(leak(value)).cast()
        }
        let (view, texels) = (leak(sampling.view_info(choice.picture)), Span(sampling.texels.address, BYTES));
        let image = kept(Tagged::new(EXTENSION, 1, ImageInfo(view, vk::ImageLayout::GENERAL)));
        let (info, size) = match kind {
            Kind::SAMPLER => continue,
            Kind::STORAGE_BUFFER => (ResourceInfo(kind, kept(Span(sampling.target.address, BYTES))), buffer_size),
            Kind::UNIFORM_TEXEL_BUFFER => {
                (ResourceInfo(kind, kept(Tagged::new(EXTENSION, 0, TexelInfo(TEXEL, texels)))), image_size)
            }
            Kind::STORAGE_IMAGE => (ResourceInfo(kind, image), image_size),
            _ => (ResourceInfo(Kind::SAMPLED_IMAGE, image), image_size),
        };
        resources.0.push(Tagged::new(EXTENSION, 2, info));
        resources.1.push(Span(in_resources, size));
    }
    unsafe fn write<Info>(gpu: &Gpu, name: &std::ffi::CStr, (infos, places): (Vec<Info>, Vec<Span>)) {
        let write: Write<Info> = command(gpu, name);
        write(gpu.handle(), infos.len() as u32, infos.as_ptr(), places.as_ptr()).result().unwrap();
    }
    write(gpu, c"vkWriteSamplerDescriptorsEXT", samplers);
    write(gpu, c"vkWriteResourceDescriptorsEXT", resources);
}

unsafe fn by(route: Route) {
    let features = Tagged::new(EXTENSION, 9, [vk::TRUE, vk::FALSE]);
    let gpu = with_wide_flags().extension(c"VK_EXT_descriptor_heap").feature(features).open();
    let limits: Limits = new_properties(&gpu, EXTENSION, 8);
    let slot = limits.sizes.into_iter().chain(limits.alignments).fold(4, u64::max).next_power_of_two();
    let (sampling, courier, pipeline) = (Sampling::new(&gpu), Courier::new(&gpu, route), pipeline(&gpu, slot));
    let used = slot * BINDINGS.len() as u64;
    let heaps = [(0, limits.sampler_reserve), (1, limits.resource_reserve)].map(|(index, reserve)| {
        Region::aligned(&gpu, HEAP_USAGE, used + reserve, limits.heap_alignments[index], courier.memory())
    });
    let work = |commands| {
        for (heap, name) in heaps.iter().zip([c"vkCmdBindSamplerHeapEXT", c"vkCmdBindResourceHeapEXT"]) {
            let info = BindInfo(Span(heap.address, heap.size), used, heap.size - used);
            command::<Bind>(&gpu, name)(commands, &Tagged::new(EXTENSION, 3, info));
        }
        gpu.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, pipeline);
        gpu.cmd_dispatch(commands, Kernel::GROUPS, 1, 1);
    };
    for choice in Choice::SIMILAR {
        let fill = |places| describe(&gpu, &limits, slot, &sampling, choice, places);
        courier.deliver(&gpu, heaps.map(|heap| heap.part(0, used)), fill, work);
        sampling.expect(&gpu, choice);
    }
}

unsafe fn heaps_in_place() {
    by(Route::InPlace);
}

unsafe fn heaps_copied_by_host() {
    by(Route::HostCopy);
}

unsafe fn heaps_staged() {
    by(Route::Staged);
}

unsafe fn heaps_by_update() {
    by(Route::Update);
}
