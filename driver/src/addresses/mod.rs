//! Makes device addresses repeatable. The layer and the replayer change create infos in the same way here; the layer
//! passes no claim and notes what it got, and the replayer passes that as the claim.

mod arena;
mod descriptors;

pub use arena::Placement;
pub use descriptors::{Described, descriptor_data};

use crate::{Editor, Physical};
use ash::vk::{self, ExternalMemoryHandleTypeFlags as HandleType};
use std::ffi::c_void;
use vktape_format::api::{chain, find_in_chain};
use vktape_format::note::AddressMethod;

#[derive(Clone, Copy, Debug, Default)]
pub struct Addressing {
    pub method: AddressMethod,
    /// Whether the driver's own features repeat acceleration-structure addresses, shader group handles, and the
    /// descriptors of descriptor buffers.
    pub structures: bool,
    pub groups: bool,
    pub descriptors: bool,
}

/// Nothing else can be put at the address of this allocation.
#[derive(Clone, Copy, Debug)]
pub struct Occupied;

/// A buffer's usage, from whichever struct has it.
///
/// # Safety
/// `info` is valid.
pub unsafe fn buffer_usage(info: &vk::BufferCreateInfo) -> vk::BufferUsageFlags2KHR {
    // SAFETY: the caller's promise.
    let wide = unsafe { find_in_chain::<vk::BufferUsageFlags2CreateInfoKHR>(info.p_next) };
    wide.map_or(vk::BufferUsageFlags2KHR::from_raw(info.usage.as_raw().into()), |wide| wide.usage)
}

/// Whether a buffer with this usage is a descriptor buffer or a descriptor heap.
pub fn holds_descriptors(usage: vk::BufferUsageFlags2KHR) -> bool {
    use vk::BufferUsageFlags2KHR as Usage;
    const HEAP: Usage = Usage::from_raw(1 << 28);
    usage.intersects(Usage::SAMPLER_DESCRIPTOR_BUFFER_EXT | Usage::RESOURCE_DESCRIPTOR_BUFFER_EXT | HEAP)
}

/// Whether the allocation is imported or exported.
///
/// # Safety
/// `info` is valid.
pub unsafe fn is_external(info: &vk::MemoryAllocateInfo) -> bool {
    use vk::StructureType as Type;
    // SAFETY: the caller's promise.
    unsafe {
        find_in_chain::<vk::ExportMemoryAllocateInfo>(info.p_next).is_some_and(|export| !export.handle_types.is_empty())
            || chain(info.p_next).any(|node| {
                [Type::IMPORT_MEMORY_FD_INFO_KHR, Type::IMPORT_MEMORY_HOST_POINTER_INFO_EXT].contains(&node.s_type)
            })
    }
}

/// # Safety
/// `info` is valid.
pub unsafe fn wants_addresses(info: &vk::DeviceCreateInfo) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let next = info.p_next;
        find_in_chain::<vk::PhysicalDeviceVulkan12Features>(next).is_some_and(|on| on.buffer_device_address != 0)
            || find_in_chain::<vk::PhysicalDeviceBufferDeviceAddressFeatures>(next)
                .is_some_and(|on| on.buffer_device_address != 0)
    }
}

pub fn supports(physical: &Physical, method: AddressMethod) -> bool {
    match method {
        AddressMethod::None => true,
        AddressMethod::Features => {
            physical.features::<vk::PhysicalDeviceBufferDeviceAddressFeatures>().buffer_device_address_capture_replay
                != 0
        }
        AddressMethod::Arena => physical.is_software() && physical.has(ash::ext::external_memory_host::NAME),
    }
}

impl Addressing {
    /// Enables what `method` needs, which the device supports.
    ///
    /// # Safety
    /// `info` is valid.
    pub unsafe fn enable(
        method: AddressMethod,
        physical: &Physical,
        info: &mut vk::DeviceCreateInfo,
        editor: &Editor,
    ) -> Self {
        let mut own = Self { method, ..Self::default() };
        // SAFETY: the caller's promise.
        unsafe {
            if method == AddressMethod::Arena {
                editor.enable_extension(info, ash::ext::external_memory_host::NAME);
            }
            if method != AddressMethod::Features {
                return own;
            }
            if let Some(on) = editor.chained::<vk::PhysicalDeviceVulkan12Features>(&mut info.p_next) {
                on.buffer_device_address_capture_replay = vk::TRUE;
            } else if let Some(on) = editor.chained::<vk::PhysicalDeviceBufferDeviceAddressFeatures>(&mut info.p_next) {
                on.buffer_device_address_capture_replay = vk::TRUE;
            } else {
                return Self::default();
            }
            if let Some(on) = editor.chained::<vk::PhysicalDeviceAccelerationStructureFeaturesKHR>(&mut info.p_next) {
                let has: vk::PhysicalDeviceAccelerationStructureFeaturesKHR = physical.features();
                on.acceleration_structure_capture_replay = has.acceleration_structure_capture_replay;
                own.structures = has.acceleration_structure_capture_replay != 0;
            }
            if let Some(on) = editor.chained::<vk::PhysicalDeviceRayTracingPipelineFeaturesKHR>(&mut info.p_next) {
                let has: vk::PhysicalDeviceRayTracingPipelineFeaturesKHR = physical.features();
                on.ray_tracing_pipeline_shader_group_handle_capture_replay =
                    has.ray_tracing_pipeline_shader_group_handle_capture_replay;
                own.groups = has.ray_tracing_pipeline_shader_group_handle_capture_replay != 0;
            }
            let descriptors = editor.chained::<vk::PhysicalDeviceDescriptorBufferFeaturesEXT>(&mut info.p_next);
            if let Some(on) = descriptors.filter(|on| on.descriptor_buffer != 0) {
                let has: vk::PhysicalDeviceDescriptorBufferFeaturesEXT = physical.features();
                on.descriptor_buffer_capture_replay = has.descriptor_buffer_capture_replay;
                own.descriptors = has.descriptor_buffer_capture_replay != 0;
            }
        }
        own
    }

    /// Says whether the buffer will have an opaque capture address.
    ///
    /// # Safety
    /// `info` is valid.
    pub unsafe fn buffer(self, info: &mut vk::BufferCreateInfo, editor: &Editor, claim: Option<u64>) -> bool {
        use vk::BufferUsageFlags2KHR as Usage;
        // SAFETY: the caller's promise.
        unsafe {
            let is_addressed =
                buffer_usage(info).intersects(Usage::SHADER_DEVICE_ADDRESS | Usage::ACCELERATION_STRUCTURE_STORAGE);
            match self.method {
                AddressMethod::Features if is_addressed => {
                    info.flags |= vk::BufferCreateFlags::DEVICE_ADDRESS_CAPTURE_REPLAY;
                    if let Some(address) = claim {
                        editor.remove(&mut info.p_next, vk::StructureType::BUFFER_OPAQUE_CAPTURE_ADDRESS_CREATE_INFO);
                        editor.push(
                            &mut info.p_next,
                            vk::BufferOpaqueCaptureAddressCreateInfo::default().opaque_capture_address(address),
                        );
                    }
                    return true;
                }
                AddressMethod::Arena if !info.flags.contains(vk::BufferCreateFlags::SPARSE_BINDING) => {
                    let allow =
                        vk::ExternalMemoryBufferCreateInfo::default().handle_types(HandleType::HOST_ALLOCATION_EXT);
                    push_unless_chained(editor, &mut info.p_next, allow);
                }
                _ => {}
            }
        }
        false
    }

    /// # Safety
    /// `info` is valid.
    pub unsafe fn image(self, info: &mut vk::ImageCreateInfo, editor: &Editor) {
        let may_import = info.initial_layout == vk::ImageLayout::UNDEFINED
            && !info.flags.contains(vk::ImageCreateFlags::SPARSE_BINDING);
        if self.method == AddressMethod::Arena && may_import {
            let allow = vk::ExternalMemoryImageCreateInfo::default().handle_types(HandleType::HOST_ALLOCATION_EXT);
            // SAFETY: the caller's promise.
            unsafe { push_unless_chained(editor, &mut info.p_next, allow) };
        }
    }

    /// Whether an allocation gets an address that [`Self::memory`] can claim.
    ///
    /// # Safety
    /// `info` is valid.
    pub unsafe fn covers(self, info: &vk::MemoryAllocateInfo) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            let flags = find_in_chain::<vk::MemoryAllocateFlagsInfo>(info.p_next);
            let is_asked = flags.is_some_and(|flags| flags.flags.contains(vk::MemoryAllocateFlags::DEVICE_ADDRESS));
            match self.method {
                // The descriptors of an image hold its address, and any allocation may come to hold an image.
                AddressMethod::Features => is_asked || (self.descriptors && !is_external(info)),
                AddressMethod::Arena => is_asked && !is_external(info),
                AddressMethod::None => false,
            }
        }
    }

    /// The address in the arena that an allocation is imported from, as those of a replay are. A layer that captures
    /// the replay must leave it there.
    ///
    /// # Safety
    /// `info` is valid.
    pub unsafe fn placed_by_replay(self, info: &vk::MemoryAllocateInfo) -> Option<u64> {
        // SAFETY: the caller's promise.
        let import = unsafe { find_in_chain::<vk::ImportMemoryHostPointerInfoEXT>(info.p_next) }?;
        Some(import.p_host_pointer as u64)
            .filter(|address| self.method == AddressMethod::Arena && arena::ARENA.contains(address))
    }

    /// Gives the host memory that the allocation will be imported from, which must outlive it.
    ///
    /// # Safety
    /// `info` is valid, and [`Self::covers`] it.
    pub unsafe fn memory(
        self,
        info: &mut vk::MemoryAllocateInfo,
        editor: &Editor,
        claim: Option<u64>,
    ) -> Result<Option<Placement>, Occupied> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.method == AddressMethod::Features {
                push_unless_chained(editor, &mut info.p_next, vk::MemoryAllocateFlagsInfo::default());
                if let Some(flags) = editor.chained::<vk::MemoryAllocateFlagsInfo>(&mut info.p_next) {
                    flags.flags |= vk::MemoryAllocateFlags::DEVICE_ADDRESS
                        | vk::MemoryAllocateFlags::DEVICE_ADDRESS_CAPTURE_REPLAY;
                }
                if let Some(address) = claim {
                    editor.remove(&mut info.p_next, vk::StructureType::MEMORY_OPAQUE_CAPTURE_ADDRESS_ALLOCATE_INFO);
                    editor.push(
                        &mut info.p_next,
                        vk::MemoryOpaqueCaptureAddressAllocateInfo::default().opaque_capture_address(address),
                    );
                }
                return Ok(None);
            }
            let size = info.allocation_size.checked_next_multiple_of(arena::ALIGNMENT).ok_or(Occupied)?;
            let placement = claim
                .map_or_else(|| Placement::anywhere(size), |address| Placement::at(address, size))
                .ok_or(Occupied)?;
            editor.remove(&mut info.p_next, vk::StructureType::MEMORY_DEDICATED_ALLOCATE_INFO);
            let import = vk::ImportMemoryHostPointerInfoEXT::default().handle_type(HandleType::HOST_ALLOCATION_EXT);
            editor.push(&mut info.p_next, import.host_pointer(placement.address as *mut c_void));
            info.allocation_size = size;
            Ok(Some(placement))
        }
    }

    /// # Safety
    /// `info` is valid.
    pub unsafe fn ray_pipeline(self, info: &mut vk::RayTracingPipelineCreateInfoKHR, editor: &Editor) {
        // SAFETY: the caller's promise.
        match unsafe { editor.chained::<vk::PipelineCreateFlags2CreateInfoKHR>(&mut info.p_next) } {
            Some(wide) => wide.flags |= vk::PipelineCreateFlags2KHR::RAY_TRACING_SHADER_GROUP_HANDLE_CAPTURE_REPLAY,
            None => info.flags |= vk::PipelineCreateFlags::RAY_TRACING_SHADER_GROUP_HANDLE_CAPTURE_REPLAY_KHR,
        }
    }
}

unsafe fn push_unless_chained<T: vk::TaggedStructure + Copy>(editor: &Editor, head: &mut *const c_void, node: T) {
    // SAFETY: the caller passes a valid chain.
    if unsafe { find_in_chain::<T>(*head) }.is_none() {
        editor.push(head, node);
    }
}
