//! `dump` and `info` print what a trace holds, exactly and harmlessly.

use super::forged::{DEVICE, Forge, QUEUES};
use super::{column, packets, report};
use ash::vk::ObjectType;
use serde_json::{Value, json};
use vktape_format::file::packet::Tag;
use vktape_format::memory::WritesBuilder;
use vktape_format::note::{DeviceFault, Gpu, Note};
use vktape_tests::Rig;

#[test]
fn extreme_values_survive_json() {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    forge.call("vkCmdSetBlendConstants", json!({ "blendConstants": ["NaN", "inf", "-inf", "0.1"] }));
    forge.call("vkCmdFillBuffer", json!({ "dstBuffer": 0xbad, "dstOffset": (1u64 << 53) - 1, "size": u64::MAX }));
    forge.call("vkCmdDrawIndexed", json!({ "vertexOffset": -7 }));
    forge.call("vkCreateBuffer", json!({ "pCreateInfo": { "usage": 0x8000_0003u32, "sharingMode": -9 } }));
    forge.name(ObjectType::DEVICE, DEVICE, json!(b"caf\xc3\xa9 \xff</script>"));
    forge.exit();
    let inputs: Vec<_> = packets(&rig, "").into_iter().step_by(2).skip(3).map(|input| input["args"].clone()).collect();
    assert_eq!(inputs[0]["blendConstants"], json!(["NaN", "Infinity", "-Infinity", 0.1]));
    let fill = ["dstBuffer", "dstOffset", "size"].map(|name| inputs[1][name].clone());
    assert_eq!(json!(fill), json!(["VkBuffer(0xbad)", 9_007_199_254_740_991u64, "18446744073709551615"]));
    assert_eq!(inputs[2]["vertexOffset"], -7);
    let usage = "VK_BUFFER_USAGE_TRANSFER_SRC_BIT|VK_BUFFER_USAGE_TRANSFER_DST_BIT|0x80000000";
    assert_eq!(json!([inputs[3]["pCreateInfo"]["usage"], inputs[3]["pCreateInfo"]["sharingMode"]]), json!([usage, -9]));
    assert_eq!(inputs[4]["pNameInfo"]["pObjectName"], "café \\xff</script>");
}

#[test]
fn a_value_larger_than_the_output_buffer_is_whole_in_json_and_cut_in_text() {
    let rig = Rig::null();
    let (mut forge, code) = (Forge::new(&rig), Value::from_iter(0..40_000));
    forge.call("vkCreateShaderModule", json!({ "pCreateInfo": { "pCode": code } }));
    forge.make("vkAllocateMemory", json!({}), json!({ "pMemory": 0x70 }));
    let mut writes = WritesBuilder::default();
    writes.restart(DEVICE, 0x70);
    writes.add(16, &[0xab; 100_000]);
    forge.packet(Tag::MEMORY, writes.payload());
    forge.exit();
    let packets = packets(&rig, "");
    assert_eq!(packets[6]["args"]["pCreateInfo"]["pCode"], code);
    assert_eq!(packets[10]["writes"], json!([{ "offset": 16, "size": 100_000, "data": "ab".repeat(100_000) }]));
    let text = rig.run("vktape dump trace").exits(0).says("14, 15, ... 40000 in all]}, pAllocator");
    text.says("host writes to VkDeviceMemory#4: 100000 bytes in 1 run, within 16..100016\n");
}

#[test]
fn lines_that_are_written_in_batches_stay_in_order_as_the_schema_grows() {
    let (rig, mut expected) = (Rig::null(), Vec::new());
    let mut forge = Forge::new(&rig);
    for round in 0..30_000 {
        let (call, arguments) = match round {
            12_000 => ("vkCreateShaderModule", json!({ "pCreateInfo": { "pCode": Value::from_iter(0..20_000) } })),
            ..20_000 => ("vkCmdDraw", json!({ "firstInstance": round })),
            _ => ("vkCmdDrawIndexed", json!({ "firstInstance": round })),
        };
        let (instance, id) = (arguments["firstInstance"].clone(), forge.call(call, arguments));
        expected.extend([json!([id, call, instance]), json!([id, call, null])]);
        if round % 5000 == 0 {
            forge.writer.watermark().unwrap();
        }
    }
    forge.exit();
    let lines =
        packets(&rig, "").into_iter().skip(6).map(|own| json!([own["id"], own["call"], own["args"]["firstInstance"]]));
    assert!(lines.eq(expected));
}

/// Calls 4 and 5 overlap; call 7 ends the first frame; call 9 makes another buffer with the first one's handle.
pub fn two_frames(rig: &Rig) {
    let mut forge = Forge::new(rig);
    forge.enter("vkCreateBuffer", json!({}));
    forge.thread = 2;
    forge.call("vkQueueWaitIdle", json!({ "queue": QUEUES[0] }));
    forge.thread = 1;
    forge.leave("vkCreateBuffer", 0, json!({ "pBuffer": 0xb0 }));
    forge.call("vkBindBufferMemory", json!({ "buffer": 0xb0 }));
    forge.call("vkQueuePresentKHR", json!({ "queue": QUEUES[0] }));
    forge.call("vkDestroyBuffer", json!({ "buffer": 0xb0 }));
    forge.buffer(0xb0, 64);
    forge.call("vkTrimCommandPoolKHR", json!({}));
    forge.exit();
}

#[test]
fn filters_pick_both_packets_of_a_call_in_trace_order() {
    let rig = Rig::null();
    two_frames(&rig);
    for (flags, ids) in [
        ("--frames 2", json!([8, 8, 9, 9, 10, 10])),
        ("--thread t2", json!([5, 5])),
        ("--call vkQueue*,vkCreateBuffe? --frames 1", json!([4, 5, 5, 4, 7, 7])),
        ("--call vkTrimCommandPool", json!([10, 10])),
        ("--object VkBuffer#4", json!([4, 4, 6, 6, 8, 8])),
        ("--object 5 --thread 2", json!([])),
    ] {
        assert_eq!(column(&packets(&rig, flags).into(), "id"), ids, "{flags}");
    }
    rig.run("vktape dump trace --frames 3").exits(2).says("there is no frame 3; the trace has 1 frame");
}

#[test]
fn text_splits_a_call_that_another_overlaps() {
    let rig = Rig::null();
    two_frames(&rig);
    let expected = "\
--- frame 1
      4 t1 vkCreateBuffer(device: VkDevice#1, pCreateInfo: null, pAllocator: 0x0, pBuffer: null) ...
      5 t2 vkQueueWaitIdle(queue: VkQueue#2) -> VK_SUCCESS
      4 t1 ... vkCreateBuffer -> VK_SUCCESS, pBuffer: VkBuffer#4
";
    assert_eq!(rig.run("vktape dump trace --frames 1 --call *Idle,*eBuffer").exits(0).stdout, expected);
}

#[test]
fn a_dump_ends_quietly_when_its_reader_leaves_and_loudly_when_the_disk_is_full() {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    (0..20_000).for_each(|_| _ = forge.call("vkCmdDraw", json!({})));
    forge.exit();
    let piped = rig.job("bash -o pipefail -c").arg("vktape dump trace | head -1").run().exits(0);
    assert_eq!((&*piped.stdout, &*piped.stderr), ("--- frame 1\n", ""));
    rig.job("sh -c").arg("vktape dump trace >/dev/full").run().exits(2).says("cannot write the output: No space");
}

#[test]
fn info_says_what_the_trace_lacks() {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    forge.note(Note::HiddenExtension { name: "VK_X_odd".into(), reason: "too odd".into() });
    forge.note(Note::UnknownStruct { s_type: 1_000_999_000 });
    forge.note(Note::UnknownCommand { name: "vkOdd".into() });
    forge.note(Note::Inexact { reason: "a shared page".into() });
    forge.exit();
    let info = rig.run("vktape info trace --json").exits(0).json();
    let members = ["calls", "threads", "frames", "complete", "unknown_structs", "unknown_commands", "inexact"];
    let expected = json!([3, 1, 0, true, [1_000_999_000], ["vkOdd"], ["a shared page"]]);
    assert_eq!(json!(members.map(|member| &info[member])), expected);
    assert_eq!(info["hidden_extensions"], json!([{ "name": "VK_X_odd", "reason": "too odd" }]));
    rig.run("vktape info trace").says("VK_X_odd: too odd").says("sType 1000999000").says("vkOdd").says("a shared page");
}

#[test]
fn no_name_puts_a_control_character_on_the_terminal() {
    const NAME: &str = "evil\x1b[2J\x07\r\n\u{9b}\u{202e}\x7fname";
    let (rig, text) = (Rig::null(), || NAME.to_owned());
    let mut forge = Forge::of_program(&rig, NAME);
    forge.note(Note::Thread { tid: 1, name: text() });
    forge.note(Note::Gpu(Gpu { handle: 1, name: text(), driver: text(), vendor_id: 0, device_id: 0, api_version: 0 }));
    forge.note(Note::GpuUsed { handle: 1 });
    forge.note(Note::HiddenExtension { name: text(), reason: text() });
    forge.note(Note::UnknownCommand { name: text() });
    forge.note(Note::Inexact { reason: text() });
    forge.name(ObjectType::QUEUE, QUEUES[0], NAME.into());
    forge.begin(0xc0);
    forge.call("vkCmdBeginDebugUtilsLabelEXT", json!({ "commandBuffer": 0xc0, "pLabelInfo": { "pLabelName": NAME } }));
    forge.call("vkCmdDispatch", json!({ "commandBuffer": 0xc0 }));
    forge.returning("vkQueueSubmit", json!({ "queue": QUEUES[0], "pSubmits": [{ "pCommandBuffers": [0xc0] }] }), -4);
    forge.note(Note::DeviceLost {
        device: DEVICE,
        fault: Some(DeviceFault { description: text(), ..Default::default() }),
    });
    forge.exit();
    for line in ["info", "info --json", "dump", "dump --format jsonl", "crash", "crash --json"] {
        let output = rig.run(&format!("vktape {line} trace")).exits(0).says("evil").stdout;
        assert_eq!(output.chars().find(|&c| c != '\n' && (c.is_control() || c == '\u{202e}')), None, "{line}");
        assert!(output.lines().all(|line| line.matches("evil").count() == line.matches("[2J").count()), "{line}");
        assert!(!output.contains("\\r\n"), "{line} lets a name start a line");
    }
    assert_eq!(report(&rig)["device_lost"]["description"], NAME);
    let missing = rig.job("vktape info").arg(NAME).run().exits(2).stderr;
    assert_eq!(missing.trim_end().chars().find(|c| c.is_control()), None);
}
