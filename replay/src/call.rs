//! One call between its Input and its Output, and the decoding that gives it live handles.

use crate::hooks::{self, Hook, When};
use crate::report::{Result, Stop};
use crate::world::{Live, Owner, World};
use ash::vk::ObjectType;
use std::sync::LazyLock;
use vktape_driver::{Editor, dispatched_on};
use vktape_format::Packet;
use vktape_format::api::abi::Args;
use vktape_format::api::{Facts, Flow, Name, ObjectKind, Role};
use vktape_format::codec::decode::{self, Arena, Decoded, Resolver};
use vktape_format::codec::tree::Node;
use vktape_format::codec::{CallPlan, CodecError};
use vktape_format::note::Claim;
use vktape_format::objects::{CallScope, Objects};
use vktape_format::schema::CommandDef;

/// How the calls of one command are replayed.
#[derive(Clone, Copy)]
pub struct Rule {
    pub name: Name,
    pub plan: &'static CallPlan,
    pub hook: Hook,
    /// Whether it takes nothing but decoding and calling.
    pub is_simple: bool,
    /// Rises with each of its calls that was brief, and falls much more with each that was not.
    pub briefness: u8,
    /// Whether it must be over before the replayer itself uses a queue or claims an address.
    pub is_exclusive: bool,
    pub has_outputs: bool,
}

impl Rule {
    pub fn of(command: &CommandDef, world: &World) -> Result<Self> {
        let name = command.native.filter(|name| !name.command().hidden).ok_or_else(|| {
            Stop::bad(format_args!(
                "this version of vktape cannot replay {}; use the version that made the trace, or a newer one",
                command.name
            ))
        })?;
        Ok(Self::named(name, world))
    }

    pub fn named(name: Name, world: &World) -> Self {
        let (info, plan, hook) = (name.command(), CallPlan::of(name.command_id()), hooks::of(name, world));
        Self {
            name,
            plan,
            hook,
            is_simple: info.name.starts_with("vkCmd")
                && plan.is_silent()
                && hook.is_none()
                && world.probe.is_none()
                && world.options.skipped_calls.is_empty(),
            briefness: 0,
            is_exclusive: dispatched_on(name) == ObjectType::QUEUE || matches!(info.role, Role::Destroy(_)),
            has_outputs: info.parameters.iter().any(|parameter| parameter.flow != Flow::In),
        }
    }
}

/// What the handles of a call came to.
#[derive(Clone, Copy)]
pub struct Resolved {
    pub scope: CallScope,
    /// The instance or device that it is on; `None` if its first handle names nothing, or it has none.
    pub owner: Option<usize>,
    /// Whether it names a surface, a swapchain or another object that the replay has not really made.
    pub names_stand_in: bool,
    /// The type of a handle that should name something and does not.
    pub unknown: Option<ObjectKind>,
}

struct Handles<'a> {
    objects: &'a mut Objects<Live>,
    owners: &'a [Owner],
    is_first: bool,
    resolved: Resolved,
}

impl Resolver for Handles<'_> {
    #[inline]
    fn resolve(&mut self, kind: ObjectKind, captured: u64, junk: bool) -> u64 {
        let is_first = std::mem::take(&mut self.is_first);
        let Some(object) = self.objects.mention(&mut self.resolved.scope, kind, captured) else {
            self.resolved.unknown = self.resolved.unknown.or((!junk).then_some(kind));
            return 0;
        };
        if is_first {
            self.resolved.owner = Some(object.data.owner as usize);
        }
        self.resolved.names_stand_in |= object.data.is_stand_in;
        object.data.handle
    }

    fn facts(&self) -> &Facts {
        static NONE: LazyLock<Facts> = LazyLock::new(Facts::default);
        match self.resolved.owner.map(|owner| &self.owners[owner]) {
            Some(Owner::Device(device)) => &device.facts,
            _ => &NONE,
        }
    }
}

#[inline]
pub fn decode(world: &mut World, rule: &Rule, packet: &Packet, arena: &Arena) -> Result<(Decoded, Resolved)> {
    Ok(decode_payload(world, rule, packet.payload, arena).map_err(|error| packet.damage(error))?)
}

#[inline]
pub fn decode_payload(
    world: &mut World,
    rule: &Rule,
    payload: &[u8],
    arena: &Arena,
) -> std::result::Result<(Decoded, Resolved), CodecError> {
    let scope = CallScope::new(rule.name.command().role);
    // A null handle is not shown to the resolver, and the next one must not be taken for the first.
    let is_first = payload.first_chunk() != Some(&[0; 8]);
    let resolved = Resolved { scope, owner: None, names_stand_in: false, unknown: None };
    let mut handles = Handles { objects: &mut world.objects, owners: &world.owners, is_first, resolved };
    let decoded = decode::input(rule.plan, payload, arena, &mut handles)?;
    Ok((decoded, handles.resolved))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Held,
    Running,
    /// With the driver's result, or `None` if a hook stood in for the driver or left the call out.
    Done(Option<u64>),
}

pub struct Call {
    pub id: u64,
    pub thread: u32,
    pub time_ns: u64,
    pub rule: Rule,
    pub when: When,
    /// Whether it took too little time in the capture to be worth a hand-over.
    pub is_brief: bool,
    /// The id of its command pool, if that pool's recorder is to make it.
    pub pool: Option<u64>,
    pub stage: Stage,
    pub arena: Arena,
    pub editor: Editor,
    pub decoded: Decoded,
    pub resolved: Resolved,
    /// The captured arguments, if some of them meant something only inside the program.
    pub captured: Node,
    pub claim: Option<Claim>,
    /// A [`Claim::Data`], which can come beside another claim.
    pub claimed_data: Option<Vec<Vec<u8>>>,
    /// The live handles for those in its Output, if a hook has chosen them.
    pub produced: Option<Vec<u64>>,
}

impl Call {
    pub fn is<A: Args>(&self) -> bool {
        A::ID == self.command()
    }

    pub fn command(&self) -> u16 {
        self.rule.name.command_id()
    }

    pub fn args<A: Args>(&self) -> A {
        assert!(self.is::<A>());
        // SAFETY: those are the decoded arguments of this command.
        unsafe { *self.decoded.args.cast() }
    }

    pub fn set_args<A: Args>(&mut self, args: A) {
        assert!(self.is::<A>());
        // SAFETY: as above, and no worker has the call yet.
        unsafe { *self.decoded.args.cast() = args };
    }

    /// The handle that the command is dispatched on.
    pub fn subject(&self) -> u64 {
        // SAFETY: every argument struct has at least a word.
        unsafe { self.decoded.args.cast::<u64>().read_unaligned() }
    }

    pub fn claimed_address(&self) -> Option<u64> {
        if let Some(Claim::Address(address)) = self.claim { Some(address) } else { None }
    }

    /// Whether the driver has run it without an error.
    pub fn has_succeeded(&self) -> bool {
        matches!(self.stage, Stage::Done(Some(result)) if !self.rule.name.command().returns_status || result as i32 >= 0)
    }
}
