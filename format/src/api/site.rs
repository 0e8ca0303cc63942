//! What a validity or length rule can see: the struct at hand, those that led to it, and the call.

use super::Facts;
use super::abi::Args;
use ash::vk::{BaseInStructure, TaggedStructure};
use std::ffi::c_void;

/// A struct with an sType through which the walk has passed.
#[derive(Clone, Copy)]
pub struct Trail<'a> {
    pub s_type: i32,
    pub at: *const u8,
    pub outer: Option<&'a Trail<'a>>,
}

/// Every pointer here is valid for as long as the site is.
pub struct Site<'a> {
    /// The struct, or the arguments, that holds the pointer in question.
    pub this: *const u8,
    pub trail: Option<&'a Trail<'a>>,
    pub command: u16,
    pub args: *const u8,
    /// For a pointer to pointers, the element in question.
    pub index: usize,
    pub facts: &'a Facts,
}

impl<'a> Site<'a> {
    /// # Safety
    /// The rule that asks belongs to a member of `T`.
    pub unsafe fn this<T>(&self) -> &'a T {
        // SAFETY: the caller's promise.
        unsafe { &*self.this.cast() }
    }

    /// The nearest `T` on the way here, which may be the struct at hand.
    pub fn within<T: TaggedStructure>(&self) -> Option<&'a T> {
        let mut trail = std::iter::successors(self.trail, |step| step.outer);
        // SAFETY: a step's sType comes from the tables, so it says what the struct is.
        trail.find(|step| step.s_type == T::STRUCTURE_TYPE.as_raw()).map(|step| unsafe { &*step.at.cast() })
    }

    pub fn args<A: Args>(&self) -> Option<A> {
        // SAFETY: `args` holds the arguments of `command`.
        (self.command == A::ID).then(|| unsafe { *self.args.cast() })
    }
}

/// A Vulkan array as a slice; null is empty.
///
/// # Safety
/// `first` is null or valid for `count` elements for `'a`.
pub unsafe fn slice<'a, T>(first: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller's promise.
    if first.is_null() || count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count as usize) } }
}

/// The structs of a pNext chain.
///
/// # Safety
/// `next` is null or starts a chain that is valid for `'a`.
pub unsafe fn chain<'a>(next: *const c_void) -> impl Iterator<Item = &'a BaseInStructure<'a>> {
    // SAFETY: the caller's promise.
    unsafe { std::iter::successors(next.cast::<BaseInStructure>().as_ref(), |node| node.p_next.as_ref()) }
}

/// # Safety
/// As for [`chain`].
pub unsafe fn find_in_chain<'a, T: TaggedStructure>(next: *const c_void) -> Option<&'a T> {
    // SAFETY: the caller's promise; the sType says what the struct is.
    unsafe { chain(next).find(|node| node.s_type == T::STRUCTURE_TYPE).map(|node| &*std::ptr::from_ref(node).cast()) }
}
