//! Native arguments to wire bytes.
//!
//! A struct's plain bytes go out before any of its pointers is followed, and the sink hears of each pointer
//! first. So a bad pointer kills the program here with everything up to it already written.

use super::plan::{CallPlan, Plan, Rule, Tail, object_kind, stated_length};
use super::{LOADER_NODES, link, template, varint};
use crate::api::{Facts, Flow, Guard, Len, Pointer, Shape, Site, Trail, struct_by_s_type};
use crate::limits;
use std::ffi::CStr;

/// Where an encoded call goes.
pub trait Sink {
    /// # Safety
    /// `bytes` is readable for `length`. If it is not, the sink must leave its earlier bytes whole.
    unsafe fn put(&mut self, bytes: *const u8, length: usize);

    fn put_byte(&mut self, byte: u8);

    /// The encoder is about to read from `address`, which may fault.
    fn following(&mut self, _address: *const u8) {}

    /// The call has this struct of the tables in a chain.
    fn chained(&mut self, _id: u16) {}

    /// The call has a struct in a chain that the tables lack.
    fn unknown(&mut self, _s_type: i32) {}

    /// The facts of the device that the call is on.
    fn facts(&self) -> &Facts;
}

/// A sink that keeps the bytes in memory.
pub struct Buffer<'a> {
    pub bytes: Vec<u8>,
    /// The structs that were met in chains.
    pub chained: Vec<u16>,
    facts: &'a Facts,
}

impl<'a> Buffer<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        Self { bytes: Vec::new(), chained: Vec::new(), facts }
    }
}

impl Sink for Buffer<'_> {
    unsafe fn put(&mut self, bytes: *const u8, length: usize) {
        // SAFETY: the caller's promise.
        self.bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(bytes, length) });
    }

    fn put_byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    fn chained(&mut self, id: u16) {
        self.chained.push(id);
    }

    fn facts(&self) -> &Facts {
        self.facts
    }
}

/// Writes the payload of an Input packet.
///
/// # Safety
/// `args` points at valid arguments of the plan's command.
#[inline]
pub unsafe fn input(plan: &CallPlan, args: *const u8, sink: &mut impl Sink) {
    // SAFETY: the caller's promise. The plain arguments come first in their struct.
    unsafe {
        sink.put(args, plan.args.head);
        let mut encoder = Encoder { sink, command: plan.id, args, returned: false };
        for tail in &plan.args.tails {
            encoder.tail(tail, args, None, false);
        }
    }
}

/// Writes the payload of an Output packet.
///
/// # Safety
/// `args` points at valid arguments of the plan's command, which has just returned `result`.
#[inline]
pub unsafe fn output(plan: &CallPlan, args: *const u8, result: u64, sink: &mut impl Sink) {
    // SAFETY: the caller's promise.
    unsafe {
        sink.put(result.to_le_bytes().as_ptr(), plan.result_size);
        if plan.has_outputs && plan.info.has_outputs_after(result) {
            let mut encoder = Encoder { sink, command: plan.id, args, returned: true };
            for tail in plan.args.tails.iter().filter(|tail| tail.field.flow != Flow::In) {
                encoder.tail(tail, args, None, false);
            }
        }
    }
}

/// Each method's caller promises that the pointers it passes are valid for the plan it passes.
struct Encoder<'a, S> {
    sink: &'a mut S,
    command: u16,
    args: *const u8,
    /// Whether the driver has written the outputs.
    returned: bool,
}

type Outer<'a> = Option<&'a Trail<'a>>;

impl<S: Sink> Encoder<'_, S> {
    #[inline]
    fn number(&mut self, value: u64) {
        varint(value, |byte| self.sink.put_byte(byte));
    }

    unsafe fn ask<T>(&self, rule: Rule<T>, this: *const u8, trail: Outer, index: usize) -> T {
        let site = Site { this, trail, command: self.command, args: self.args, index, facts: self.sink.facts() };
        // SAFETY: the tables name the rule for a member of `this`.
        unsafe { rule(&site) }
    }

    /// One struct or scalar. An `outline` is an output before the call: only its chain and buffers are set.
    unsafe fn value(&mut self, plan: &Plan, tails: &[Tail], at: *const u8, outer: Outer, outline: bool) {
        let step = plan.s_type.map(|s_type| Trail { s_type, at, outer });
        // SAFETY: the plan's offsets lie inside the value.
        unsafe {
            if !outline {
                plan.spans.iter().for_each(|&(offset, length)| self.sink.put(at.add(offset), length));
            }
            for tail in tails.iter().filter(|tail| !outline || tail.is_outlined()) {
                self.tail(tail, at, step.as_ref().or(outer), outline);
            }
        }
    }

    #[inline]
    unsafe fn elements(
        &mut self,
        plan: &Plan,
        first: *const u8,
        count: u64,
        stride: usize,
        trail: Outer,
        outline: bool,
    ) {
        self.number(count.saturating_add(1));
        if count == 0 || (outline && !plan.tails.iter().any(Tail::is_outlined)) {
            return;
        }
        self.sink.following(first);
        // SAFETY: the array has `count` elements, `stride` apart.
        unsafe {
            if plan.flat && stride == plan.size {
                return self.sink.put(first, (count as usize).saturating_mul(stride));
            }
            for index in 0..count as usize {
                let element = first.add(index * stride);
                self.sink.following(element);
                self.value(plan, &plan.tails, element, trail, outline);
            }
        }
    }

    #[inline]
    unsafe fn tail(&mut self, tail: &Tail, holder: *const u8, trail: Outer, outline: bool) {
        let outline = outline || (tail.field.flow == Flow::Out && !self.returned);
        // SAFETY: the tail's offsets lie inside `holder`.
        unsafe {
            let base = holder.add(tail.base);
            let at = base.add(tail.field.offset.into());
            match &tail.field.shape {
                Shape::Pointer(pointer) => self.pointer(tail, pointer, base, read_pointer(at), trail, outline),
                _ => self.other_tail(tail, base, at, trail, outline),
            }
        }
    }

    unsafe fn other_tail(&mut self, tail: &Tail, base: *const u8, at: *const u8, trail: Outer, outline: bool) {
        // SAFETY: `at` is the field, inside `base`.
        unsafe {
            match tail.field.shape {
                Shape::Chain => self.chain(read_pointer(at), trail, outline),
                Shape::Text(capacity) => {
                    let length = (0..usize::from(capacity) - 1).take_while(|&index| *at.add(index) != 0).count();
                    self.elements(&tail.element, at, length as u64, 1, trail, false);
                }
                Shape::Counted(capacity, count) => {
                    let count = count.read(base).min(capacity.into());
                    self.elements(&tail.element, at, count, tail.element.size, trail, false);
                }
                Shape::Arm(selector) => {
                    let selector = selector.read(base) as i32;
                    let arm = tail.arms.iter().position(|arm| arm.0.contains(&selector));
                    self.number(arm.map_or(0, |arm| arm as u64 + 1));
                    if let Some((_, plan)) = arm.map(|arm| &tail.arms[arm]) {
                        self.value(plan, &plan.tails, at, trail, false);
                    }
                }
                Shape::AnyHandle(selector, report) => {
                    self.sink.put(object_kind(selector, report, base).to_le_bytes().as_ptr(), 4);
                    self.sink.put(at, 8);
                }
                Shape::Value | Shape::Array(_) | Shape::Pointer(_) => unreachable!("not a tail of this sort"),
            }
        }
    }

    #[inline]
    unsafe fn pointer(
        &mut self,
        tail: &Tail,
        how: &Pointer,
        base: *const u8,
        target: *const u8,
        trail: Outer,
        outline: bool,
    ) {
        // SAFETY: `base` holds the siblings, and `target` is read only where its guard makes it valid.
        unsafe {
            let valid = !target.is_null()
                && match how.guard {
                    Guard::Always => true,
                    Guard::Never => false,
                    Guard::When(sibling, values) => values.contains(&(sibling.read(base) as i32)),
                    Guard::Rule(rule) => {
                        self.sink.following(std::ptr::null());
                        self.ask(rule, base, trail, 0)
                    }
                };
            if !valid {
                return self.sink.put_byte(0);
            }
            match (stated_length(how.len, base), how.each) {
                (Some(count), None) => {
                    let stride = how.stride.map_or(tail.element.size, |stride| stride.read(base) as usize);
                    self.elements(&tail.element, target, count, stride, trail, outline);
                }
                _ => self.irregular_pointer(tail, how, base, target, trail, outline),
            }
        }
    }

    unsafe fn irregular_pointer(
        &mut self,
        tail: &Tail,
        how: &Pointer,
        base: *const u8,
        target: *const u8,
        trail: Outer,
        outline: bool,
    ) {
        let element = &tail.element;
        self.sink.following(target);
        // SAFETY: `target` is valid for the length that the tables give it.
        unsafe {
            if let Len::Template(handle) = how.len {
                let arena = bumpalo::Bump::new();
                let entries = self.sink.facts().template(handle.read(base)).unwrap_or_default();
                let writes = template::expand(&entries, target, &arena);
                return self.elements(element, writes.as_ptr().cast(), writes.len() as u64, element.size, trail, false);
            }
            let count = self.length(how.len, base, target, trail, 0);
            let Some(each) = how.each else {
                return self.elements(element, target, count, element.size, trail, outline);
            };
            self.number(count.saturating_add(1));
            for index in 0..count as usize {
                self.sink.following(target);
                let inner = read_pointer(target.add(index * 8));
                if inner.is_null() {
                    self.sink.put_byte(0);
                } else {
                    self.sink.following(inner);
                    let count = self.length(each, base, inner, trail, index);
                    self.elements(element, inner, count, element.size, trail, outline);
                }
            }
        }
    }

    unsafe fn length(&self, len: Len, base: *const u8, target: *const u8, trail: Outer, index: usize) -> u64 {
        // SAFETY: `base` holds the siblings, and a `Len::Text` target is a string.
        unsafe {
            match len {
                Len::Text => CStr::from_ptr(target.cast()).count_bytes() as u64,
                Len::Rule(rule) => self.ask(rule, base, trail, index),
                _ => stated_length(len, base).unwrap_or(0),
            }
        }
    }

    unsafe fn chain(&mut self, mut node: *const u8, trail: Outer, outline: bool) {
        for _ in 0..limits::CHAIN_LENGTH {
            if node.is_null() {
                break;
            }
            self.sink.following(node);
            // SAFETY: every node starts with sType and pNext, and its sType says what the rest is.
            unsafe {
                let s_type = node.cast::<i32>().read_unaligned();
                if let Some(id) = struct_by_s_type(s_type) {
                    self.sink.chained(id);
                    self.sink.put_byte(link::KNOWN);
                    self.sink.put(node, 4);
                    let plan = Plan::of_struct(id);
                    self.value(plan, plan.tails_as_link(), node, trail, outline);
                } else if !LOADER_NODES.contains(&s_type) {
                    self.sink.unknown(s_type);
                    self.sink.put_byte(link::UNKNOWN);
                    self.sink.put(node, 4);
                }
                node = read_pointer(node.add(8));
            }
        }
        self.sink.put_byte(link::END);
    }
}

#[inline]
unsafe fn read_pointer(at: *const u8) -> *const u8 {
    // SAFETY: the caller passes the address of a pointer.
    unsafe { at.cast::<*const u8>().read_unaligned() }
}
