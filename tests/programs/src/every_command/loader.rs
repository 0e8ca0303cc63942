//! Puts the layer on the null driver without the Vulkan loader, which answers some commands itself, follows the
//! pointers in others, and lacks those of other platforms.

use ash::vk::{self, Handle, ObjectType, StructureType};
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null;
use std::sync::OnceLock;
use vktape_arguments::{EXTERNAL_COMPUTE_QUEUE, describe};
use vktape_format::api::abi::{Args, Handler, Ptr};
use vktape_format::api::{Facts, Name, args};

type GetProcAddr = unsafe extern "system" fn(u64, *const c_char) -> *const c_void;

static DRIVER: OnceLock<GetProcAddr> = OnceLock::new();

/// `VkNegotiateLayerInterface`.
#[repr(C)]
#[derive(Default)]
struct Negotiation {
    head: [usize; 2],
    version: u32,
    of_instance: Option<GetProcAddr>,
    of_device: Option<GetProcAddr>,
    of_physical_device: Option<GetProcAddr>,
}

/// `VkLayerInstanceLink` and `VkLayerDeviceLink`.
#[repr(C)]
struct Link(*const Link, GetProcAddr, GetProcAddr);

/// `VkLayerInstanceCreateInfo` and `VkLayerDeviceCreateInfo`, with `VK_LAYER_LINK_INFO`.
#[repr(C)]
struct LinkInfo(StructureType, *const c_void, u32, *const Link);

unsafe fn symbol<T: Copy>(library: &str, name: &CStr) -> T {
    let library = libc::dlopen(CString::new(library).unwrap().as_ptr(), libc::RTLD_NOW);
    assert!(!library.is_null(), "{:?}", CStr::from_ptr(libc::dlerror()));
    let address = libc::dlsym(library, name.as_ptr());
    assert!(!address.is_null(), "there is no {name:?}");
    std::mem::transmute_copy(&address)
}

/// The end of the chain. A layer knows the instance or device of a dispatchable handle by the word that it points at.
struct Terminator;

impl Handler for Terminator {
    unsafe fn handle(name: Name, args: *mut u8) -> u64 {
        let function = DRIVER.get().unwrap()(0, CString::new(name.text()).unwrap().as_ptr());
        let result = (name.command().call)(function, args);
        for (kind, place) in describe::output_handles(name.command_id(), args, &Facts::default()) {
            let key = match ObjectType::from_raw(kind) {
                ObjectType::INSTANCE | ObjectType::DEVICE => *place,
                ObjectType::PHYSICAL_DEVICE
                | ObjectType::QUEUE
                | ObjectType::COMMAND_BUFFER
                | EXTERNAL_COMPUTE_QUEUE => *args.cast::<*const u64>().read_unaligned(),
                _ => continue,
            };
            (*place as *mut u64).write(key);
        }
        result
    }
}

unsafe extern "system" fn terminator(_: u64, name: *const c_char) -> *const c_void {
    CStr::from_ptr(name).to_str().ok().and_then(Name::find).map_or(null(), args::entry_point::<Terminator>)
}

/// Calls a function of the layer, and tells one that makes an instance or a device what comes next.
unsafe fn call_down(name: Name, function: *const c_void, given: *mut u8) -> u64 {
    assert!(!function.is_null(), "the layer does not give {}", name.text());
    let (info, s_type) = match name.command_id() {
        args::vkCreateInstance::ID => {
            ((*given.cast::<args::vkCreateInstance>()).pCreateInfo, StructureType::LOADER_INSTANCE_CREATE_INFO)
        }
        args::vkCreateDevice::ID => {
            ((*given.cast::<args::vkCreateDevice>()).pCreateInfo, StructureType::LOADER_DEVICE_CREATE_INFO)
        }
        _ => return (name.command().call)(function, given),
    };
    let (chain, link) = (info.cast::<*const c_void>().add(1), Link(null(), terminator, terminator));
    let mut node = LinkInfo(s_type, *chain, 0, &link);
    *chain = (&raw mut node).cast();
    let result = (name.command().call)(function, given);
    *chain = node.1;
    result
}

pub struct Gpu {
    layer: Negotiation,
    pub instance: u64,
    pub physical: u64,
    pub device: ash::Device,
    pub queue: u64,
}

impl Gpu {
    /// Takes the paths of the two libraries.
    pub unsafe fn open(layer_path: &str, driver_path: &str) -> Self {
        DRIVER.get_or_init(|| symbol(driver_path, c"vk_icdGetInstanceProcAddr"));
        let negotiate: unsafe extern "system" fn(&mut Negotiation) -> vk::Result =
            symbol(layer_path, c"vkNegotiateLoaderLayerInterfaceVersion");
        let mut layer = Negotiation { version: 2, ..Default::default() };
        negotiate(&mut layer).result().unwrap();
        let (of_instance, of_device) = (layer.of_instance.unwrap(), layer.of_device.unwrap());
        let run = |instance, text: &CStr, given: *mut u8| {
            let name = Name::find(text.to_str().unwrap()).unwrap();
            assert_eq!(call_down(name, of_instance(instance, text.as_ptr()), given) as i32, 0);
        };

        // The replay's loader has these commands only if their extensions are enabled.
        let names = [ash::ext::debug_utils::NAME.as_ptr(), ash::nv::external_memory_capabilities::NAME.as_ptr()];
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application).enabled_extension_names(&names);
        let [mut instance, mut physical, mut device, mut count] = [0u64, 0, 0, 1];
        let mut create = args::vkCreateInstance {
            pCreateInfo: Ptr::to(&raw mut info),
            pAllocator: Ptr::NULL,
            pInstance: Ptr::to(&raw mut instance),
        };
        run(0, c"vkCreateInstance", (&raw mut create).cast());
        let mut list = args::vkEnumeratePhysicalDevices {
            instance,
            pPhysicalDeviceCount: Ptr::to(&raw mut count),
            pPhysicalDevices: Ptr::to(&raw mut physical),
        };
        run(instance, c"vkEnumeratePhysicalDevices", (&raw mut list).cast());

        let names = [ash::ext::debug_marker::NAME.as_ptr()];
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let mut info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&names);
        let mut create = args::vkCreateDevice {
            physicalDevice: physical,
            pCreateInfo: Ptr::to(&raw mut info),
            pAllocator: Ptr::NULL,
            pDevice: Ptr::to(&raw mut device),
        };
        run(instance, c"vkCreateDevice", (&raw mut create).cast());
        let device = ash::Device::load_with(|name| of_device(device, name.as_ptr()), vk::Device::from_raw(device));
        Self { layer, instance, physical, queue: device.get_device_queue(0, 0).as_raw(), device }
    }

    /// Looks the function up as the loader would, and calls it.
    pub unsafe fn call(&self, name: Name, given: *mut u8) -> u64 {
        let (find, owner) = match name.command().parameters[0].name {
            "device" | "queue" | "commandBuffer" | "externalQueue" => {
                (self.layer.of_device, self.device.handle().as_raw())
            }
            _ => (self.layer.of_instance, self.instance),
        };
        call_down(name, find.unwrap()(owner, CString::new(name.text()).unwrap().as_ptr()), given)
    }
}
