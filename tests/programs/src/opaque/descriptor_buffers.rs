//! Descriptors that the program keeps in buffers of its own.

use super::courier::{Courier, Route};
use super::region::{LOCAL, Region};
use super::sampling::{BINDINGS, Choice, Sampling, TEXEL};
use super::{properties, with_addresses};
use crate::kit::*;
use ash::ext::descriptor_buffer;
use ash::khr::{acceleration_structure, deferred_host_operations};
use ash::vk::{self, BufferUsageFlags as Usage, DescriptorType as Kind, PipelineBindPoint};

programs![
    descriptors_in_place,
    descriptors_copied_by_host,
    descriptors_staged,
    descriptors_staged_earlier,
    descriptors_by_update,
    descriptors_overwritten,
    descriptors_of_remade_views,
    descriptors_as_plain_data,
    objects_behind_descriptors,
];

const USAGE: Usage =
    Usage::from_raw(Usage::RESOURCE_DESCRIPTOR_BUFFER_EXT.as_raw() | Usage::SAMPLER_DESCRIPTOR_BUFFER_EXT.as_raw());

fn with_descriptor_buffers() -> Setup {
    let features = vk::PhysicalDeviceDescriptorBufferFeaturesEXT::default().descriptor_buffer(true);
    with_addresses().extension(descriptor_buffer::NAME).feature(features)
}

struct Scene {
    api: descriptor_buffer::Device,
    limits: vk::PhysicalDeviceDescriptorBufferPropertiesEXT<'static>,
    sampling: Sampling,
    samplers: [vk::Sampler; 2],
    kernel: Kernel,
    courier: Courier,
    buffer: Region,
    /// Not at the start of the buffer.
    set: Region,
    gpu: Gpu,
}

impl Scene {
    unsafe fn new(route: Route) -> Self {
        let gpu = with_descriptor_buffers().open();
        let api = descriptor_buffer::Device::new(&gpu.instance, &gpu);
        let limits: vk::PhysicalDeviceDescriptorBufferPropertiesEXT = properties(&gpu);
        let samplers = [0, 1].map(|sampler| Choice { picture: 0, sampler }.sampler_info());
        let samplers = samplers.map(|info| gpu.own(gpu.create_sampler(&info, None)));
        let (kernel, courier) = (Self::kernel(&gpu), Courier::new(&gpu, route));
        let alignment = limits.descriptor_buffer_offset_alignment.max(4);
        let size = api.get_descriptor_set_layout_size(kernel.set_layout).next_multiple_of(alignment);
        let buffer = Region::aligned(&gpu, USAGE, 2 * size, alignment, courier.memory());
        let (sampling, set) = (Sampling::new(&gpu), buffer.part(size, size));
        Self { api, limits, sampling, samplers, kernel, courier, buffer, set, gpu }
    }

    unsafe fn kernel(gpu: &Gpu) -> Kernel {
        let bindings: Vec<_> = (0..).zip(BINDINGS).map(|(number, kind)| Kernel::binding(number, kind, 1)).collect();
        let set = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        let set = set.flags(vk::DescriptorSetLayoutCreateFlags::DESCRIPTOR_BUFFER_EXT);
        let sets = [gpu.own(gpu.create_descriptor_set_layout(&set, None))];
        let layout =
            gpu.own(gpu.create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().set_layouts(&sets), None));
        let module = gpu.shader(&spirv!("sample.comp"));
        let kernel = Kernel { set_layout: sets[0], layout, module, pipeline: vk::Pipeline::null() };
        let info = kernel.pipeline_info().flags(vk::PipelineCreateFlags::DESCRIPTOR_BUFFER_EXT);
        let made = gpu.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
        Kernel { pipeline: gpu.own(Ok(made.unwrap()[0])), ..kernel }
    }

    /// Has the driver write a whole set there.
    unsafe fn describe(&self, choice: Choice, set: *mut u8) {
        let range = |region: Region| vk::DescriptorAddressInfoEXT::default().address(region.address).range(BYTES);
        let (texels, target) = (range(self.sampling.texels).format(TEXEL), range(self.sampling.target));
        for (number, kind) in (0..).zip(BINDINGS) {
            let (Choice { picture, sampler }, limits) = (choice.at(kind), &self.limits);
            let image = vk::DescriptorImageInfo {
                sampler: self.samplers[sampler],
                image_view: self.sampling.pictures[picture].view,
                image_layout: vk::ImageLayout::GENERAL,
            };
            use vk::DescriptorDataEXT as Data;
            let (data, size) = match kind {
                Kind::SAMPLED_IMAGE => (Data { p_sampled_image: &image }, limits.sampled_image_descriptor_size),
                Kind::SAMPLER => (Data { p_sampler: &image.sampler }, limits.sampler_descriptor_size),
                Kind::STORAGE_IMAGE => (Data { p_storage_image: &image }, limits.storage_image_descriptor_size),
                Kind::STORAGE_BUFFER => (Data { p_storage_buffer: &target }, limits.storage_buffer_descriptor_size),
                Kind::UNIFORM_TEXEL_BUFFER => {
                    (Data { p_uniform_texel_buffer: &texels }, limits.uniform_texel_buffer_descriptor_size)
                }
                _ => (Data { p_combined_image_sampler: &image }, limits.combined_image_sampler_descriptor_size),
            };
            let offset = self.api.get_descriptor_set_layout_binding_offset(self.kernel.set_layout, number);
            let place = std::slice::from_raw_parts_mut(set.add(offset as usize), size);
            self.api.get_descriptor(&vk::DescriptorGetInfoEXT::default().ty(kind).data(data), place);
        }
    }

    unsafe fn described(&self, choice: Choice) -> Vec<u8> {
        let mut set = vec![0; self.set.size as usize];
        self.describe(choice, set.as_mut_ptr());
        set
    }

    /// Runs the shader on the set that `fill` writes, which is that of `choice`.
    unsafe fn check_with(&self, choice: Choice, fill: impl FnOnce(*mut u8)) {
        let (gpu, compute, layout) = (&self.gpu, PipelineBindPoint::COMPUTE, self.kernel.layout);
        let work = |commands| {
            let binding = vk::DescriptorBufferBindingInfoEXT::default().address(self.buffer.address).usage(USAGE);
            gpu.cmd_bind_pipeline(commands, compute, self.kernel.pipeline);
            self.api.cmd_bind_descriptor_buffers(commands, &[binding]);
            self.api.cmd_set_descriptor_buffer_offsets(commands, compute, layout, 0, &[0], &[self.set.size]);
            gpu.cmd_dispatch(commands, Kernel::GROUPS, 1, 1);
        };
        self.courier.deliver(gpu, [self.set], |[set]| fill(set), work);
        self.sampling.expect(gpu, choice);
    }

    unsafe fn check(&self, choice: Choice) {
        self.check_with(choice, |set| self.describe(choice, set));
    }
}

unsafe fn by(route: Route) {
    let scene = Scene::new(route);
    Choice::SIMILAR.into_iter().for_each(|choice| scene.check(choice));
}

unsafe fn descriptors_in_place() {
    by(Route::InPlace);
}

unsafe fn descriptors_copied_by_host() {
    by(Route::HostCopy);
}

unsafe fn descriptors_staged() {
    by(Route::Staged);
}

unsafe fn descriptors_staged_earlier() {
    by(Route::StagedEarlier);
}

unsafe fn descriptors_by_update() {
    by(Route::Update);
}

/// It gets all its descriptors first. Later it stores only the bytes in which they differ from those in the slot.
unsafe fn descriptors_overwritten() {
    let scene = Scene::new(Route::InPlace);
    for (choice, bytes) in Choice::SIMILAR.map(|choice| (choice, scene.described(choice))) {
        scene.check_with(choice, |set| {
            let differing = bytes.iter().enumerate().filter(|&(at, &byte)| *set.add(at) != byte);
            differing.for_each(|(at, &byte)| set.add(at).write_volatile(byte));
        });
    }
}

/// A new view may have the handle or the very descriptor of an old one, of the same picture or of the other.
unsafe fn descriptors_of_remade_views() {
    let mut scene = Scene::new(Route::InPlace);
    for order in [[0, 1], [1, 0], [1, 0], [0, 1]] {
        scene.check(Choice::FIRST);
        scene.sampling.pictures.iter().for_each(|picture| scene.gpu.destroy(picture.view));
        scene.samplers.iter().for_each(|&sampler| scene.gpu.destroy(sampler));
        for index in order {
            let (gpu, sampler) = (&scene.gpu, Choice { picture: 0, sampler: index }.sampler_info());
            scene.sampling.pictures[index].view =
                gpu.own(gpu.create_image_view(&scene.sampling.view_info(index), None));
            scene.samplers[index] = gpu.own(gpu.create_sampler(&sampler, None));
        }
    }
    scene.check(Choice::FIRST);
}

/// The bytes of descriptors are also in a buffer that has nothing to do with descriptors.
unsafe fn descriptors_as_plain_data() {
    let scene = Scene::new(Route::Staged);
    let (set, mut words) = (scene.described(Choice::FIRST), noise(1));
    words.as_mut_ptr().cast::<u8>().copy_from(set.as_ptr(), set.len());
    let plain = Region::holding(&scene.gpu, &words);
    scene.check(Choice::FIRST);
    scene.gpu.expect(plain.buffer, &words);
}

/// Makes one object of each kind that a descriptor can name, and then an image and a view that none can. It uses none.
unsafe fn objects_behind_descriptors() {
    let features = vk::PhysicalDeviceAccelerationStructureFeaturesKHR::default().acceleration_structure(true);
    let setup = with_descriptor_buffers().extension(deferred_host_operations::NAME);
    let gpu = setup.extension(acceleration_structure::NAME).feature(features).open();
    let storage = Region::create(&gpu, &Region::info(Usage::ACCELERATION_STRUCTURE_STORAGE_KHR, BYTES), !0, LOCAL);
    let place = vk::AccelerationStructureCreateInfoKHR::default().buffer(storage.buffer.handle).size(BYTES);
    let structures = acceleration_structure::Device::new(&gpu.instance, &gpu);
    structures.destroy_acceleration_structure(structures.create_acceleration_structure(&place, None).unwrap(), None);
    gpu.own(gpu.create_sampler(&Default::default(), None));
    Image::new(&gpu, &Image::info().usage(vk::ImageUsageFlags::SAMPLED));
    Image::new(&gpu, &Image::info());
}
