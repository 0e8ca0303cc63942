//! The functions of one instance or device, by the names in the API tables.

use ash::prelude::VkResult;
use ash::vk::{self, ObjectType};
use std::ffi::{CStr, CString, c_void};
use vktape_format::api::abi::{Args, Word};
use vktape_format::api::{COMMANDS, Name, Type};

pub struct Functions {
    by_name: Box<[usize]>,
    /// Each command under whichever of its names there is.
    by_command: Box<[usize]>,
}

impl Functions {
    pub fn load(mut find: impl FnMut(Name, &CStr) -> *const c_void) -> Self {
        let address = |name: Name| CString::new(name.text()).map_or(0, |text| find(name, &text) as usize);
        let by_name: Box<[usize]> = Name::all().map(address).collect();
        let mut by_command = vec![0; COMMANDS.len()].into_boxed_slice();
        for (name, &function) in Name::all().zip(&by_name) {
            let known = &mut by_command[usize::from(name.command_id())];
            if *known == 0 {
                *known = function;
            }
        }
        Self { by_name, by_command }
    }

    /// The function of this name, else of an alias, else null.
    #[inline(always)]
    pub fn get(&self, name: Name) -> *const c_void {
        match self.by_name[usize::from(name.0)] {
            0 => self.by_command[usize::from(name.command_id())] as *const c_void,
            function => function as *const c_void,
        }
    }

    /// Gives the result as a word, or `None` if there is no such function.
    ///
    /// # Safety
    /// The arguments are valid.
    pub unsafe fn call<A: Args>(&self, args: A) -> Option<u64> {
        let function = self.by_command[usize::from(A::ID)];
        // SAFETY: the function was loaded under a name of this command.
        (function != 0).then(|| unsafe { (COMMANDS[usize::from(A::ID)].call)(function as _, (&raw const args).cast()) })
    }

    /// [`Self::call`] for a command that returns a `VkResult`.
    ///
    /// # Safety
    /// The arguments are valid.
    pub unsafe fn run<A: Args>(&self, args: A) -> VkResult<()> {
        // SAFETY: the caller's promise.
        unsafe { self.call(args) }.map_or(vk::Result::ERROR_EXTENSION_NOT_PRESENT, vk::Result::from_word).result()
    }
}

/// The type of the handle that a command is dispatched on; unknown for a global command.
pub fn dispatched_on(name: Name) -> ObjectType {
    match name.command().parameters.first() {
        Some(first) if first.offset == 0 => {
            ObjectType::from_raw(if let Type::Handle(kind) = first.ty { kind } else { 0 })
        }
        _ => ObjectType::UNKNOWN,
    }
}

pub fn is_instance_level(name: Name) -> bool {
    matches!(dispatched_on(name), ObjectType::INSTANCE | ObjectType::PHYSICAL_DEVICE)
}

pub fn is_device_level(name: Name) -> bool {
    matches!(dispatched_on(name), ObjectType::DEVICE | ObjectType::QUEUE | ObjectType::COMMAND_BUFFER)
}
