//! Switches off the features that this device lacks, and takes out the structs that it does not know.

use super::needs::{self, Abilities};
use ash::vk;
use vktape_driver::{Editor, Physical};
use vktape_format::api::{STRUCTS, Scalar, Shape, StructInfo, Type, chain, struct_by_s_type};

fn named(name: &str) -> &'static StructInfo {
    STRUCTS.iter().find(|info| info.name == name).expect("a struct of Vulkan 1.0")
}

/// Goes through the features that are on in `asked`, and says how many stay on and how many do not.
///
/// # Safety
/// Both point at a struct of this type, and `asked` is writable.
unsafe fn limit(
    info: &StructInfo,
    asked: *mut u8,
    offered: *const u8,
    abilities: &mut Abilities,
    off: &mut Vec<&'static str>,
) -> (usize, usize) {
    let (mut kept, before) = (0, off.len());
    for field in
        info.fields.iter().filter(|field| matches!((field.ty, field.shape), (Type::Scalar(Scalar::Bool), Shape::Value)))
    {
        // SAFETY: the caller's promise, and the tables give the offset.
        let (asked, offered) = unsafe {
            (&mut *asked.add(field.offset.into()).cast::<u32>(), offered.add(field.offset.into()).cast::<u32>().read())
        };
        if *asked != 0 {
            abilities.add(field.name, offered != 0);
            off.extend((offered == 0).then_some(field.name));
            kept += usize::from(offered != 0);
            *asked = offered;
        }
    }
    (kept, off.len() - before)
}

/// Adds the features to `abilities`, and gives those that it has switched off.
///
/// # Safety
/// What `info` points at is decoded, and writable.
pub unsafe fn fit(
    physical: &Physical,
    info: &mut vk::DeviceCreateInfo,
    editor: &Editor,
    abilities: &mut Abilities,
) -> Vec<&'static str> {
    let (mut off, mut unwanted) = (Vec::new(), Vec::new());
    // SAFETY: the caller's promise. A feature struct that is all zeros but for its sType is a chain of one.
    unsafe {
        let mut core = info.p_enabled_features.cast_mut();
        let nodes: Vec<_> =
            chain(info.p_next).map(|node| (node.s_type, std::ptr::from_ref(node) as usize as *mut u8)).collect();
        for (s_type, node) in nodes {
            let Some(row) = struct_by_s_type(s_type.as_raw()).map(|id| &STRUCTS[usize::from(id)]) else { continue };
            let is_known = abilities.missing_for(needs::providers(row.name)).is_none();
            if s_type == vk::StructureType::PHYSICAL_DEVICE_FEATURES_2 {
                core = &raw mut (*node.cast::<vk::PhysicalDeviceFeatures2>()).features;
            } else if row.extends.iter().any(|&id| STRUCTS[usize::from(id)].name == "VkPhysicalDeviceFeatures2") {
                let offered = editor.keep(&vec![0u64; row.size / 8]);
                offered.cast::<vk::StructureType>().write(s_type);
                if is_known {
                    let _ = physical.fill_features(offered.cast());
                }
                let (kept, lost) = limit(row, node, offered.cast(), abilities, &mut off);
                unwanted.extend((kept == 0).then_some(s_type));
                // An extension with none of the features that the program chose is of no use to it.
                if let ([extension], 0, 1..) = (needs::providers(row.name), kept, lost)
                    && !extension.starts_with("VK_VERSION_")
                {
                    abilities.withdraw(extension);
                }
            } else if !is_known || s_type == vk::StructureType::DEVICE_GROUP_DEVICE_CREATE_INFO {
                unwanted.push(s_type);
            }
        }
        if !core.is_null() {
            let offered = physical.fill_features(std::ptr::null_mut());
            limit(named("VkPhysicalDeviceFeatures"), core.cast(), (&raw const offered).cast(), abilities, &mut off);
        }
        unwanted.into_iter().for_each(|s_type| _ = editor.remove(&mut info.p_next, s_type));
    }
    off.retain(|name| !abilities.has(name));
    off
}
