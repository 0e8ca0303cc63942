//! Wire bytes to native arguments that are safe to hand to a driver, as far as memory goes.
//!
//! Layouts come from the tool's own tables. Every count agrees with its array and every selector with its arm,
//! and no address, callback or file descriptor gets through.

use super::plan::{CallPlan, Patch, Plan, Tail, object_kind, stated_length};
use super::{CodecError, Cursor, copy_bytes, link, template};
use crate::api::{Facts, Flow, Guard, Len, ObjectKind, Place, Pointer, Shape, Site, Trail, struct_by_s_type};
use crate::limits;
use bumpalo::Bump;
use std::alloc::Layout;
use std::ptr::null_mut;

type Result<T> = std::result::Result<T, CodecError>;
type Outer<'a> = Option<&'a Trail<'a>>;

/// Turns the captured program's handles into live ones.
pub trait Resolver {
    /// Called for each handle that is not null, the first parameter first. `junk` says that it may name nothing.
    fn resolve(&mut self, kind: ObjectKind, captured: u64, junk: bool) -> u64;

    /// The facts of the device that the call is on, by live handle.
    fn facts(&self) -> &Facts;
}

/// The memory of decoded calls.
pub struct Arena(Bump);

impl Default for Arena {
    fn default() -> Self {
        let bump = Bump::new();
        bump.set_allocation_limit(Some(limits::DECODED_CALL_BYTES));
        Self(bump)
    }
}

impl Arena {
    /// Frees the calls decoded so far.
    #[inline]
    pub fn reset(&mut self) {
        if self.0.allocated_bytes() > 1 << 20 { *self = Self::default() } else { self.0.reset() }
    }

    /// Copies values into the arena, for a hook that changes a call.
    pub fn keep<T: Copy>(&self, values: &[T]) -> *mut T {
        self.0.alloc_slice_copy(values).as_mut_ptr()
    }

    #[inline]
    fn allocate(&self, count: usize, size: usize) -> Result<*mut u8> {
        let layout = count.checked_mul(size).and_then(|bytes| Layout::from_size_align(bytes, 16).ok());
        let block = layout.and_then(|layout| self.0.try_alloc_layout(layout).ok());
        block.map(|block| block.as_ptr()).ok_or(CodecError::Limit("the memory of one call"))
    }

    #[inline]
    pub(super) fn zeroed(&self, count: usize, size: usize) -> Result<*mut u8> {
        let block = self.allocate(count, size)?;
        // SAFETY: that much was just allocated.
        unsafe { block.write_bytes(0, count * size) };
        Ok(block)
    }
}

pub struct Decoded {
    /// The command's struct from [`crate::api::args`], in the arena.
    pub args: *mut u8,
    /// Whether the call needs something that existed only in the program, and now holds zero in its place.
    pub needs_host: bool,
    /// The sTypes of chained structs that were left out for that reason.
    pub unchained: Vec<i32>,
}

/// Decodes the payload of an Input packet. Outputs get zeroed memory of the size that the program gave them.
#[inline(always)]
pub fn input(plan: &CallPlan, payload: &[u8], arena: &Arena, resolver: &mut impl Resolver) -> Result<Decoded> {
    let args = arena.allocate(1, plan.args.size)?;
    let decoded = Decoded { args, needs_host: false, unchained: Vec::new() };
    let mut decoder = Decoder { bytes: Cursor(payload), arena, resolver, decoded, checks: Vec::new() };
    // SAFETY: `args` has the plan's size, and each of its bytes is in the head or is a pointer that `tail` sets.
    unsafe {
        let head = decoder.bytes.take(plan.args.head)?;
        copy_bytes(head.as_ptr(), args, head.len());
        decoder.patch(&plan.args, args, false);
        for tail in &plan.args.tails {
            args.add(tail.field.offset.into()).write_bytes(0, 8);
            decoder.tail(tail, args, None, false)?;
        }
        if !decoder.checks.is_empty() {
            decoder.run_checks(plan.id)?;
        }
    }
    if decoder.bytes.0.is_empty() { Ok(decoder.decoded) } else { Err(CodecError::Long) }
}

/// A pointer whose length or validity can be judged only once the whole call is there.
struct Check<'a> {
    name: &'static str,
    len: Len,
    guard: Guard,
    base: *const u8,
    trail: Outer<'a>,
    index: usize,
    /// `None` if the pointer is null.
    count: Option<usize>,
}

/// Each method's caller promises that the pointers it passes are arena memory of the size that the plan states.
struct Decoder<'a, R> {
    bytes: Cursor<'a>,
    arena: &'a Arena,
    resolver: &'a mut R,
    decoded: Decoded,
    checks: Vec<Check<'a>>,
}

impl<'a, R: Resolver> Decoder<'a, R> {
    #[inline(always)]
    unsafe fn patch(&mut self, plan: &Plan, value: *mut u8, outline: bool) {
        for &(offset, patch) in &plan.patches {
            // SAFETY: the plan's offsets lie inside the value.
            unsafe {
                let at = value.add(offset);
                match patch {
                    Patch::Handle { kind, junk } => self.handle(kind, junk, at),
                    Patch::SType(s_type) => at.cast::<i32>().write_unaligned(s_type),
                    Patch::Host { size, nullable } => {
                        at.write_bytes(0, size.into());
                        self.decoded.needs_host |= !nullable && !outline;
                    }
                }
            }
        }
    }

    #[inline]
    unsafe fn handle(&mut self, kind: ObjectKind, junk: bool, at: *mut u8) {
        // SAFETY: `at` holds a handle.
        unsafe {
            let captured = at.cast::<u64>().read_unaligned();
            if captured != 0 {
                at.cast::<u64>().write_unaligned(self.resolver.resolve(kind, captured, junk));
            }
        }
    }

    unsafe fn value(
        &mut self,
        plan: &Plan,
        tails: &[Tail],
        at: *mut u8,
        outer: Outer<'a>,
        outline: bool,
    ) -> Result<()> {
        let trail = match plan.s_type {
            Some(s_type) => {
                let step = self.arena.0.try_alloc(Trail { s_type, at, outer });
                Some(&*step.map_err(|_| CodecError::Limit("the memory of one call"))?)
            }
            None => outer,
        };
        // SAFETY: the plan's offsets lie inside the value.
        unsafe {
            if !outline {
                for &(offset, length) in &plan.spans {
                    at.add(offset).copy_from_nonoverlapping(self.bytes.take(length)?.as_ptr(), length);
                }
            }
            self.patch(plan, at, outline);
            for tail in tails.iter().filter(|tail| !outline || tail.is_outlined()) {
                self.tail(tail, at, trail, outline)?;
            }
        }
        Ok(())
    }

    unsafe fn fill(
        &mut self,
        plan: &Plan,
        first: *mut u8,
        count: usize,
        trail: Outer<'a>,
        outline: bool,
    ) -> Result<()> {
        // SAFETY: `first` has room for `count` elements.
        (0..count).try_for_each(|index| unsafe {
            self.value(plan, &plan.tails, first.add(index * plan.size), trail, outline)
        })
    }

    #[inline]
    fn array(&mut self, plan: &Plan, count: usize, trail: Outer<'a>, outline: bool) -> Result<*mut u8> {
        // SAFETY: each block has room for `count` elements.
        unsafe {
            if plan.flat && !outline {
                let bytes = self.bytes.take(count.saturating_mul(plan.size))?;
                let first = self.arena.allocate(count, plan.size)?;
                copy_bytes(bytes.as_ptr(), first, bytes.len());
                if !plan.patches.is_empty() {
                    (0..count).for_each(|index| self.patch(plan, first.add(index * plan.size), false));
                }
                return Ok(first);
            }
            // An element that is stored at all takes at least a byte.
            if !plan.tails.is_empty() && !outline && count > self.bytes.0.len() {
                return Err(CodecError::Short);
            }
            // An outline's elements may take no bytes, and each is still visited.
            if outline && !plan.flat && count > limits::OUTPUT_STRUCTS {
                return Err(CodecError::Limit("the structs of an output"));
            }
            let first = self.arena.zeroed(count, plan.size)?;
            if !plan.flat {
                self.fill(plan, first, count, trail, outline)?;
            }
            Ok(first)
        }
    }

    fn text(&mut self, length: usize) -> Result<*mut u8> {
        let bytes = self.bytes.take(length)?;
        let text = self.arena.zeroed(length + 1, 1)?;
        // SAFETY: the block is a byte longer than the text.
        unsafe { text.copy_from_nonoverlapping(bytes.as_ptr(), length) };
        Ok(text)
    }

    #[inline]
    unsafe fn tail(&mut self, tail: &Tail, holder: *mut u8, trail: Outer<'a>, in_outline: bool) -> Result<()> {
        // SAFETY: the tail's offsets lie inside `holder`.
        unsafe {
            let base = holder.add(tail.base);
            let at = base.add(tail.field.offset.into());
            let Shape::Pointer(how) = &tail.field.shape else {
                return self.other_tail(tail, base, at, trail, in_outline);
            };
            // A null is not written, since two rows of the tables can share one member.
            match self.bytes.count()? {
                Some(count) => {
                    at.cast::<*mut u8>().write_unaligned(self.pointer(tail, how, base, count, trail, in_outline)?)
                }
                None if tail.field.nullable => {}
                None => self.check(tail, how.len, how.guard, base, trail, 0, None),
            }
            Ok(())
        }
    }

    #[inline(always)]
    unsafe fn pointer(
        &mut self,
        tail: &Tail,
        how: &Pointer,
        base: *mut u8,
        count: usize,
        trail: Outer<'a>,
        in_outline: bool,
    ) -> Result<*mut u8> {
        let outline = in_outline || tail.field.flow == Flow::Out;
        // SAFETY: `base` holds the siblings.
        unsafe {
            match (how.len, stated_length(how.len, base)) {
                // An outline stores no plain members, so the count comes from the array.
                (Len::Field(place), _) if in_outline => {
                    place.write(base, count as u64);
                    self.check(tail, how.len, how.guard, base, trail, 0, Some(count));
                }
                (Len::Words(bytes), _) if bytes.read(base) % 4 != 0 => return Err(CodecError::Count(tail.field.name)),
                (_, Some(stated)) if stated != count as u64 => return Err(CodecError::Count(tail.field.name)),
                (Len::Text, _) => return self.text(count),
                (Len::Template(handle), _) => return self.template(tail, handle.read(base), count, trail),
                (Len::Rule(_), _) => self.check(tail, how.len, how.guard, base, trail, 0, Some(count)),
                _ => {}
            }
            if let Some(stride) = how.stride {
                stride.write(base, tail.element.size as u64);
            }
            if !matches!(how.guard, Guard::Always) {
                self.check(tail, how.len, how.guard, base, trail, 0, Some(count));
            }
            match how.each {
                None => self.array(&tail.element, count, trail, outline),
                Some(each) => self.pointers(tail, each, base, count, trail),
            }
        }
    }

    fn pointers(&mut self, tail: &Tail, each: Len, base: *const u8, count: usize, trail: Outer<'a>) -> Result<*mut u8> {
        if count > self.bytes.0.len() {
            return Err(CodecError::Short);
        }
        let pointers = self.arena.zeroed(count, 8)?;
        for index in 0..count {
            let inner = self.bytes.count()?;
            self.check(tail, each, Guard::Always, base, trail, index, inner);
            let target = match (inner, each) {
                (None, _) => null_mut(),
                (Some(length), Len::Text) => self.text(length)?,
                (Some(length), _) => self.array(&tail.element, length, trail, false)?,
            };
            // SAFETY: the block has `count` pointers.
            unsafe { pointers.cast::<*mut u8>().add(index).write(target) };
        }
        Ok(pointers)
    }

    fn template(&mut self, tail: &Tail, handle: u64, count: usize, trail: Outer<'a>) -> Result<*mut u8> {
        let writes = self.array(&tail.element, count, trail, false)?;
        let entries = self.resolver.facts().template(handle).unwrap_or_default();
        // SAFETY: the array holds `count` decoded writes.
        unsafe { template::collapse(&entries, std::slice::from_raw_parts(writes.cast(), count), self.arena) }
    }

    unsafe fn other_tail(
        &mut self,
        tail: &Tail,
        base: *mut u8,
        at: *mut u8,
        trail: Outer<'a>,
        in_outline: bool,
    ) -> Result<()> {
        let name = tail.field.name;
        // SAFETY: `at` is the field, inside `base`.
        unsafe {
            match tail.field.shape {
                Shape::Chain => self.chain(at, trail, in_outline || tail.field.flow == Flow::Out)?,
                Shape::Text(capacity) => {
                    let length = self
                        .bytes
                        .count()?
                        .filter(|&length| length < capacity.into())
                        .ok_or(CodecError::Count(name))?;
                    at.copy_from_nonoverlapping(self.bytes.take(length)?.as_ptr(), length);
                }
                Shape::Counted(capacity, stated) => {
                    let agrees = |&count: &usize| count <= capacity.into() && count as u64 == stated.read(base);
                    let count = self.bytes.count()?.filter(agrees).ok_or(CodecError::Count(name))?;
                    self.fill(&tail.element, at, count, trail, false)?;
                }
                Shape::Arm(selector) => {
                    let selector = selector.read(base) as i32;
                    let arm = tail.arms.iter().position(|arm| arm.0.contains(&selector));
                    if self.bytes.count()? != arm {
                        return Err(CodecError::Selector(name));
                    }
                    if let Some((_, plan)) = arm.map(|arm| &tail.arms[arm]) {
                        self.value(plan, &plan.tails, at, trail, false)?;
                    }
                }
                Shape::AnyHandle(selector, report) => {
                    let kind = i32::from_le_bytes(self.bytes.array()?);
                    if kind != object_kind(selector, report, base) {
                        return Err(CodecError::Selector(name));
                    }
                    at.cast::<[u8; 8]>().write(self.bytes.array()?);
                    self.handle(kind, true, at);
                }
                Shape::Value | Shape::Array(_) | Shape::Pointer(_) => unreachable!("not a tail of this sort"),
            }
        }
        Ok(())
    }

    /// `next` is the address of the pointer that starts the chain.
    unsafe fn chain(&mut self, mut next: *mut u8, trail: Outer<'a>, outline: bool) -> Result<()> {
        for _ in 0..=limits::CHAIN_LENGTH {
            let marker = self.bytes.byte()?;
            if marker == link::END {
                return Ok(());
            }
            let s_type = i32::from_le_bytes(self.bytes.array()?);
            match marker {
                link::KNOWN => {}
                link::UNKNOWN => continue,
                _ => return Err(CodecError::Chain),
            }
            let plan = Plan::of_struct(struct_by_s_type(s_type).ok_or(CodecError::Undefined)?);
            let node = self.arena.zeroed(1, plan.size)?;
            // Every link is one level deeper for the recursion, though not for the program.
            if std::iter::successors(trail, |step| step.outer).count() > limits::DEPTH {
                return Err(CodecError::Limit("nesting"));
            }
            let needed_host = std::mem::take(&mut self.decoded.needs_host);
            // SAFETY: the node has the plan's size, and its pNext is at offset 8.
            unsafe {
                self.value(plan, plan.tails_as_link(), node, trail, outline)?;
                if std::mem::replace(&mut self.decoded.needs_host, needed_host) {
                    self.decoded.unchained.push(s_type);
                } else {
                    next.cast::<*mut u8>().write_unaligned(node);
                    next = node.add(8);
                }
            }
        }
        Err(CodecError::Limit("the length of a chain"))
    }

    #[allow(clippy::too_many_arguments)]
    #[inline]
    fn check(
        &mut self,
        tail: &Tail,
        len: Len,
        guard: Guard,
        base: *const u8,
        trail: Outer<'a>,
        index: usize,
        count: Option<usize>,
    ) {
        // SAFETY: `base` holds the siblings.
        let is_empty = matches!(len, Len::Field(place) if count.is_none() && unsafe { Place::read(place, base) } == 0);
        // A later array of an outline can still set that count.
        if !is_empty || tail.field.flow == Flow::Out {
            self.checks.push(Check { name: tail.field.name, len, guard, base, trail, index, count });
        }
    }

    unsafe fn run_checks(&mut self, command: u16) -> Result<()> {
        let (args, facts) = (self.decoded.args, self.resolver.facts());
        for &Check { name, len, guard, base, trail, index, count } in &self.checks {
            let site = Site { this: base, trail, command, args, index, facts };
            // SAFETY: the whole call is decoded, and every pointer in it is null or has the length that it was
            // checked for; the rules read lengths that are checked at once, and take null as empty.
            let (valid, wanted) = unsafe {
                let valid = match guard {
                    Guard::Always => true,
                    Guard::Never => false,
                    Guard::When(sibling, values) => values.contains(&(sibling.read(base) as i32)),
                    Guard::Rule(rule) => rule(&site),
                };
                (valid, if let Len::Rule(rule) = len { Some(rule(&site)) } else { stated_length(len, base) })
            };
            match count {
                None if valid && wanted != Some(0) => return Err(CodecError::Null(name)),
                Some(count) if wanted.is_some_and(|wanted| wanted != count as u64) => {
                    return Err(CodecError::Count(name));
                }
                // Two rows that share a member differ in a sibling, and the member must hold the right one.
                Some(_) if !valid && matches!(guard, Guard::When(..)) => return Err(CodecError::Selector(name)),
                _ => {}
            }
        }
        Ok(())
    }
}
