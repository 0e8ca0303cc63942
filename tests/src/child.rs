//! Child processes, each with a time limit and a process group that does not outlive it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Far more than anything takes, even on a busy machine. It is there to end hangs.
const LIMIT: Duration = Duration::from_secs(120);

/// A command that has not started.
pub struct Job(pub Command);

impl Job {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Adds an argument, which may have spaces.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn start(mut self) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.0.process_group(0).stdin(Stdio::null());
        self.0.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        // A shell has its background jobs ignore some of these, and children inherit that.
        let restore = || {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                // SAFETY: the default action needs no handler.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: that is async-signal-safe.
        unsafe { self.0.pre_exec(restore) };
        let words = std::iter::once(self.0.get_program()).chain(self.0.get_args());
        let mut what = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        for (name, value) in self.0.get_envs() {
            if ["VK_DRIVER_FILES", "VKTAPE_FAULT", "VKTAPE_NULL", "VKTAPE_MEMORY"].contains(&&*name.to_string_lossy()) {
                what = format!("{}={:?} {what}", name.display(), value.unwrap_or_default());
            }
        }
        let child = self.0.spawn().unwrap_or_else(|error| panic!("{what}: {error}"));
        Running { child, what, streams: [stdout, stderr], deadline: Instant::now() + LIMIT }
    }

    pub fn run(self) -> Finished {
        self.start().finish()
    }
}

pub struct Running {
    child: Child,
    what: String,
    streams: [File; 2],
    deadline: Instant,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: the child has not been waited for, so the id is still its own.
        unsafe { libc::kill(self.pid() as i32, signal) };
    }

    /// Leaves the child to be waited for, so that its group's id cannot be given to another.
    fn has_exited(&self) -> bool {
        // SAFETY: the kernel fills in a plain struct.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, self.pid(), &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
            info.si_pid() != 0
        }
    }

    /// Waits for something that the child is to bring about.
    #[track_caller]
    pub fn wait_until(&mut self, mut is_ready: impl FnMut() -> bool) {
        loop {
            let is_too_late = self.has_exited() || Instant::now() > self.deadline;
            if is_ready() {
                return;
            }
            assert!(!is_too_late, "{}: it never got there\n{}", self.what.clone(), self.streams().join(""));
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn streams(&mut self) -> [String; 2] {
        self.streams.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        })
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        while !self.has_exited() {
            assert!(Instant::now() < self.deadline, "{}: it hangs\n{}", self.what.clone(), self.streams().join(""));
            std::thread::sleep(Duration::from_millis(2));
        }
        let status = self.end_group();
        let [stdout, stderr] = self.streams();
        Finished { what: self.what.clone(), status, stdout, stderr }
    }

    fn end_group(&mut self) -> i32 {
        // SAFETY: the group is the child's own, and the child has not been waited for.
        unsafe { libc::kill(-(self.pid() as i32), libc::SIGKILL) };
        let status = self.child.wait().unwrap();
        status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.has_exited() || matches!(self.child.try_wait(), Ok(None)) {
            self.end_group();
        }
    }
}

pub struct Finished {
    what: String,
    /// As a shell gives it: 128 + N for signal N.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl std::fmt::Display for Finished {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}\nexited with {}\n{:.4000}{:.8000}", self.what, self.status, self.stdout, self.stderr)
    }
}

impl Finished {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert!(self.status == status, "expected status {status} of {self}");
        self
    }

    /// Asserts that one of its streams has this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "expected {text:?} from {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in the output of {self}"))
    }
}
