//! The threads that make the driver calls which overlapped in the capture. Each has one call or none: there is no queue.

use crate::supervisor::{self, Post};
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use std::ffi::c_void;
use vktape_format::api::Name;

/// Shader compilers recurse deeply.
pub const STACK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct Task {
    pub id: u64,
    pub name: Name,
    pub function: *const c_void,
    pub args: *const u8,
}

// SAFETY: the dispatcher leaves a task's arguments alone until it has the result.
unsafe impl Send for Task {}

impl Task {
    /// # Safety
    /// `function` has the signature of `name`, and `args` are arguments for it.
    #[inline]
    pub unsafe fn run(self, post: &Post) -> u64 {
        let before = post.enter(self.id, self.name);
        // SAFETY: the caller's promise.
        let result = unsafe { (self.name.command().call)(self.function, self.args) };
        post.restore(before);
        result
    }
}

struct Done {
    worker: usize,
    thread: u32,
    result: u64,
}

pub struct Workers {
    /// How many calls may be in the driver at once, the dispatcher's included.
    pub limit: usize,
    pub busy: usize,
    inboxes: Vec<Sender<(u32, Task)>>,
    idle: Vec<usize>,
    done: (Sender<Done>, Receiver<Done>),
}

/// Mesa allocates each recorded command. The C library's fast bins give those blocks out again in an order that grows
/// more random with each frame, the more so as the pools of several captured threads share one heap.
fn keep_heap_in_order() {
    #[cfg(target_env = "gnu")]
    if std::env::var_os("GLIBC_TUNABLES").is_none() {
        // SAFETY: this setting may be changed at any time.
        unsafe { libc::mallopt(libc::M_MXFAST, 0) };
    }
}

impl Workers {
    pub fn new(limit: usize) -> Self {
        keep_heap_in_order();
        Self { limit, busy: 0, inboxes: Vec::new(), idle: Vec::new(), done: unbounded() }
    }

    fn hire(&mut self) -> Option<usize> {
        let ((inbox, tasks), done, worker) = (bounded::<(u32, Task)>(1), self.done.0.clone(), self.inboxes.len());
        let work = move || {
            let post = supervisor::enlist();
            for (thread, task) in tasks {
                // SAFETY: `start`'s caller has promised that.
                let _ = done.send(Done { worker, thread, result: unsafe { task.run(post) } });
            }
        };
        std::thread::Builder::new().name(format!("vktape-worker-{worker}")).stack_size(STACK_BYTES).spawn(work).ok()?;
        self.inboxes.push(inbox);
        Some(worker)
    }

    /// Starts the call of a captured thread, unless no worker can be had.
    ///
    /// # Safety
    /// As for [`Task::run`], until [`Self::next_done`] has given that thread.
    pub unsafe fn start(&mut self, thread: u32, task: Task) -> bool {
        let is_started = self
            .idle
            .pop()
            .or_else(|| self.hire())
            .is_some_and(|worker| self.inboxes[worker].send((thread, task)).is_ok());
        self.busy += usize::from(is_started);
        is_started
    }

    /// Waits for any call to end, and gives its captured thread and its result.
    pub fn next_done(&mut self) -> Option<(u32, u64)> {
        self.busy = self.busy.checked_sub(1)?;
        let Done { worker, thread, result } = self.done.1.recv().ok()?;
        self.idle.push(worker);
        Some((thread, result))
    }
}
