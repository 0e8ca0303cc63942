//! The short way for a recording call without a hook: decoded and made, and nothing kept.

use crate::supervisor::Post;
use crate::workers::Task;
use crate::world::{Live, Owner, World};
use ash::vk::ObjectType;
use vktape_driver::Functions;
use vktape_format::api::{Facts, Name, ObjectKind};
use vktape_format::codec::decode::{self, Arena, Resolver};
use vktape_format::codec::{CallPlan, CodecError, Room};
use vktape_format::objects::Objects;

const COMMAND_BUFFER: ObjectKind = ObjectType::COMMAND_BUFFER.as_raw();

/// A command buffer, with what its calls are made with. It is valid until a call takes the long way.
#[derive(Clone, Copy)]
pub struct Target {
    pub captured: u64,
    /// The id of its pool.
    pub pool: u64,
    live: u64,
    device: u64,
    objects: *const Objects<Live>,
    functions: *const Functions,
    facts: *const Facts,
}

/// Why a call was not made.
pub enum Refusal {
    Damaged(CodecError),
    /// It names something that does not exist, and was to be refused for that.
    UnknownHandle,
    /// It needs something that only the program had.
    LeftOut,
    /// The driver lacks the command.
    Missing,
}

struct Handles<'a> {
    target: &'a Target,
    objects: &'a Objects<Live>,
    facts: &'a Facts,
    names_stand_in: bool,
    names_nothing: bool,
}

impl Resolver for Handles<'_> {
    #[inline(always)]
    fn resolve(&mut self, kind: ObjectKind, captured: u64, junk: bool) -> u64 {
        if kind == COMMAND_BUFFER && captured == self.target.captured {
            return self.target.live;
        }
        let live = self.objects.find(self.target.device, kind, captured).map(|object| object.data);
        self.names_nothing |= live.is_none() && !junk;
        self.names_stand_in |= live.is_some_and(|live| live.is_stand_in);
        live.map_or(0, |live| live.handle)
    }

    fn facts(&self) -> &Facts {
        self.facts
    }
}

impl Target {
    #[inline(never)]
    fn find(world: &World, captured: u64) -> Option<Self> {
        let buffer = world.objects.find(0, COMMAND_BUFFER, captured)?;
        let Owner::Device(device) = &world.owners[buffer.data.owner as usize] else { return None };
        let (objects, functions, facts) = (&world.objects, &device.gpu.functions, &device.facts);
        Some(Self {
            captured,
            pool: buffer.parent,
            live: buffer.data.handle,
            device: buffer.device,
            objects,
            functions,
            facts,
        })
    }

    /// # Safety
    /// The target is valid, and this thread has the use of its command buffer.
    #[inline(always)]
    pub unsafe fn record(
        &self,
        call: (u64, Name, &[u8]),
        is_strict: bool,
        arena: &mut Arena,
        post: &Post,
    ) -> Result<(), Refusal> {
        let ((id, name, payload), mut room) = (call, Room::default());
        // SAFETY: the caller's promise. The function is this command's, and the decoder has made its arguments.
        unsafe {
            let (mut handles, function) = (self.handles(), (*self.functions).get(name));
            let flat = CallPlan::of(name.command_id()).flat.as_ref();
            match flat.and_then(|flat| flat.decode(payload, &mut room, &mut handles)) {
                Some(args) if !(handles.names_nothing || handles.names_stand_in || function.is_null()) => {
                    Task { id, name, function, args }.run(post);
                    Ok(())
                }
                _ => self.record_any(call, is_strict, arena, post),
            }
        }
    }

    #[inline(always)]
    unsafe fn handles(&self) -> Handles<'_> {
        // SAFETY: the caller promises that the target is valid.
        let (objects, facts) = unsafe { (&*self.objects, &*self.facts) };
        Handles { target: self, objects, facts, names_stand_in: false, names_nothing: false }
    }

    /// [`Self::record`] for a call that is not flat, or has something wrong with it.
    #[inline(never)]
    unsafe fn record_any(
        &self,
        (id, name, payload): (u64, Name, &[u8]),
        is_strict: bool,
        arena: &mut Arena,
        post: &Post,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        let (mut handles, function) = unsafe { (self.handles(), (*self.functions).get(name)) };
        arena.reset();
        let decoded =
            decode::input(CallPlan::of(name.command_id()), payload, arena, &mut handles).map_err(Refusal::Damaged)?;
        if handles.names_nothing && is_strict {
            return Err(Refusal::UnknownHandle);
        }
        if function.is_null() {
            return Err(Refusal::Missing);
        }
        if decoded.needs_host || handles.names_stand_in {
            return Err(Refusal::LeftOut);
        }
        // SAFETY: the function is this command's, and the decoder has made its arguments.
        unsafe { Task { id, name, function, args: decoded.args }.run(post) };
        Ok(())
    }
}

/// Each captured thread's latest target, by the thread's number modulo their count.
#[derive(Default)]
pub struct Targets([Option<Target>; 16]);

impl Targets {
    /// The target of the call with this payload.
    #[inline(always)]
    pub fn of(&mut self, world: &World, thread: u32, payload: &[u8]) -> Option<&Target> {
        let (captured, latest) = (u64::from_le_bytes(*payload.first_chunk()?), &mut self.0[thread as usize % 16]);
        if latest.as_ref().is_none_or(|latest| latest.captured != captured) {
            *latest = Target::find(world, captured);
        }
        latest.as_ref()
    }
}
