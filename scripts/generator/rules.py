"""What the registry does not say: when a pointer may be read, how long it is, and what is hidden.

Keys are `Struct.member` or `vkCommand.parameter`. A `Rule` names a function in
`format/src/api/ignored.rs` (validity) or `format/src/api/lengths.rs` (size).
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class When:
    """Valid only while a sibling has one of these values."""

    member: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Rule:
    function: str


@dataclass(frozen=True)
class Always:
    """Valid whenever it is not null and its count is not zero."""


@dataclass(frozen=True)
class Never:
    """Never read."""


Validity = When | Rule | Always | Never


def descriptors(*kinds: str) -> When:
    return When("descriptorType", tuple(f"VK_DESCRIPTOR_TYPE_{kind}" for kind in kinds))


CONCURRENT = When("sharingMode", ("VK_SHARING_MODE_CONCURRENT",))

# Every pointer that the registry marks `noautovalidity` must be here or in HOST_VALUES.
VALIDITY: dict[str, Validity] = {
    "VkWriteDescriptorSet.pImageInfo": descriptors(
        "SAMPLER",
        "COMBINED_IMAGE_SAMPLER",
        "SAMPLED_IMAGE",
        "STORAGE_IMAGE",
        "INPUT_ATTACHMENT",
        "SAMPLE_WEIGHT_IMAGE_QCOM",
        "BLOCK_MATCH_IMAGE_QCOM",
    ),
    "VkWriteDescriptorSet.pBufferInfo": descriptors(
        "UNIFORM_BUFFER", "STORAGE_BUFFER", "UNIFORM_BUFFER_DYNAMIC", "STORAGE_BUFFER_DYNAMIC"
    ),
    "VkWriteDescriptorSet.pTexelBufferView": descriptors("UNIFORM_TEXEL_BUFFER", "STORAGE_TEXEL_BUFFER"),
    "VkDescriptorSetLayoutBinding.pImmutableSamplers": descriptors("SAMPLER", "COMBINED_IMAGE_SAMPLER"),
    "VkBufferCreateInfo.pQueueFamilyIndices": CONCURRENT,
    "VkImageCreateInfo.pQueueFamilyIndices": CONCURRENT,
    "VkTensorCreateInfoARM.pQueueFamilyIndices": CONCURRENT,
    "VkPhysicalDeviceImageDrmFormatModifierInfoEXT.pQueueFamilyIndices": CONCURRENT,
    "VkSwapchainCreateInfoKHR.pQueueFamilyIndices": When("imageSharingMode", CONCURRENT.values),
    "VkFramebufferCreateInfo.pAttachments": Rule("framebuffer_has_images"),
    "VkCommandBufferBeginInfo.pInheritanceInfo": Rule("command_buffer_is_secondary"),
    "VkDeviceCreateInfo.ppEnabledLayerNames": Never(),
    "VkGraphicsPipelineCreateInfo.pStages": Rule("stages"),
    "VkGraphicsPipelineCreateInfo.pVertexInputState": Rule("vertex_input"),
    "VkGraphicsPipelineCreateInfo.pInputAssemblyState": Rule("input_assembly"),
    "VkGraphicsPipelineCreateInfo.pTessellationState": Rule("tessellation"),
    "VkGraphicsPipelineCreateInfo.pViewportState": Rule("viewport_state"),
    "VkGraphicsPipelineCreateInfo.pRasterizationState": Rule("rasterization"),
    "VkGraphicsPipelineCreateInfo.pMultisampleState": Rule("multisample"),
    "VkGraphicsPipelineCreateInfo.pDepthStencilState": Rule("depth_stencil"),
    "VkGraphicsPipelineCreateInfo.pColorBlendState": Rule("color_blend"),
    "VkGraphicsShaderGroupCreateInfoNV.pVertexInputState": Rule("group_vertex_input"),
    "VkGraphicsShaderGroupCreateInfoNV.pTessellationState": Rule("group_tessellation"),
    "VkPipelineViewportStateCreateInfo.pViewports": Rule("viewports"),
    "VkPipelineViewportStateCreateInfo.pScissors": Rule("scissors"),
    "VkPipelineColorBlendStateCreateInfo.pAttachments": Rule("blend_attachments"),
    "VkPipelineMultisampleStateCreateInfo.pSampleMask": Rule("sample_mask"),
    "VkPipelineViewportWScalingStateCreateInfoNV.pViewportWScalings": Rule("viewport_w_scalings"),
    "VkPipelineDiscardRectangleStateCreateInfoEXT.pDiscardRectangles": Rule("discard_rectangles"),
    "VkPipelineViewportExclusiveScissorStateCreateInfoNV.pExclusiveScissors": Rule("exclusive_scissors"),
    "VkPipelineViewportShadingRateImageStateCreateInfoNV.pShadingRatePalettes": Rule("shading_rate_palettes"),
    "VkPipelineCoverageModulationStateCreateInfoNV.pCoverageModulationTable": Rule("coverage_modulation_table"),
    "VkPipelineRenderingCreateInfo.pColorAttachmentFormats": Rule("dynamic_rendering_outputs"),
    "VkCustomResolveCreateInfoEXT.pColorAttachmentFormats": Rule("custom_resolve_formats"),
    "VkAttachmentSampleCountInfoAMD.pColorAttachmentSamples": Rule("dynamic_rendering_outputs"),
    "VkCommandBufferInheritanceRenderingInfo.pColorAttachmentFormats": Rule("dynamic_rendering_outputs"),
    "VkRenderingAttachmentLocationInfo.pColorAttachmentLocations": Rule("dynamic_rendering_outputs"),
    "VkRenderingInputAttachmentIndexInfo.pColorAttachmentInputIndices": Rule("dynamic_rendering"),
    "VkCommandBufferInheritanceViewportScissorInfoNV.pViewportDepths": When("viewportScissor2D", ("VK_TRUE",)),
    "VkImageCompressionControlEXT.pFixedRateFlags": When("flags", ("VK_IMAGE_COMPRESSION_FIXED_RATE_EXPLICIT_EXT",)),
    "VkShaderModuleCreateInfo.pCode": Rule("without_binaries"),
    "VkPipelineShaderStageModuleIdentifierCreateInfoEXT.pIdentifier": Rule("without_binaries"),
    "VkShaderDescriptorSetAndBindingMappingInfoEXT.pMappings": Rule("without_binaries"),
    "VkLayerSettingEXT.pValues": Rule("setting_is_numeric"),
    "VkLayerSettingEXT.pValuesAsStrings": When("type", ("VK_LAYER_SETTING_TYPE_STRING_EXT",)),
    "VkRenderPassBeginInfo.pClearValues": Always(),
    "VkRenderingAreaInfo.pColorAttachmentFormats": Always(),
    "VkShaderCreateInfoEXT.pSetLayouts": Always(),
    "vkFreeDescriptorSets.pDescriptorSets": Always(),
    "vkFreeCommandBuffers.pCommandBuffers": Always(),
    "vkCmdDrawMultiEXT.pVertexInfo": Always(),
    "vkCmdDrawMultiIndexedEXT.pIndexInfo": Always(),
    "vkCmdClearColorImage.pColor": Always(),
    "vkCmdBindTransformFeedbackBuffersEXT.pSizes": Always(),
    "vkCmdBeginTransformFeedbackEXT.pCounterBuffers": Always(),
    "vkCmdEndTransformFeedbackEXT.pCounterBuffers": Always(),
}

# A pointer with a validity condition must not be null while that holds, unless it is listed here or points
# at a single optional struct. The rest of this list is allowed to be null although the registry does not say so.
NULLABLE = {
    "VkDescriptorSetLayoutBinding.pImmutableSamplers",
    "VkPipelineMultisampleStateCreateInfo.pSampleMask",
    "VkPipelineViewportWScalingStateCreateInfoNV.pViewportWScalings",
    "VkPipelineViewportShadingRateImageStateCreateInfoNV.pShadingRatePalettes",
    "VkAttachmentSampleCountInfoAMD.pColorAttachmentSamples",
    "VkRenderingAttachmentLocationInfo.pColorAttachmentLocations",
    "VkRenderingInputAttachmentIndexInfo.pColorAttachmentInputIndices",
    "VkGraphicsPipelineCreateInfo.pStages",
    "VkDescriptorDataEXT.pSampledImage",
    "VkDescriptorDataEXT.pStorageImage",
    "vkCmdBeginTransformFeedbackEXT.pCounterBuffers",
    "vkCmdEndTransformFeedbackEXT.pCounterBuffers",
    "vkCmdBeginTransformFeedback2EXT.pCounterInfos",
    "vkCmdEndTransformFeedback2EXT.pCounterInfos",
}

# Handles that may hold junk. They are looked up and never followed; one that names nothing is replayed as null.
JUNK_HANDLES = {
    "VkDescriptorImageInfo.sampler",
    "VkDescriptorImageInfo.imageView",
    "VkWriteDescriptorSet.dstSet",
    "VkComputePipelineCreateInfo.basePipelineHandle",
    "VkGraphicsPipelineCreateInfo.basePipelineHandle",
    "VkGraphicsPipelineCreateInfo.layout",
    "VkGraphicsPipelineCreateInfo.renderPass",
    "VkRayTracingPipelineCreateInfoNV.basePipelineHandle",
    "VkRayTracingPipelineCreateInfoKHR.basePipelineHandle",
    "VkExecutionGraphPipelineCreateInfoAMDX.basePipelineHandle",
    "VkPipelineShaderStageCreateInfo.module",
    "VkCommandBufferInheritanceInfo.renderPass",
    "VkCommandBufferInheritanceInfo.framebuffer",
    "VkBindImageMemoryInfo.memory",
    "VkDescriptorUpdateTemplateCreateInfo.descriptorSetLayout",
    "VkDescriptorUpdateTemplateCreateInfo.pipelineLayout",
    "VkPhysicalDeviceSurfaceInfo2KHR.surface",
    "VkRenderingAttachmentInfo.resolveImageView",
    "VkAccelerationStructureBuildGeometryInfoKHR.srcAccelerationStructure",
    "VkAccelerationStructureBuildGeometryInfoKHR.dstAccelerationStructure",
    "VkMicromapBuildInfoEXT.dstMicromap",
}

# Lengths that the registry leaves out: a sibling's name, or a rule. For a pointer to pointers, the inner length.
LENGTHS: dict[str, str | Rule] = {
    "VkCommandBufferInheritanceViewportScissorInfoNV.pViewportDepths": "viewportDepthCount",
    "VkLayerSettingEXT.pValues": Rule("setting_bytes"),
    "VkMemoryToImageCopy.pHostPointer": Rule("memory_to_image_bytes"),
    "VkImageToMemoryCopy.pHostPointer": Rule("image_to_memory_bytes"),
    "VkDeviceFaultInfoEXT.pAddressInfos": Rule("fault_addresses"),
    "VkDeviceFaultInfoEXT.pVendorInfos": Rule("fault_vendor_infos"),
    "VkDeviceFaultInfoEXT.pVendorBinaryData": Rule("fault_binary_bytes"),
    "vkCmdBuildAccelerationStructuresKHR.ppBuildRangeInfos": Rule("geometries_of_device_build"),
    "vkCmdBuildAccelerationStructuresIndirectKHR.ppMaxPrimitiveCounts": Rule("geometries_of_indirect_build"),
    "vkBuildAccelerationStructuresKHR.ppBuildRangeInfos": Rule("geometries_of_host_build"),
}

# Data laid out by the descriptor update template in the sibling named. It is stored as VkWriteDescriptorSets.
TEMPLATE_DATA = {
    "vkUpdateDescriptorSetWithTemplate.pData": "descriptorUpdateTemplate",
    "vkCmdPushDescriptorSetWithTemplate.pData": "descriptorUpdateTemplate",
    "VkPushDescriptorSetWithTemplateInfo.pData": "descriptorUpdateTemplate",
}

# Pointers that mean something only inside the program. Their value is stored, and never reaches a driver.
HOST_VALUES = {
    "VkAllocationCallbacks.pUserData",
    "VkDebugReportCallbackCreateInfoEXT.pUserData",
    "VkDebugUtilsMessengerCreateInfoEXT.pUserData",
    "VkDeviceDeviceMemoryReportCreateInfoEXT.pUserData",
    "VkInitializePerformanceApiInfoINTEL.pUserData",
    "VkViSurfaceCreateInfoNN.window",
    "VkIOSSurfaceCreateInfoMVK.pView",
    "VkMacOSSurfaceCreateInfoMVK.pView",
    "VkImportMemoryMetalHandleInfoEXT.handle",
    "VkImportMemoryHostPointerInfoEXT.pHostPointer",
    "VkCheckpointDataNV.pCheckpointMarker",
    "VkCheckpointData2NV.pCheckpointMarker",
    "VkDeviceOrHostAddressKHR.hostAddress",
    "VkDeviceOrHostAddressConstKHR.hostAddress",
    "VkDeviceOrHostAddressConstAMDX.hostAddress",
    "VkRayTracingShaderGroupCreateInfoKHR.pShaderGroupCaptureReplayHandle",
    "VkOpaqueCaptureDescriptorDataCreateInfoEXT.opaqueCaptureDescriptorData",
    "VkOpticalFlowSessionCreatePrivateDataInfoNV.pPrivateData",
    "VkQueryLowLatencySupportNV.pQueriedLowLatencyData",
    "VkMemoryMapPlacedInfoEXT.pPlacedAddress",
    "VkDataGraphPipelineConstantARM.pConstantData",
    "VkCuLaunchInfoNVX.pParams",
    "VkCuLaunchInfoNVX.pExtras",
    "VkCudaLaunchInfoNV.pParams",
    "VkCudaLaunchInfoNV.pExtras",
    "vkGetMemoryHostPointerPropertiesEXT.pHostPointer",
    "vkCmdSetCheckpointNV.pCheckpointMarker",
    "vkGetBufferOpaqueCaptureDescriptorDataEXT.pData",
    "vkGetImageOpaqueCaptureDescriptorDataEXT.pData",
    "vkGetImageViewOpaqueCaptureDescriptorDataEXT.pData",
    "vkGetSamplerOpaqueCaptureDescriptorDataEXT.pData",
    "vkGetAccelerationStructureOpaqueCaptureDescriptorDataEXT.pData",
    "vkGetTensorOpaqueCaptureDescriptorDataARM.pData",
    "vkGetTensorViewOpaqueCaptureDescriptorDataARM.pData",
    "vkGetLatencyTimingsLegacyNV.pTimings",
    "vkGetMemoryMetalHandlePropertiesEXT.pHandle",
    "vkGetExternalComputeQueueDataNV.pData",
    "vkGetShaderInstrumentationValuesARM.pMetricValues",
}

# Pointers without `const` that the driver only reads.
INPUTS = {
    "VkClusterAccelerationStructureOpInputNV.pClustersBottomLevel",
    "VkClusterAccelerationStructureOpInputNV.pTriangleClusters",
    "VkClusterAccelerationStructureOpInputNV.pMoveObjects",
    "VkImageCompressionControlEXT.pFixedRateFlags",
    "VkDataGraphProcessingEngineCreateInfoARM.pProcessingEngines",
    "VkRenderPassPerformanceCountersByRegionBeginInfoARM.pCounterIndices",
    "VkPipelineBinaryDataKHR.pData",
}

# Parameters that are stored both before and after the call. Counts of the two-call idiom need no entry.
READ_AND_WRITTEN = {
    "vkQueuePresentKHR.pPresentInfo",
    "vkWriteSamplerDescriptorsEXT.pDescriptors",
    "vkWriteResourceDescriptorsEXT.pDescriptors",
    "vkGetDeviceFaultInfoEXT.pFaultCounts",
}

# Commands whose outputs are defined even when they return an error.
OUTPUTS_ON_FAILURE = {
    "vkCreateGraphicsPipelines",
    "vkCreateComputePipelines",
    "vkCreateRayTracingPipelinesKHR",
    "vkCreateRayTracingPipelinesNV",
    "vkCreateShadersEXT",
    "vkQueuePresentKHR",
}

# Commands that make objects, beyond vkCreate* and vkAllocate*, and those that end them, beyond vkDestroy* and vkFree*.
CREATORS = {"vkRegisterDeviceEventEXT", "vkRegisterDisplayEventEXT", "vkAcquirePerformanceConfigurationINTEL"}
DESTROYERS = {"vkReleasePerformanceConfigurationINTEL"}
POOL_RESETS = {"vkResetDescriptorPool"}

# Extensions that the layer hides from the program, and with them all that depend on them.
HIDDEN = {
    "VK_KHR_video_queue": "codec parameters have validity rules that the registry does not give",
    "VK_NVX_binary_import": "kernel parameters have no size",
    "VK_NV_cuda_kernel_launch": "kernel parameters have no size",
    "VK_AMDX_shader_enqueue": "payloads are read from host addresses",
    "VK_ARM_data_graph": "constant data has no size",
    "VK_NV_external_compute_queue": "its work is submitted outside Vulkan",
    "VK_VALVE_descriptor_set_host_mapping": "descriptors are written through an untracked mapping",
    "VK_NV_low_latency": "its data is opaque",
    "VK_EXT_shader_module_identifier": "a pipeline made from an identifier has no code to replay",
    "VK_EXT_map_memory_placed": "the layer chooses where memory is mapped",
}

# Extensions whose calls are recorded, but which replay leaves out or stands in for.
CAPTURED_ONLY = {
    "VK_EXT_debug_report": "callbacks belong to the program",
    "VK_EXT_device_memory_report": "callbacks belong to the program",
    "VK_LUNARG_direct_driver_loading": "replay chooses the driver",
    "VK_KHR_display": "replay presents to a window",
    "VK_EXT_present_timing": "replay presents at its own pace",
    "VK_GOOGLE_display_timing": "replay presents at its own pace",
    "VK_NV_low_latency2": "replay presents at its own pace",
    "VK_AMD_anti_lag": "replay presents at its own pace",
    "VK_EXT_hdr_metadata": "replay presents stand-in images",
}

# Extensions whose calls are replayed although they depend on one of those.
REPLAYED_ALONE = {"VK_EXT_debug_marker"}
