//! Ray-traced pictures, whose binding tables hold shader group handles. Each program prints the handles that it got.

use super::courier::{Courier, Route};
use super::region::{HOST, LOCAL, Region};
use super::structures::{Structures, instance_at};
use super::{properties, specialized, with_addresses};
use crate::kit::*;
use ash::khr::{acceleration_structure, deferred_host_operations, ray_tracing_pipeline};
use ash::vk::{self, BufferUsageFlags as Usage, ShaderStageFlags as Stage};

programs![
    rays_table_in_place,
    rays_table_staged,
    rays_table_staged_earlier,
    rays_table_by_update,
    rays_with_handles_as_data,
    rays_submitted_again,
    rays_traced_indirectly,
];

/// The size of a handle on every driver, and of the data that follows it in these records.
const HANDLE: usize = 32;
/// One group generates rays, one is for misses, and the rest are for the hits on each instance.
const GROUPS: usize = 4;

type Records = [[u32; HANDLE / 4]; GROUPS];

fn tint(pipeline: usize, group: usize) -> u32 {
    0x0040_0000 * pipeline as u32 + 0x0011_2233 * group as u32
}

fn plain_data(seed: u64) -> Records {
    let words = noise(seed);
    std::array::from_fn(|group| std::array::from_fn(|word| words[HANDLE * group + word]))
}

struct Scene {
    api: ray_tracing_pipeline::Device,
    structures: Structures,
    layout: vk::PipelineLayout,
    /// They differ in their tints.
    pipelines: [vk::Pipeline; 2],
    courier: Courier,
    table: Region,
    stride: u64,
    picture: Region,
    gpu: Gpu,
}

impl Scene {
    unsafe fn new(route: Route) -> Self {
        Self::on(with_addresses(), Default::default(), route)
    }

    unsafe fn on(
        setup: Setup,
        features: vk::PhysicalDeviceRayTracingPipelineFeaturesKHR<'static>,
        route: Route,
    ) -> Self {
        let names = [deferred_host_operations::NAME, acceleration_structure::NAME, ray_tracing_pipeline::NAME];
        let gpu = (names.into_iter().fold(setup, Setup::extension))
            .feature(vk::PhysicalDeviceAccelerationStructureFeaturesKHR::default().acceleration_structure(true))
            .feature(features.ray_tracing_pipeline(true))
            .open();
        let api = ray_tracing_pipeline::Device::new(&gpu.instance, &gpu);
        let constants = [vk::PushConstantRange { stage_flags: Stage::RAYGEN_KHR, offset: 0, size: 16 }];
        let layout = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&constants);
        let layout = gpu.own(gpu.create_pipeline_layout(&layout, None));
        let pipelines = Self::pipelines(&gpu, &api, layout);

        let limits: vk::PhysicalDeviceRayTracingPipelinePropertiesKHR = properties(&gpu);
        let alignment = limits.shader_group_base_alignment.max(limits.shader_group_handle_alignment).into();
        let (stride, courier) = ((2 * HANDLE as u64).next_multiple_of(alignment), Courier::new(&gpu, route));
        let size = GROUPS as u64 * stride;
        let table = Region::aligned(&gpu, Usage::SHADER_BINDING_TABLE_KHR, size, alignment, courier.memory());
        let (structures, picture) = (Structures::new(&gpu), Region::words(&gpu, LOCAL));
        let own = Self { api, structures, layout, pipelines, courier, table, stride, picture, gpu };
        println!("{:x?}", [0, 1].map(|pipeline| own.handles(pipeline)));
        own
    }

    /// One call makes both.
    unsafe fn pipelines(
        gpu: &Gpu,
        api: &ray_tracing_pipeline::Device,
        layout: vk::PipelineLayout,
    ) -> [vk::Pipeline; 2] {
        let hit = (Stage::CLOSEST_HIT_KHR, gpu.shader(&spirv!("scene.rchit")));
        let rays = (Stage::RAYGEN_KHR, gpu.shader(&spirv!("scene.rgen")));
        let shaders = [rays, (Stage::MISS_KHR, gpu.shader(&spirv!("scene.rmiss"))), hit, hit];
        let stages: [[_; GROUPS]; 2] = [0, 1].map(|pipeline| {
            std::array::from_fn(|group| {
                let stage = vk::PipelineShaderStageCreateInfo::default().stage(shaders[group].0).name(c"main");
                stage.module(shaders[group].1).specialization_info(specialized(tint(pipeline, group)))
            })
        });
        let none = vk::RayTracingShaderGroupCreateInfoKHR::default().general_shader(!0).closest_hit_shader(!0);
        let none = none.any_hit_shader(!0).intersection_shader(!0);
        let hit = none.ty(vk::RayTracingShaderGroupTypeKHR::TRIANGLES_HIT_GROUP);
        let groups =
            [none.general_shader(0), none.general_shader(1), hit.closest_hit_shader(2), hit.closest_hit_shader(3)];
        let info = vk::RayTracingPipelineCreateInfoKHR::default().groups(&groups).max_pipeline_ray_recursion_depth(1);
        let infos = stages.each_ref().map(|stages| info.layout(layout).stages(stages));
        let made = api.create_ray_tracing_pipelines(Default::default(), Default::default(), &infos, None).unwrap();
        [0, 1].map(|index| gpu.own(Ok(made[index])))
    }

    unsafe fn handles(&self, pipeline: usize) -> Records {
        let all =
            self.api.get_ray_tracing_shader_group_handles(self.pipelines[pipeline], 0, GROUPS as u32, GROUPS * HANDLE);
        let all = all.unwrap();
        all.as_ptr().cast::<Records>().read_unaligned()
    }

    unsafe fn fill(&self, table: *mut u8, pipeline: usize, data: Records) {
        for (group, record) in self.handles(pipeline).into_iter().zip(data).enumerate() {
            table.add(group * self.stride as usize).cast::<[[u32; 8]; 2]>().write_unaligned(record.into());
        }
    }

    /// Binds what a trace needs, and gives the regions for generation, misses, hits and callables.
    unsafe fn bind(&self, commands: vk::CommandBuffer, pipeline: usize) -> [vk::StridedDeviceAddressRegionKHR; 4] {
        let constants = [self.structures.address, self.picture.address].map(u64::to_le_bytes).concat();
        self.gpu.cmd_bind_pipeline(commands, vk::PipelineBindPoint::RAY_TRACING_KHR, self.pipelines[pipeline]);
        self.gpu.cmd_push_constants(commands, self.layout, Stage::RAYGEN_KHR, 0, &constants);
        let region = |first, count| {
            let part = self.table.part(first * self.stride, count * self.stride);
            vk::StridedDeviceAddressRegionKHR { device_address: part.address, stride: self.stride, size: part.size }
        };
        [region(0, 1), region(1, 1), region(2, 2), Default::default()]
    }

    unsafe fn trace(&self, commands: vk::CommandBuffer, pipeline: usize) {
        let [rays, misses, hits, callables] = self.bind(commands, pipeline);
        self.api.cmd_trace_rays(commands, &rays, &misses, &hits, &callables, SIDE, SIDE, 1);
    }

    unsafe fn expect(&self, pipeline: usize, data: Records) {
        let color = |x, y| {
            let group = instance_at(x, y).map_or(1, |instance| 2 + instance);
            tint(pipeline, group).wrapping_add(data[group][x % 8])
        };
        let colors: Vec<_> = (0..WORDS).map(|i| color(i % SIDE as usize, i / SIDE as usize)).collect();
        self.gpu.expect(self.picture.buffer, &colors);
    }

    unsafe fn check_with(&self, pipeline: usize, data: Records, trace: impl FnOnce(vk::CommandBuffer)) {
        self.courier.deliver(&self.gpu, [self.table], |[table]| self.fill(table, pipeline, data), trace);
        self.expect(pipeline, data);
    }

    unsafe fn check(&self, pipeline: usize, data: Records) {
        self.check_with(pipeline, data, |commands| self.trace(commands, pipeline));
    }
}

/// One table serves each pipeline in turn. Sometimes only its handles change, and sometimes only its data.
unsafe fn by(route: Route) {
    let scene = Scene::new(route);
    for (pipeline, seed) in [(0, 1), (0, 2), (1, 2), (0, 3)] {
        scene.check(pipeline, plain_data(seed));
    }
}

unsafe fn rays_table_in_place() {
    by(Route::InPlace);
}

unsafe fn rays_table_staged() {
    by(Route::Staged);
}

unsafe fn rays_table_staged_earlier() {
    by(Route::StagedEarlier);
}

unsafe fn rays_table_by_update() {
    by(Route::Update);
}

/// The data of each record is a copy of a handle, and ends up in the picture.
unsafe fn rays_with_handles_as_data() {
    let mut scene = Scene::new(Route::InPlace);
    for route in [Route::InPlace, Route::Staged, Route::StagedEarlier] {
        scene.courier = Courier::new(&scene.gpu, route);
        scene.check(0, scene.handles(0));
        scene.check(0, scene.handles(1));
    }
}

/// A command buffer is recorded before its table is written, and is submitted again after each change to that.
unsafe fn rays_submitted_again() {
    let scene = Scene::new(Route::InPlace);
    let recorded = [0, 1].map(|pipeline| scene.gpu.record(|commands| scene.trace(commands, pipeline)));
    for (pipeline, changes) in [(0, true), (0, false), (1, true), (0, true)] {
        if changes {
            scene.fill(scene.table.host(), pipeline, plain_data(1));
        }
        scene.gpu.submit(recorded[pipeline], vk::Fence::null());
        scene.gpu.device_wait_idle().unwrap();
        scene.expect(pipeline, plain_data(1));
    }
}

/// First the size of the trace is in a buffer, and then the table's regions are too.
unsafe fn rays_traced_indirectly() {
    use ash::khr::ray_tracing_maintenance1 as newer;
    let more = vk::PhysicalDeviceRayTracingMaintenance1FeaturesKHR::default().ray_tracing_maintenance1(true);
    let setup = with_addresses().extension(newer::NAME).feature(more.ray_tracing_pipeline_trace_rays_indirect2(true));
    let features = vk::PhysicalDeviceRayTracingPipelineFeaturesKHR::default();
    let scene = Scene::on(setup, features.ray_tracing_pipeline_trace_rays_indirect(true), Route::InPlace);
    let (gpu, size) = (&scene.gpu, size_of::<vk::TraceRaysIndirectCommand2KHR>() as u64);
    let orders = Region::aligned(gpu, Usage::INDIRECT_BUFFER, size, 16, HOST);
    scene.check_with(0, plain_data(1), |commands| {
        let [rays, misses, hits, callables] = scene.bind(commands, 0);
        orders.write(&[SIDE, SIDE, 1]);
        scene.api.cmd_trace_rays_indirect(commands, &rays, &misses, &hits, &callables, orders.address);
    });
    scene.check_with(1, plain_data(2), |commands| {
        let [rays, misses, hits, _] = scene.bind(commands, 1);
        orders.write(&[vk::TraceRaysIndirectCommand2KHR {
            raygen_shader_record_address: rays.device_address,
            raygen_shader_record_size: rays.size,
            miss_shader_binding_table_address: misses.device_address,
            miss_shader_binding_table_size: misses.size,
            miss_shader_binding_table_stride: misses.stride,
            hit_shader_binding_table_address: hits.device_address,
            hit_shader_binding_table_size: hits.size,
            hit_shader_binding_table_stride: hits.stride,
            width: SIDE,
            height: SIDE,
            depth: 1,
            ..Default::default()
        }]);
        newer::Device::new(&gpu.instance, gpu).cmd_trace_rays_indirect2(commands, orders.address);
    });
}
