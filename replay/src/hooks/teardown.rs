//! Destroys all that the trace has made, so that a snapshot or another pass can make it again.

use super::{device, instance, restore};
use crate::device::Device;
use crate::report::Result;
use crate::world::{Live, World};
use ash::vk::{self, Handle, ObjectType as Kind};
use foldhash::{HashMap, HashSet};
use vktape_format::api::{Name, ObjectKind, Role, Type};
use vktape_format::objects::Object;

/// The commands that take a device, one object and an allocator. What has none ends with its pool.
fn destroyers() -> impl Iterator<Item = (ObjectKind, Name)> {
    Name::all().filter_map(|name| match (name.command().role, name.command().parameters) {
        (Role::Destroy(kind), [_, object, allocator])
            if object.ty == Type::Handle(kind) && allocator.name == "pAllocator" =>
        {
            Some((kind, name))
        }
        _ => None,
    })
}

/// Gives submitted work what it still waits for from the host.
unsafe fn release_work(device: &mut Device) -> Result<()> {
    // SAFETY: work waits for these objects, so they are alive.
    unsafe {
        for event in device.signals.awaited_events.clone() {
            device.signals.note_event(event, true);
            device.gpu.device.set_event(vk::Event::from_raw(event))?;
        }
        while device.signals.is_gated()
            && let Some((semaphore, value)) =
                device.signals.backlog.first_unmet().or(device.signals.dangling.first().copied())
        {
            device.signal(semaphore, value)?;
        }
    }
    Ok(())
}

/// No call is running or held.
pub fn end_all(world: &mut World) -> Result<()> {
    restore::finish(world)?;
    let mut objects: Vec<Object<Live>> = world.objects.alive().copied().collect();
    objects.sort_unstable_by_key(|object| std::cmp::Reverse(object.id));
    let stand_ins: HashSet<_> = objects.iter().filter(|own| own.data.is_stand_in).map(|own| own.id).collect();
    objects.retain(|own| !own.data.is_stand_in && !stand_ins.contains(&own.parent));
    for owner in 0..world.owners.len() {
        // SAFETY: the caller has seen to the queues, and each command is called with an object of its own kind.
        let empty = |world: &mut World, device: &mut Device| unsafe {
            release_work(device)?;
            if super::present::finish_device(world, device)? {
                let functions = &device.gpu.functions;
                let usable: HashMap<_, _> = destroyers().filter(|own| !functions.get(own.1).is_null()).collect();
                for object in objects.iter().filter(|own| own.data.owner as usize == owner && own.kind != DEVICE) {
                    let arguments = [device.gpu.handle(), object.data.handle, 0];
                    let destroy = |name: &Name| (name.command().call)(functions.get(*name), arguments.as_ptr().cast());
                    usable.get(&object.kind).map(destroy);
                }
            }
            Result::Ok(())
        };
        world.with_device(owner, empty).transpose()?;
        // SAFETY: as above.
        unsafe { device::end(world, owner) }?;
    }
    (0..world.owners.len()).for_each(|owner| instance::end(world, owner));
    world.objects.clear();
    world.exports.clear();
    Ok(())
}

const DEVICE: ObjectKind = Kind::DEVICE.as_raw();
