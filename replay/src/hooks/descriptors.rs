//! Descriptor pools that run out in the replay although they did not in the capture. Such sets get pools of their own.

use super::{Context, Next};
use crate::call::Stage;
use crate::report::Result;
use ash::vk::{self, DescriptorType as Kind, Handle};
use foldhash::{HashMap, HashSet};
use vktape_driver::Gpu;
use vktape_format::api::abi::Word;
use vktape_format::api::{args, find_in_chain, slice};

struct Recipe {
    flags: vk::DescriptorPoolCreateFlags,
    sizes: Vec<vk::DescriptorPoolSize>,
    inline_bindings: u32,
}

/// A pool of the replayer's own, and the sets in it.
struct Overflow {
    pool: vk::DescriptorPool,
    sets: HashSet<u64>,
}

#[derive(Default)]
pub struct DescriptorPools {
    recipes: HashMap<u64, Recipe>,
    /// By the pool that they stand in for.
    overflow: HashMap<u64, Vec<Overflow>>,
}

impl DescriptorPools {
    fn destroy(gpu: &Gpu, pools: impl IntoIterator<Item = Overflow>) {
        // SAFETY: the pools are the replayer's own, and their sets are no longer used.
        pools.into_iter().for_each(|own| unsafe { gpu.device.destroy_descriptor_pool(own.pool, None) });
    }

    pub fn destroy_overflow(&mut self, gpu: &Gpu) {
        Self::destroy(gpu, self.overflow.drain().flat_map(|(_, pools)| pools));
    }
}

impl Recipe {
    /// Some drivers ignore a pool's sizes, so programs get away with leaving whole types out.
    fn make(&self, gpu: &Gpu, sets: u32, scale: u32) -> ash::prelude::VkResult<vk::DescriptorPool> {
        let every_core_type = (0..=Kind::INPUT_ATTACHMENT.as_raw())
            .map(|kind| vk::DescriptorPoolSize { ty: Kind::from_raw(kind), descriptor_count: 64 });
        let scaled = |size: vk::DescriptorPoolSize| size.descriptor_count(size.descriptor_count.saturating_mul(scale));
        let sizes: Vec<_> = self.sizes.iter().copied().chain(every_core_type).map(scaled).collect();
        let mut inline = vk::DescriptorPoolInlineUniformBlockCreateInfo::default()
            .max_inline_uniform_block_bindings(self.inline_bindings.saturating_mul(scale));
        let info = vk::DescriptorPoolCreateInfo::default().flags(self.flags).max_sets(sets.max(64)).pool_sizes(&sizes);
        // SAFETY: the device is alive, and has inline blocks if the program's pool had any.
        unsafe {
            gpu.device.create_descriptor_pool(
                &if self.inline_bindings > 0 { info.push_next(&mut inline) } else { info },
                None,
            )
        }
    }
}

pub unsafe fn created_pool(context: &mut Context) -> Result<()> {
    let given: args::vkCreateDescriptorPool = context.call.args();
    // SAFETY: a hook's arguments are decoded.
    unsafe {
        let info: &vk::DescriptorPoolCreateInfo = given.pCreateInfo.get();
        let inline = find_in_chain::<vk::DescriptorPoolInlineUniformBlockCreateInfo>(info.p_next);
        let inline_bindings = inline.map_or(0, |inline| inline.max_inline_uniform_block_bindings);
        let recipe =
            Recipe { flags: info.flags, sizes: slice(info.p_pool_sizes, info.pool_size_count).into(), inline_bindings };
        context
            .device
            .descriptor_pools
            .recipes
            .extend(context.call.has_succeeded().then_some((*given.pDescriptorPool.get(), recipe)));
    }
    Ok(())
}

pub unsafe fn allocated(context: &mut Context) -> Result<()> {
    let Stage::Done(Some(result)) = context.call.stage else { return Ok(()) };
    let has_run_out = matches!(
        vk::Result::from_word(result),
        vk::Result::ERROR_OUT_OF_POOL_MEMORY | vk::Result::ERROR_FRAGMENTED_POOL
    );
    if !has_run_out || context.captured() != Some(vk::Result::SUCCESS) {
        return Ok(());
    }
    context.world.say_once("a descriptor pool ran out that did not in the capture; its further sets come from another");
    let (given, gpu) = (context.call.args::<args::vkAllocateDescriptorSets>(), context.device.gpu.clone());
    let pools = &mut context.device.descriptor_pools;
    // SAFETY: a hook's arguments are decoded, and writable.
    unsafe {
        let info: &mut vk::DescriptorSetAllocateInfo = given.pAllocateInfo.get_mut();
        let Some(recipe) = pools.recipes.get(&info.descriptor_pool.as_raw()) else { return Ok(()) };
        let overflow = pools.overflow.entry(info.descriptor_pool.as_raw()).or_default();
        for scale in [None, Some(1), Some(16), Some(256)] {
            if let Some(scale) = scale {
                overflow.push(Overflow {
                    pool: recipe.make(&gpu, info.descriptor_set_count, scale)?,
                    sets: HashSet::default(),
                });
            }
            let Some(latest) = overflow.last_mut() else { continue };
            info.descriptor_pool = latest.pool;
            if gpu.functions.run(given).is_ok() {
                latest.sets.extend(given.pDescriptorSets.slice::<u64>(info.descriptor_set_count));
                context.call.stage = Stage::Done(Some(0));
                break;
            }
        }
    }
    Ok(())
}

pub unsafe fn free(context: &mut Context) -> Result<Next> {
    let (given, device) = (context.call.args::<args::vkFreeDescriptorSets>(), &mut *context.device);
    for own in device.descriptor_pools.overflow.get_mut(&{ given.descriptorPool }).into_iter().flatten() {
        for index in 0..given.descriptorSetCount as usize {
            // SAFETY: a hook's arguments are decoded, and writable; the set is from that pool.
            unsafe {
                let set = &mut *given.pDescriptorSets.cast::<vk::DescriptorSet>().add(index);
                if own.sets.remove(&set.as_raw()) {
                    device.gpu.device.free_descriptor_sets(own.pool, &[std::mem::take(set)])?;
                }
            }
        }
    }
    Ok(Next::Driver)
}

pub unsafe fn empty_pool(context: &mut Context) -> Result<Next> {
    let pools = &mut context.device.descriptor_pools;
    let pool = if context.call.is::<args::vkResetDescriptorPool>() {
        context.call.args::<args::vkResetDescriptorPool>().descriptorPool
    } else {
        let pool = context.call.args::<args::vkDestroyDescriptorPool>().descriptorPool;
        pools.recipes.remove(&pool);
        pool
    };
    DescriptorPools::destroy(&context.device.gpu, pools.overflow.remove(&pool).unwrap_or_default());
    Ok(Next::Driver)
}
