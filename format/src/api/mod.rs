//! The Vulkan API as tables: the native layout and the meaning of every struct and command.

pub mod abi;
mod facts;
mod ignored;
mod lengths;
mod rows;
mod site;

#[rustfmt::skip]
mod generated {
    #[allow(non_camel_case_types, non_snake_case, clippy::too_many_arguments)]
    pub mod args;
    pub mod commands;
    pub mod structs;
    pub mod values;
}

pub use facts::{Facts, ImageFacts, MemcpySize};
pub use generated::args;
pub use generated::commands::{COMMANDS, NAMES};
pub use generated::structs::STRUCTS;
pub use generated::values::{ENUMS, EXTENSIONS, HANDLES};
pub use lengths::host_copy_bytes;
pub use site::{Site, Trail, chain, find_in_chain, slice};

use serde::{Deserialize, Serialize};
use std::ffi::c_void;

/// A type of object, by its `VkObjectType`.
pub type ObjectKind = i32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scalar {
    Byte,
    U16,
    U32,
    U64,
    I32,
    I64,
    F32,
    F64,
    Bool,
    Address,
}

impl Scalar {
    pub const fn size(self) -> usize {
        match self {
            Self::Byte => 1,
            Self::U16 => 2,
            Self::U32 | Self::I32 | Self::F32 | Self::Bool => 4,
            Self::U64 | Self::I64 | Self::F64 | Self::Address => 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    Scalar(Scalar),
    Enum(u16),
    Handle(ObjectKind),
    /// This many bytes that mean something only inside the program: an address, a callback, a file descriptor.
    Host(u8),
    Struct(u16),
}

impl Type {
    /// The size in native memory.
    pub fn size(self) -> usize {
        match self {
            Self::Scalar(scalar) => scalar.size(),
            Self::Enum(id) => ENUMS[usize::from(id)].size.into(),
            Self::Handle(_) => 8,
            Self::Host(size) => size.into(),
            Self::Struct(id) => STRUCTS[usize::from(id)].size,
        }
    }
}

/// Who writes what a pointer points at: the program, the driver, or first one and then the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flow {
    In,
    Out,
    Both,
}

/// Where an integer lies in a struct.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub offset: u16,
    pub size: u8,
}

impl Place {
    /// # Safety
    /// `base` points at a struct that has this integer.
    #[inline]
    pub unsafe fn read(self, base: *const u8) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            let at = base.add(self.offset.into());
            if self.size == 4 { at.cast::<u32>().read_unaligned().into() } else { at.cast::<u64>().read_unaligned() }
        }
    }

    /// # Safety
    /// `base` points at a writable struct that has this integer.
    pub unsafe fn write(self, base: *mut u8, value: u64) {
        // SAFETY: the caller's promise.
        unsafe { base.add(self.offset.into()).copy_from(value.to_le_bytes().as_ptr(), self.size.into()) }
    }
}

/// How many elements a pointer has.
#[derive(Clone, Copy, Debug)]
pub enum Len {
    One,
    Fixed(u32),
    Field(Place),
    /// A size in bytes, for an array of 32-bit words.
    Words(Place),
    /// A number of samples, for a mask of 32-bit words.
    Bits(Place),
    /// An integer inside what the sibling pointer at this offset points at.
    Through(u16, Place),
    /// Up to a NUL.
    Text,
    /// Laid out by the descriptor update template in this sibling.
    Template(Place),
    Rule(unsafe fn(&Site) -> u64),
}

/// When a pointer may be read. Otherwise the specification lets it hold anything.
#[derive(Clone, Copy, Debug)]
pub enum Guard {
    Always,
    Never,
    When(Place, &'static [i32]),
    Rule(unsafe fn(&Site) -> bool),
}

#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    pub len: Len,
    /// For a pointer to pointers, the length of each.
    pub each: Option<Len>,
    pub stride: Option<Place>,
    pub guard: Guard,
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Value,
    Array(u16),
    /// A character array of this size, used up to its NUL.
    Text(u16),
    /// An array of this size, of which a sibling says how much is used.
    Counted(u16, Place),
    /// A union whose arm a sibling selects.
    Arm(Place),
    /// A handle whose type is in a sibling: a `VkDebugReportObjectTypeEXT` if the flag is set, else a `VkObjectType`.
    AnyHandle(Place, bool),
    Chain,
    Pointer(Pointer),
}

/// A struct's member or a command's parameter.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: &'static str,
    pub offset: u16,
    pub ty: Type,
    pub shape: Shape,
    pub flow: Flow,
    pub nullable: bool,
    /// A handle that the specification lets hold anything at times.
    pub junk: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Plain,
    /// Starts with this sType, which has this name.
    Typed(i32, &'static str),
    /// A union of plain data with no selector.
    Overlay,
    /// A union, with the selector values of each arm.
    Tagged(&'static [&'static [i32]]),
}

#[derive(Debug)]
pub struct StructInfo {
    pub name: &'static str,
    pub size: usize,
    pub kind: Kind,
    /// The structs to whose chain this one may be added.
    pub extends: &'static [u16],
    pub fields: &'static [Field],
}

/// How a command changes the set of live objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Plain,
    /// Its output handles are new, and belong to the input of this kind.
    Create(ObjectKind),
    /// Its output handles may have been seen before, and belong to the input of this kind.
    Fetch(ObjectKind),
    /// Its inputs of this kind end.
    Destroy(ObjectKind),
    /// The children of its input of this kind end.
    Empty(ObjectKind),
}

#[derive(Debug)]
pub struct CommandInfo {
    pub name: &'static str,
    /// The size of its struct in [`args`].
    pub size: usize,
    pub returns: Option<Type>,
    /// Whether it returns a `VkResult`.
    pub returns_status: bool,
    pub role: Role,
    pub outputs_on_failure: bool,
    /// Whether it belongs only to hidden extensions.
    pub hidden: bool,
    /// Calls a function of this command's signature with arguments from its struct in [`args`].
    pub call: unsafe fn(*const c_void, *const u8) -> u64,
    pub parameters: &'static [Field],
}

impl CommandInfo {
    /// Whether a call that returned `result` has defined outputs.
    #[inline]
    pub fn has_outputs_after(&self, result: u64) -> bool {
        !self.returns_status || result as i32 >= 0 || self.outputs_on_failure
    }
}

#[derive(Debug)]
pub struct EnumInfo {
    pub name: &'static str,
    pub flags: bool,
    pub size: u8,
    /// Sorted by value, which is zero-extended.
    pub values: &'static [(u64, &'static str)],
}

#[derive(Debug)]
pub struct HandleInfo {
    pub name: &'static str,
    pub kind: ObjectKind,
    /// Its `VkDebugReportObjectTypeEXT`, or 0.
    pub report_kind: i32,
    /// Whether its values are unique only within a device.
    pub of_device: bool,
}

#[derive(Debug)]
pub struct FormatInfo {
    pub format: i32,
    pub block_size: u8,
    pub block_extent: [u8; 3],
    /// For a multi-planar format, the format that each plane is compatible with.
    pub planes: &'static [i32],
}

/// A name that a program can call: a command or one of its aliases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(pub u16);

impl Name {
    pub fn find(text: &str) -> Option<Self> {
        NAMES.binary_search_by_key(&text, |row| row.0).ok().map(|index| Self(index as u16))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..NAMES.len() as u16).map(Self)
    }

    /// Every name of the command with this index in [`COMMANDS`].
    pub fn of_command(command: u16) -> impl Iterator<Item = Self> {
        Self::all().filter(move |name| name.command_id() == command)
    }

    pub fn text(self) -> &'static str {
        NAMES[usize::from(self.0)].0
    }

    #[inline]
    pub fn command_id(self) -> u16 {
        NAMES[usize::from(self.0)].1
    }

    #[inline]
    pub fn command(self) -> &'static CommandInfo {
        &COMMANDS[usize::from(self.command_id())]
    }
}

pub fn struct_by_s_type(s_type: i32) -> Option<u16> {
    let table = generated::structs::BY_S_TYPE;
    table.binary_search_by_key(&s_type, |row| row.0).ok().map(|index| table[index].1)
}

pub fn format_info(format: i32) -> Option<&'static FormatInfo> {
    let table = generated::values::FORMATS;
    table.binary_search_by_key(&format, |row| row.format).ok().map(|index| &table[index])
}

/// Why the layer hides this extension from programs, if it does.
pub fn hidden_because(extension: &str) -> Option<&'static str> {
    match EXTENSIONS.binary_search_by_key(&extension, |row| row.0) {
        Ok(index) => EXTENSIONS[index].1,
        Err(_) => Some("newer than this version of vktape"),
    }
}

/// The name of a value of the enum called `enumeration`.
pub fn enum_name(enumeration: &str, value: i32) -> Option<&'static str> {
    let values = ENUMS.iter().find(|info| info.name == enumeration)?.values;
    values.iter().find(|row| row.0 == u64::from(value as u32)).map(|row| row.1)
}

/// A `VkResult` in words.
pub fn result_name(result: i32) -> String {
    enum_name("VkResult", result).map_or_else(|| result.to_string(), str::to_owned)
}
