//! Everything that a replay has made so far.

use crate::device::Device;
use crate::pictures::Pictures;
use crate::portability::Portability;
use crate::probe::Probe;
use crate::report::{Checked, Measurement, Result};
use crate::sync::Export;
use crate::window::Windows;
use crate::{Listener, Options};
use ash::vk;
use foldhash::{HashMap, HashSet};
use vktape_driver::{Functions, Physical};
use vktape_format::note::Gpu;
use vktape_format::objects::Objects;

/// What a captured object is in the replay.
#[derive(Clone, Copy)]
pub struct Live {
    pub handle: u64,
    /// Its instance or device, in [`World::owners`].
    pub owner: u32,
    /// Whether the driver does not know the handle, which is then the captured one.
    pub is_stand_in: bool,
}

pub struct Instance {
    pub entry: ash::Entry,
    pub ash: ash::Instance,
    pub functions: Functions,
    pub gpus: Vec<Physical>,
    pub messenger: vk::DebugUtilsMessengerEXT,
    pub can_show: bool,
    /// The version of Vulkan that the program asked for.
    pub api_version: u32,
    /// The captured device that each live one was chosen for.
    pub chosen: Vec<(u64, usize)>,
    /// The live devices that stand for another model or driver.
    pub substitutes: Vec<u64>,
}

pub enum Owner {
    Instance(Box<Instance>),
    Device(Box<Device>),
    /// Destroyed, or lent to a hook.
    Away,
}

impl Owner {
    #[inline]
    pub fn functions(&self) -> Option<&Functions> {
        match self {
            Self::Instance(instance) => Some(&instance.functions),
            Self::Device(device) => Some(&device.gpu.functions),
            Self::Away => None,
        }
    }
}

pub struct World {
    pub options: Options,
    pub listener: &'static dyn Listener,
    pub objects: Objects<Live>,
    pub owners: Vec<Owner>,
    pub entry: Option<ash::Entry>,
    pub windows: Windows,
    pub pictures: Pictures,
    pub portability: Portability,
    pub probe: Option<Box<Probe>>,
    /// What the program exported, by its own file descriptors.
    pub exports: HashMap<u64, Export>,
    pub captured_gpus: HashMap<u64, Gpu>,
    /// The id and the name of each thread's latest call that took the long way.
    pub latest_calls: HashMap<u32, (u64, &'static str)>,
    /// Whether the program lost a device.
    pub captured_loss: bool,
    /// Whether the trace ends with a call that the layer could not read.
    pub has_torn_call: bool,
    /// Whether buffers and images get the usage that moving their contents takes, and whether they had it in the capture.
    pub moves_contents: bool,
    pub were_movable: bool,
    /// Whether the latest packet lies in a snapshot, and whether some of its contents have yet to be put in place.
    pub is_in_snapshot: bool,
    pub is_restoring: bool,
    pub checked: Checked,
    pub measurement: Option<Measurement>,
    pub submits: u64,
    /// Those of the passes before this one.
    pub earlier_calls: u64,
    said: HashSet<String>,
}

impl World {
    pub fn new(options: &Options, listener: &'static dyn Listener) -> Self {
        Self {
            options: options.clone(),
            listener,
            objects: Objects::default(),
            owners: Vec::new(),
            entry: None,
            windows: Windows::default(),
            pictures: Pictures::default(),
            portability: Portability::default(),
            probe: Probe::of(options),
            exports: HashMap::default(),
            captured_gpus: HashMap::default(),
            latest_calls: HashMap::default(),
            captured_loss: false,
            has_torn_call: false,
            moves_contents: false,
            were_movable: false,
            is_in_snapshot: false,
            is_restoring: false,
            checked: Checked::default(),
            measurement: None,
            submits: 0,
            earlier_calls: 0,
            said: HashSet::default(),
        }
    }

    pub fn say_once(&mut self, line: impl std::fmt::Display) {
        const MOST: usize = 1000;
        let line = line.to_string();
        if self.said.len() < MOST && !self.said.contains(&line) {
            self.listener.say(&line);
            self.said.insert(line);
        }
    }

    pub fn verifies_checksums(&self) -> bool {
        self.options.verify && self.checked.has_checksums
    }

    pub fn each_device(&mut self, mut work: impl FnMut(&mut Self, &mut Device) -> Result<()>) -> Result<()> {
        (0..self.owners.len()).try_for_each(|owner| self.with_device(owner, &mut work).unwrap_or(Ok(())))
    }

    /// Lends a device to `work`, along with the rest of the world.
    pub fn with_device<T>(&mut self, owner: usize, work: impl FnOnce(&mut Self, &mut Device) -> T) -> Option<T> {
        match std::mem::replace(self.owners.get_mut(owner)?, Owner::Away) {
            Owner::Device(mut device) => {
                let outcome = work(self, &mut device);
                self.owners[owner] = Owner::Device(device);
                Some(outcome)
            }
            other => {
                self.owners[owner] = other;
                None
            }
        }
    }
}
