//! Devices, and what the layer enables on them for its own use.

use crate::breadcrumbs::Breadcrumbs;
use crate::call::{Call, SUCCESS};
use crate::dispatch::{self, Device, Owner};
use crate::frames::Frames;
use crate::loader;
use crate::memory::{Fetcher, MappedMemory, Resources};
use ash::vk::{self, Handle};
use parking_lot::Mutex;
use std::ptr::null;
use std::sync::Arc;
use vktape_driver::addresses::{self, Addressing};
use vktape_driver::{Editor, Functions, Gpu, Physical, enables, is_device_level};
use vktape_format::api::abi::{Ptr, Word};
use vktape_format::api::{Facts, args, find_in_chain};
use vktape_format::note::{AddressMethod, BreadcrumbMethod, Claim, Note};
use vktape_format::settings::FrameEnd;

/// What the layer has added to a device.
#[derive(Default)]
struct Additions {
    addressing: Addressing,
    has_fault_info: bool,
    breadcrumbs: Option<BreadcrumbMethod>,
    /// The family and index of a queue that the program does not know of.
    own_queue: Option<(u32, u32)>,
}

unsafe fn enable_fault_info(physical: &Physical, info: &mut vk::DeviceCreateInfo, editor: &Editor) -> bool {
    type Features<'a> = vk::PhysicalDeviceFaultFeaturesEXT<'a>;
    if !physical.has(ash::ext::device_fault::NAME) || physical.features::<Features>().device_fault == 0 {
        return false;
    }
    // SAFETY: the caller passes a valid create info.
    unsafe {
        if let Some(chosen) = find_in_chain::<Features>(info.p_next) {
            return chosen.device_fault != 0 && enables(info, ash::ext::device_fault::NAME);
        }
        editor.enable_extension(info, ash::ext::device_fault::NAME);
    }
    editor.push(&mut info.p_next, Features::default().device_fault(true));
    true
}

pub unsafe fn create(call: &mut Call) -> u64 {
    let given: args::vkCreateDevice = call.args();
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let original: &vk::DeviceCreateInfo = given.pCreateInfo.get();
        let link = loader::take_link(original.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
        let owner = call.owner();
        let (Some((link, next_proc_addr)), Owner::Instance(instance)) =
            (link.and_then(|link| Some((link, link.second?))), owner)
        else {
            return vk::Result::ERROR_INITIALIZATION_FAILED.into_word();
        };
        let session = instance.session.filter(|_| owner.is_captured());
        let physical =
            Physical::new(&instance.next, &instance.own_functions, vk::PhysicalDevice::from_raw(given.physicalDevice));
        let (editor, mut info, mut added) = (Editor::default(), *original, Additions::default());
        if let Some(settings) = session.map(|session| &session.settings) {
            let is_usable = |&method: &AddressMethod| {
                addresses::wants_addresses(original) && addresses::supports(&physical, method)
            };
            let method =
                [AddressMethod::Features, AddressMethod::Arena].into_iter().find(is_usable).unwrap_or_default();
            added = Additions {
                addressing: Addressing::enable(method, &physical, &mut info, &editor),
                has_fault_info: enable_fault_info(&physical, &mut info, &editor),
                breadcrumbs: settings
                    .breadcrumbs
                    .then(|| Breadcrumbs::enable(settings.breadcrumb_method, &physical, &mut info, &editor)),
                own_queue: Fetcher::add_queue(&physical, &mut info, &editor),
            };
            call.log.note(&Note::GpuUsed { handle: given.physicalDevice });
            call.log.note(&Note::Traits(physical.traits()));
            call.log.note(&Note::Claim(Claim::Addresses(added.addressing.method)));
        }
        call.next = (link.instance_proc_addr)(instance.next.handle().as_raw(), c"vkCreateDevice".as_ptr());
        let result = call.down_with(args::vkCreateDevice { pCreateInfo: Ptr::to(&info), ..given });
        if result != SUCCESS {
            return result;
        }
        let handle: u64 = *given.pDevice.get();
        let functions = Functions::load(|name, text| match () {
            _ if !is_device_level(name) => null(),
            // The loader takes these from the instance, and stands in where a driver lacks them.
            _ if name.text().contains("DebugUtils") && !instance.functions.get(name).is_null() => {
                instance.functions.get(name)
            }
            _ => next_proc_addr(handle, text.as_ptr()),
        });
        let device = ash::Device::load_with(|name| next_proc_addr(handle, name.as_ptr()), vk::Device::from_raw(handle));
        let gpu =
            Arc::new(Gpu { physical, device, functions, set_loader_data: loader::set_loader_data(original.p_next) });
        let frame_end = session.map_or(FrameEnd::Auto, |session| session.settings.frame_end);
        let has_frames =
            [ash::khr::swapchain::NAME, ash::ext::frame_boundary::NAME].iter().any(|name| enables(original, name));
        let resources = Arc::new(Mutex::new(Resources::default()));
        let fetcher = added.own_queue.map(|(family, index)| Fetcher::new(&gpu, family, index));
        let device = Device {
            session,
            queues: session.filter(|session| session.recorder.is_some()).map_or(Vec::new(), |_| gpu.queues(original)),
            next_proc_addr,
            facts: Facts::new(original, Some(gpu.memcpy_size())),
            addressing: added.addressing,
            submit_ends_frame: frame_end == FrameEnd::Submit || (frame_end == FrameEnd::Auto && !has_frames),
            present_ends_frame: frame_end != FrameEnd::Submit,
            has_fault_info: added.has_fault_info,
            is_lost: false.into(),
            frames: session.filter(|session| session.settings.checksums).map(|_| Mutex::new(Frames::new(&gpu))),
            memory: MappedMemory::new(&gpu, session, &resources, fetcher),
            resources,
            breadcrumbs: added.breadcrumbs.map(|method| Mutex::new(Breadcrumbs::new(&gpu, method))),
            gpu,
        };
        dispatch::register(handle, Owner::Device(device));
        result
    }
}

pub unsafe fn destroy(call: &mut Call) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        match call.unregister() {
            // The parent's locks may be held for good in a forked child.
            Some(owner) if !owner.is_captured() && matches!(*owner, Owner::Device(Device { session: Some(_), .. })) => {
                std::mem::forget(owner)
            }
            Some(owner) => {
                if let Owner::Device(device) = &*owner {
                    // The driver may use the memory that is imported from these until it is gone.
                    let _placements = device.memory.lock().close();
                    drop(owner);
                    return call.down();
                }
            }
            None => {}
        }
        call.down()
    }
}
