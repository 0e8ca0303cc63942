//! Replays in child processes, which a driver can crash without harm to their parent.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// How to start `vktape replay`.
#[derive(Clone, Debug)]
pub struct Replayer {
    /// The `vktape` binary.
    pub executable: PathBuf,
    /// For every replay, such as `--driver` and its value.
    pub arguments: Vec<OsString>,
}

impl Replayer {
    /// A silent, headless replay that says how it ended in the file `report`.
    pub(crate) fn command(&self, trace: &Path, report: &Path, flags: &[&str]) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(["replay", "--headless", "--report"]).arg(report).args(&self.arguments).args(flags);
        command.arg("--").arg(trace).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}
