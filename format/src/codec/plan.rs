//! A table row flattened for speed: runs of bytes to copy, values to patch, and pointers to follow.

use super::FlatPlan;
use crate::api::{COMMANDS, CommandInfo, Field, Flow, Kind, Len, ObjectKind, Place, STRUCTS, Shape, Site, Type};
use std::sync::OnceLock;

#[derive(Clone, Copy)]
pub(super) enum Patch {
    SType(i32),
    Handle { kind: ObjectKind, junk: bool },
    Host { size: u8, nullable: bool },
}

/// A field that is stored after the plain bytes of its struct.
pub(super) struct Tail {
    /// Where the struct that declares it starts, which is not 0 for a struct held by value.
    pub base: usize,
    pub field: &'static Field,
    pub element: Plan,
    /// For a tagged union: each arm's selector values and plan.
    pub arms: Vec<(&'static [i32], Plan)>,
}

impl Tail {
    /// Whether this has a part in the outline of an output: what the program sets up for the driver to fill.
    pub fn is_outlined(&self) -> bool {
        match self.field.shape {
            Shape::Chain => true,
            Shape::Pointer(_) => self.field.flow != Flow::In,
            _ => false,
        }
    }
}

#[derive(Default)]
pub(super) struct Plan {
    pub size: usize,
    pub s_type: Option<i32>,
    /// The plain bytes, as native offsets and lengths, and their total.
    pub spans: Vec<(usize, usize)>,
    pub head: usize,
    pub patches: Vec<(usize, Patch)>,
    pub tails: Vec<Tail>,
    /// Whether wire and native bytes are the same.
    pub flat: bool,
}

impl Plan {
    pub fn of_struct(id: u16) -> &'static Self {
        static PLANS: [OnceLock<Plan>; STRUCTS.len()] = [const { OnceLock::new() }; STRUCTS.len()];
        PLANS[usize::from(id)].get_or_init(|| Self::of_type(Type::Struct(id), None))
    }

    fn of_type(ty: Type, field: Option<&Field>) -> Self {
        let mut plan = Self { size: ty.size(), ..Self::default() };
        plan.add_value(0, ty, field);
        if let Some(&(0, Patch::SType(s_type))) = plan.patches.first() {
            plan.s_type = Some(s_type);
        }
        plan.flat = plan.head == plan.size && plan.tails.is_empty();
        plan
    }

    fn of_fields(size: usize, fields: &'static [Field]) -> Self {
        let mut plan = Self { size, ..Self::default() };
        fields.iter().for_each(|field| plan.add_field(0, field));
        plan
    }

    fn add_field(&mut self, base: usize, field: &'static Field) {
        let at = base + usize::from(field.offset);
        match field.shape {
            Shape::Value => self.add_value(at, field.ty, Some(field)),
            Shape::Array(count) => {
                (0..usize::from(count))
                    .for_each(|index| self.add_value(at + index * field.ty.size(), field.ty, Some(field)));
            }
            Shape::Arm(_) => {
                let Type::Struct(id) = field.ty else { unreachable!("a selector selects in a union") };
                let union = &STRUCTS[usize::from(id)];
                let Kind::Tagged(selections) = union.kind else { unreachable!("a selected union is tagged") };
                let plans = union.fields.chunks(1).map(|arm| Self::of_fields(union.size, arm));
                let arms = selections.iter().copied().zip(plans).collect();
                self.tails.push(Tail { base, field, element: Self::default(), arms });
            }
            _ => self.tails.push(Tail { base, field, element: Self::of_type(field.ty, Some(field)), arms: Vec::new() }),
        }
    }

    fn add_value(&mut self, at: usize, ty: Type, field: Option<&Field>) {
        match ty {
            Type::Struct(id) => {
                let info = &STRUCTS[usize::from(id)];
                if let Kind::Typed(s_type, _) = info.kind {
                    self.patches.push((at, Patch::SType(s_type)));
                }
                if !matches!(info.kind, Kind::Overlay) {
                    return info.fields.iter().for_each(|field| self.add_field(at, field));
                }
            }
            Type::Handle(kind) => self.patches.push((at, Patch::Handle { kind, junk: field.is_some_and(|f| f.junk) })),
            Type::Host(size) => {
                self.patches.push((at, Patch::Host { size, nullable: field.is_some_and(|f| f.nullable) }))
            }
            Type::Scalar(_) | Type::Enum(_) => {}
        }
        match self.spans.last_mut() {
            Some((start, length)) if *start + *length == at => *length += ty.size(),
            _ => self.spans.push((at, ty.size())),
        }
        self.head += ty.size();
    }

    /// The tails of a struct inside a chain, whose own pNext is the chain's business.
    pub fn tails_as_link(&self) -> &[Tail] {
        &self.tails[1..]
    }
}

/// How one command's calls are encoded and decoded.
pub struct CallPlan {
    pub(super) id: u16,
    pub(super) info: &'static CommandInfo,
    pub(super) args: Plan,
    pub(super) result_size: usize,
    pub(super) has_outputs: bool,
    pub flat: Option<FlatPlan>,
}

impl CallPlan {
    #[inline]
    pub fn of(command: u16) -> &'static Self {
        static PLANS: [OnceLock<CallPlan>; COMMANDS.len()] = [const { OnceLock::new() }; COMMANDS.len()];
        PLANS[usize::from(command)].get_or_init(|| {
            let info = &COMMANDS[usize::from(command)];
            let args = Plan::of_fields(info.size, info.parameters);
            let has_outputs = args.tails.iter().any(|tail| tail.field.flow != Flow::In);
            let (result_size, flat) = (info.returns.map_or(0, Type::size), FlatPlan::of(&args));
            Self { id: command, info, args, result_size, has_outputs, flat }
        })
    }

    /// Whether its Output packets are empty.
    #[inline]
    pub fn is_silent(&self) -> bool {
        self.result_size == 0 && !self.has_outputs
    }
}

/// The length that a struct's own members give a pointer, for every kind of length that needs no more than that.
///
/// # Safety
/// `base` points at the struct, and the pointer that a `Len::Through` names is null or valid.
#[inline]
pub(super) unsafe fn stated_length(len: Len, base: *const u8) -> Option<u64> {
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            Len::One => Some(1),
            Len::Field(count) => Some(count.read(base)),
            Len::Fixed(count) => Some(count.into()),
            Len::Words(bytes) => Some(bytes.read(base) / 4),
            // The sample count is junk when it is dynamic, and no mask has more than 64 bits.
            Len::Bits(samples) => Some(samples.read(base).div_ceil(32).min(2)),
            Len::Through(offset, count) => {
                let holder = Place { offset, size: 8 }.read(base) as *const u8;
                Some(if holder.is_null() { 0 } else { count.read(holder) })
            }
            Len::Text | Len::Template(_) | Len::Rule(_) => None,
        }
    }
}

/// The `VkObjectType` of a handle whose type is in a sibling.
///
/// # Safety
/// `base` points at the struct that has `selector`.
pub(super) unsafe fn object_kind(selector: Place, report: bool, base: *const u8) -> ObjectKind {
    // SAFETY: the caller's promise.
    let value = unsafe { selector.read(base) } as i32;
    if !report || value == 0 {
        return value;
    }
    crate::api::HANDLES.iter().find(|handle| handle.report_kind == value).map_or(0, |handle| handle.kind)
}

/// A rule from the tables.
pub(super) type Rule<T> = unsafe fn(&Site) -> T;
