//! A call that has reached the null driver or the fault layer, and the usual ways to answer one.

use ash::vk;
use std::ffi::{CStr, c_void};
use vktape_format::api::abi::{Args, Ptr, Word};
use vktape_format::api::{Name, chain};

/// It holds valid arguments of its command.
#[derive(Clone, Copy)]
pub struct Call {
    pub name: Name,
    pub args: *mut u8,
}

impl Call {
    pub fn id(self) -> u16 {
        self.name.command_id()
    }

    pub fn get<A: Args>(self) -> A {
        assert_eq!(self.id(), A::ID);
        // SAFETY: these are the arguments of that command, and their struct is packed.
        unsafe { *self.args.cast() }
    }

    /// The dispatchable handle that the call is on.
    pub fn object(self) -> u64 {
        // SAFETY: it comes first in every command that has one, and the others have at least a pointer.
        unsafe { self.args.cast::<u64>().read_unaligned() }
    }
}

/// The command that a `vkGet*ProcAddr` asks for.
///
/// # Safety
/// `text` is a string.
pub unsafe fn asked_for(text: Ptr) -> Option<Name> {
    // SAFETY: the caller's promise.
    Name::find(unsafe { text.text() })
}

/// Answers a query for a count and then for that many things.
///
/// # Safety
/// `count` and `first` are that query's arguments.
pub unsafe fn enumerate<T: Copy>(all: &[T], count: Ptr, first: Ptr) -> u64 {
    // SAFETY: the caller's promise.
    let count = unsafe { count.get_mut::<u32>() };
    let given = if first.is_null() { all.len() } else { all.len().min(*count as usize) };
    *count = given as u32;
    if !first.is_null() {
        // SAFETY: the array has room for the count that came in.
        unsafe { first.cast::<T>().copy_from(all.as_ptr(), given) };
    }
    if given < all.len() { vk::Result::INCOMPLETE } else { vk::Result::SUCCESS }.into_word()
}

pub fn extension(name: &CStr) -> vk::ExtensionProperties {
    vk::ExtensionProperties::default().extension_name(name).expect("the name is short").spec_version(1)
}

/// The struct of this type in a chain that may be written.
///
/// # Safety
/// `next` starts a valid chain.
pub unsafe fn link<'a, T>(next: *const c_void, s_type: vk::StructureType) -> Option<&'a mut T> {
    // SAFETY: the caller's promise. The address goes through an integer, since the iterator lends it read-only.
    unsafe {
        let address = chain(next).find(|node| node.s_type == s_type).map(|node| std::ptr::from_ref(node) as usize)?;
        (address as *mut T).as_mut()
    }
}
