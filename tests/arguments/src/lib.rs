//! Walks over a call's native arguments that share nothing with the codec but the API tables, so that they can
//! judge it.

pub mod describe;
pub mod seeded;
mod walk;
