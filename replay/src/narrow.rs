//! Finds the submit, and then the recorded command, whose work brings the driver down.
//!
//! A fault in submitted work shows in some later call, or on a thread of the driver's own. So the trace is replayed in
//! child processes: first with the device idled after each submit, then with ever less of that submit's work.

use crate::report::{CallName, Outcome, Report};
use crate::{Options, Replayer};
use foldhash::HashMap;
use std::path::Path;
use vktape_format::Reader;
use vktape_format::calls::Calls;
use vktape_format::codec::tree::Node;
use vktape_format::summary::is_submit;

enum Entry {
    Command(CallName),
    Secondary(u64),
}

/// The ids of the command buffers that a call names, in order.
fn command_buffers(node: &Node, found: &mut Vec<u64>) {
    match node {
        Node::Handle(kind, id) if *kind == ash::vk::ObjectType::COMMAND_BUFFER.as_raw() => found.push(*id),
        _ => node
            .items()
            .iter()
            .chain(node.fields().iter().map(|field| &field.1))
            .for_each(|inner| command_buffers(inner, found)),
    }
}

/// The commands that a submit runs, in order, each once.
fn work_of(trace: &Path, submit: u64) -> Option<Vec<CallName>> {
    let (mut calls, mut recordings, mut submitted) =
        (Calls::default(), HashMap::<u64, Vec<Entry>>::default(), Vec::new());
    let read = Reader::open(trace).ok()?.while_each(&mut |_, _| {}, |packet| {
        let Some(step) = calls.observe(packet)?.filter(|step| !step.call.has_returned) else { return Ok(true) };
        step.ended.iter().for_each(|object| _ = recordings.remove(&object.id));
        let (id, subject, mut named) = (step.call.id, step.call.subject(), Vec::new());
        match step.canonical {
            _ if id == submit => command_buffers(&step.call.arguments(step.schema), &mut submitted),
            "vkBeginCommandBuffer" => drop(recordings.remove(&subject)),
            "vkCmdExecuteCommands" => {
                command_buffers(&step.call.arguments(step.schema)["pCommandBuffers"], &mut named);
                let own = Entry::Command(CallName { id, call: step.canonical.into() });
                recordings
                    .entry(subject)
                    .or_default()
                    .extend([own].into_iter().chain(named.into_iter().map(Entry::Secondary)));
            }
            name if name.starts_with("vkCmd") => recordings
                .entry(subject)
                .or_default()
                .push(Entry::Command(CallName { id, call: step.call.name(step.schema).into() })),
            _ => {}
        }
        Ok::<_, vktape_format::Damage>(id != submit)
    });
    read.ok()?;
    let (mut pending, mut work): (Vec<_>, _) =
        (submitted.into_iter().rev().map(Entry::Secondary).collect(), Vec::new());
    while let Some(entry) = pending.pop() {
        match entry {
            Entry::Command(call) => work.push(call),
            Entry::Secondary(id) => pending.extend(recordings.remove(&id).into_iter().flatten().rev()),
        }
    }
    Some(work)
}

/// The commands to leave out so that a command buffer stops short of these, and still closes what it has opened.
fn cut_off(rest: &[CallName]) -> Vec<u64> {
    const SCOPES: [&str; 7] =
        ["RenderPass", "Subpass", "ConditionalRendering", "Rendering", "Query", "TransformFeedback", "Debug"];
    let mut left_out_open = [0u32; SCOPES.len()];
    let is_left_out = |command: &&CallName| {
        let name = command.call.as_str();
        let Some(scope) = SCOPES.iter().position(|scope| name.contains(scope)) else { return true };
        if name.starts_with("vkCmdNextSubpass") {
            return left_out_open[0] > 0;
        }
        let was_open = left_out_open[scope] > 0;
        left_out_open[scope] += u32::from(name.contains("Begin"));
        left_out_open[scope] -= u32::from(name.contains("End") && was_open);
        was_open || !name.contains("End")
    };
    rest.iter().filter(is_left_out).map(|command| command.id).collect()
}

struct Trials<'a> {
    executable: &'a Path,
    trace: &'a Path,
    options: &'a Options,
    folder: tempfile::TempDir,
}

impl Trials<'_> {
    fn run(&self, last_call: Option<u64>, skipped: &[u64]) -> Option<Report> {
        let (report, list) = (self.folder.path().join("report"), self.folder.path().join("skipped"));
        let _ = std::fs::remove_file(&report);
        std::fs::write(&list, skipped.iter().map(|id| format!("{id}\n")).collect::<String>()).ok()?;
        let (options, mut arguments) = (self.options, vec!["--skip-calls".into(), list.into_os_string()]);
        let values = [
            last_call.map(|id| format!("--quit-after-call={id}")),
            options.gpu.map(|gpu| format!("--gpu={gpu}")),
            options.watchdog.map(|limit| format!("--watchdog={}", limit.as_secs_f64())),
        ];
        arguments.extend(values.into_iter().flatten().map(Into::into));
        arguments
            .extend(options.shaders.iter().flat_map(|own| ["--replace-shaders".into(), own.folder.clone().into()]));
        let replayer = Replayer { executable: self.executable.into(), arguments };
        replayer.command(self.trace, &report, &["--no-narrow", "--sync", "--threads=1"]).status().ok()?;
        serde_json::from_slice(&std::fs::read(report).ok()?).ok()
    }
}

/// Whether the fault may lie in submitted work rather than in the call that was running.
pub fn can_narrow(report: &Report) -> bool {
    let runs_work = |name: &str| {
        ["vkQueue", "vkWait", "vkDeviceWaitIdle", "vkGet", "vkAcquire", "vkDestroy"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    match report.outcome {
        Outcome::DeviceLost => true,
        Outcome::Hang => report.call.as_ref().is_none_or(|call| runs_work(&call.call)),
        Outcome::Crash => report.call.as_ref().is_none_or(|call| is_submit(call.call.trim_end_matches("KHR"))),
        _ => false,
    }
}

/// Fills in the report's `submit` and `command`, as far as the fault comes again. `executable` is `vktape`, and the
/// environment has had [`Options::apply_to_environment`].
pub fn narrow(executable: &Path, trace: &Path, options: &Options, report: &mut Report) -> Option<()> {
    let trials = Trials { executable, trace, options, folder: tempfile::tempdir().ok()? };
    let is_same = |trial: &Report| trial.outcome == report.outcome;
    let first = trials.run(None, &[]).filter(is_same)?;
    let submit =
        first.running.into_iter().chain(first.call).find(|call| is_submit(call.call.trim_end_matches("KHR")))?;
    let work = work_of(trace, submit.id).unwrap_or_default();
    // The fewest commands, from the start, that still fail.
    let counts: Vec<_> = (0..work.len()).collect();
    let needed = counts
        .partition_point(|&kept| !trials.run(Some(submit.id), &cut_off(&work[kept..])).as_ref().is_some_and(is_same));
    report.command = needed.checked_sub(1).map(|index| work[index].clone());
    report.submit = Some(submit);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_inside_a_pass_still_ends_that_pass_and_no_other() {
        let rest = [
            "Draw",
            "NextSubpass",
            "BeginQuery",
            "EndQuery",
            "EndRenderPass",
            "BeginRenderPass2",
            "NextSubpass2",
            "EndRenderPass2",
            "ResetQueryPool",
        ];
        let rest: Vec<_> = (1..).zip(rest).map(|(id, name)| CallName { id, call: format!("vkCmd{name}") }).collect();
        assert_eq!(cut_off(&rest), [1, 3, 4, 6, 7, 8, 9]);
    }
}
