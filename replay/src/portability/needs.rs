//! Compares what the survey found with what this device has.

use super::generated::providers::{API, SPIRV};
use super::survey::Survey;
use super::{lacks, shaders};
use crate::report::Result;
use ash::vk::{self, DescriptorType, SubgroupFeatureFlags};
use foldhash::HashSet;
use std::collections::BTreeMap;
use vktape_driver::Physical;
use vktape_format::api::enum_name;
use vktape_format::note::Traits;

/// Features, and the names in a [`Survey`] that take them. Those that shaders take come from the registry instead.
const FEATURE_USES: &[(&str, &[&str])] = &[
    ("alphaToOne", &["alphaToOneEnable"]),
    ("bresenhamLines", &["VK_LINE_RASTERIZATION_MODE_BRESENHAM"]),
    ("conditionalRendering", &["vkCmdBeginConditionalRenderingEXT"]),
    ("depthBiasClamp", &["depthBiasClamp"]),
    ("depthBounds", &["depthBoundsTestEnable"]),
    ("depthClamp", &["depthClampEnable"]),
    ("descriptorBindingPartiallyBound", &["VK_DESCRIPTOR_BINDING_PARTIALLY_BOUND_BIT"]),
    ("descriptorBindingVariableDescriptorCount", &["VK_DESCRIPTOR_BINDING_VARIABLE_DESCRIPTOR_COUNT_BIT"]),
    ("drawIndirectCount", &["vkCmdDrawIndirectCount", "vkCmdDrawIndexedIndirectCount"]),
    ("dualSrcBlend", &["VK_BLEND_FACTOR_SRC1_COLOR", "VK_BLEND_FACTOR_ONE_MINUS_SRC1_COLOR"]),
    ("dualSrcBlend", &["VK_BLEND_FACTOR_SRC1_ALPHA", "VK_BLEND_FACTOR_ONE_MINUS_SRC1_ALPHA"]),
    ("dynamicRendering", &["vkCmdBeginRendering"]),
    ("extendedDynamicState2LogicOp", &["vkCmdSetLogicOpEXT"]),
    ("extendedDynamicState2PatchControlPoints", &["vkCmdSetPatchControlPointsEXT"]),
    ("fillModeNonSolid", &["VK_POLYGON_MODE_LINE", "VK_POLYGON_MODE_POINT"]),
    ("hostImageCopy", &["VK_IMAGE_USAGE_HOST_TRANSFER_BIT"]),
    ("hostQueryReset", &["vkResetQueryPool"]),
    ("imageCubeArray", &["VK_IMAGE_VIEW_TYPE_CUBE_ARRAY"]),
    ("imagelessFramebuffer", &["VK_FRAMEBUFFER_CREATE_IMAGELESS_BIT"]),
    ("inlineUniformBlock", &["VkWriteDescriptorSetInlineUniformBlock"]),
    ("logicOp", &["logicOpEnable"]),
    ("multiDrawIndirect", &["drawCount"]),
    ("multiViewport", &["viewportCount"]),
    ("multiview", &["viewMask"]),
    ("occlusionQueryPrecise", &["VK_QUERY_CONTROL_PRECISE_BIT"]),
    ("pipelineStatisticsQuery", &["VK_QUERY_TYPE_PIPELINE_STATISTICS"]),
    ("protectedMemory", &["VK_COMMAND_POOL_CREATE_PROTECTED_BIT"]),
    ("provokingVertexLast", &["VK_PROVOKING_VERTEX_MODE_LAST_VERTEX_EXT"]),
    ("rectangularLines", &["VK_LINE_RASTERIZATION_MODE_RECTANGULAR"]),
    ("sampleRateShading", &["sampleShadingEnable"]),
    ("samplerAnisotropy", &["anisotropyEnable"]),
    ("samplerFilterMinmax", &["VK_SAMPLER_REDUCTION_MODE_MIN", "VK_SAMPLER_REDUCTION_MODE_MAX"]),
    ("samplerMirrorClampToEdge", &["VK_SAMPLER_ADDRESS_MODE_MIRROR_CLAMP_TO_EDGE"]),
    ("samplerYcbcrConversion", &["vkCreateSamplerYcbcrConversion"]),
    ("smoothLines", &["VK_LINE_RASTERIZATION_MODE_RECTANGULAR_SMOOTH"]),
    ("sparseBinding", &["vkQueueBindSparse"]),
    ("sparseResidencyBuffer", &["VK_BUFFER_CREATE_SPARSE_RESIDENCY_BIT"]),
    ("stippledBresenhamLines", &["stippledLineEnable"]),
    ("synchronization2", &["vkCmdPipelineBarrier2", "vkQueueSubmit2"]),
    ("timelineSemaphore", &["VK_SEMAPHORE_TYPE_TIMELINE"]),
    ("wideLines", &["lineWidth"]),
];

fn look_up(table: &'static [(&str, &'static [&'static str])], name: &str) -> &'static [&'static str] {
    table.binary_search_by_key(&name, |row| row.0).map_or(&[], |index| table[index].1)
}

/// The versions and extensions that have this command, struct or enumerant; none if every device will do.
pub fn providers(name: &str) -> &'static [&'static str] {
    look_up(API, name)
}

/// What is missing, each with the first thing that needs it.
#[derive(Default)]
pub struct Gaps(BTreeMap<String, (u64, String)>);

impl Gaps {
    pub fn add(&mut self, missing: String, user: &str, call: u64) {
        let first = (call, user.to_owned());
        self.0.entry(missing).and_modify(|known| *known = known.clone().min(first.clone())).or_insert(first);
    }

    pub fn into_result(self) -> Result<()> {
        let list: Vec<_> = self.0.iter().map(|(what, (call, user))| format!("{what} ({user}, call {call})")).collect();
        if list.is_empty() { Ok(()) } else { Err(lacks(format_args!("what the trace uses: {}", list.join("; ")))) }
    }
}

/// The versions, extensions, features and subgroup operations that the program had, and those that the replay has.
#[derive(Default)]
pub struct Abilities {
    captured: HashSet<String>,
    live: HashSet<String>,
}

impl Abilities {
    pub fn new(captured_version: u32, live_version: u32, physical: &Physical) -> Self {
        let mut own = Self::default();
        for minor in 1..=vk::api_version_minor(captured_version) {
            own.add(&format!("VK_VERSION_1_{minor}"), minor <= vk::api_version_minor(live_version));
        }
        own.live.extend((1..=vk::api_version_minor(live_version)).map(|minor| format!("VK_VERSION_1_{minor}")));
        let operations = physical.more_properties::<vk::PhysicalDeviceSubgroupProperties>().supported_operations;
        for bit in (0..u32::BITS).map(|index| SubgroupFeatureFlags::from_raw(1 << index)) {
            let name = enum_name("VkSubgroupFeatureFlagBits", bit.as_raw() as i32);
            name.into_iter().for_each(|name| own.add(name, operations.contains(bit)));
        }
        own
    }

    /// Adds something that the program had.
    pub fn add(&mut self, name: &str, is_live: bool) {
        self.captured.insert(name.into());
        self.live.extend(is_live.then(|| name.into()));
    }

    pub fn withdraw(&mut self, name: &str) {
        self.live.remove(name);
    }

    pub fn has(&self, name: &str) -> bool {
        self.live.contains(name)
    }

    /// The providers that the program had, if the replay has none. A name that the program had no right to is junk
    /// in a member that drivers ignore.
    pub fn missing_for(&self, providers: &[&str]) -> Option<String> {
        let had: Vec<_> = providers.iter().copied().filter(|&name| self.captured.contains(name)).collect();
        (!had.is_empty() && !providers.iter().any(|name| self.has(name))).then(|| had.join(" or "))
    }

    pub fn check(&self, survey: &Survey, gaps: &mut Gaps) {
        let mut need = |providers: &[&str], user: &str, call: u64| {
            self.missing_for(providers).into_iter().for_each(|missing| gaps.add(missing, user, call));
        };
        for (name, &call) in &survey.names {
            need(providers(name), name, call);
            // Each feature of this extension is named for its command. Shader objects bring the commands too.
            let state =
                name.strip_prefix("vkCmdSet").and_then(|name| name.strip_suffix("EXT").or(name.strip_suffix("NV")));
            if let Some(state) = state.filter(|_| self.has("VK_EXT_extended_dynamic_state3")) {
                need(&[&format!("extendedDynamicState3{state}"), "shaderObject"], name, call);
            }
        }
        for &(feature, names) in FEATURE_USES {
            for (name, &call) in names.iter().filter_map(|&name| survey.names.get_key_value(name)) {
                need(&[feature], name, call);
            }
        }
        for (&minor, &call) in &survey.shaders.minor_versions {
            need(shaders::version_providers(minor), &format!("SPIR-V 1.{minor}"), call);
        }
        for (name, &call) in &survey.shaders.extensions {
            need(look_up(SPIRV, name), name, call);
        }
        // The registry and the SPIR-V grammar may call a capability by different names.
        for &(name, providers) in SPIRV {
            let call =
                name.parse::<spirv::Capability>().ok().and_then(|own| survey.shaders.capabilities.get(&(own as u32)));
            call.into_iter().for_each(|&call| need(providers, &format!("SPIR-V capability {name}"), call));
        }
    }
}

fn format_name(format: vk::Format) -> String {
    enum_name("VkFormat", format.as_raw()).map_or_else(|| format!("format {}", format.as_raw()), Into::into)
}

pub fn check_formats(instance: &ash::Instance, physical: &Physical, survey: &Survey, gaps: &mut Gaps) {
    // A driver may not be asked about a value that it has never heard of. Such a value is a gap already.
    let is_known = |format: vk::Format| {
        let providers = enum_name("VkFormat", format.as_raw()).map(providers);
        let is_there = |name: &&str| {
            let minor = name.strip_prefix("VK_VERSION_1_").and_then(|minor| minor.parse::<u32>().ok());
            minor.is_some_and(|minor| minor <= vk::api_version_minor(physical.properties.api_version))
                || std::ffi::CString::new(*name).is_ok_and(|name| physical.has(&name))
        };
        providers.is_some_and(|providers| providers.is_empty() || providers.iter().any(is_there))
    };
    for (kind, &(sizes, call)) in &survey.images {
        if !is_known(kind.format) || kind.tiling == vk::ImageTiling::DRM_FORMAT_MODIFIER_EXT {
            continue;
        }
        // SAFETY: the physical device is the instance's, and the captured driver made such an image.
        let offered = unsafe {
            instance.get_physical_device_image_format_properties(
                physical.handle,
                kind.format,
                kind.shape,
                kind.tiling,
                kind.usage,
                kind.flags,
            )
        };
        let is_large_enough = |most: &vk::ImageFormatProperties| {
            let vk::Extent3D { width, height, depth } = most.max_extent;
            [width, height, depth, most.max_mip_levels, most.max_array_layers]
                .iter()
                .zip(sizes)
                .all(|(&most, size)| size <= most)
        };
        let [width, height, depth, levels, layers] = sizes;
        let why = match offered {
            Err(_) => format!("for {:?}", kind.usage),
            Ok(most) if !most.sample_counts.contains(kind.samples) => format!("with {} samples", kind.samples.as_raw()),
            Ok(most) if !is_large_enough(&most) => {
                format!("of {width}x{height}x{depth} with {levels} levels and {layers} layers")
            }
            Ok(_) => continue,
        };
        let tiling = if kind.tiling == vk::ImageTiling::LINEAR { "linear " } else { "" };
        gaps.add(format!("{tiling}{} images {why}", format_name(kind.format)), "an image", call);
    }
    for (&format, &call) in survey.vertex_formats.iter().filter(|own| is_known(*own.0)) {
        // SAFETY: the physical device is the instance's.
        let offered = unsafe { instance.get_physical_device_format_properties(physical.handle, format) };
        if !offered.buffer_features.contains(vk::FormatFeatureFlags::VERTEX_BUFFER) {
            gaps.add(format!("{} vertices", format_name(format)), "an attribute", call);
        }
    }
}

pub fn check_limits(captured: &Traits, physical: &Physical, survey: &Survey, gaps: &mut Gaps) {
    let limits = &physical.properties.limits;
    for (name, most) in [
        ("maxPushConstantsSize", limits.max_push_constants_size),
        ("maxBoundDescriptorSets", limits.max_bound_descriptor_sets),
    ] {
        if let Some(&(wanted, call)) = survey.limits.get(name).filter(|wanted| wanted.0 > most.into()) {
            gaps.add(format!("a {name} of {wanted}: it has {most}"), "a layout", call);
        }
    }
    let uniform =
        ("minUniformBufferOffsetAlignment", captured.uniform_alignment, limits.min_uniform_buffer_offset_alignment);
    let storage =
        ("minStorageBufferOffsetAlignment", captured.storage_alignment, limits.min_storage_buffer_offset_alignment);
    let dynamic = [
        (uniform, "VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC"),
        (storage, "VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC"),
    ];
    let dynamic =
        dynamic.into_iter().filter(|own| survey.names.contains_key(own.1)).map(|own| own.0).min_by_key(|own| own.2);
    for (&(kind, alignment), &call) in &survey.offsets {
        let rule = match kind {
            DescriptorType::UNIFORM_BUFFER | DescriptorType::UNIFORM_BUFFER_DYNAMIC => Some(uniform),
            DescriptorType::STORAGE_BUFFER | DescriptorType::STORAGE_BUFFER_DYNAMIC => Some(storage),
            _ => dynamic,
        };
        if let Some((name, had, has)) = rule.filter(|&(_, had, has)| (had..has).contains(&alignment)) {
            gaps.add(format!("a {name} of {had}: it has {has}"), "a buffer's offset", call);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use vktape_format::api::{COMMANDS, ENUMS, STRUCTS};

    #[test]
    fn every_rule_names_a_feature_and_something_that_a_survey_can_find() {
        let fields = || STRUCTS.iter().flat_map(|row| row.fields).chain(COMMANDS.iter().flat_map(|row| row.parameters));
        let mut names: HashSet<&str> = fields().map(|field| field.name).collect();
        names.extend(STRUCTS.iter().map(|row| row.name).chain(COMMANDS.iter().map(|row| row.name)));
        names.extend(ENUMS.iter().flat_map(|row| row.values).map(|value| value.1));
        let rules = FEATURE_USES.iter().flat_map(|(feature, uses)| uses.iter().chain([feature]));
        assert_eq!(Vec::from_iter(rules.filter(|name| !names.contains(*name))), [""; 0].each_ref());
        assert!([API, SPIRV].iter().all(|table| table.is_sorted_by_key(|row| row.0)));
    }
}
