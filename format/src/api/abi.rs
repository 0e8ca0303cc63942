//! The bridge between C signatures and argument structs: typed entry points one way, typed callers the other.

use super::Name;
use std::ffi::{CStr, c_void};

/// A pointer argument. The tables know its type; a hook says what it expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Ptr(pub *mut c_void);

impl Ptr {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn to<T>(target: *const T) -> Self {
        Self(target.cast_mut().cast())
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn cast<T>(self) -> *mut T {
        self.0.cast()
    }

    /// # Safety
    /// The pointer is valid for a `T` for `'a`.
    pub unsafe fn get<'a, T>(self) -> &'a T {
        // SAFETY: the caller's promise.
        unsafe { &*self.cast() }
    }

    /// # Safety
    /// The pointer is valid for writing a `T`, and nothing else uses it during `'a`.
    pub unsafe fn get_mut<'a, T>(self) -> &'a mut T {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.cast() }
    }

    /// # Safety
    /// The pointer is null or valid for `count` elements for `'a`.
    pub unsafe fn slice<'a, T>(self, count: u32) -> &'a [T] {
        // SAFETY: the caller's promise.
        unsafe { super::slice(self.cast(), count) }
    }

    /// # Safety
    /// The pointer is null or valid for writing `count` elements, and nothing else uses them during `'a`.
    pub unsafe fn slice_mut<'a, T>(self, count: u32) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        if self.is_null() { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(self.cast(), count as usize) } }
    }

    /// # Safety
    /// The pointer is null or points at a string that lives for `'a`.
    pub unsafe fn text<'a>(self) -> &'a str {
        // SAFETY: the caller's promise.
        if self.is_null() { "" } else { unsafe { CStr::from_ptr(self.cast()) }.to_str().unwrap_or("") }
    }
}

/// The arguments of one command.
pub trait Args: Copy {
    /// The command's index in [`super::COMMANDS`].
    const ID: u16;
}

/// What stands behind a full set of entry points, such as a layer or a driver.
pub trait Handler {
    /// Handles a call and gives its result, zero-extended.
    ///
    /// # Safety
    /// `args` points at the argument struct of `name`'s command, which holds valid Vulkan arguments.
    unsafe fn handle(name: Name, args: *mut u8) -> u64;
}

/// A return value, which travels as a 64-bit word.
pub trait Word {
    fn from_word(word: u64) -> Self;
    fn into_word(self) -> u64;
}

impl Word for () {
    fn from_word(_: u64) {}
    fn into_word(self) -> u64 {
        0
    }
}

impl Word for ash::vk::Result {
    fn from_word(word: u64) -> Self {
        Self::from_raw(word as i32)
    }
    fn into_word(self) -> u64 {
        self.as_raw().into_word()
    }
}

macro_rules! words {
    ($($ty:ty as $unsigned:ty),*) => {$(
        impl Word for $ty {
            fn from_word(word: u64) -> Self {
                word as Self
            }
            fn into_word(self) -> u64 {
                (self as $unsigned).into()
            }
        }
    )*};
}
words!(i32 as u32, u32 as u32, u64 as u64);

macro_rules! command {
    ($id:literal, $name:ident($($arg:ident: $ty:ty),*) -> $result:ty, packed($($field:ident: $field_ty:ty),*)) => {
        #[derive(Clone, Copy)]
        #[repr(C, packed)]
        pub struct $name {
            $(pub $field: $field_ty),*
        }

        impl Args for $name {
            const ID: u16 = $id;
        }

        impl $name {
            pub(crate) unsafe fn call(function: *const std::ffi::c_void, args: *const u8) -> u64 {
                // SAFETY: the caller passes a function of this signature, and this struct.
                unsafe {
                    let function: unsafe extern "system" fn($($ty),*) -> $result = std::mem::transmute(function);
                    let args = &*args.cast::<Self>();
                    function($(args.$arg),*).into_word()
                }
            }

            unsafe extern "system" fn entry<H: Handler, const NAME: u16>($($arg: $ty),*) -> $result {
                let mut args = Self { $($field),* };
                // SAFETY: NAME is a name of this command, and the caller is a Vulkan program.
                Word::from_word(unsafe { H::handle(crate::api::Name(NAME), (&raw mut args).cast()) })
            }
        }
    };
}

macro_rules! entry_points {
    ($($index:literal => $command:ident,)*) => {
        /// A function with the C signature of `name` that passes its calls to `H`.
        pub fn entry_point<H: Handler>(name: crate::api::Name) -> *const std::ffi::c_void {
            match name.0 {
                $($index => $command::entry::<H, $index> as *const std::ffi::c_void,)*
                _ => std::ptr::null(),
            }
        }
    };
}

pub(crate) use {command, entry_points};
