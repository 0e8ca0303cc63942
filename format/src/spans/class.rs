//! What sort of thing a span is, and how it ended.

use crate::api::{Role, Type};
use crate::schema::{CommandDef, Schema};
use crate::summary::is_submit;

/// The first seven are classes of calls. The others are spans that hold calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Begins, fills, ends or resets a command buffer.
    Record,
    /// Gives work to a queue, presents, or signals from the host.
    Submit,
    /// Waits for the device or for another thread, or asks whether it would have to.
    Wait,
    Create,
    Destroy,
    /// Allocates, frees, binds, maps or copies memory.
    Memory,
    Other,
    /// A command buffer, from its begin to its end.
    Recording,
    /// A debug label, in a command buffer or on a queue.
    Label,
    Pass,
    Frame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    Finished,
    /// It returned an error code.
    Failed,
    /// It was still going on when the trace ended.
    Unfinished,
    /// Its end lies in a stretch of the run that the trace leaves out.
    CutOff,
}

impl Class {
    pub const ALL: [Self; 11] = {
        use Class::*;
        [Record, Submit, Wait, Create, Destroy, Memory, Other, Recording, Label, Pass, Frame]
    };

    /// The class of this command's calls.
    pub fn of(command: &CommandDef) -> Self {
        let name = &*command.canonical;
        let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        if starts(&["vkCmd", "vkBeginCommandBuffer", "vkEndCommandBuffer", "vkResetCommand"]) {
            Self::Record
        } else if is_submit(name) || starts(&["vkQueuePresent", "vkSignalSemaphore", "vkSetEvent"]) {
            Self::Submit
        } else if name.contains("Wait")
            || starts(&["vkAcquireNextImage", "vkGetFenceStatus", "vkGetEventStatus"])
            || starts(&["vkGetSemaphoreCounterValue", "vkGetQueryPoolResults"])
        {
            Self::Wait
        } else if name.contains("Memory") && !name.starts_with("vkGet") {
            Self::Memory
        } else {
            match command.role {
                Role::Create(_) => Self::Create,
                Role::Destroy(_) | Role::Empty(_) => Self::Destroy,
                Role::Plain | Role::Fetch(_) => Self::Other,
            }
        }
    }

    /// One word, for programs to read.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Record => "record",
            Self::Submit => "submit",
            Self::Wait => "wait",
            Self::Create => "create",
            Self::Destroy => "destroy",
            Self::Memory => "memory",
            Self::Other => "other",
            Self::Recording => "recording",
            Self::Label => "label",
            Self::Pass => "pass",
            Self::Frame => "frame",
        }
    }
}

impl Outcome {
    /// One word, for programs to read.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Unfinished => "unfinished",
            Self::CutOff => "cut-off",
        }
    }
}

/// What is asked of every call's command, worked out once.
#[derive(Clone, Copy)]
pub(crate) struct Sort {
    pub class: Class,
    returns_status: bool,
}

impl Sort {
    pub fn of(command: &CommandDef, schema: &Schema) -> Self {
        let is_status = |id| schema.enumeration(id).is_some_and(|def| def.name == "VkResult");
        Self {
            class: Class::of(command),
            returns_status: matches!(command.returns, Some(Type::Enum(id)) if is_status(id)),
        }
    }

    /// The error code in this Output of the command, if it has one.
    #[inline]
    pub fn error(self, output: &[u8]) -> Option<i32> {
        output.first_chunk().map(|bytes| i32::from_le_bytes(*bytes)).filter(|&status| self.returns_status && status < 0)
    }
}

/// A value for each command that has been met, by its id in the schema.
#[derive(Clone, Debug)]
pub(crate) struct ByCommand<T>(pub Vec<Option<T>>);

impl<T> Default for ByCommand<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> ByCommand<T> {
    #[inline]
    pub fn get(&mut self, command: u16, make: impl FnOnce() -> T) -> &mut T {
        let index = usize::from(command);
        if self.0.len() <= index {
            self.0.resize_with(index + 1, || None);
        }
        self.0[index].get_or_insert_with(make)
    }
}
