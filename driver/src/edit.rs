//! Changes a call's structs without writing to the caller's memory.

use ash::vk::{self, BaseOutStructure, TaggedStructure};
use bumpalo::Bump;
use std::ffi::{CStr, c_char, c_void};
use vktape_format::api::{STRUCTS, chain, slice, struct_by_s_type};

/// Owns the copies that edits make. They live until it is dropped.
#[derive(Default)]
pub struct Editor(Bump);

fn size_of_node(s_type: vk::StructureType) -> Option<usize> {
    match s_type {
        vk::StructureType::LOADER_INSTANCE_CREATE_INFO => Some(40),
        vk::StructureType::LOADER_DEVICE_CREATE_INFO => Some(32),
        _ => Some(STRUCTS[usize::from(struct_by_s_type(s_type.as_raw())?)].size),
    }
}

impl Editor {
    pub fn keep<T: Copy>(&self, values: &[T]) -> *mut T {
        self.0.alloc_slice_copy(values).as_mut_ptr()
    }

    /// Puts `node` at the start of the chain.
    pub fn push<T: TaggedStructure + Copy>(&self, head: &mut *const c_void, node: T) {
        let node = self.keep(&[node]).cast::<BaseOutStructure>();
        // SAFETY: every tagged struct starts with sType and pNext.
        unsafe { (*node).p_next = head.cast_mut().cast() };
        *head = node.cast();
    }

    /// Copies the chain as far as the first struct of this type, and gives the address of the pointer to that copy.
    unsafe fn copy_through(
        &self,
        head: &mut *const c_void,
        s_type: vk::StructureType,
    ) -> Option<*mut *mut BaseOutStructure<'static>> {
        // SAFETY: the chain is valid, and the tables give the size of each node.
        unsafe {
            let count = chain(*head).position(|node| node.s_type == s_type)? + 1;
            let sizes: Vec<_> =
                chain(*head).take(count).map(|node| size_of_node(node.s_type)).collect::<Option<_>>()?;
            let mut link: *mut *mut BaseOutStructure = std::ptr::from_mut(head).cast();
            for size in sizes {
                *link = self.keep(std::slice::from_raw_parts((*link).cast::<u64>(), size / 8)).cast();
                if (**link).s_type != s_type {
                    link = &raw mut (**link).p_next;
                }
            }
            Some(link)
        }
    }

    /// A chained struct to change. `None` if it is not there, or lies behind one whose size is unknown.
    ///
    /// # Safety
    /// `head` starts a valid chain.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn chained<T: TaggedStructure>(&self, head: &mut *const c_void) -> Option<&mut T> {
        // SAFETY: the link points at a fresh copy of a `T`.
        unsafe { self.copy_through(head, T::STRUCTURE_TYPE).map(|link| &mut *(*link).cast()) }
    }

    /// Takes a struct out of the chain, and says whether it did.
    ///
    /// # Safety
    /// `head` starts a valid chain.
    pub unsafe fn remove(&self, head: &mut *const c_void, s_type: vk::StructureType) -> bool {
        // SAFETY: the link is `head`, or lies in a copy.
        unsafe { self.copy_through(head, s_type).map(|link| *link = (**link).p_next).is_some() }
    }

    /// # Safety
    /// `info` is valid.
    pub unsafe fn enable_extension(&self, info: &mut vk::DeviceCreateInfo, name: &'static CStr) {
        // SAFETY: the caller's promise.
        unsafe {
            if !crate::enables(info, name) {
                let mut names: Vec<*const c_char> =
                    slice(info.pp_enabled_extension_names, info.enabled_extension_count).into();
                names.push(name.as_ptr());
                (info.pp_enabled_extension_names, info.enabled_extension_count) =
                    (self.keep(&names), names.len() as u32);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use vktape_format::api::find_in_chain;

    #[test]
    fn an_edit_leaves_the_callers_chain_as_it_was() {
        let mut dedicated = vk::MemoryDedicatedAllocateInfo::default();
        let mut flags = vk::MemoryAllocateFlagsInfo::default().device_mask(1);
        let original = vk::MemoryAllocateInfo::default().push_next(&mut dedicated).push_next(&mut flags);
        let (editor, mut head) = (Editor::default(), original.p_next);
        // SAFETY: both chains are alive.
        unsafe {
            assert!(editor.remove(&mut head, vk::StructureType::MEMORY_DEDICATED_ALLOCATE_INFO));
            editor.chained::<vk::MemoryAllocateFlagsInfo>(&mut head).unwrap().device_mask = 2;
            let mask = |head| find_in_chain::<vk::MemoryAllocateFlagsInfo>(head).unwrap().device_mask;
            assert_eq!((chain(head).count(), mask(head)), (1, 2));
            assert_eq!((chain(original.p_next).count(), mask(original.p_next)), (2, 1));
        }
    }
}
