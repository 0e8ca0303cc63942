//! Acceleration structures: two instances of one triangle, in the top left and bottom right quarters of a picture.

use super::properties;
use super::region::{HOST, LOCAL, Region};
use crate::kit::*;
use ash::khr::acceleration_structure;
use ash::vk::{self, AccelerationStructureTypeKHR as Level, BufferUsageFlags as Usage};

const HALF: usize = SIDE as usize / 2;

/// The instance at this pixel, which is also the index of its hit record.
pub fn instance_at(x: usize, y: usize) -> Option<usize> {
    (x / HALF == y / HALF && x % HALF + y % HALF < HALF).then_some(x / HALF)
}

pub struct Structures {
    api: acceleration_structure::Device,
    built: Vec<vk::AccelerationStructureKHR>,
    /// The top level's.
    pub address: u64,
}

impl Structures {
    pub unsafe fn new(gpu: &Gpu) -> Self {
        let api = acceleration_structure::Device::new(&gpu.instance, gpu);
        let mut own = Self { api, built: Vec::new(), address: 0 };
        // No edge comes near the middle of a pixel.
        let leg = HALF as f32 + 0.25;
        let triangles = vk::AccelerationStructureGeometryTrianglesDataKHR::default()
            .vertex_format(vk::Format::R32G32B32_SFLOAT)
            .vertex_data(input(gpu, &[[0.0, 0.0, 0.0], [leg, 0.0, 0.0], [0.0, leg, 0.0]]))
            .vertex_stride(12)
            .max_vertex(2)
            .index_type(vk::IndexType::NONE_KHR);
        let device_handle =
            own.build(gpu, Level::BOTTOM_LEVEL, vk::AccelerationStructureGeometryDataKHR { triangles }, 1);
        let instances = [0, 1].map(|index| {
            let shift = index as f32 * HALF as f32;
            let matrix = [1.0, 0.0, 0.0, shift, 0.0, 1.0, 0.0, shift, 0.0, 0.0, 1.0, 0.0];
            vk::AccelerationStructureInstanceKHR {
                transform: vk::TransformMatrixKHR { matrix },
                instance_custom_index_and_mask: vk::Packed24_8::new(0, 0xff),
                instance_shader_binding_table_record_offset_and_flags: vk::Packed24_8::new(index, 0),
                acceleration_structure_reference: vk::AccelerationStructureReferenceKHR { device_handle },
            }
        });
        let instances = vk::AccelerationStructureGeometryInstancesDataKHR::default().data(input(gpu, &instances));
        own.address = own.build(gpu, Level::TOP_LEVEL, vk::AccelerationStructureGeometryDataKHR { instances }, 2);
        own
    }

    /// Gives the structure's address.
    unsafe fn build(
        &mut self,
        gpu: &Gpu,
        level: Level,
        data: vk::AccelerationStructureGeometryDataKHR,
        count: u32,
    ) -> u64 {
        let kind =
            if level == Level::TOP_LEVEL { vk::GeometryTypeKHR::INSTANCES } else { vk::GeometryTypeKHR::TRIANGLES };
        let geometry = [vk::AccelerationStructureGeometryKHR::default().geometry_type(kind).geometry(data)];
        let info = vk::AccelerationStructureBuildGeometryInfoKHR::default().ty(level).geometries(&geometry);
        let (mut sizes, on_device) = (Default::default(), vk::AccelerationStructureBuildTypeKHR::DEVICE);
        self.api.get_acceleration_structure_build_sizes(on_device, &info, &[count], &mut sizes);

        let (size, offset) = (sizes.acceleration_structure_size, 256);
        let storage = Region::info(Usage::ACCELERATION_STRUCTURE_STORAGE_KHR, offset + size);
        let storage = Region::create(gpu, &storage, !0, LOCAL).buffer.handle;
        let place = vk::AccelerationStructureCreateInfoKHR::default().buffer(storage).offset(offset).size(size);
        let structure = self.api.create_acceleration_structure(&place.ty(level), None).unwrap();
        self.built.push(structure);

        let limits: vk::PhysicalDeviceAccelerationStructurePropertiesKHR = properties(gpu);
        let alignment = limits.min_acceleration_structure_scratch_offset_alignment.max(256).into();
        let scratch = Region::aligned(gpu, Usage::STORAGE_BUFFER, sizes.build_scratch_size, alignment, LOCAL);
        let scratch = vk::DeviceOrHostAddressKHR { device_address: scratch.address };
        let info = info.dst_acceleration_structure(structure).scratch_data(scratch);
        let range = [vk::AccelerationStructureBuildRangeInfoKHR::default().primitive_count(count)];
        gpu.run(|commands| self.api.cmd_build_acceleration_structures(commands, &[info], &[&range]));
        let which = vk::AccelerationStructureDeviceAddressInfoKHR::default().acceleration_structure(structure);
        self.api.get_acceleration_structure_device_address(&which)
    }
}

impl Drop for Structures {
    fn drop(&mut self) {
        // SAFETY: the device outlives this, and every submit has been waited for.
        self.built.iter().for_each(|&structure| unsafe { self.api.destroy_acceleration_structure(structure, None) });
    }
}

unsafe fn input<T>(gpu: &Gpu, values: &[T]) -> vk::DeviceOrHostAddressConstKHR {
    let usage = Usage::ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY_KHR;
    let region = Region::aligned(gpu, usage, size_of_val(values) as u64, 16, HOST);
    region.write(values);
    vk::DeviceOrHostAddressConstKHR { device_address: region.address }
}
