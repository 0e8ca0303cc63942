//! What `vktape crash` concludes from a trace.

use super::forged::{DEVICE, Forge, QUEUES};
use super::{column, report};
use ash::vk::{self, ObjectType};
use serde_json::{Value, json};
use vktape_format::note::{Breadcrumb, BreadcrumbMethod, DeviceFault, FaultAddress, Note};
use vktape_tests::Rig;

const COMMANDS: u64 = 0xc0;
const FENCES: [u64; 2] = [0xf0, 0xf1];
const TIMELINE: u64 = 0x50;
const BINARY: u64 = 0x51;
const LOST: i64 = -4;

/// The report on a program that has a command buffer, fences and semaphores, does this, and dies of this signal.
fn after(signal: i32, steps: impl FnOnce(&mut Forge)) -> (Rig, Value) {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    forge.begin(COMMANDS);
    FENCES.iter().for_each(|fence| _ = forge.make("vkCreateFence", json!({}), json!({ "pFence": fence })));
    for (semaphore, kind) in [(TIMELINE, 1), (BINARY, 0)] {
        let info = json!({ "pNext": [["VkSemaphoreTypeCreateInfo", { "semaphoreType": kind }]] });
        forge.make("vkCreateSemaphore", json!({ "pCreateInfo": info }), json!({ "pSemaphore": semaphore }));
    }
    steps(&mut forge);
    forge.die(signal);
    let report = report(&rig);
    (rig, report)
}

fn submit(forge: &mut Forge, queue: usize, mut batch: Value, fence: u64) -> u64 {
    batch["pCommandBuffers"] = json!([COMMANDS]);
    forge.call("vkQueueSubmit", json!({ "queue": QUEUES[queue], "pSubmits": [batch], "fence": fence }))
}

#[test]
fn a_submit_is_in_flight_until_the_program_has_seen_it_finish() {
    let counter = |value: u64| (json!({ "semaphore": TIMELINE }), json!({ "pValue": value }));
    let fences = |fences: &[u64], all: u32| (json!({ "pFences": fences, "waitAll": all }), json!({}));
    let plain = |arguments: Value| (arguments, json!({}));
    let value = plain(json!({ "pWaitInfo": { "pSemaphores": [TIMELINE], "pValues": [7] } }));
    for (command, (arguments, outputs), result, left) in [
        ("vkWaitForFences", fences(&FENCES[..1], 0), 0, "bcd"),
        ("vkWaitForFences", fences(&FENCES[..1], 0), vk::Result::TIMEOUT.as_raw(), "abcd"),
        ("vkWaitForFences", fences(&FENCES, 0), 0, "abcd"),
        // The other queue's submit waited for the third.
        ("vkGetFenceStatus", plain(json!({ "fence": FENCES[1] })), 0, ""),
        ("vkGetSemaphoreCounterValue", counter(6), 0, "abcd"),
        ("vkGetSemaphoreCounterValue", counter(9), 0, "cd"),
        ("vkWaitSemaphores", value, 0, "cd"),
        ("vkQueueWaitIdle", plain(json!({ "queue": QUEUES[0] })), 0, "d"),
        ("vkDeviceWaitIdle", plain(json!({})), 0, ""),
    ] {
        let mut ids = Vec::new();
        let (_, report) = after(libc::SIGSEGV, |forge| {
            let values = json!([["VkTimelineSemaphoreSubmitInfo", { "pSignalSemaphoreValues": [7] }]]);
            ids = vec![
                submit(forge, 0, json!({}), FENCES[0]),
                submit(forge, 0, json!({ "pSignalSemaphores": [TIMELINE], "pNext": values }), 0),
                submit(forge, 0, json!({ "pSignalSemaphores": [BINARY] }), 0),
                submit(forge, 1, json!({ "pWaitSemaphores": [BINARY] }), FENCES[1]),
            ];
            forge.returning("vkQueueSubmit", json!({ "queue": QUEUES[0] }), -1);
            forge.enter(command, arguments.clone());
            forge.leave(command, result.into(), outputs);
        });
        let expected: Value = left.bytes().map(|letter| ids[usize::from(letter - b'a')]).collect();
        assert_eq!(column(&report["in_flight"], "id"), expected, "{command} {arguments}");
    }
}

#[test]
fn a_call_is_blamed_only_as_far_as_the_evidence_goes() {
    for (signal, has_work, unfinished, cause, suspects) in [
        (libc::SIGSEGV, false, &["vkCreateBuffer"][..], "in-call", 1),
        (libc::SIGSEGV, false, &["vkWaitForFences", "vkCreateBuffer"], "in-call", 1),
        (libc::SIGSEGV, true, &["vkCreateBuffer"], "call-or-driver-thread", 1),
        (libc::SIGSEGV, true, &["vkWaitForFences"], "driver-thread", 0),
        (libc::SIGABRT, true, &[], "driver-thread", 0),
        (libc::SIGSEGV, false, &[], "outside-vulkan", 0),
        (libc::SIGKILL, false, &["vkCreateBuffer"], "interrupted", 0),
    ] {
        let (_, report) = after(signal, |forge| {
            has_work.then(|| submit(forge, 0, json!({}), 0));
            for command in unfinished {
                forge.thread += 1;
                forge.enter(command, json!({}));
            }
        });
        assert_eq!(column(&report["unfinished"], "call"), json!(unfinished));
        let found = (report["cause"]["kind"].as_str().unwrap(), report["cause"]["suspects"].as_array().unwrap().len());
        assert_eq!(found, (cause, suspects), "{unfinished:?}");
    }
}

#[test]
fn a_handle_that_names_nothing_is_traced_to_its_last_object() {
    let mut ids = [0; 2];
    let (rig, report) = after(libc::SIGSEGV, |forge| {
        for name in ["first", "second"] {
            ids[0] = forge.buffer(0xb0, 64);
            forge.name(ObjectType::BUFFER, 0xb0, name.into());
            ids[1] = forge.call("vkDestroyBuffer", json!({ "buffer": 0xb0 }));
        }
        forge.enter("vkBindBufferMemory", json!({ "buffer": 0xb0 }));
    });
    let stale = &report["objects"][1];
    let found = json!([stale["name"], stale["made_by"]["id"], stale["destroyed_by"]["id"], stale["stale_handle"]]);
    assert_eq!(found, json!(["second", ids[0], ids[1], "0xb0"]));
    rig.run("vktape crash trace").says("its handle 0xb0 was used afterwards");
}

#[test]
fn an_object_destroyed_under_work_in_flight_is_named() {
    let (_, report) = after(libc::SIGSEGV, |forge| {
        for (buffer, name) in [(0xb0, "used"), (0xb1, "unused")] {
            forge.buffer(buffer, 64);
            forge.name(ObjectType::BUFFER, buffer, name.into());
        }
        forge.call("vkCmdFillBuffer", json!({ "commandBuffer": COMMANDS, "dstBuffer": 0xb0 }));
        submit(forge, 0, json!({}), 0);
        [0xb0, 0xb1].iter().for_each(|buffer| _ = forge.call("vkDestroyBuffer", json!({ "buffer": buffer })));
    });
    let objects = report["objects"].as_array().unwrap().iter();
    let destroyed: Value = objects.filter(|object| object["destroyed_in_flight"] == true).cloned().collect();
    assert_eq!(column(&destroyed, "name"), json!(["used"]));
}

#[test]
fn fault_addresses_are_matched_to_buffers() {
    let (rig, report) = after(libc::SIGABRT, |forge| {
        for (buffer, address, name) in [(0xb0, 0x10000, "asked"), (0xb1, 0x20000, "freed"), (0xb2, 0, "noted")] {
            forge.buffer(buffer, 0x100);
            forge.name(ObjectType::BUFFER, buffer, name.into());
            forge.returning("vkGetBufferDeviceAddress", json!({ "pInfo": { "buffer": buffer } }), address);
        }
        forge.call("vkDestroyBuffer", json!({ "buffer": 0xb1 }));
        forge.returning("vkDeviceWaitIdle", json!({}), LOST);
        forge.note(Note::BufferAddress { device: DEVICE, buffer: 0xb2, address: 0x30800 });
        let faults = [(0x10040, 1), (0x10108, 4), (0x20000, 1), (0x30000, 0x1000), (0x40, 1)];
        let addresses = faults.map(|(address, precision)| FaultAddress { kind: 1, address, precision }).into();
        forge.note(Note::DeviceLost { device: DEVICE, fault: Some(DeviceFault { addresses, ..Default::default() }) });
    });
    let buffers = column(&report["device_lost"]["addresses"], "buffers");
    let first: Value = buffers.as_array().unwrap().iter().map(|buffers| buffers[0].clone()).collect();
    assert_eq!(column(&first, "name"), json!(["asked", "asked", "freed", "noted", null]));
    assert_eq!(column(&first, "offset"), json!([0x40, 0x108, 0, 0, null]));
    rig.run("vktape crash trace")
        .says("read invalid")
        .says("8 bytes past the end of")
        .says("of the destroyed VkBuffer#");
}

#[test]
fn breadcrumbs_name_the_actions_of_the_submitted_recording() {
    let on = |mut arguments: Value| {
        arguments["commandBuffer"] = COMMANDS.into();
        arguments
    };
    let (rig, report) = after(libc::SIGABRT, |forge| {
        forge.make("vkCreateShaderModule", json!({}), json!({ "pShaderModule": 0x30 }));
        forge.name(ObjectType::SHADER_MODULE, 0x30, "sky.frag".into());
        let library = json!({ "pStages": [{ "stage": 16, "module": 0x30, "pName": "shade" }] });
        let linked = json!({ "pNext": [["VkPipelineLibraryCreateInfoKHR", { "pLibraries": [0x40] }]] });
        for (info, pipeline) in [(library, 0x40), (linked, 0x41)] {
            forge.make(
                "vkCreateGraphicsPipelines",
                json!({ "pCreateInfos": [info] }),
                json!({ "pPipelines": [pipeline] }),
            );
        }
        forge.call("vkDestroyShaderModule", json!({ "shaderModule": 0x30 }));
        forge.name(ObjectType::PIPELINE, 0x41, "sky".into());
        for recording in [10, 20, 30] {
            forge.call("vkBeginCommandBuffer", on(json!({})));
            forge.call("vkCmdBindPipeline", on(json!({ "pipeline": 0x41 })));
            forge.call("vkCmdBeginDebugUtilsLabelEXT", on(json!({ "pLabelInfo": { "pLabelName": "frame" } })));
            forge.call("vkCmdDispatch", on(json!({ "groupCountX": recording + 1 })));
            forge.call("vkCmdBeginDebugUtilsLabelEXT", on(json!({ "pLabelInfo": { "pLabelName": "sky" } })));
            forge.call("vkCmdDraw", on(json!({ "vertexCount": recording + 2 })));
            if recording == 20 {
                submit(forge, 0, json!({}), 0);
                forge.returning("vkDeviceWaitIdle", json!({}), LOST);
                let unfinished = vec![Breadcrumb { command_buffer: COMMANDS, started: 2, finished: 1 }];
                forge.note(Note::Breadcrumbs { device: DEVICE, method: BreadcrumbMethod::Checkpoints, unfinished });
                // After a loss, a wait that succeeds proves nothing.
                forge.call("vkDeviceWaitIdle", json!({}));
            }
        }
    });
    let stall = &report["device_lost"]["breadcrumbs"][0];
    let (finished, running) = (&stall["last_finished"], &stall["first_unfinished"]);
    assert_eq!(
        json!([finished["args"]["groupCountX"], finished["labels"], finished["pipeline"]]),
        json!([21, ["frame"], null])
    );
    let found = json!([running["args"]["vertexCount"], running["labels"], running["pipeline"]["name"]]);
    assert_eq!(found, json!([22, ["frame", "sky"], "sky"]));
    assert_eq!(report["in_flight"][0]["command_buffers"][0]["actions"], 2);
    let text = rig.run("vktape crash trace").says(&format!("It was running call {} vkCmdDraw.", running["id"]));
    text.says("fragment shader: \"shade\" of VkShaderModule#9 \"sky.frag\"");
}

#[test]
fn what_is_remembered_of_a_long_run_is_bounded() {
    let mut last = 0;
    let (_, report) = after(libc::SIGSEGV, |forge| {
        for thread in 2..1000 {
            forge.thread = thread;
            (0..10).for_each(|_| last = submit(forge, 0, json!({}), 0));
        }
    });
    let (in_flight, recent) = (report["in_flight"].as_array().unwrap(), report["recent"].as_array().unwrap());
    assert_eq!((in_flight.len(), recent.len()), (256, 64 * 8));
    assert_eq!(json!([in_flight[255]["id"], recent[7]["id"], report["older_in_flight"]]), json!([last, last, true]));
}
