//! The little that must be remembered about a device's objects in order to read later calls.

use super::abi::Args;
use super::{args, find_in_chain, slice};
use ash::vk::{self, Handle};
use foldhash::HashMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

/// Which kinds of attachment a subpass uses.
#[derive(Clone, Copy, Default)]
pub struct SubpassFacts {
    pub color: bool,
    pub depth_stencil: bool,
}

#[derive(Clone, Copy)]
pub struct ImageFacts {
    pub format: vk::Format,
    pub layers: u32,
}

/// Facts by handle value. A driver may give equal objects one value, so each is counted.
struct Counted<T>(HashMap<u64, (u32, T)>);

impl<T> Default for Counted<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Clone> Counted<T> {
    fn insert(&mut self, handle: u64, facts: T) {
        let count = self.0.get(&handle).map_or(0, |entry| entry.0);
        self.0.insert(handle, (count + 1, facts));
    }

    fn remove(&mut self, handle: u64) {
        match self.0.get_mut(&handle) {
            Some((count @ 2.., _)) => *count -= 1,
            _ => drop(self.0.remove(&handle)),
        }
    }

    fn get(&self, handle: u64) -> Option<T> {
        self.0.get(&handle).map(|entry| entry.1.clone())
    }
}

#[derive(Default)]
struct Tables {
    /// The pool of each secondary command buffer.
    secondaries: HashMap<u64, u64>,
    render_passes: Counted<Arc<[SubpassFacts]>>,
    templates: Counted<Arc<[vk::DescriptorUpdateTemplateEntry]>>,
    images: Counted<ImageFacts>,
}

/// Gives `VkSubresourceHostMemcpySize` for one layer of an image.
pub type MemcpySize = Box<dyn Fn(vk::Image, vk::ImageSubresource) -> u64 + Send + Sync>;

/// One device's facts. Whoever walks calls shows each to [`Facts::before`] and [`Facts::after`].
#[derive(Default)]
pub struct Facts {
    tables: RwLock<Tables>,
    pub(super) advanced_blend: bool,
    pub(super) memcpy_size: Option<MemcpySize>,
}

impl Facts {
    /// # Safety
    /// `info` is valid.
    pub unsafe fn new(info: &vk::DeviceCreateInfo, memcpy_size: Option<MemcpySize>) -> Self {
        // SAFETY: the caller's promise.
        let blend = unsafe { find_in_chain::<vk::PhysicalDeviceBlendOperationAdvancedFeaturesEXT>(info.p_next) };
        let advanced_blend = blend.is_some_and(|features| features.advanced_blend_coherent_operations != 0);
        Self { tables: RwLock::default(), advanced_blend, memcpy_size }
    }

    /// Whether calls of this command change the facts.
    pub fn follows(command: u16) -> bool {
        matches!(
            command,
            args::vkAllocateCommandBuffers::ID
                | args::vkFreeCommandBuffers::ID
                | args::vkDestroyCommandPool::ID
                | args::vkCreateRenderPass::ID
                | args::vkCreateRenderPass2::ID
                | args::vkDestroyRenderPass::ID
                | args::vkCreateDescriptorUpdateTemplate::ID
                | args::vkDestroyDescriptorUpdateTemplate::ID
                | args::vkCreateImage::ID
                | args::vkDestroyImage::ID
        )
    }

    /// Forgets what a call is about to destroy, before another thread can be given the same handle.
    ///
    /// # Safety
    /// `call` points at valid arguments of `command`.
    pub unsafe fn before(&self, command: u16, call: *const u8) {
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                args::vkFreeCommandBuffers::ID => {
                    let call: args::vkFreeCommandBuffers = *call.cast();
                    let mut tables = self.write();
                    for buffer in call.pCommandBuffers.slice::<u64>(call.commandBufferCount) {
                        tables.secondaries.remove(buffer);
                    }
                }
                args::vkDestroyCommandPool::ID => {
                    let pool = (*call.cast::<args::vkDestroyCommandPool>()).commandPool;
                    self.write().secondaries.retain(|_, owner| *owner != pool);
                }
                args::vkDestroyRenderPass::ID => {
                    self.write().render_passes.remove((*call.cast::<args::vkDestroyRenderPass>()).renderPass);
                }
                args::vkDestroyDescriptorUpdateTemplate::ID => {
                    let call: args::vkDestroyDescriptorUpdateTemplate = *call.cast();
                    self.write().templates.remove(call.descriptorUpdateTemplate);
                }
                args::vkDestroyImage::ID => self.write().images.remove((*call.cast::<args::vkDestroyImage>()).image),
                _ => {}
            }
        }
    }

    /// Learns from a call that succeeded.
    ///
    /// # Safety
    /// `call` points at valid arguments of `command`, with their outputs written.
    pub unsafe fn after(&self, command: u16, call: *const u8) {
        macro_rules! render_pass {
            ($args:ty, $info:ty) => {{
                let call: $args = *call.cast();
                let info = call.pCreateInfo.get::<$info>();
                let subpasses = slice(info.p_subpasses, info.subpass_count).iter().map(|subpass| SubpassFacts {
                    color: slice(subpass.p_color_attachments, subpass.color_attachment_count)
                        .iter()
                        .any(|color| color.attachment != vk::ATTACHMENT_UNUSED),
                    depth_stencil: (subpass.p_depth_stencil_attachment.as_ref())
                        .is_some_and(|depth| depth.attachment != vk::ATTACHMENT_UNUSED),
                });
                self.write().render_passes.insert(*call.pRenderPass.get(), subpasses.collect());
            }};
        }
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                args::vkAllocateCommandBuffers::ID => {
                    let call: args::vkAllocateCommandBuffers = *call.cast();
                    let info = call.pAllocateInfo.get::<vk::CommandBufferAllocateInfo>();
                    if info.level == vk::CommandBufferLevel::SECONDARY {
                        let made = call.pCommandBuffers.slice::<u64>(info.command_buffer_count);
                        self.write().secondaries.extend(made.iter().map(|&made| (made, info.command_pool.as_raw())));
                    }
                }
                args::vkCreateRenderPass::ID => render_pass!(args::vkCreateRenderPass, vk::RenderPassCreateInfo),
                args::vkCreateRenderPass2::ID => render_pass!(args::vkCreateRenderPass2, vk::RenderPassCreateInfo2),
                args::vkCreateDescriptorUpdateTemplate::ID => {
                    let call: args::vkCreateDescriptorUpdateTemplate = *call.cast();
                    let info = call.pCreateInfo.get::<vk::DescriptorUpdateTemplateCreateInfo>();
                    let entries = slice(info.p_descriptor_update_entries, info.descriptor_update_entry_count);
                    self.write().templates.insert(*call.pDescriptorUpdateTemplate.get(), entries.into());
                }
                args::vkCreateImage::ID => {
                    let call: args::vkCreateImage = *call.cast();
                    let info = call.pCreateInfo.get::<vk::ImageCreateInfo>();
                    self.add_image(*call.pImage.get(), ImageFacts { format: info.format, layers: info.array_layers });
                }
                _ => {}
            }
        }
    }

    pub fn add_image(&self, image: u64, facts: ImageFacts) {
        self.write().images.insert(image, facts);
    }

    pub fn is_secondary(&self, command_buffer: u64) -> bool {
        self.read().secondaries.contains_key(&command_buffer)
    }

    pub fn subpass(&self, render_pass: vk::RenderPass, index: u32) -> SubpassFacts {
        let subpasses = self.read().render_passes.get(render_pass.as_raw());
        subpasses.and_then(|subpasses| subpasses.get(index as usize).copied()).unwrap_or_default()
    }

    pub fn template(&self, template: u64) -> Option<Arc<[vk::DescriptorUpdateTemplateEntry]>> {
        self.read().templates.get(template)
    }

    pub fn image(&self, image: vk::Image) -> Option<ImageFacts> {
        self.read().images.get(image.as_raw())
    }

    fn read(&self) -> RwLockReadGuard<'_, Tables> {
        self.tables.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Tables> {
        self.tables.write().unwrap_or_else(PoisonError::into_inner)
    }
}
