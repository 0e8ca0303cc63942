//! One process's capture: it starts with the first instance, and ends when the process exits or forks.

use crate::control::{Channel, FrameClock};
use crate::hooks::{self, Hook};
use crate::recorder::Recorder;
use crate::settings::{self, Given, Off, Settings};
use crate::{say, threads};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8};
use vktape_driver::Watch;
use vktape_format::journal::Journal;
use vktape_format::note::Note;
use vktape_format::read::stop_reason;
use vktape_format::settings::{MemoryTracking, variable};

pub struct Session {
    pub journal: &'static Journal,
    pub path: PathBuf,
    pub settings: Settings,
    pub frames: FrameClock,
    /// For a capture that leaves frames out.
    pub recorder: Option<Recorder>,
    channel: Option<Channel>,
    pub watch: Option<Watch>,
    /// By command.
    pub hooks: Box<[Option<Hook>]>,
}

static CURRENT: AtomicPtr<Session> = AtomicPtr::new(std::ptr::null_mut());
/// Not a `Once`, because a forked child starts afresh.
static STAGE: AtomicU8 = AtomicU8::new(UNSTARTED);
const UNSTARTED: u8 = 0;
const STARTING: u8 = 1;
const STARTED: u8 = 2;

#[inline]
pub fn current() -> Option<&'static Session> {
    // SAFETY: a session is never freed.
    unsafe { CURRENT.load(Acquire).as_ref() }
}

/// Starts the capture unless that has been tried. `by_program` are the settings of the instance that is being made.
pub fn start(by_program: Given) {
    if STAGE.compare_exchange(UNSTARTED, STARTING, AcqRel, Acquire).is_ok() {
        let settings = Settings::read(by_program.clone());
        if let Err(Off::OtherProcess(name)) = &settings {
            report("other", |path| std::fs::write(path, name));
        }
        if let Some(session) = settings.ok().and_then(Session::open) {
            static AT_FORK: std::sync::Once = std::sync::Once::new();
            // SAFETY: the handler is async-signal-safe, and this library is never unloaded.
            AT_FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(leave_parent)) });
            let session: &'static Session = Box::leak(Box::new(session));
            CURRENT.store(std::ptr::from_ref(session).cast_mut(), Release);
            let checksums = session.settings.checksums.then_some(Note::HasChecksums);
            let notes = checksums.into_iter().chain(session.recorder.as_ref().map(|_| Note::MovableResources));
            notes.for_each(|note| threads::with_log(|log| log.note(&note)));
            session.channel.iter().for_each(|channel| channel.serve(session));
        }
        STAGE.store(STARTED, Release);
    }
    while STAGE.load(Acquire) == STARTING {
        std::thread::yield_now();
    }
    if by_program != Given::default() && current().is_some_and(|session| session.settings.by_program != by_program) {
        say(
            "the layer settings of this instance are ignored: a process has one trace, which its first instance sets up",
        );
    }
}

/// The wanted name, then names with the process id in them.
fn names(wanted: &Path) -> impl Iterator<Item = PathBuf> {
    let numbered = (1..1000).map(move |attempt| {
        let mut name = wanted.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{}", std::process::id()));
        if attempt > 1 {
            name.push(format!("-{attempt}"));
        }
        if let Some(extension) = wanted.extension() {
            name.extend([".".as_ref(), extension]);
        }
        wanted.with_file_name(name)
    });
    std::iter::once(wanted.to_owned()).chain(numbered)
}

fn reason(error: &io::Error) -> String {
    stop_reason(error.raw_os_error().unwrap_or(libc::EIO))
}

fn create_journal(settings: &Settings) -> io::Result<(PathBuf, &'static Journal)> {
    if settings.file.is_dir() {
        return Err(io::Error::from_raw_os_error(libc::EISDIR));
    }
    for path in names(&std::path::absolute(&settings.file)?) {
        let shown = path.display().to_string();
        let on_stop = move |error: &io::Error| {
            say(format_args!("capture to {shown} has stopped: {}; the program runs on", reason(error)))
        };
        match Journal::create(&path, settings.compression, settings.frame_end, settings.keeping, on_stop) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return Ok((path, outcome?)),
        }
    }
    Err(io::Error::from_raw_os_error(libc::EEXIST))
}

/// Leaves word for the launcher. A process that has replaced its program can have made a trace before.
/// Says whether there is a launcher.
fn report(kind: &str, leave: impl Fn(&Path) -> io::Result<()>) -> bool {
    let Some(folder) = settings::path(variable::REPORT_TO) else { return false };
    let mut names = (1..1000).map(|number| folder.join(format!("{}-{number}.{kind}", std::process::id())));
    names.any(|name| !leave(&name).is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists));
    true
}

impl Session {
    fn open(settings: Settings) -> Option<Self> {
        let created = create_journal(&settings).inspect_err(|error| {
            let file = settings.file.display();
            say(format_args!("cannot write {file}: {}; the program runs without capture", reason(error)));
            report("failed", |path| std::fs::write(path, ""));
        });
        let (path, journal) = created.ok()?;
        if !report("trace", |link| std::os::unix::fs::symlink(&path, link)) {
            say(format_args!("capturing to {}", path.display()));
        }
        let watch = (settings.memory == MemoryTracking::Watch).then(Watch::open).flatten();
        let recorder = settings.keeping.map(|keeping| Recorder::new(keeping, settings.frames.clone()));
        let (hooks, channel) = (hooks::table(&settings, recorder.as_ref()), Channel::open(recorder.is_some()));
        Some(Self { journal, path, settings, frames: FrameClock::new(), recorder, channel, watch, hooks })
    }
}

extern "C" fn leave_parent() {
    // SAFETY: a session is never freed.
    if let Some(session) = unsafe { CURRENT.swap(std::ptr::null_mut(), AcqRel).as_ref() } {
        session.journal.abandon();
        session.watch.iter().for_each(Watch::abandon);
        session.channel.iter().for_each(Channel::abandon);
    }
    threads::forget_streams();
    STAGE.store(UNSTARTED, Release);
}

extern "C" fn close() {
    if let Some(session) = current() {
        session.channel.iter().for_each(Channel::close);
        session.recorder.iter().for_each(|recorder| recorder.finish(session.frames.ended()));
        session.journal.close();
    }
}

/// Runs after the program's exit handlers, which often destroy its Vulkan objects.
#[used]
#[unsafe(link_section = ".fini_array")]
static CLOSE_AT_EXIT: extern "C" fn() = close;
