//! Handles that threads reuse, waits that come before their signals, and polling.

use crate::faithful::{captures, holds, replays};
use vktape_tests::Rig;

hold!(Rig::both_lavapipes() =>
    handle_reuse, wait_before_signal, wait_before_submit, short_lived_threads, several_queues,
    poll_fence, poll_zero_timeout, wait_for_any, poll_query, poll_counter,
);

/// The validation layer does not take an event as proof that work is done.
#[test]
fn polled_events() {
    for rig in Rig::both_lavapipes() {
        for program in ["poll-event", "poll-brief-event"] {
            captures(&rig, program);
            replays(&rig, "");
        }
    }
}

#[test]
fn millions_of_polls() {
    let rig = Rig::lavapipe();
    captures(&rig, "poll-millions");
    replays(&rig, "");
}

#[test]
fn a_source_is_freed_before_its_submit_has_returned() {
    for rig in Rig::both_lavapipes() {
        holds(&rig.fault("sleep=20000:vkQueueSubmit2"), "free-during-submit");
    }
}

#[test]
fn a_create_returns_the_handle_of_a_destroy_that_has_not() {
    for rig in Rig::both_lavapipes() {
        holds(&rig.fault("jitter=300:vkDestroyBuffer jitter=300:vkFreeMemory"), "handle-reuse");
    }
}

/// Lavapipe has one queue. The null driver has four, and computes nothing, so the program fails its last check.
#[test]
fn work_on_one_queue_waits_for_a_later_submit_to_another() {
    let rig = Rig::null();
    rig.capture("", "programs several-queues").exits(101).says("did not see");
    let (finished, log) = rig.logged(rig.job("vktape replay trace --threads 1"));
    finished.exits(0);
    let submits = log.iter().filter(|line| line["call"] == "vkQueueSubmit2" && line["event"] == "enter");
    assert_eq!(submits.map(|line| &line["args"]["queue"]).collect::<std::collections::HashSet<_>>().len(), 4);
}
