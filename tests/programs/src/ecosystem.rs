//! Programs that talk to the layers, or about them.

use crate::kit::*;
use ash::vk::{self, LayerSettingTypeEXT as Type};
use std::ffi::CStr;

programs![give_settings, list_tools, use_buffer_wrongly];

const LAYER: &CStr = c"VK_LAYER_VKTAPE_capture";

fn setting<T>(layer: &'static CStr, name: &'static CStr, ty: Type, values: Vec<T>) -> vk::LayerSettingEXT<'static> {
    let named = vk::LayerSettingEXT::default().layer_name(layer).setting_name(name).ty(ty);
    vk::LayerSettingEXT { value_count: values.len() as u32, p_values: values.leak().as_ptr().cast(), ..named }
}

/// Names the layer itself, and sets it up in two chained lists. Each of its four submits is a frame.
unsafe fn give_settings() {
    let text = |layer, name, value: &CStr| setting(layer, name, Type::STRING, vec![value.as_ptr()]);
    let first = [
        text(c"VK_LAYER_OTHER_layer", c"file", c"for-another-layer"),
        text(LAYER, c"file", c"by-program"),
        setting(LAYER, c"checksums", Type::BOOL32, vec![vk::TRUE]),
        setting(LAYER, c"frames", Type::UINT32, vec![1u32, 2, 4]),
    ];
    let second = [text(LAYER, c"file", c"mentioned-later"), text(LAYER, c"colour", c"blue")];
    let mut first = vk::LayerSettingsCreateInfoEXT::default().settings(&first);
    let mut second = vk::LayerSettingsCreateInfoEXT::default().settings(&second);
    let (layers, extensions) = ([LAYER.as_ptr()], [ash::ext::layer_settings::NAME.as_ptr()]);
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
    let info = vk::InstanceCreateInfo::default().application_info(&application).enabled_layer_names(&layers);
    // An older loader refuses the name, and passes the structs on.
    let is_known = ENTRY.try_enumerate_instance_version().unwrap() >= Some(vk::make_api_version(0, 1, 3, 272));
    let info =
        info.enabled_extension_names(&extensions[..is_known.into()]).push_next(&mut second).push_next(&mut first);
    let instance = ENTRY.create_instance(&info, None).unwrap();
    let gpu = Setup { instance: Some(instance), ..Setup::default() }.open();
    (1..=4).for_each(|seed| gpu.expect(gpu.upload(&noise(seed)), &noise(seed)));
}

/// Prints the tools, having asked under both names and with every amount of room.
unsafe fn list_tools() {
    let gpu = Setup::default().extension(ash::ext::tooling_info::NAME).open();
    let extension = ash::ext::tooling_info::Instance::new(&ENTRY, &gpu.instance);
    let core = gpu.instance.fp_v1_3().get_physical_device_tool_properties;
    for query in [core, extension.fp().get_physical_device_tool_properties_ext] {
        let mut all = 0;
        assert_eq!(query(gpu.physical, &mut all, std::ptr::null_mut()), vk::Result::SUCCESS);
        for room in 0..=all + 1 {
            let (mut count, mut tools) = (room, vec![vk::PhysicalDeviceToolProperties::default(); all as usize + 1]);
            let result = query(gpu.physical, &mut count, tools.as_mut_ptr());
            assert_eq!((result == vk::Result::INCOMPLETE, count), (room < all, room.min(all)));
            assert_eq!(tools.iter().filter(|tool| tool.name[0] != 0).count(), count as usize);
            assert!(tools.iter().all(|tool| tool.s_type == vk::StructureType::PHYSICAL_DEVICE_TOOL_PROPERTIES));
            for tool in tools.iter().take(count as usize).filter(|_| room == all) {
                let [name, layer] = [tool.name_as_c_str(), tool.layer_as_c_str()].map(Result::unwrap);
                println!("{name:?} {layer:?} {:?}", tool.purposes);
            }
        }
    }
    gpu.expect(gpu.upload(&noise(1)), &noise(1));
}

/// Makes one harmless error, for the validation layer to find: a buffer without a usage.
unsafe fn use_buffer_wrongly() {
    let gpu = Gpu::new();
    if let Ok(buffer) = gpu.create_buffer(&vk::BufferCreateInfo::default().size(64), None) {
        gpu.destroy_buffer(buffer, None);
    }
    gpu.expect(gpu.upload(&noise(1)), &noise(1));
}
