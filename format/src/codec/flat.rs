//! The short way through a flat call: one that has only values, handles, and arrays of those with stated counts.
//!
//! Most recording calls are flat. The bytes are those of the general walk, which also takes whatever is declined here.

use super::decode::Resolver;
use super::plan::{Patch, Plan, Tail};
use super::{Cursor, copy_bytes, varint};
use crate::api::{Flow, Guard, Len, ObjectKind, Place, Pointer, Shape};
use std::mem::MaybeUninit;

/// The most that a count takes on the wire.
const COUNT_BYTES: usize = 5;
const ALIGNMENT: usize = 16;

#[derive(Clone, Copy)]
struct Handle {
    offset: usize,
    kind: ObjectKind,
    junk: bool,
}

struct Array {
    /// Where the arguments have the pointer, and its count unless that is `fixed`.
    offset: usize,
    count: Option<Place>,
    fixed: u32,
    element_size: usize,
    nullable: bool,
    /// If each element is a handle.
    handle: Option<Handle>,
}

pub struct FlatPlan {
    head: usize,
    size: usize,
    handles: Box<[Handle]>,
    arrays: Box<[Array]>,
}

/// The memory of one decoded call.
#[repr(align(64))]
pub struct Room(MaybeUninit<[u8; 2048]>);

impl Default for Room {
    #[inline]
    fn default() -> Self {
        Self(MaybeUninit::uninit())
    }
}

/// `None` if anything else needs patching.
fn handles_of(plan: &Plan) -> Option<Box<[Handle]>> {
    let handle = |&(offset, patch): &(usize, Patch)| match patch {
        Patch::Handle { kind, junk } => Some(Handle { offset, kind, junk }),
        Patch::SType(_) | Patch::Host { .. } => None,
    };
    plan.patches.iter().map(handle).collect()
}

impl Array {
    fn of(Tail { base, field, element, .. }: &Tail) -> Option<Self> {
        let Shape::Pointer(Pointer { len, each: None, stride: None, guard: Guard::Always }) = field.shape else {
            return None;
        };
        let (count, fixed) = match len {
            Len::One => (None, 1),
            Len::Fixed(count) => (None, count),
            Len::Field(place @ Place { size: 4, .. }) => (Some(place), 0),
            _ => return None,
        };
        let handle = match *handles_of(element)? {
            [] => None,
            [handle] if element.size == 8 => Some(handle),
            _ => return None,
        };
        let (offset, element_size, nullable) = (field.offset.into(), element.size, field.nullable);
        let is_flat = *base == 0 && field.flow == Flow::In && element.flat;
        is_flat.then_some(Self { offset, count, fixed, element_size, nullable, handle })
    }

    #[inline(always)]
    unsafe fn count(&self, args: *const u8) -> usize {
        // SAFETY: the caller passes the command's arguments.
        self.count.map_or(self.fixed, |place| unsafe { args.add(place.offset.into()).cast::<u32>().read_unaligned() })
            as usize
    }
}

impl Handle {
    /// It reads from the wire, because a load that spans two stores to the copy would wait for both.
    #[inline(always)]
    unsafe fn resolve(self, wire: *const u8, copy: *mut u8, resolver: &mut impl Resolver) {
        // SAFETY: the caller passes two things that hold this handle.
        unsafe {
            let captured = wire.add(self.offset).cast::<u64>().read_unaligned();
            let live = if captured == 0 { 0 } else { resolver.resolve(self.kind, captured, self.junk) };
            copy.add(self.offset).cast::<u64>().write_unaligned(live);
        }
    }
}

impl FlatPlan {
    pub(super) fn of(args: &Plan) -> Option<Self> {
        let (handles, arrays) = (handles_of(args)?, args.tails.iter().map(Array::of).collect::<Option<_>>()?);
        (args.size <= size_of::<Room>()).then_some(Self { head: args.head, size: args.size, handles, arrays })
    }

    /// Writes the payload of an Input packet, and gives its length unless `room` is too little. `following` is told how
    /// much is written before each pointer is followed, and that pointer.
    ///
    /// # Safety
    /// `args` points at valid arguments of the plan's command, and `payload` is writable for `room`.
    #[inline(always)]
    pub unsafe fn encode(
        &self,
        args: *const u8,
        payload: *mut u8,
        room: usize,
        mut following: impl FnMut(usize, *const u8),
    ) -> Option<usize> {
        let mut length = Some(self.head).filter(|&head| head <= room)?;
        // SAFETY: the caller's promise, and the room is checked before each part.
        unsafe {
            copy_bytes(args, payload, length);
            for array in &self.arrays {
                let first = args.add(array.offset).cast::<*const u8>().read_unaligned();
                let count = if first.is_null() { 0 } else { array.count(args) };
                let bytes = count * array.element_size;
                if COUNT_BYTES + bytes > room - length {
                    return None;
                }
                varint(count as u64 + u64::from(!first.is_null()), |byte| {
                    payload.add(length).write(byte);
                    length += 1;
                });
                if count > 0 {
                    following(length, first);
                    copy_bytes(first, payload.add(length), bytes);
                    length += bytes;
                }
            }
        }
        Some(length)
    }

    /// Gives the arguments, which lie in `room`, unless they are too large for it or something is wrong with them.
    #[inline(always)]
    pub fn decode(&self, payload: &[u8], room: &mut Room, resolver: &mut impl Resolver) -> Option<*mut u8> {
        let (mut bytes, args, mut used) = (Cursor(payload), room.0.as_mut_ptr().cast::<u8>(), self.size);
        let head = bytes.take(self.head).ok()?;
        // SAFETY: the arguments fit in the room, and each array is checked to. Every byte of the arguments is in the
        // head or is an array's pointer.
        unsafe {
            copy_bytes(head.as_ptr(), args, head.len());
            self.handles.iter().for_each(|handle| handle.resolve(head.as_ptr(), args, resolver));
            for array in &self.arrays {
                let (pointer, stated) = (args.add(array.offset).cast::<*mut u8>(), array.count(args));
                let Some(count) = bytes.count().ok()? else {
                    pointer.write_unaligned(std::ptr::null_mut());
                    (array.nullable || stated == 0).then_some(())?;
                    continue;
                };
                let elements = bytes.take(stated * array.element_size).ok().filter(|_| count == stated)?;
                let start = used.next_multiple_of(ALIGNMENT);
                used = Some(start + elements.len()).filter(|&end| end <= size_of::<Room>())?;
                let first = args.add(start);
                copy_bytes(elements.as_ptr(), first, elements.len());
                pointer.write_unaligned(first);
                if let Some(handle) = array.handle {
                    (0..count).for_each(|index| {
                        handle.resolve(elements.as_ptr().add(index * 8), first.add(index * 8), resolver)
                    });
                }
            }
        }
        bytes.0.is_empty().then_some(args)
    }
}
