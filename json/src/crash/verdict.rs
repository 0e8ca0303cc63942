//! The sentences of a crash report that say what happened, and how sure that is.

use crate::words::count;
use vktape_format::calls::Call;
use vktape_format::crash::{Cause, Loss, Report};
use vktape_format::read::Ending;
use vktape_format::schema::Schema;

const NARROW: &str = "`vktape replay` narrows a fault in that work to a submit and a command.";

/// `call 12 vkQueueSubmit`.
pub(super) fn title(call: &Call, schema: &Schema) -> String {
    format!("call {} {}", call.id, call.name(schema))
}

/// The argument that the layer was reading when the program died.
pub(super) fn unreadable(call: &Call, schema: &Schema) -> Option<String> {
    call.torn.and_then(|_| call.arguments(schema).unreadable_path())
}

pub(super) fn ending(report: &Report) -> String {
    let summary = &report.summary;
    format!("{}, after {} and {}", summary.ending, count(summary.calls, "call"), count(summary.frames, "frame"))
}

pub(crate) fn verdict(report: &Report) -> String {
    let Report { schema, unfinished, .. } = report;
    let suspects: Vec<_> = unfinished.iter().filter(|call| report.suspects.binary_search(&call.id).is_ok()).collect();
    let (named, submits) = (list(&suspects, schema), count(report.in_flight.len() as u64, "submit"));
    match (report.cause, &report.loss, &suspects[..]) {
        (_, Some(loss), _) => device_lost(loss, schema),
        (Cause::Unknown, ..) => "The trace ends before the program did, so it does not show why.".into(),
        (Cause::None, ..) if unfinished.is_empty() => "It did not crash.".into(),
        (Cause::None, ..) => {
            format!("It left with {} unfinished.", list(&unfinished.iter().collect::<Vec<_>>(), schema))
        }
        (Cause::Interrupted, ..) if unfinished.is_empty() => "No thread was in a Vulkan call.".into(),
        (Cause::Interrupted, ..) => {
            format!("It was in {}: look there if it hung.", list(&unfinished.iter().collect::<Vec<_>>(), schema))
        }
        (Cause::BadPointer, _, [call]) => {
            let argument = unreadable(call, schema).unwrap_or_else(|| "an argument".into());
            let address = call.torn.unwrap_or(0);
            format!("It died as {argument} of {named} was read at {address:#x}: most likely a bad pointer.")
        }
        (Cause::CallOrDriverThread, ..) => format!(
            "It died during {named}, which may be innocent: the driver's own threads had {submits} in flight. {NARROW}"
        ),
        (Cause::DriverThread, ..) => {
            let calls =
                if unfinished.is_empty() { "No call was unfinished" } else { "Its unfinished calls were only waiting" };
            format!(
                "{calls}, and {submits} may have been running: the fault is on one of the driver's own threads, \
                 or in the program's code. {NARROW}"
            )
        }
        (Cause::OutsideVulkan, ..) => {
            "No call was unfinished and no work was in flight: it ended outside Vulkan.".into()
        }
        _ if report.summary.ending == Ending::Vanished => format!("It ended during {named}, with no work in flight."),
        (_, _, [_]) => format!("It most likely crashed in {named}: no work was in flight."),
        _ => format!("It most likely crashed in one of {named}: no work was in flight."),
    }
}

fn device_lost(loss: &Loss, schema: &Schema) -> String {
    let told = format!("The device was lost, as {} reported.", title(&loss.call, schema));
    let stall = loss.stalls.first();
    let (first, last) =
        stall.map_or((None, None), |stall| (stall.first_unfinished.as_ref(), stall.last_started.as_ref()));
    match (first.map(|first| title(&first.call, schema)), last) {
        (Some(first), Some(last)) => format!("{told} It was running {first} to {}.", title(&last.call, schema)),
        (Some(first), None) if stall.is_some_and(|stall| stall.started > stall.finished) => {
            format!("{told} It was running {first}.")
        }
        (Some(first), None) => format!("{told} No draw or dispatch was running; the next was {first}."),
        (None, _) if loss.breadcrumbs.is_some() => {
            format!("{told} The breadcrumbs show no unfinished draw or dispatch.")
        }
        (None, _) => format!("{told} Capture with --breadcrumbs to find the command that it was running."),
    }
}

fn list(calls: &[&Call], schema: &Schema) -> String {
    const NAMED: usize = 4;
    let named = calls.iter().take(NAMED).map(|call| format!("{} on t{}", title(call, schema), call.thread));
    let more = (calls.len() > NAMED).then(|| format!("{} more", calls.len() - NAMED));
    named.chain(more).collect::<Vec<_>>().join(", ")
}
