//! An instance with one device, which destroys what it has been given to own when it is dropped.

use super::tally::Tally;
use super::{leak, unsupported};
use ash::vk::{self, Handle, ObjectType as Kind};
use parking_lot::Mutex;
use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

pub static ENTRY: LazyLock<ash::Entry> =
    // SAFETY: it is the Vulkan loader.
    LazyLock::new(|| unsafe { ash::Entry::load() }.expect("the Vulkan loader is installed"));

/// What a program needs beyond Vulkan 1.3 and the features that all of them get.
#[derive(Default)]
pub struct Setup {
    /// Another device's instance, to use instead of a new one.
    pub instance: Option<ash::Instance>,
    pub layers: Vec<&'static CStr>,
    pub instance_extensions: Vec<&'static CStr>,
    pub extensions: Vec<&'static CStr>,
    pub features: vk::PhysicalDeviceFeatures,
    pub device_addresses: bool,
    /// Whether the device also gets a queue of each family after the first.
    pub all_families: bool,
    pub more_features: Vec<&'static mut dyn vk::ExtendsDeviceCreateInfo>,
}

impl Setup {
    pub fn extension(mut self, name: &'static CStr) -> Self {
        self.extensions.push(name);
        self
    }

    pub fn feature(mut self, features: impl vk::ExtendsDeviceCreateInfo + 'static) -> Self {
        self.more_features.push(leak(features));
        self
    }

    pub unsafe fn open(self) -> Gpu {
        let pointers = |names: &[&CStr]| names.iter().map(|name| name.as_ptr()).collect::<Vec<*const c_char>>();
        let (layers, extensions) = (pointers(&self.layers), pointers(&self.instance_extensions));
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let info = vk::InstanceCreateInfo::default().application_info(&application).enabled_layer_names(&layers);
        let owns_instance = self.instance.is_none();
        let instance = self
            .instance
            .unwrap_or_else(|| ENTRY.create_instance(&info.enabled_extension_names(&extensions), None).unwrap());
        let physical = instance.enumerate_physical_devices().unwrap()[0];

        let offered = instance.enumerate_device_extension_properties(physical).unwrap();
        let is_offered = |name: &CStr| offered.iter().any(|one| one.extension_name_as_c_str() == Ok(name));
        if let Some(missing) = self.extensions.iter().find(|name| !is_offered(name)) {
            unsupported(missing);
        }
        let families = instance.get_physical_device_queue_family_properties(physical);
        let priorities = vec![1.0; families[0].queue_count as usize];
        let mut queues = vec![vk::DeviceQueueCreateInfo::default().queue_priorities(&priorities)];
        for family in (1..families.len() as u32).filter(|_| self.all_families) {
            queues.push(queues[0].queue_family_index(family).queue_priorities(&[1.0]));
        }
        let mut features_1_2 = vk::PhysicalDeviceVulkan12Features::default()
            .timeline_semaphore(true)
            .imageless_framebuffer(true)
            .host_query_reset(true)
            .buffer_device_address(self.device_addresses);
        let mut features_1_3 = vk::PhysicalDeviceVulkan13Features::default()
            .synchronization2(true)
            .dynamic_rendering(true)
            .inline_uniform_block(true)
            .pipeline_creation_cache_control(true);
        let extensions = pointers(&self.extensions);
        let mut info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .enabled_features(&self.features)
            .push_next(&mut features_1_2)
            .push_next(&mut features_1_3);
        for features in self.more_features {
            info = info.push_next(features);
        }
        let device = match instance.create_device(physical, &info, None) {
            Err(vk::Result::ERROR_FEATURE_NOT_PRESENT) => unsupported("a feature"),
            made => made.unwrap(),
        };
        let queues = (0..priorities.len() as u32).map(|index| device.get_device_queue(0, index).into()).collect();
        let memory = instance.get_physical_device_memory_properties(physical);
        Gpu {
            instance,
            owns_instance,
            physical,
            device,
            queues,
            memory,
            owned: Mutex::default(),
            tally: Mutex::default(),
        }
    }
}

pub struct Gpu {
    pub instance: ash::Instance,
    owns_instance: bool,
    pub physical: vk::PhysicalDevice,
    pub device: ash::Device,
    /// Every queue of the first family.
    pub queues: Vec<Mutex<vk::Queue>>,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    owned: Mutex<Vec<(Kind, u64)>>,
    pub(super) tally: Mutex<Option<Tally>>,
}

impl std::ops::Deref for Gpu {
    type Target = ash::Device;

    fn deref(&self) -> &ash::Device {
        &self.device
    }
}

impl Gpu {
    pub unsafe fn new() -> Self {
        Setup::default().open()
    }

    /// Takes the result of a create, and keeps the object until the device goes.
    pub fn own<H: Handle + Copy>(&self, made: ash::prelude::VkResult<H>) -> H {
        let handle = made.unwrap();
        self.owned.lock().push((H::TYPE, handle.as_raw()));
        handle
    }

    /// The instance needs `VK_EXT_debug_utils`.
    pub unsafe fn name(&self, object: impl Handle, name: &CStr) {
        let info = vk::DebugUtilsObjectNameInfoEXT::default().object_handle(object).object_name(name);
        ash::ext::debug_utils::Device::new(&self.instance, self).set_debug_utils_object_name(&info).unwrap();
    }

    pub fn owned(&self) -> Vec<(Kind, u64)> {
        self.owned.lock().clone()
    }

    /// Destroys an owned object now.
    pub unsafe fn destroy<H: Handle>(&self, handle: H) {
        let object = (H::TYPE, handle.as_raw());
        self.owned.lock().retain(|owned| *owned != object);
        self.destroy_raw(object);
    }

    unsafe fn destroy_raw(&self, (kind, raw): (Kind, u64)) {
        macro_rules! by_kind {
            ($($kind:ident => $destroy:ident,)*) => {
                match kind {
                    $(Kind::$kind => self.$destroy(Handle::from_raw(raw), None),)*
                    _ => panic!("a {kind:?} cannot be owned"),
                }
            };
        }
        by_kind! {
            BUFFER => destroy_buffer,
            BUFFER_VIEW => destroy_buffer_view,
            COMMAND_POOL => destroy_command_pool,
            DESCRIPTOR_POOL => destroy_descriptor_pool,
            DESCRIPTOR_SET_LAYOUT => destroy_descriptor_set_layout,
            DESCRIPTOR_UPDATE_TEMPLATE => destroy_descriptor_update_template,
            DEVICE_MEMORY => free_memory,
            EVENT => destroy_event,
            FENCE => destroy_fence,
            FRAMEBUFFER => destroy_framebuffer,
            IMAGE => destroy_image,
            IMAGE_VIEW => destroy_image_view,
            PIPELINE => destroy_pipeline,
            PIPELINE_CACHE => destroy_pipeline_cache,
            PIPELINE_LAYOUT => destroy_pipeline_layout,
            QUERY_POOL => destroy_query_pool,
            RENDER_PASS => destroy_render_pass,
            SAMPLER => destroy_sampler,
            SEMAPHORE => destroy_semaphore,
            SHADER_MODULE => destroy_shader_module,
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        // SAFETY: nothing else can be using the device.
        unsafe {
            self.finish_tally();
            self.device_wait_idle().unwrap();
            std::mem::take(self.owned.get_mut()).into_iter().rev().for_each(|object| self.destroy_raw(object));
            self.destroy_device(None);
            if self.owns_instance {
                self.instance.destroy_instance(None);
            }
        }
    }
}
