//! Finds the submit that runs a recorded command.

use super::{Executions, Recorded, Run};
use crate::actions::is_action;
use crate::calls::Calls;
use crate::{Damage, Reader};

pub struct Located {
    pub run: Run,
    pub submit: u64,
    pub frame: u64,
    pub recorded: Recorded,
}

#[derive(Debug, thiserror::Error)]
pub enum NotLocated {
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("there is no call {0}: the trace has {1}")]
    NoCall(u64, u64),
    #[error("call {0} is {1}, not a draw, dispatch or ray trace; vktape dump --draws lists those")]
    NoAction(u64, String),
    #[error("call {0} is recorded, but never submitted")]
    NeverRun(u64),
    #[error("there is no execution {0}: the last is {1}")]
    TooFewRuns(Run, Run),
}

/// The reader must be at the start of its trace.
pub fn locate(reader: &mut Reader, run: Run, must_be_action: bool) -> Result<Located, NotLocated> {
    let (mut calls, mut executions) = (Calls::default(), Executions::of_all_commands());
    let (mut is_there, mut last, mut found) = (false, None, None);
    reader.while_each(&mut |_, _| {}, |packet| {
        let Some(step) = calls.observe(packet)? else { return Ok(true) };
        is_there |= step.call.id == run.call;
        if step.call.id == run.call && must_be_action && !is_action(step.canonical) {
            return Err(NotLocated::NoAction(run.call, step.call.name(step.schema).into()));
        }
        executions.observe(&step, &mut |execution| {
            last = Some(execution.run).filter(|own| own.call == run.call).or(last);
            if execution.run == run {
                let (submit, frame) = (packet.id, packet.frame);
                found = execution.describe().map(|recorded| Located { run, submit, frame, recorded });
            }
        });
        Ok(found.is_none())
    })?;
    found.ok_or(match last {
        Some(last) => NotLocated::TooFewRuns(run, last),
        None if is_there => NotLocated::NeverRun(run.call),
        None => NotLocated::NoCall(run.call, reader.calls()),
    })
}
