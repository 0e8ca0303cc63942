//! Runs the program as if the launcher were not there: with its streams, and with the signals that are sent to it.

use crate::status::Failure;
use libc::{c_int, siginfo_t, sigset_t};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Command;
use std::ptr::null_mut;
use vktape_format::file::header::Exit;

const FORWARDED: [c_int; 9] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGABRT,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGTERM,
    libc::SIGWINCH,
];

/// The statuses that a shell gives for a program that cannot be started.
const NOT_FOUND: u8 = 127;
const NOT_RUNNABLE: u8 = 126;

pub struct Ended {
    pub pid: u32,
    pub exit: Exit,
}

/// While this lives, the signals that are meant for the program do not reach the launcher, which has one thread.
pub struct Signals {
    held: sigset_t,
    /// What the launcher inherited, and the program must.
    mask: sigset_t,
    on_child: libc::sighandler_t,
}

impl Signals {
    pub fn hold() -> Self {
        // SAFETY: all zeros is an empty set, and no handler is installed.
        unsafe {
            let (mut held, mut mask) = std::mem::zeroed();
            for signal in FORWARDED.into_iter().chain([libc::SIGCHLD]).chain(libc::SIGRTMIN()..=libc::SIGRTMAX()) {
                libc::sigaddset(&mut held, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut mask);
            // If it were ignored, the child would end without a signal or a status.
            Self { held, mask, on_child: libc::signal(libc::SIGCHLD, libc::SIG_DFL) }
        }
    }

    pub fn run(&self, mut command: Command) -> Result<Ended, Failure> {
        let (mask, on_child) = (self.mask, self.on_child);
        // SAFETY: these are plain system calls, which may be made between fork and exec.
        unsafe {
            command.pre_exec(move || {
                // The one signal that cannot be forwarded.
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::signal(libc::SIGCHLD, on_child);
                libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
                Ok(())
            });
        }
        self.wait_for(&mut command).map_err(|error| Failure {
            status: if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE },
            ..Failure::cannot("run", Path::new(command.get_program()), error)
        })
    }

    fn wait_for(&self, command: &mut Command) -> io::Result<Ended> {
        let mut child = command.spawn()?;
        let pid = child.id();
        loop {
            if let Some(status) = child.try_wait()? {
                let signal = status.signal().map(|signal| Exit::Signal(signal as u8));
                return Ok(Ended { pid, exit: signal.unwrap_or(Exit::Code(status.code().unwrap_or(0) as u8)) });
            }
            // SAFETY: `info` is plain data. The child has not been reaped, so the pid is still its own.
            unsafe {
                let mut info = std::mem::zeroed();
                let signal = libc::sigwaitinfo(&self.held, &mut info);
                if signal > 0 && is_for_child(&info, pid) {
                    libc::kill(pid as i32, signal);
                }
            }
        }
    }
}

fn is_for_child(info: &siginfo_t, child: u32) -> bool {
    match (info.si_signo, info.si_code) {
        (libc::SIGCHLD, _) => false,
        // The terminal sends these to its whole foreground group, so the child has its own.
        (libc::SIGINT | libc::SIGQUIT | libc::SIGWINCH, libc::SI_KERNEL) => false,
        (_, libc::SI_KERNEL) => true,
        // SAFETY: a signal from a process has its sender.
        _ => unsafe { info.si_pid() as u32 != child },
    }
}

impl Drop for Signals {
    /// Signals that came too late for the program are dropped.
    fn drop(&mut self) {
        let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the sets are initialised, and both calls take null for what is not wanted.
        unsafe {
            while libc::sigtimedwait(&self.held, null_mut(), &now) > 0 {}
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, null_mut());
        }
    }
}
