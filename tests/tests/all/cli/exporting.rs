//! `dump --format perfetto`, as Perfetto's own definitions of its messages read it.

use super::forged::Forge;
use super::notes::with_gaps;
use super::packets;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use vktape_tests::{Rig, repository};

const TO_JSON: &str = "
from google.protobuf.json_format import MessageToJson
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
trace = Trace.FromString(open('out', 'rb').read())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, 'a field is unknown'
print(MessageToJson(trace, indent=None))";

#[derive(Clone, Debug, Default)]
struct Slice {
    name: String,
    time: [Option<u64>; 2],
    /// The names of the slices around it on its track.
    around: Vec<String>,
    arguments: Value,
    flows: Vec<Value>,
}

/// Pairs the begins and the ends of each track in the order of their times, as Perfetto does.
fn slices(rig: &Rig, flags: &str) -> Option<Vec<Slice>> {
    let python = repository().join("target/venv/bin/python");
    if !python.exists() {
        vktape_tests::missing("the Python environment");
        return None;
    }
    rig.job("sh -fc").arg(format!("vktape dump trace --format perfetto {flags} >out")).run().exits(0);
    let trace = rig.job(python.to_str()?).arg("-c").arg(TO_JSON).run().exits(0).json();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut all = list(&trace["packet"]);
    let interned = |table: &str| -> BTreeMap<String, String> {
        let entries = all.iter().flat_map(|packet| list(&packet["internedData"][table]));
        entries.map(|own| (own["iid"].to_string(), own["name"].as_str().unwrap().into())).collect()
    };
    let (names, keys) = (interned("eventNames"), interned("debugAnnotationNames"));
    let tracks = all.iter().filter_map(|packet| packet.get("trackDescriptor"));
    let mut open: BTreeMap<_, Vec<usize>> = tracks.map(|track| (track["uuid"].to_string(), Vec::new())).collect();
    let (time, mut slices) = (|packet: &Value| packet["timestamp"].as_str()?.parse::<u64>().ok(), Vec::<Slice>::new());
    all.sort_by_key(time);
    for (time, event) in all.iter().filter_map(|packet| Some((time(packet), packet.get("trackEvent")?))) {
        let open = open.get_mut(&event["trackUuid"].to_string()).expect("a described track");
        if event["type"] == "TYPE_SLICE_END" {
            let slice = &mut slices[open.pop().expect("a slice to end")];
            slice.time[1] = time;
            slice.flows.extend(list(&event["flowIds"]));
            continue;
        }
        let name = event["name"].as_str().map_or_else(|| names[&event["nameIid"].to_string()].clone(), String::from);
        let annotation = |own: &Value| {
            (keys[&own["nameIid"].to_string()].clone(), own.get("uintValue").unwrap_or(&own["stringValue"]).clone())
        };
        let arguments = list(&event["debugAnnotations"]).iter().map(annotation).collect();
        let around = open.iter().map(|&index| slices[index].name.clone()).collect();
        open.extend((event["type"] == "TYPE_SLICE_BEGIN").then_some(slices.len()));
        slices.push(Slice { name, time: [time, None], around, arguments, flows: list(&event["flowIds"]) });
    }
    Some(slices)
}

fn named<'a>(slices: &'a [Slice], name: &'a str) -> impl DoubleEndedIterator<Item = &'a Slice> {
    slices.iter().filter(move |slice| slice.name == name)
}

#[test]
fn each_call_is_a_slice_with_its_times_and_links_are_flows() {
    let rig = Rig::lavapipe();
    rig.capture("", "programs render-on-threads 4 1").exits(128 + libc::SIGSEGV);
    for flags in ["", "--frames 3-4 --call vkCmdDraw,vkQueue*", "--thread 3", "--object 5"] {
        let Some(slices) = slices(&rig, flags) else { return };
        let mut expected = BTreeMap::<u64, (String, [Option<u64>; 2])>::new();
        for packet in packets(&rig, flags).iter().filter(|packet| packet["call"].is_string()) {
            let call = expected.entry(packet["id"].as_u64().unwrap()).or_default();
            call.0 = packet["call"].as_str().unwrap().into();
            call.1[usize::from(packet["packet"] == "output")] = packet["time_ns"].as_u64();
        }
        let calls = slices.iter().filter(|slice| slice.name.starts_with("vk"));
        let calls =
            calls.map(|own| (own.arguments["id"].as_str().unwrap().parse().unwrap(), (own.name.clone(), own.time)));
        assert!(!expected.is_empty() && calls.collect::<BTreeMap<_, _>>() == expected, "{flags}");
        if !flags.is_empty() {
            continue;
        }
        let joined = |from: &str, to: &str| {
            let shares = |a: &Slice, b: &Slice| a.flows.iter().any(|flow| b.flows.contains(flow));
            named(&slices, to).filter(|to| named(&slices, from).any(|from| shares(from, to))).count()
        };
        assert_eq!([joined("scene 0", "vkQueueSubmit"), joined("vkQueueSubmit", "vkWaitForFences")], [2, 3]);
        assert_eq!(
            joined("vkCreateGraphicsPipelines", "vkCmdBindPipeline"),
            named(&slices, "vkCmdBindPipeline").count()
        );
        assert_eq!(named(&slices, "Opaque").next().unwrap().around, ["scene 0"]);
        let fatal = named(&slices, "vkBindBufferMemory").next_back().unwrap();
        assert_eq!((fatal.time[1], &fatal.arguments["outcome"]), (None, &"unfinished".into()));
        assert!(fatal.arguments["arguments"].as_str().unwrap().ends_with("memoryOffset: 4096"), "{fatal:?}");
    }
    rig.job("bash -o pipefail -c").arg("vktape dump trace --format perfetto | true").run().exits(0);
    rig.run("vktape dump trace --format perfetto --frames 99").exits(2).says("there is no frame 99");
    rig.run("vktape dump trace --format perfetto --draws").exits(2).says("--draws is a list");
}

#[test]
fn marks_gaps_and_odd_names_are_text() {
    let rig = Rig::null();
    with_gaps(&rig, "door\x1b opens");
    let Some(all) = slices(&rig, "") else { return };
    assert_eq!(named(&all, "door\\u{1b} opens").next().unwrap().arguments["frame"], "11");
    assert_eq!(named(&all, "gap from frame 2: capture was paused").count(), 1);
    let frames = all.iter().filter_map(|slice| slice.name.strip_prefix("Frame "));
    assert_eq!(frames.collect::<Vec<_>>(), ["1", "10", "11"]);

    let mut forge = Forge::new(&rig);
    forge.begin(0xc0);
    forge.call(
        "vkCmdBeginDebugUtilsLabelEXT",
        json!({ "commandBuffer": 0xc0, "pLabelInfo": { "pLabelName": b"\xff</script>" } }),
    );
    forge.exit();
    assert_eq!(named(&slices(&rig, "").unwrap(), "\\xff</script>").count(), 1);
}
