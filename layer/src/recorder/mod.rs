//! Decides at the end of each frame whether the next is kept, and takes the snapshots that a start needs.
//!
//! A snapshot is taken by the thread that has just ended the frame, with the gate closed and the devices idle. If
//! submitted work waits for a call that is still to come, it is put off until a later call has released that work.

mod devices;
mod gate;
mod pace;

use crate::say;
use crate::session::Session;
use crate::threads::Log;
use gate::{Gate, Pass};
use pace::{Depth, Pace, Standing};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use vktape_driver::snapshot::{self, SnapshotError};
use vktape_format::api::{COMMANDS, Name};
use vktape_format::control::Status;
use vktape_format::journal::{Keeping, Moment, is_full};
use vktape_format::ranges::Ranges;
use vktape_format::snapshot::{Reason, Sink};
use vktape_format::state::State;

/// How long to wait for other threads to leave their calls, and how long to let the program run if they do not.
const PATIENCE: Duration = Duration::from_secs(2);
const RESPITE: Duration = Duration::from_secs(10);
/// Weighing a snapshot takes no more than one part in this many of the time.
const LOOK_SHARE: u32 = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Stop(Reason),
    Snapshot(Depth),
}

struct Plan {
    /// What `vktape control` last asked for. It overrides the ranges.
    is_started: Option<bool>,
    /// Whether nothing more is to be kept until the trace is cleared.
    has_given_up: bool,
    action: Option<Action>,
    next_look: Instant,
    next_try: Instant,
    pace: Pace,
}

pub struct Recorder {
    keeping: Keeping,
    ranges: Option<Ranges>,
    gate: Gate,
    /// By command.
    needs_pass: Box<[bool]>,
    plan: Mutex<Plan>,
    /// Whether the plan has an action.
    is_due: AtomicBool,
}

impl Recorder {
    pub fn new(keeping: Keeping, ranges: Option<Ranges>) -> Self {
        let (is_started, now) = ((keeping.gap == Some(Reason::Paused)).then_some(false), Instant::now());
        let plan =
            Plan { is_started, has_given_up: false, action: None, next_look: now, next_try: now, pace: Pace::new() };
        let mut needs_pass: Box<[bool]> = vec![false; COMMANDS.len()].into();
        Name::all().for_each(|name| needs_pass[usize::from(name.command_id())] = gate::needs_pass(name));
        Self { keeping, ranges, gate: Gate::default(), needs_pass, plan: Mutex::new(plan), is_due: false.into() }
    }

    /// Whether calls of this command must [`Self::enter`] and [`Self::leave`].
    pub fn is_gated(&self, command: u16) -> bool {
        self.needs_pass[usize::from(command)]
    }

    /// Waits for any snapshot that is under way. `None` for a call from inside another.
    pub fn enter(&self, session: &Session, may_end_frame: bool) -> Option<Pass<'_>> {
        // The others may have been counted already, or not yet.
        let would_pass_an_end = |others: u64| {
            let ended = session.frames.ended();
            let is_end = |all: &Ranges, frame| all.contains(frame) != all.contains(frame + 1);
            self.ranges.iter().any(|all| (ended.max(1)..=ended + others).any(|frame| is_end(all, frame)))
        };
        self.gate.enter(may_end_frame.then_some(&would_pass_an_end))
    }

    /// For a call that has its Output.
    pub fn leave(&self, session: &Session, pass: Pass, ends_frame: bool, log: &mut Log) {
        if ends_frame {
            self.decide(session, &mut self.plan.lock());
        }
        if self.is_due.load(Relaxed) {
            self.act(session, pass, log);
        }
    }

    fn is_wanted(&self, plan: &Plan, frame: u64) -> bool {
        let is_in_range = self.ranges.as_ref().is_none_or(|ranges| ranges.contains(frame));
        !plan.has_given_up && plan.is_started.unwrap_or(is_in_range)
    }

    /// For a recorder that keeps the start.
    fn is_filled(&self, session: &Session, frames: u64) -> bool {
        let holding = session.journal.holding().unwrap_or_default();
        let kept = holding.frames.iter().map(|range| range.end() + 1 - range.start()).sum::<u64>();
        let unmerged = if holding.gap.is_none() { frames.saturating_sub(holding.passed) } else { 0 };
        holding.gap == Some(Reason::Full) || self.keeping.last.is_some_and(|last| kept + unmerged >= last)
    }

    fn decide(&self, session: &Session, plan: &mut Plan) {
        let frames = session.frames.ended();
        let keeps_start = !self.keeping.drops_oldest && self.keeping.max_bytes != u64::MAX;
        plan.has_given_up = plan.has_given_up || (keeps_start && self.is_filled(session, frames));
        plan.action = match (self.is_wanted(plan, frames + 1), session.journal.is_keeping()) {
            (false, false) => None,
            (false, true) if plan.has_given_up => Some(Action::Stop(Reason::Full)),
            (false, true) if plan.is_started.is_some() => Some(Action::Stop(Reason::Paused)),
            (false, true) => Some(Action::Stop(Reason::OutsideRange)),
            (true, false) => Some(Action::Snapshot(Depth::Full)),
            (true, true) => self.weigh(session, plan, frames).map(Action::Snapshot),
        };
        self.is_due.store(plan.action.is_some(), Relaxed);
    }

    /// Whether the flight recorder wants a snapshot now.
    fn weigh(&self, session: &Session, plan: &mut Plan, frames: u64) -> Option<Depth> {
        let now = Some(Instant::now()).filter(|&now| self.keeping.drops_oldest && now >= plan.next_look)?;
        let call_bytes = session.journal.holding()?.latest_bytes;
        plan.pace.has_use_for_one(&self.keeping, frames, call_bytes).then_some(())?;
        let looked = Instant::now();
        let (bytes, changed) = session.journal.glance(State::bytes_and_changed)?;
        plan.next_look = now + (looked.elapsed() * LOOK_SHARE).min(Duration::from_millis(100));
        plan.pace.decide(&self.keeping, Standing { frames, call_bytes, bytes, changed }, now)
    }

    fn act(&self, session: &Session, mut pass: Pass, log: &mut Log) {
        let (journal, paused) = (session.journal, Instant::now());
        let is_ready = |plan: &Plan| matches!(plan.action, Some(Action::Stop(_))) || plan.next_try <= paused;
        if !is_ready(&self.plan.lock()) || !pass.close() {
            return;
        }
        let look =
            || journal.at_moment(|moment| (!moment.state().is_gated()).then(|| moment.state().devices())).flatten();
        // A thread that is waiting for gated work would not leave.
        let is_alone = pass.is_alone_within(Duration::ZERO).then_some(true);
        let is_alone = is_alone.or_else(|| look().map(|_| pass.is_alone_within(PATIENCE)));
        // SAFETY: the state has seen every finished call, and no other thread is inside the gate.
        let devices = (is_alone == Some(true)).then(look).flatten().map(|handles| unsafe { devices::of(&handles) });
        // SAFETY: as above.
        let idled = devices.as_ref().map(|all| all.iter().try_for_each(|device| unsafe { devices::idle(device, log) }));
        let plan = &mut *self.plan.lock();
        match (plan.action, devices.zip(idled)) {
            (Some(Action::Stop(reason)), _) => drop(journal.at_moment(|moment| moment.stop(reason))),
            (Some(Action::Snapshot(depth)), Some((devices, Ok(())))) => {
                let mut held = devices::Held::new(&devices);
                journal.at_moment(|moment| self.snapshot(moment, &mut held, plan, depth, paused));
            }
            (Some(_), idled) => {
                if idled.is_some() || is_alone == Some(false) {
                    plan.next_try = Instant::now() + RESPITE;
                }
                return;
            }
            (None, _) => {}
        }
        plan.action = None;
        self.is_due.store(false, Relaxed);
    }

    fn snapshot(&self, moment: &mut Moment, held: &mut devices::Held, plan: &mut Plan, depth: Depth, paused: Instant) {
        let ((bytes, changed), frames) = (moment.state().bytes_and_changed(), moment.state().frames);
        let mut take = |moment: &mut Moment| {
            // SAFETY: the devices are idle, and the state has seen every call that has changed them.
            let take =
                |state: &State, sink: &mut dyn Sink| unsafe { snapshot::take(state, &state.select(None), held, sink) };
            moment.snapshot(depth == Depth::Changes, paused, take)
        };
        let has_no_room =
            |outcome: &Result<_, _>| matches!(outcome, Err(SnapshotError::Write(error)) if is_full(error));
        let mut outcome = take(moment);
        if has_no_room(&outcome) && self.keeping.drops_oldest {
            moment.clear(Reason::Oldest);
            outcome = take(moment);
        }
        plan.pace.note_snapshot(frames, paused.elapsed(), if depth == Depth::Full { bytes } else { changed });
        if let Err(error) = &outcome {
            let why = if has_no_room(&outcome) { "it does not fit in --max-size".into() } else { error.to_string() };
            say(format_args!("no frames are kept after frame {frames}, because a snapshot failed: {why}"));
            moment.stop(Reason::Full);
            plan.has_given_up = true;
        }
    }

    /// Changes the plan, and acts on it at once if the frame has no work in it yet.
    fn change(&self, session: &Session, log: &mut Log, change: impl FnOnce(&mut Plan)) {
        let pass = self.gate.enter(None);
        let mut plan = self.plan.lock();
        change(&mut plan);
        plan.next_try = Instant::now();
        if let Some(pass) = pass.filter(|_| !session.frames.has_work()) {
            self.decide(session, &mut plan);
            drop(plan);
            self.leave(session, pass, false, log);
        }
    }

    pub fn set_started(&self, session: &Session, is_started: bool, log: &mut Log) -> Result<(), String> {
        if is_started && self.plan.lock().has_given_up {
            return Err("the trace is full; save it and clear it first".into());
        }
        self.change(session, log, |plan| plan.is_started = Some(is_started));
        Ok(())
    }

    pub fn clear(&self, session: &Session, log: &mut Log) {
        self.change(session, log, |plan| {
            session.journal.at_moment(|moment| moment.clear(Reason::Cleared));
            plan.has_given_up = false;
        });
    }

    pub fn add_to(&self, session: &Session, status: &mut Status) {
        let (plan, holding) = (self.plan.lock(), session.journal.holding().unwrap_or_default());
        status.is_pending = self.is_wanted(&plan, session.frames.ended() + 1) != holding.gap.is_none();
        (status.kept, status.gap, status.frames) = (holding.frames, holding.gap, holding.passed);
        (status.snapshots, status.longest_pause_ns) = (plan.pace.snapshots, plan.pace.longest_pause.as_nanos() as u64);
    }

    /// Says so if frames that were asked for never came.
    pub fn finish(&self, frames: u64) {
        if let Some(named) = self.ranges.as_ref().map(Ranges::last_named).filter(|&named| named > frames) {
            say(format_args!("there is no frame {named}: the program ended after frame {frames}"));
        }
    }
}
