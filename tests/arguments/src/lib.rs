//! Walks over a call's native arguments that share nothing with the codec but the API tables, so that they can
//! judge it.

pub mod describe;
pub mod seeded;
mod walk;

/// The face mask of a `vkCmdSetStencilReference` that only marks a place in a run of calls.
pub const MARKER: u32 = 0x7a9e_0000;

/// A dispatchable type that is newer than `ash`.
pub const EXTERNAL_COMPUTE_QUEUE: ash::vk::ObjectType = ash::vk::ObjectType::from_raw(1_000_556_000);
