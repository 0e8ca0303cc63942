//! Keeps the commands of each live command buffer, and goes through them as a submit runs them.

use super::{Recorded, Recordings, State};
use crate::actions::is_action;
use crate::calls::{Call, Step};
use crate::submits::batches;
use foldhash::HashMap;
use std::cell::Cell;
use std::rc::Rc;

/// How deep secondary command buffers are followed inside each other.
const NESTING: u32 = 8;

/// One execution of a recorded command: `812` is the first of call 812, and `812:3` the third.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Run {
    pub call: u64,
    pub number: u64,
}

impl std::fmt::Display for Run {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.pad(&if self.number == 1 { self.call.to_string() } else { format!("{}:{}", self.call, self.number) })
    }
}

impl std::str::FromStr for Run {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (call, number) = text.split_once(':').unwrap_or((text, "1"));
        match [call, number].map(|part| part.trim().parse()) {
            [Ok(call @ 1..), Ok(number @ 1..)] => Ok(Self { call, number }),
            _ => Err("expected a call id such as 812, or 812:3 for its third execution"),
        }
    }
}

struct Command {
    call: Rc<Call>,
    secondaries: Vec<Rc<Recording>>,
    runs: Cell<u64>,
}

#[derive(Default)]
struct Recording {
    command_buffer: u64,
    begun_by: u64,
    commands: Vec<Command>,
    nesting: u32,
}

/// A command at its place in a submit.
pub struct Execution<'a> {
    pub run: Run,
    /// The submitted command buffer, which is not its own if that is a secondary one.
    pub primary: u64,
    pub subpass: u32,
    pub call: &'a Rc<Call>,
    pub step: Step<'a>,
    settings: &'a Recordings,
}

impl Execution<'_> {
    /// Its labels and its render pass include those that it inherits.
    pub fn describe(&self) -> Option<Recorded> {
        self.settings.describe(&self.step)
    }
}

#[derive(Default)]
pub struct Executions {
    /// Only its catalog sees calls as they are made. It is shown commands as they run.
    settings: Recordings,
    recordings: HashMap<u64, Rc<Recording>>,
    /// The labels that are open on each queue: its own, and those that its command buffers have left open.
    labels: HashMap<u64, [Vec<Vec<u8>>; 2]>,
    keeps_all: bool,
}

/// Whether a command is an action, or has a part in describing one.
fn describes_actions(command: &str) -> bool {
    let parts = ["BindPipeline", "BindShaders", "Debug", "BeginRender", "EndRender", "Subpass", "ExecuteCommands"];
    is_action(command) || parts.iter().any(|part| command.contains(part))
}

impl Executions {
    /// By default only actions are kept, with the commands that it takes to describe them. This keeps all, and the
    /// begin and the end of each recording.
    pub fn of_all_commands() -> Self {
        Self { keeps_all: true, ..Self::default() }
    }

    pub fn settings(&self) -> &Recordings {
        &self.settings
    }

    /// Must see every step, in order. At the Input of a submit it shows `each` the commands that this runs.
    pub fn observe(&mut self, step: &Step, each: &mut dyn FnMut(&Execution)) {
        self.settings.catalog.observe(step);
        for object in step.ended {
            self.recordings.remove(&object.id);
            self.labels.remove(&object.id);
        }
        let subject = step.call.subject();
        match step.canonical {
            _ if step.call.has_returned || step.call.torn.is_some() => {}
            "vkBeginCommandBuffer" => {
                let recording = Recording { command_buffer: subject, begun_by: step.call.id, ..Recording::default() };
                self.recordings.insert(subject, recording.into());
                if self.keeps_all {
                    self.record(step);
                }
            }
            "vkEndCommandBuffer" if self.keeps_all => self.record(step),
            "vkQueueBeginDebugUtilsLabelEXT" => {
                let name = step.call.arguments(step.schema)["pLabelInfo"]["pLabelName"].bytes().to_vec();
                self.labels.entry(subject).or_default()[0].push(name);
            }
            "vkQueueEndDebugUtilsLabelEXT" => drop(self.labels.entry(subject).or_default()[0].pop()),
            "vkQueueSubmit" | "vkQueueSubmit2" => self.submit(step, each),
            name if name.starts_with("vkCmd") && (self.keeps_all || describes_actions(name)) => self.record(step),
            _ => {}
        }
    }

    fn record(&mut self, step: &Step) {
        let mut secondaries = Vec::new();
        if step.canonical == "vkCmdExecuteCommands" {
            let named = step.call.input.mentions.iter().skip(1).filter_map(|named| self.recordings.get(&named.id?));
            secondaries.extend(named.filter(|secondary| secondary.nesting < NESTING).cloned());
        }
        // A recording that another one runs has ended.
        if let Some(recording) = self.recordings.get_mut(&step.call.subject()).and_then(Rc::get_mut) {
            recording.nesting = secondaries.iter().map(|inner| inner.nesting + 1).fold(recording.nesting, u32::max);
            recording.commands.push(Command { call: step.call.clone().into(), secondaries, runs: Cell::new(0) });
        }
    }

    fn submit(&mut self, step: &Step, each: &mut dyn FnMut(&Execution)) {
        let [own, open] = self.labels.entry(step.call.subject()).or_default();
        for given in batches(&step.call.arguments(step.schema)) {
            for recording in given.command_buffers.iter().filter_map(|id| self.recordings.get(id)) {
                let (settings, primary) = (&mut self.settings, recording.command_buffer);
                let mut walk = Walk { settings, submit: step, primary, subpass: 0, each };
                let labels = own.iter().chain(&*open).take(super::LABELS).cloned().collect();
                *open = walk.run(recording, labels, None).into_iter().skip(own.len()).collect();
            }
        }
    }
}

struct Walk<'a> {
    settings: &'a mut Recordings,
    submit: &'a Step<'a>,
    primary: u64,
    subpass: u32,
    each: &'a mut dyn FnMut(&Execution),
}

impl Walk<'_> {
    /// Gives the labels that it leaves open.
    fn run(&mut self, recording: &Recording, labels: Vec<Vec<u8>>, pass_begun_by: Option<u64>) -> Vec<Vec<u8>> {
        let &Recording { command_buffer, begun_by, .. } = recording;
        let state = State { begun_by, label_depth: labels.len(), labels, pass_begun_by, ..State::default() };
        self.settings.states.insert(command_buffer, state);
        for Command { call, secondaries, runs } in &recording.commands {
            let step = Step { call, canonical: call.canonical(self.submit.schema), ended: &[], ..*self.submit };
            let Some(state) = self.settings.states.get_mut(&command_buffer) else { break };
            state.record(&step);
            let inherited = (!secondaries.is_empty()).then(|| (state.labels.clone(), state.pass_begun_by));
            if step.canonical.starts_with("vkCmdBeginRender") {
                self.subpass = 0;
            }
            self.subpass += u32::from(step.canonical.starts_with("vkCmdNextSubpass"));
            runs.set(runs.get() + 1);
            let run = Run { call: call.id, number: runs.get() };
            let Self { primary, subpass, .. } = *self;
            (self.each)(&Execution { run, primary, subpass, call, step, settings: self.settings });
            if let Some((labels, pass)) = inherited {
                secondaries.iter().for_each(|secondary| drop(self.run(secondary, labels.clone(), pass)));
            }
        }
        self.settings.states.remove(&command_buffer).map(|state| state.labels).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_read_as_it_is_printed() {
        for text in ["812", "812:3"] {
            assert_eq!(text.parse::<Run>().unwrap().to_string(), text);
        }
        assert_eq!("812:1".parse(), Ok(Run { call: 812, number: 1 }));
        assert!(["", "0", "5:0", "5:", "-1", "draw"].iter().all(|text| text.parse::<Run>().is_err()));
    }
}
