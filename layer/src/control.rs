//! Answers `vktape control`, on a thread of its own, and counts the frames that it reports.

use crate::session::Session;
use crate::{say, threads};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;
use vktape_format::control::{self, MARK_BYTES, Reply, Request, Status};
use vktape_format::journal::spawn_without_signals;
use vktape_format::note::Note;

/// How far the program has come.
pub struct FrameClock {
    start: Instant,
    ended: AtomicU64,
    ended_at_ns: AtomicU64,
    has_work: AtomicBool,
}

impl FrameClock {
    pub fn new() -> Self {
        Self { start: Instant::now(), ended: 0.into(), ended_at_ns: 0.into(), has_work: false.into() }
    }

    pub fn ended(&self) -> u64 {
        self.ended.load(Relaxed)
    }

    /// Whether anything has been submitted in the current frame.
    pub fn has_work(&self) -> bool {
        self.has_work.load(Relaxed)
    }

    pub fn begin_work(&self) {
        self.has_work.store(true, Relaxed);
    }

    pub fn end_frame(&self) {
        self.ended.fetch_add(1, Relaxed);
        self.ended_at_ns.store(self.start.elapsed().as_nanos() as u64, Relaxed);
        self.has_work.store(false, Relaxed);
    }
}

pub struct Channel {
    listener: UnixListener,
    path: PathBuf,
}

impl Channel {
    /// A capture of the whole run does well enough without one, and so says nothing if it cannot have it.
    pub fn open(is_needed: bool) -> Option<Self> {
        let opened = control::listen().map(|(listener, path)| Self { listener, path });
        opened
            .inspect_err(|error| _ = is_needed.then(|| say(format_args!("`vktape control` will not work: {error}"))))
            .ok()
    }

    pub fn serve(&'static self, session: &'static Session) {
        let identity =
            || std::fs::metadata(format!("/proc/self/fd/{}", self.listener.as_raw_fd())).ok().map(|own| own.ino());
        let own = identity();
        let _ = spawn_without_signals("vktape-control", move || {
            // A program that closes all descriptors may have opened a socket of its own under this one's number.
            while let Some((stream, _)) = (identity() == own).then(|| self.listener.accept().ok()).flatten() {
                let _ = control::serve(&stream, |request| answer(session, request));
            }
        });
    }

    pub fn close(&self) {
        let _ = std::fs::remove_file(&self.path);
    }

    /// In a forked child, so that nobody waits for an answer from it.
    pub fn abandon(&self) {
        // SAFETY: the child never uses or drops the listener.
        unsafe { libc::close(self.listener.as_raw_fd()) };
    }
}

fn answer(session: &Session, request: Request) -> Reply {
    const WHOLE: &str = "this capture keeps the whole run; start it with --paused, --frames or --last for that";
    let (journal, recorder) = (session.journal, session.recorder.as_ref().ok_or(WHOLE));
    if !journal.is_recording() {
        return Err("this capture has stopped for good; `vktape info` on its trace says why".into());
    }
    match request {
        Request::Status => {}
        Request::Start | Request::Stop => {
            threads::with_log(|log| recorder?.set_started(session, request == Request::Start, log))?
        }
        Request::Clear => recorder.map(|recorder| threads::with_log(|log| recorder.clear(session, log)))?,
        Request::Mark(_) if !journal.is_keeping() => return Err("no frames are being kept, so the mark was not".into()),
        Request::Mark(text) if text.len() > MARK_BYTES => return Err(format!("a mark has at most {MARK_BYTES} bytes")),
        Request::Mark(text) => {
            let FrameClock { start, ended_at_ns, .. } = &session.frames;
            let offset_ns = (start.elapsed().as_nanos() as u64).saturating_sub(ended_at_ns.load(Relaxed));
            threads::with_log(|log| log.note(&Note::Mark { text, offset_ns }));
        }
    }
    let ((calls, file_bytes), frames) = (journal.catch_up(), session.frames.ended());
    let (file, descriptor) = (session.path.as_os_str().as_bytes().into(), journal.descriptor());
    let kept = Vec::from_iter((frames > 0).then_some(1..=frames));
    let mut status = Status { file, descriptor, file_bytes, frames, calls, kept, ..Status::default() };
    recorder.iter().for_each(|recorder| recorder.add_to(session, &mut status));
    Ok(status)
}
