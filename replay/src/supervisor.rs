//! Notices when the driver crashes or hangs, and in which call.
//!
//! The signal handler only takes the return addresses and parks its thread. The supervisor's own thread, which also
//! keeps the watchdog's time, makes the report.

use crate::Listener;
use crate::report::{CallName, Outcome, Report, StackFrame};
use parking_lot::Mutex;
use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};
use std::time::Duration;
use vktape_format::Reader;
use vktape_format::api::Name;
use vktape_format::read::signal_name;

pub const CRASH_SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP];
const UNMERGED: u64 = 1 << 46;
const TICK: Duration = Duration::from_millis(50);
const DEFAULT_LIMIT: Duration = Duration::from_secs(60);

/// Where one thread says which call it is in.
#[derive(Default)]
#[repr(align(64))]
pub struct Post {
    /// The id and the name, [`OWN_WORK`], or 0 when idle.
    call: AtomicU64,
    /// How long that call took in the capture.
    captured_ns: AtomicU64,
}

impl Post {
    /// Gives what to restore afterwards.
    #[inline]
    pub fn enter(&self, id: u64, name: Name) -> u64 {
        let before = self.call.load(Relaxed);
        self.call.store(id << 16 | u64::from(name.0), Relaxed);
        before
    }

    /// The same for work of the replayer's own, which is watched but is no call.
    pub fn enter_own_work(&self) -> u64 {
        self.call.swap(OWN_WORK, Relaxed)
    }

    #[inline]
    pub fn restore(&self, before: u64) {
        self.call.store(before, Relaxed);
    }

    pub fn expect(&self, captured_ns: u64) {
        self.captured_ns.store(captured_ns, Relaxed);
    }
}

static POSTS: Mutex<Vec<&'static Post>> = Mutex::new(Vec::new());
/// What every report has, whatever the outcome.
pub static KNOWN: Mutex<Option<Report>> = Mutex::new(None);
pub static TRACE: OnceLock<PathBuf> = OnceLock::new();
pub static FRAMES: AtomicU64 = AtomicU64::new(0);

/// Set by whoever gets to report: the first fault, the watchdog, or the end of the replay.
static IS_DECIDED: AtomicBool = AtomicBool::new(false);
static HAS_REPORT: AtomicBool = AtomicBool::new(false);
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static FAULTING_CALL: AtomicU64 = AtomicU64::new(0);
static ADDRESSES: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; _];
const ON_DRIVER_THREAD: u64 = u64::MAX;
/// A post's word that is not idle, and has no call's id.
const OWN_WORK: u64 = 1;

thread_local! {
    static POST: Cell<Option<&'static Post>> = const { Cell::new(None) };
    static UNWINDING_FOR: Cell<c_int> = const { Cell::new(0) };
}

/// Makes the calling thread one of the replay's own.
pub fn enlist() -> &'static Post {
    const HANDLER_STACK: usize = 256 << 10;
    let post: &'static Post = Box::leak(Box::default());
    POSTS.lock().push(post);
    POST.set(Some(post));
    let stack = libc::stack_t {
        ss_sp: vec![0u8; HANDLER_STACK].leak().as_mut_ptr().cast(),
        ss_flags: 0,
        ss_size: HANDLER_STACK,
    };
    // SAFETY: the stack is never freed.
    unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) };
    post
}

/// Runs work of the replayer's own that takes as long as the trace is, with no watchdog on it.
pub fn unwatched<T>(work: impl FnOnce() -> T) -> T {
    let paused = POST.get().map(|post| (post, post.call.swap(0, Relaxed)));
    let outcome = work();
    paused.into_iter().for_each(|(post, call)| post.restore(call));
    outcome
}

fn faulting_address(context: &libc::ucontext_t) -> usize {
    #[cfg(target_arch = "x86_64")]
    return context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    return context.uc_mcontext.pc as usize;
}

extern "C" fn on_fault(signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // The unwinder can fault in its turn, in generated code. What it had by then will do.
    if UNWINDING_FOR.get() == 0 && !IS_DECIDED.swap(true, AcqRel) {
        UNWINDING_FOR.set(signal);
        FAULTING_CALL.store(POST.get().map_or(ON_DRIVER_THREAD, |post| post.call.load(Relaxed)), Relaxed);
        // SAFETY: the kernel passes the interrupted context, and no other thread gets to unwind.
        unsafe {
            let (first, mut count) = (faulting_address(&*context.cast()), 0);
            ADDRESSES[0].store(first, Relaxed);
            backtrace::trace_unsynchronized(|frame| {
                if count > 0 || frame.ip() as usize == first {
                    ADDRESSES[count].store(frame.ip() as usize, Relaxed);
                    count += 1;
                }
                count < ADDRESSES.len()
            });
        }
    }
    if UNWINDING_FOR.get() != 0 {
        SIGNAL.store(UNWINDING_FOR.get(), Release);
    }
    // The supervisor cannot report if this thread holds a lock that it needs.
    std::thread::sleep(Duration::from_secs(20));
    while HAS_REPORT.load(Acquire) {
        std::thread::sleep(TICK);
    }
    const LAST_WORDS: &str = "vktape: the driver crashed, and left the process unable to say more\n";
    // SAFETY: both calls are async-signal-safe.
    unsafe {
        libc::write(libc::STDERR_FILENO, LAST_WORDS.as_ptr().cast(), LAST_WORDS.len());
        libc::_exit(Outcome::Crash.exit_status().into());
    }
}

/// The compiler merges the callers of commands with like parameters, so the name in one may be any of theirs.
fn without_command(symbol: String) -> String {
    const CALLERS: &str = "vktape_format::api::generated::args::";
    match symbol.strip_prefix(CALLERS).and_then(|rest| rest.split_once("::")) {
        Some((_, function)) => format!("{CALLERS}*::{function}"),
        None => symbol,
    }
}

fn stack_frame(address: usize) -> StackFrame {
    // SAFETY: `dladdr` takes any address, and fills the struct with strings that outlive this.
    let (module, base) = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address as _, &mut found) == 0 || found.dli_fname.is_null() {
            return StackFrame::default();
        }
        (CStr::from_ptr(found.dli_fname).to_string_lossy().into(), found.dli_fbase as usize)
    };
    let mut symbol = None;
    backtrace::resolve(address as _, |found| symbol = found.name().map(|name| without_command(format!("{name:#}"))));
    StackFrame { module, offset: (address - base) as u64, symbol }
}

/// What stands for the id of a call that was not merged with the other threads' calls.
#[inline]
pub fn unmerged_id(thread: u32, number: u64) -> u64 {
    UNMERGED | u64::from(thread & 0x3fff) << 32 | (number & 0xffff_ffff)
}

/// The real id. For an unmerged call that takes another reading of the trace.
pub fn id_of(id: u64) -> u64 {
    let find = |trace: &PathBuf| Reader::open(trace).ok()?.id_of((id >> 32 & 0x3fff) as u32, id & 0xffff_ffff);
    if id & UNMERGED == 0 { id } else { TRACE.get().and_then(find).unwrap_or(0) }
}

fn call_name(word: u64) -> Option<CallName> {
    (word >> 16 != 0 && word != ON_DRIVER_THREAD)
        .then(|| CallName { id: id_of(word >> 16), call: Name(word as u16).text().into() })
}

fn crash_report(signal: c_int) -> Report {
    let (word, signal) = (FAULTING_CALL.load(Relaxed), signal_name(signal));
    let message = match (call_name(word), word) {
        (Some(call), _) => format!("{call}: the driver crashed with {signal}"),
        (None, ON_DRIVER_THREAD) => format!("the driver crashed with {signal} on one of its own threads"),
        (None, _) => format!("the replay crashed with {signal} between the trace's calls"),
    };
    let addresses = ADDRESSES.iter().map(|address| address.load(Relaxed)).enumerate();
    let backtrace = addresses
        .take_while(|&(index, address)| index == 0 || address != 0)
        .map(|(_, address)| stack_frame(address))
        .collect();
    Report {
        outcome: Outcome::Crash,
        message,
        call: call_name(word),
        signal: Some(signal),
        backtrace,
        ..Report::default()
    }
}

fn hang_report(word: u64, time: Duration) -> Report {
    let (call, seconds) = (call_name(word), time.as_secs_f32());
    let message = match &call {
        Some(call) => format!("{call}: the driver hung: no return within {seconds:.1} s"),
        None => format!("the driver hung: the submitted work did not finish within {seconds:.1} s"),
    };
    Report { outcome: Outcome::Hang, message, call, ..Report::default() }
}

fn is_debugged() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter_map(|line| line.strip_prefix("TracerPid:")).any(|tracer| tracer.trim() != "0")
}

/// Time is counted in ticks, so that a process that was stopped has not hung.
fn watch(limit: Option<Duration>) -> Report {
    let mut seen: Vec<(u64, Duration)> = Vec::new();
    loop {
        std::thread::sleep(TICK);
        if let signal @ 1.. = SIGNAL.load(Acquire) {
            return crash_report(signal);
        }
        let posts = POSTS.lock().clone();
        seen.resize(posts.len(), (0, Duration::ZERO));
        for (post, (word, time)) in posts.iter().zip(&mut seen) {
            let now = post.call.load(Relaxed);
            *time = if now == std::mem::replace(word, now) && now != 0 { *time + TICK } else { Duration::ZERO };
            let allowed = limit.unwrap_or(DEFAULT_LIMIT + Duration::from_nanos(post.captured_ns.load(Relaxed)) * 4);
            if !allowed.is_zero()
                && *time >= allowed
                && (limit.is_some() || !is_debugged())
                && !IS_DECIDED.swap(true, AcqRel)
            {
                return hang_report(now, *time);
            }
        }
    }
}

fn completed(report: Report) -> Report {
    let known = KNOWN.lock().clone().unwrap_or_default();
    let running: Vec<_> = POSTS.lock().iter().filter_map(|post| call_name(post.call.load(Relaxed))).collect();
    let calls = running.iter().map(|call| call.id).fold(report.calls, u64::max);
    let Report { driver, validation_errors, captured_fate, .. } = known;
    Report { driver, validation_errors, captured_fate, running, calls, frames: FRAMES.load(Relaxed), ..report }
}

pub fn start(listener: &'static dyn Listener, limit: Option<Duration>) {
    let supervise = move || {
        let report = completed(watch(limit));
        HAS_REPORT.store(true, Release);
        listener.fatal(report)
    };
    if std::thread::Builder::new().name("vktape-supervisor".into()).spawn(supervise).is_ok() {
        catch_faults();
    }
}

/// Also for after a driver has been loaded, since LLVM takes these signals for itself.
pub fn catch_faults() {
    // SAFETY: the struct is plain data, and the handler suits these flags.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
        CRASH_SIGNALS.iter().for_each(|&signal| _ = libc::sigaction(signal, &action, std::ptr::null_mut()));
    }
}

/// Gives the report of a replay that has ended, unless a fault is being reported: then this never returns.
pub fn finish(report: Report) -> Report {
    while IS_DECIDED.swap(true, AcqRel) {
        std::thread::sleep(TICK);
    }
    // SAFETY: this puts back the default action.
    CRASH_SIGNALS.iter().for_each(|&signal| _ = unsafe { libc::signal(signal, libc::SIG_DFL) });
    completed(report)
}

/// The call that the calling thread is in.
pub fn current_call() -> Option<CallName> {
    call_name(POST.get()?.call.load(Relaxed))
}
