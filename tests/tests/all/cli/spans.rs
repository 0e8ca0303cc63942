//! The span model: what holds a call, and what is linked to what.

use super::forged::{Forge, QUEUES};
use ash::vk;
use serde_json::json;
use vktape_format::Trace;
use vktape_format::filter::Filter;
use vktape_format::spans::SpanId::{Call, Frame, Group};
use vktape_format::spans::{Class, Details, Link, LinkKind, Outcome, SpanId, Timeline};
use vktape_tests::Rig;

fn spans(rig: &Rig, filter: Filter) -> (Timeline, Details) {
    Trace::open(rig.path("trace")).unwrap().spans(filter).unwrap()
}

/// The names of a span and of those around it, outermost first.
fn path(timeline: &Timeline, id: SpanId) -> String {
    let spans = std::iter::successors(timeline.span(id), |span| timeline.span(timeline.parent(span)?));
    let names: Vec<_> = spans.map(|span| String::from_utf8_lossy(timeline.name(&span))).collect();
    names.into_iter().rev().collect::<Vec<_>>().join(" > ")
}

fn sources((timeline, details): &(Timeline, Details), call: u64, kind: LinkKind) -> Vec<SpanId> {
    details.incoming(timeline, Call(call)).filter(|link| link.kind == kind).map(|link| link.from).collect()
}

fn command(forge: &mut Forge, name: &str, buffer: u64) -> u64 {
    forge.call(name, json!({ "commandBuffer": buffer }))
}

fn label(forge: &mut Forge, buffer: u64, name: &str) -> u64 {
    forge.call("vkCmdBeginDebugUtilsLabelEXT", json!({ "commandBuffer": buffer, "pLabelInfo": { "pLabelName": name } }))
}

#[test]
fn a_call_lies_in_the_groups_of_its_own_command_buffer_under_any_filter() {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    let (first, second) = (forge.begin(0xc0), forge.begin(0xc1));
    let (outer, other) = (label(&mut forge, 0xc0, "outer"), label(&mut forge, 0xc1, "other"));
    let area = json!({ "renderArea": { "extent": { "width": 8, "height": 4 } } });
    forge.call("vkCmdBeginRendering", json!({ "commandBuffer": 0xc0, "pRenderingInfo": area }));
    let (draw, dispatch) = (command(&mut forge, "vkCmdDraw", 0xc0), command(&mut forge, "vkCmdDispatch", 0xc1));
    // The label ends inside the pass that began in it.
    command(&mut forge, "vkCmdEndDebugUtilsLabelEXT", 0xc0);
    let pass_end = command(&mut forge, "vkCmdEndRendering", 0xc0);
    let fill = command(&mut forge, "vkCmdFillBuffer", 0xc0);
    command(&mut forge, "vkEndCommandBuffer", 0xc0);
    let failed = forge.returning("vkCreateBuffer", json!({}), vk::Result::ERROR_OUT_OF_HOST_MEMORY.as_raw().into());
    let fatal = forge.enter("vkCmdDraw", json!({ "commandBuffer": 0xc1 }));
    forge.die(libc::SIGSEGV);

    let (all, _) = spans(&rig, Filter::default());
    assert_eq!(path(&all, Call(draw)), "Frame > VkCommandBuffer#4 > outer > Render pass 8×4 > vkCmdDraw");
    assert_eq!(path(&all, Call(dispatch)), "Frame > VkCommandBuffer#5 > other > vkCmdDispatch");
    assert_eq!(path(&all, Call(fill)), "Frame > VkCommandBuffer#4 > vkCmdFillBuffer");
    let span = |id| all.span(id).unwrap();
    assert_eq!(span(Group(outer)).end_ns(), span(Call(pass_end)).end_ns());
    let lanes = [first, outer, second, other].map(|id| all.groups[all.index_of(Group(id)).unwrap()].lane);
    assert_eq!(lanes, [0, 0, 1, 1]);
    let ends = [Call(draw), Call(failed), Call(fatal), Group(first), Group(second)]
        .map(|id| (span(id).class, span(id).outcome));
    let expected = [
        (Class::Record, Outcome::Finished),
        (Class::Create, Outcome::Failed),
        (Class::Record, Outcome::Unfinished),
        (Class::Recording, Outcome::Finished),
        (Class::Recording, Outcome::Unfinished),
    ];
    assert_eq!((ends, &all.unfinished[..]), (expected, &[fatal][..]));

    let (some, _) = spans(&rig, Filter { calls: vec!["vkCmdDispatch".into()], ..Filter::default() });
    assert_eq!((some.call_count(), some.groups.len(), some.span(Call(draw))), (1, 2, None));
    assert_eq!(path(&some, Call(dispatch)), path(&all, Call(dispatch)));
    assert_eq!(some.span(Call(dispatch)).unwrap().start_ns, span(Call(dispatch)).start_ns);
}

#[test]
fn links_join_a_create_to_its_uses_a_recording_to_its_submit_and_a_signal_to_its_wait() {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    let made = forge.buffer(0xb0, 64);
    forge.make("vkCreateFence", json!({}), json!({ "pFence": 0xf0 }));
    forge.make("vkCreateSemaphore", json!({}), json!({ "pSemaphore": 0x50 }));
    let counter = json!({ "pNext": [["VkSemaphoreTypeCreateInfo", { "semaphoreType": 1, "initialValue": 2 }]] });
    forge.make("vkCreateSemaphore", json!({ "pCreateInfo": counter }), json!({ "pSemaphore": 0x51 }));
    let wait_for = |value: u64| json!({ "pWaitInfo": { "pSemaphores": [0x51], "pValues": [value] } });
    let needless = forge.call("vkWaitSemaphores", wait_for(2));
    forge.thread = 2;
    let early = forge.enter("vkWaitSemaphores", wait_for(4));
    forge.thread = 1;
    let signals = [3, 5, 6]
        .map(|value| forge.call("vkSignalSemaphore", json!({ "pSignalInfo": { "semaphore": 0x51, "value": value } })));
    forge.begin(0xc0);
    let recording = command(&mut forge, "vkBeginCommandBuffer", 0xc0);
    let used = forge.call("vkCmdCopyBuffer", json!({ "commandBuffer": 0xc0, "srcBuffer": 0xb0, "dstBuffer": 0xb0 }));
    let batch = json!({ "pCommandBuffers": [0xc0], "pSignalSemaphores": [0x50] });
    let submit = forge.call("vkQueueSubmit", json!({ "queue": QUEUES[0], "pSubmits": [batch], "fence": 0xf0 }));
    let present =
        forge.call("vkQueuePresentKHR", json!({ "queue": QUEUES[1], "pPresentInfo": { "pWaitSemaphores": [0x50] } }));
    let polls = [1, 0].map(|status| forge.returning("vkGetFenceStatus", json!({ "fence": 0xf0 }), status));
    let idle = forge.call("vkDeviceWaitIdle", json!({}));
    let destroyed = forge.call("vkDestroyBuffer", json!({ "buffer": 0xb0 }));
    forge.buffer(0xb0, 64);
    forge.call("vkBindBufferMemory", json!({ "buffer": 0xb0 }));
    forge.exit();

    let all = spans(&rig, Filter::default());
    let signal = |call| sources(&all, call, LinkKind::Signal);
    assert_eq!([signal(needless), signal(polls[0])], [[]; 2]);
    assert_eq!([early, present, polls[1], idle].map(signal), [signals[1], submit, submit, submit].map(|id| [Call(id)]));
    assert_eq!(sources(&all, submit, LinkKind::Submit), [Group(recording)]);
    let from_create: Vec<_> =
        all.1.outgoing(&all.0, Call(made)).map(|link| (link.kind, link.to, link.object)).collect();
    assert_eq!(from_create, [(LinkKind::Destroy, Call(destroyed), 4), (LinkKind::Use, Call(used), 4)]);
    assert_eq!(all.0.parent(&all.0.span(Call(idle)).unwrap()), Some(Frame(2)));

    let later = spans(&rig, Filter { frames: "2".parse().ok(), ..Filter::default() });
    assert_eq!((sources(&later, idle, LinkKind::Signal), later.1.life(4).unwrap().made_by), (vec![], made));
}

#[test]
fn a_real_trace_has_nested_spans_and_links_that_agree_in_both_directions() {
    let rig = Rig::lavapipe();
    rig.capture("", "programs render-on-threads 30").exits(0);
    let (timeline, details) = spans(&rig, Filter::default());
    let all = || timeline.calls().chain((0..timeline.groups.len()).map(|index| timeline.group(index)));
    for span in all() {
        let parent = timeline.span(timeline.parent(&span).unwrap()).unwrap();
        assert!(parent.start_ns <= span.start_ns && (parent.class == Class::Frame || span.end_ns() <= parent.end_ns()));
    }
    let sorted = |mut links: Vec<Link>| {
        links.sort_unstable();
        links
    };
    let incoming = sorted(all().flat_map(|span| details.incoming(&timeline, span.id)).collect());
    assert!(incoming == sorted(all().flat_map(|span| details.outgoing(&timeline, span.id)).collect()));
    assert_eq!(incoming.iter().filter(|link| link.kind == LinkKind::Submit).count(), 1 + 30 * 3);

    let kept = details.calls(&timeline, 0..timeline.call_count());
    let mut count = 0;
    let compare = |call: vktape_format::query::Found| {
        let own = &kept[call.id as usize - 1];
        assert_eq!((own.id, own.thread, own.frame, own.time_ns), (call.id, call.thread, call.frame, call.time_ns));
        assert_eq!((own.arguments(&details.schema), own.outputs(&details.schema)), (call.arguments(), call.outputs()));
        assert_eq!(timeline.span(Call(call.id)).map(|span| span.duration_ns), call.duration_ns());
        count += 1;
    };
    Trace::open(rig.path("trace")).unwrap().calls(&Default::default(), compare).unwrap();
    assert_eq!(count, kept.len());
}
