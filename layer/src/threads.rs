//! Gives each thread its stream into the journal.

use crate::session;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;
use vktape_format::journal::Stream;
use vktape_format::note::Note;

struct Idle {
    stream: Stream,
    next: *mut Idle,
}

thread_local! {
    /// The streams that are not in a call. A callback that calls Vulkan from inside a call gets one of its own.
    /// It has no Rust destructor, so it still works in those of the program.
    static IDLE: Cell<*mut Idle> = const { Cell::new(null_mut()) };
}

/// The calling thread's stream, unless nothing is being recorded.
pub struct Log<'a>(pub Option<&'a mut Stream>);

impl Log<'_> {
    pub fn note(&mut self, note: &Note) {
        self.0.iter_mut().for_each(|stream| stream.note(note));
    }

    pub fn inexact(&mut self, reason: &str) {
        self.note(&Note::Inexact { reason: reason.into() });
    }

    pub fn memory(&mut self, payload: &[u8]) {
        self.0.iter_mut().for_each(|stream| stream.memory(payload));
    }
}

#[inline]
pub fn with_log<T>(work: impl FnOnce(&mut Log) -> T) -> T {
    let session = session::current().filter(|session| session.journal.is_recording());
    IDLE.with(|idle| {
        // SAFETY: the list holds this thread's own boxes, and one that is taken off it has no other user.
        unsafe {
            let own = match (session, idle.get()) {
                (None, _) => null_mut(),
                (Some(session), own) if own.is_null() => new_stream(session),
                (_, own) => {
                    idle.set((*own).next);
                    own
                }
            };
            let outcome = work(&mut Log(own.as_mut().map(|own| &mut own.stream)));
            if !own.is_null() {
                (*own).next = idle.replace(own);
            }
            outcome
        }
    })
}

#[cold]
fn new_stream(session: &session::Session) -> *mut Idle {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    // SAFETY: the destructor's library is never unloaded. Setting the key from another destructor runs this one again.
    unsafe {
        let mut key = 0;
        if let Some(key) =
            KEY.get_or_init(|| (libc::pthread_key_create(&mut key, Some(end_streams)) == 0).then_some(key))
        {
            libc::pthread_setspecific(*key, std::ptr::dangling());
        }
    }
    Box::into_raw(Box::new(Idle { stream: Stream::new(session.journal), next: null_mut() }))
}

extern "C" fn end_streams(_: *mut c_void) {
    while !IDLE.get().is_null() {
        // SAFETY: the list holds this thread's own boxes.
        let own = unsafe { Box::from_raw(IDLE.get()) };
        IDLE.set(own.next);
    }
}

/// In a forked child, the streams point into mappings that are not there.
pub fn forget_streams() {
    IDLE.set(null_mut());
}
