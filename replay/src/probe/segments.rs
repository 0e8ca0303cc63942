//! Runs a submit's commands a stretch at a time, in command buffers of the replayer's own.
//!
//! A stretch ends by closing all that is open, with every attachment stored. The next one begins with a *prologue*:
//! the commands that opened those scopes and set the state in force, with every attachment loaded.

use crate::call::{self, Call, Rule, Stage};
use crate::hooks::{self, Step};
use crate::report::{Result, Stop};
use crate::world::World;
use ash::vk::{self, AttachmentLoadOp as Load, AttachmentStoreOp as Store, Handle, RenderingFlags};
use foldhash::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use vktape_driver::Gpu;
use vktape_driver::readback::full_barrier;
use vktape_format::api::abi::{Args, Ptr, Word};
use vktape_format::api::{Name, args};
use vktape_format::codec::decode::Arena;
use vktape_format::codec::tree::Node;
use vktape_format::state::inspect::{Command, Plan};

const JOINING: RenderingFlags =
    RenderingFlags::from_raw(RenderingFlags::SUSPENDING.as_raw() | RenderingFlags::RESUMING.as_raw());

fn is(command: &Command, stems: &[&str]) -> bool {
    let name = command.name.command().name;
    stems.iter().any(|stem| name.strip_prefix("vkCmd").unwrap_or(name).starts_with(stem))
}

pub fn is_state(command: &Command) -> bool {
    is(command, &["Bind", "Push", "Set"]) && !is(command, &["SetEvent", "SetCheckpoint", "SetPerformance"])
}

/// Equal for two commands only if the later one replaces all that the earlier one has set.
fn state_key(command: &Command) -> u64 {
    fn feed(node: &Node, is_chosen: bool, chooses: &dyn Fn(&str) -> bool, hasher: &mut DefaultHasher) {
        (std::mem::discriminant(node), node.items().len(), node.bytes().len()).hash(hasher);
        is_chosen.then(|| node.number()).hash(hasher);
        node.items().iter().for_each(|item| feed(item, is_chosen, chooses, hasher));
        node.fields().iter().for_each(|(name, field)| feed(field, chooses(name), chooses, hasher));
    }
    const CHOOSERS: &str =
        "pipelineBindPoint faceMask stageFlags pStages set layout descriptorUpdateTemplate dstBinding dstArrayElement";
    let chooses = |name: &str| {
        name.starts_with("first")
            || name.ends_with("Count")
            || CHOOSERS.split(' ').any(|own| own == name)
            || (name == "offset" && is(command, &["PushConstants", "PushData"]))
            || is(command, &["BindDescriptorBuffer"])
    };
    let mut hasher = DefaultHasher::new();
    command.name.command_id().hash(&mut hasher);
    feed(&command.arguments, false, &chooses, &mut hasher);
    hasher.finish()
}

fn decoded(world: &mut World, id: u64, name: Name, payload: &[u8]) -> Result<Call> {
    let (rule, arena) = (Rule::named(name, world), Arena::default());
    let (decoded, resolved) = call::decode_payload(world, &rule, payload, &arena).map_err(Stop::bad)?;
    Ok(Call {
        id,
        thread: 0,
        time_ns: 0,
        rule,
        when: rule.hook.when,
        is_brief: true,
        pool: None,
        stage: Stage::Held,
        arena,
        editor: Default::default(),
        decoded,
        resolved,
        captured: Node::Absent,
        claim: None,
        claimed_data: None,
        produced: None,
    })
}

fn keep(load: &mut Load, store: &mut Store, is_again: bool) {
    if is_again && [Load::CLEAR, Load::DONT_CARE].contains(load) {
        *load = Load::LOAD;
    }
    if *store == Store::DONT_CARE {
        *store = Store::STORE;
    }
}

pub struct Segments<'a> {
    gpu: Arc<Gpu>,
    queue: (vk::Queue, u32),
    plan: &'a Plan,
    done: usize,
    /// Indices of commands, each with its key if it sets state.
    prologue: Vec<(usize, Option<u64>)>,
    pool: vk::CommandPool,
    /// Those that are recording, the innermost last, and the primary ones that have ended.
    open: Vec<vk::CommandBuffer>,
    ended: Vec<vk::CommandBuffer>,
    /// Variants of render passes, by the call that made the original and whether they load; with their subpasses.
    passes: HashMap<(u64, bool), (vk::RenderPass, u32)>,
    subpasses_left: u32,
}

impl<'a> Segments<'a> {
    /// # Safety
    /// The plan's submit is due on this queue, and nothing else uses the device while a stretch runs.
    pub unsafe fn new(gpu: &Arc<Gpu>, queue: (vk::Queue, u32), plan: &'a Plan) -> Self {
        let (prologue, pool, open, ended, passes) = Default::default();
        Self { gpu: gpu.clone(), queue, plan, done: 0, prologue, pool, open, ended, passes, subpasses_left: 0 }
    }

    /// How many commands have run.
    pub fn done(&self) -> usize {
        self.done
    }

    /// Runs the commands before the one at this index, and waits for them.
    pub fn run_to(&mut self, world: &mut World, cut: usize) -> Result<()> {
        if cut == self.done {
            return Ok(());
        }
        let gpu = self.gpu.clone();
        // SAFETY: the promise given to `new`. The commands are the program's own, in their order.
        unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.queue.1);
            self.pool = gpu.device.create_command_pool(&info, None)?;
            self.prologue.clone().into_iter().try_for_each(|(index, _)| self.record(world, index, true))?;
            for index in std::mem::replace(&mut self.done, cut)..cut {
                if self.follow(index) {
                    self.record(world, index, false)?;
                }
            }
            self.close(world)?;
            let ended = std::mem::take(&mut self.ended);
            gpu.device.queue_submit(
                self.queue.0,
                &[vk::SubmitInfo::default().command_buffers(&ended)],
                vk::Fence::null(),
            )?;
            gpu.device.queue_wait_idle(self.queue.0)?;
            gpu.device.destroy_command_pool(self.pool, None);
        }
        Ok(())
    }

    /// Brings the prologue up to date with a command, and says whether that is to be recorded.
    fn follow(&mut self, index: usize) -> bool {
        let (all, prologue) = (&self.plan.commands, &mut self.prologue);
        let command = &all[index];
        let start = prologue.iter().rposition(|own| is(&all[own.0], &["vkBeginCommandBuffer"])).unwrap_or(0);
        let mut forget = |is_gone: &dyn Fn(&Command, Option<u64>) -> bool| {
            prologue.extract_if(start.., |own| is_gone(&all[own.0], own.1)).count() > 0
        };
        if command.name.text().contains("Debug") || is(command, &["ExecuteCommands"]) {
            return false;
        } else if is_state(command) {
            let key = Some(state_key(command));
            forget(&|_, own| own == key);
            prologue.push((index, key));
        } else if is(command, &["vkBeginCommandBuffer", "Begin", "NextSubpass"]) {
            prologue.push((index, None));
        } else if is(command, &["vkEndCommandBuffer"]) {
            prologue.truncate(start);
        } else if is(command, &["EndRender"]) {
            forget(&|own, _| is(own, &["BeginRender", "NextSubpass", "SetRendering", "BeginCustomResolve"]));
        } else if is(command, &["EndQuery"]) {
            let is_same =
                |own: &Command| ["queryPool", "query"].iter().all(|it| own.arguments[it] == command.arguments[it]);
            return forget(&|own, _| is(own, &["BeginQuery"]) && is_same(own));
        } else if let Some(scope) = command.name.command().name.strip_prefix("vkCmdEnd") {
            forget(&|own, _| own.name.command().name.strip_prefix("vkCmdBegin") == Some(scope));
        }
        true
    }

    fn current(&self) -> vk::CommandBuffer {
        self.open.last().copied().unwrap_or_default()
    }

    unsafe fn begin_buffer(&mut self, call: &Call) -> Result<()> {
        let level =
            if self.open.is_empty() { vk::CommandBufferLevel::PRIMARY } else { vk::CommandBufferLevel::SECONDARY };
        let one = vk::CommandBufferAllocateInfo::default().command_pool(self.pool).level(level).command_buffer_count(1);
        // SAFETY: the caller passes decoded arguments, which are writable.
        unsafe {
            let info: &vk::CommandBufferBeginInfo = call.args::<args::vkBeginCommandBuffer>().pBeginInfo.get();
            let inherited = info.p_inheritance_info.cast_mut().as_mut().filter(|_| !self.open.is_empty());
            if let Some(own) = inherited
                .and_then(|own| call.editor.chained::<vk::CommandBufferInheritanceRenderingInfo>(&mut own.p_next))
            {
                own.flags &= !JOINING;
            }
            let commands = self.gpu.device.allocate_command_buffers(&one)?[0];
            self.gpu.device.begin_command_buffer(commands, info)?;
            if self.open.is_empty() {
                // In place of the semaphores between batches.
                full_barrier(&self.gpu.device, commands);
            }
            self.open.push(commands);
        }
        Ok(())
    }

    unsafe fn end_buffer(&mut self) -> Result<()> {
        let Some(commands) = self.open.pop() else { return Ok(()) };
        // SAFETY: both are recording.
        unsafe {
            self.gpu.device.end_command_buffer(commands)?;
            match self.open.last() {
                Some(&outer) => self.gpu.device.cmd_execute_commands(outer, &[commands]),
                None => self.ended.push(commands),
            }
        }
        Ok(())
    }

    unsafe fn variant(&mut self, world: &mut World, begin: &Command, is_again: bool) -> Result<(vk::RenderPass, u32)> {
        let (name, made) =
            begin.pass.as_ref().ok_or_else(|| Stop::bad("it names a render pass that does not exist"))?;
        if let Some(&known) = self.passes.get(&(made.id, is_again)) {
            return Ok(known);
        }
        let call = decoded(world, made.id, *name, &made.input.payload)?;
        // SAFETY: the arguments are decoded, and writable. Those of the two commands are laid out alike.
        unsafe {
            let given: args::vkCreateRenderPass = *call.decoded.args.cast();
            macro_rules! edit {
                ($info:ident, $attachment:ident) => {{
                    let info: &vk::$info = given.pCreateInfo.get();
                    let all = Ptr::to(info.p_attachments).slice_mut::<vk::$attachment>(info.attachment_count);
                    for own in all.iter_mut() {
                        keep(&mut own.load_op, &mut own.store_op, is_again);
                        keep(&mut own.stencil_load_op, &mut own.stencil_store_op, is_again);
                        own.initial_layout = if is_again { own.final_layout } else { own.initial_layout };
                    }
                    (info.subpass_count, all)
                }};
            }
            let subpasses = if call.is::<args::vkCreateRenderPass>() {
                edit!(RenderPassCreateInfo, AttachmentDescription).0
            } else {
                let (subpasses, all) = edit!(RenderPassCreateInfo2, AttachmentDescription2);
                for own in all.iter_mut().filter(|_| is_again) {
                    if let Some(own) = call.editor.chained::<vk::AttachmentDescriptionStencilLayout>(&mut own.p_next) {
                        own.stencil_initial_layout = own.stencil_final_layout;
                    }
                }
                subpasses
            };
            vk::Result::from_word((name.command().call)(self.gpu.functions.get(*name), call.decoded.args)).result()?;
            Ok(*self.passes.entry((made.id, is_again)).or_insert((*given.pRenderPass.get(), subpasses)))
        }
    }

    unsafe fn keep_attachments(&self, info: &mut vk::RenderingInfo, is_again: bool) {
        let is_resumed = info.flags.contains(RenderingFlags::RESUMING);
        info.flags &= !JOINING;
        let lists = [(info.p_color_attachments, info.color_attachment_count), (info.p_depth_attachment, 1)];
        // SAFETY: the caller passes a decoded struct, while recording outside a pass.
        unsafe {
            for (list, count) in
                lists.into_iter().chain([(info.p_stencil_attachment, 1)]).filter(|own| !own.0.is_null())
            {
                for own in Ptr::to(list).slice_mut::<vk::RenderingAttachmentInfo>(count) {
                    keep(&mut own.load_op, &mut own.store_op, is_again || is_resumed);
                }
            }
            if is_resumed {
                full_barrier(&self.gpu.device, self.current());
            }
        }
    }

    unsafe fn record(&mut self, world: &mut World, index: usize, is_again: bool) -> Result<()> {
        let command = &self.plan.commands[index];
        if world.options.skipped_calls.contains(&command.run.call) {
            return Ok(());
        }
        let mut call = decoded(world, command.run.call, command.name, &command.call.input.payload)?;
        // SAFETY: the arguments are decoded and writable, and start with the command buffer.
        unsafe {
            match call.command() {
                args::vkBeginCommandBuffer::ID => return self.begin_buffer(&call),
                args::vkEndCommandBuffer::ID => return self.end_buffer(),
                args::vkCmdBeginRenderPass::ID | args::vkCmdBeginRenderPass2::ID => {
                    let (pass, subpasses) = self.variant(world, command, is_again)?;
                    let info = match call.is::<args::vkCmdBeginRenderPass>() {
                        true => call.args::<args::vkCmdBeginRenderPass>().pRenderPassBegin,
                        false => call.args::<args::vkCmdBeginRenderPass2>().pRenderPassBegin,
                    };
                    info.get_mut::<vk::RenderPassBeginInfo>().render_pass = pass;
                    self.subpasses_left = subpasses.saturating_sub(1);
                }
                args::vkCmdNextSubpass::ID | args::vkCmdNextSubpass2::ID => {
                    self.subpasses_left = self.subpasses_left.saturating_sub(1)
                }
                args::vkCmdBeginRendering::ID => {
                    self.keep_attachments(call.args::<args::vkCmdBeginRendering>().pRenderingInfo.get_mut(), is_again)
                }
                _ => {}
            }
            // Hooks keep their notes by command buffer, but a barrier's needs to know the program's pool.
            let subject = call.decoded.args.cast::<u64>();
            if !is(command, &["PipelineBarrier", "WaitEvents", "SetEvent"]) {
                subject.write_unaligned(self.current().as_raw());
            }
            if let Step::Driver(function) = hooks::before(world, &mut call, None)? {
                subject.write_unaligned(self.current().as_raw());
                (command.name.command().call)(function, call.decoded.args);
            }
        }
        Ok(())
    }

    /// A query ends for good, since it cannot begin again without losing its count.
    unsafe fn close(&mut self, world: &World) -> Result<()> {
        let (gpu, plan) = (self.gpu.clone(), self.plan);
        for (index, _) in self.prologue.clone().into_iter().rev() {
            let (command, commands) = (&plan.commands[index], self.current());
            let (buffer, [query, stream]) =
                (commands.as_raw(), ["query", "index"].map(|name| command.arguments[name].number() as u32));
            let pool = command.arguments["queryPool"].number();
            let pool = world.objects.find(plan.device, vk::ObjectType::QUERY_POOL.as_raw(), pool);
            let pool = pool.map_or(0, |pool| pool.data.handle);
            // SAFETY: each scope is open in this command buffer, and is the innermost.
            unsafe {
                match command.name.command_id() {
                    args::vkBeginCommandBuffer::ID => self.end_buffer()?,
                    args::vkCmdBeginRenderPass::ID | args::vkCmdBeginRenderPass2::ID => {
                        (0..self.subpasses_left)
                            .for_each(|_| gpu.device.cmd_next_subpass(commands, Default::default()));
                        gpu.device.cmd_end_render_pass(commands);
                    }
                    args::vkCmdBeginRendering::ID => {
                        _ = gpu.functions.call(args::vkCmdEndRendering { commandBuffer: buffer })
                    }
                    args::vkCmdBeginConditionalRenderingEXT::ID => {
                        _ = gpu.functions.call(args::vkCmdEndConditionalRenderingEXT { commandBuffer: buffer })
                    }
                    args::vkCmdBeginQuery::ID => gpu.device.cmd_end_query(commands, Handle::from_raw(pool), query),
                    args::vkCmdBeginQueryIndexedEXT::ID => {
                        let end = args::vkCmdEndQueryIndexedEXT {
                            commandBuffer: buffer,
                            queryPool: pool,
                            query,
                            index: stream,
                        };
                        gpu.functions.call(end);
                    }
                    args::vkCmdBeginTransformFeedbackEXT::ID => {
                        gpu.functions.call(args::vkCmdEndTransformFeedbackEXT {
                            commandBuffer: buffer,
                            firstCounterBuffer: 0,
                            counterBufferCount: 0,
                            pCounterBuffers: Ptr::NULL,
                            pCounterBufferOffsets: Ptr::NULL,
                        });
                    }
                    _ => {}
                }
            }
        }
        self.prologue.retain(|own| !is(&plan.commands[own.0], &["BeginQuery"]));
        Ok(())
    }
}

impl Drop for Segments<'_> {
    fn drop(&mut self) {
        // SAFETY: the passes are this one's own, and their work is done.
        self.passes.values().for_each(|own| unsafe { self.gpu.device.destroy_render_pass(own.0, None) });
    }
}
