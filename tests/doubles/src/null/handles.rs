//! The null driver's handles. The value that was freed last is given out next, and no two processes have the same.

use crate::call::Call;
use ash::vk::{self, ObjectType};
use parking_lot::Mutex;
use std::collections::HashMap;
use vktape_arguments::{EXTERNAL_COMPUTE_QUEUE, describe};
use vktape_format::api::abi::{Args, Word};
use vktape_format::api::{Facts, Flow, Len, ObjectKind, Place, Role, Shape, Type, args};

const DISPATCHABLE: [ObjectType; 6] = [
    ObjectType::INSTANCE,
    ObjectType::PHYSICAL_DEVICE,
    ObjectType::DEVICE,
    ObjectType::QUEUE,
    ObjectType::COMMAND_BUFFER,
    EXTERNAL_COMPUTE_QUEUE,
];
const LOADER_MAGIC: u64 = 0x01cd_c0de;

#[derive(Default)]
pub struct Handles(Mutex<Values>);

#[derive(Default)]
struct Values {
    made: u64,
    free: HashMap<ObjectKind, Vec<u64>>,
    /// By owner, kind and index.
    fetched: HashMap<(u64, ObjectKind, u64), u64>,
}

impl Values {
    fn make(&mut self, kind: ObjectKind) -> u64 {
        let reused = self.free.entry(kind).or_default().pop();
        if !DISPATCHABLE.contains(&ObjectType::from_raw(kind)) {
            self.made += 1;
            return reused.unwrap_or(u64::from(std::process::id()) << 32 | self.made << 4);
        }
        let object = reused.unwrap_or_else(|| Box::into_raw(Box::new(0u64)) as u64);
        // SAFETY: a dispatchable handle is a box that is never freed.
        unsafe { (object as *mut u64).write(LOADER_MAGIC) };
        object
    }

    fn fetch(&mut self, owner: u64, kind: ObjectKind, index: u64) -> u64 {
        let handle = self.fetched.get(&(owner, kind, index)).copied().unwrap_or_else(|| self.make(kind));
        *self.fetched.entry((owner, kind, index)).or_insert(handle)
    }
}

impl Handles {
    /// Makes, lists and frees the handles of any command. Lists of other things are empty.
    ///
    /// # Safety
    /// `call` is in progress.
    pub unsafe fn answer(&self, call: Call, facts: &Facts) -> u64 {
        let info = call.name.command();
        // SAFETY: the tables give the places of the call's arguments.
        unsafe {
            let word = |offset| Place { offset, size: 8 }.read(call.args);
            let input = |kind| {
                let mut parameters = info.parameters.iter();
                let found =
                    parameters.rfind(|field| field.ty == Type::Handle(kind) && matches!(field.shape, Shape::Value));
                found.map_or(0, |field| word(field.offset))
            };
            let mut result = vk::Result::SUCCESS;
            for field in info.parameters.iter().filter(|field| field.flow == Flow::Out) {
                let Shape::Pointer(how) = field.shape else { continue };
                let Len::Through(holder, count @ Place { offset: 0, .. }) = how.len else { continue };
                let (holder, is_sizing) = (word(holder) as *mut u8, word(field.offset) == 0);
                match field.ty {
                    Type::Handle(_) if !is_sizing && count.read(holder) == 0 => result = vk::Result::INCOMPLETE,
                    Type::Handle(_) => count.write(holder, 1),
                    _ if is_sizing => count.write(holder, 0),
                    _ => {}
                }
            }
            let mut values = self.0.lock();
            for (kind, place) in describe::output_handles(call.id(), call.args, facts) {
                *place = match info.role {
                    Role::Fetch(owner) => values.fetch(input(owner), kind, queue_index(call)),
                    _ => values.make(kind),
                };
            }
            if let Role::Destroy(kind) = info.role {
                values.free.entry(kind).or_default().extend(Some(input(kind)).filter(|&handle| handle != 0));
            }
            result.into_word()
        }
    }
}

unsafe fn queue_index(call: Call) -> u64 {
    match call.id() {
        args::vkGetDeviceQueue::ID => call.get::<args::vkGetDeviceQueue>().queueIndex.into(),
        // SAFETY: the call is in progress.
        args::vkGetDeviceQueue2::ID => unsafe {
            call.get::<args::vkGetDeviceQueue2>().pQueueInfo.get::<vk::DeviceQueueInfo2>().queue_index.into()
        },
        _ => 0,
    }
}
