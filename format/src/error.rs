//! What can be wrong with a trace.

/// Where and how a trace stops making sense. Everything before it was read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("damaged near byte {offset}, after call {after_call}: {what}")]
pub struct Damage {
    pub offset: u64,
    pub after_call: u64,
    pub what: String,
}

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("{}", describe(.0))]
    Io(#[from] std::io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("not a vktape trace")]
    NotATrace,
    #[error("written in trace format {0}, and this vktape reads up to format {max}; use a newer vktape", max = crate::file::VERSION)]
    Newer(u32),
    #[error(transparent)]
    Damaged(#[from] Damage),
}

/// The system's words, without the error number.
fn describe(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}
