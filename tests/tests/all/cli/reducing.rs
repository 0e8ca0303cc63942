//! `vktape reduce` and `vktape crash --bundle`.

use super::forged::Forge;
use super::packets;
use serde_json::{Value, json};
use vktape_tests::Rig;

const SEGFAULT: i32 = 128 + libc::SIGSEGV;

/// Reduces `trace` and puts the result in its place. Gives the Inputs that are left.
#[track_caller]
fn reduce(rig: &Rig, test: Option<&str>) -> Vec<Value> {
    let job = rig.job("vktape reduce trace -o small");
    let finished = test.iter().fold(job, |job, test| job.arg("--test").arg(test)).run().exits(0);
    assert!(!finished.stderr.contains("not checked"), "{finished}");
    std::fs::rename(rig.path("small"), rig.path("trace")).unwrap();
    packets(rig, "").into_iter().filter(|packet| packet["packet"] == "input").collect()
}

fn arguments_of(inputs: &[Value], command: &str, name: &str) -> Value {
    inputs.iter().filter(|input| input["call"] == command).map(|input| input["args"][name].clone()).collect()
}

#[test]
fn a_hundred_thousand_calls_reduce_to_the_few_that_crash() {
    let rig = Rig::lavapipe().fault("crash-on-thread:vkCmdFillBuffer,data=4242");
    rig.capture("", "programs haystack").exits(SEGFAULT);
    assert!(rig.run("vktape info trace --json").json()["calls"].as_u64().unwrap() >= 100_000);
    let before = rig.replay("--no-narrow --validate").1;
    let left = reduce(&rig, None);
    assert!(left.len() <= 30, "{} calls are left", left.len());
    assert_eq!(arguments_of(&left, "vkCmdFillBuffer", "data"), json!([4242]));
    let after = rig.replay("--no-narrow --validate").1;
    let failure = |report: &Value| json!([report["signal"], report["backtrace"][0], report["validation_errors"]]);
    assert_eq!((&after["outcome"], failure(&after)), (&json!("crash"), failure(&before)));
}

#[test]
fn a_device_loss_reduces_to_its_dispatch() {
    let rig = Rig::lavapipe().fault("lose-device:vkCmdDispatch,groupCountX=23");
    rig.capture("", "programs dispatches").exits(9);
    let left = reduce(&rig, None);
    assert_eq!(arguments_of(&left, "vkCmdDispatch", "groupCountX"), json!([23]));
    assert_eq!(rig.replay("--no-narrow").1["outcome"], "device-lost");
}

#[test]
fn an_error_reduces_to_the_call_that_returns_it() {
    let rig = Rig::lavapipe();
    rig.capture("", "programs dispatches").exits(0);
    let left = reduce(&rig.fault("fail=-2:vkCreateFence"), None);
    let expected = ["vkCreateInstance", "vkEnumeratePhysicalDevices", "vkCreateDevice", "vkCreateFence"];
    assert_eq!(super::column(&left.into(), "call"), json!(expected));
}

#[test]
fn objects_that_shared_a_handle_stay_apart() {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    for offset in [111, 222, 333] {
        forge.buffer(0xb0, 64);
        forge.call("vkBindBufferMemory", json!({ "buffer": 0xb0, "memoryOffset": offset }));
        forge.call("vkDestroyBuffer", json!({ "buffer": 0xb0 }));
    }
    forge.exit();
    let test = "test $(vktape dump {} | grep -cE 'Offset: (111|333)') = 2";
    rig.job("vktape reduce trace -o small --test").arg(test).run().exits(0);
    let left = rig.run("vktape dump small --call vkBind*,vkDestroy*").stdout;
    assert_eq!((left.matches("VkBuffer#2").count(), left.matches("VkBuffer#3").count()), (2, 1), "{left}");
}

#[test]
fn the_users_test_says_what_failure_is_and_the_result_stays_valid() {
    let rig = Rig::lavapipe();
    rig.capture("", "programs dispatches").exits(0);
    rig.run("vktape reduce trace -o small").exits(2).says("replays without failing");
    rig.run("vktape reduce trace -o small --test true").exits(2).says("tells nothing");
    rig.run("vktape reduce trace -o ./trace").exits(2).says("would replace it");
    assert!(!rig.path("small").exists());
    // The test needs only the dispatch. Validation needs its pipeline too.
    let left = reduce(&rig, Some("vktape dump {} | grep -q 'groupCountX: 32'"));
    assert!(left.len() <= 30, "{} calls are left", left.len());
    assert_eq!(arguments_of(&left, "vkCmdDispatch", "groupCountX"), json!([32]));
    assert_eq!(arguments_of(&left, "vkCmdBindPipeline", "pipeline").as_array().unwrap().len(), 1);
    assert_eq!(rig.replay("--validate").1["validation_errors"], json!([]));
}

#[test]
fn a_bundle_reproduces_the_crash_and_holds_only_the_drivers_variables() {
    let rig = Rig::lavapipe().env("LP_NUM_THREADS", "2").env("VK_API_TOKEN", "hunter2");
    rig.capture("", "programs bind-null-buffer").exits(SEGFAULT);
    rig.run("vktape crash trace --bundle bug.tar.gz").exits(0);
    rig.run("vktape crash trace --bundle bug.tar.gz").exits(2).says("is there already");
    rig.run("tar xf bug.tar.gz --strip-components 1").exits(0);
    let text = rig.run("cat README.txt report.txt report.json crash.vktape").exits(0);
    assert!(!text.stdout.contains("hunter2") && !text.stdout.contains(rig.path("").to_str().unwrap()), "{text}");
    let text =
        text.says("LP_NUM_THREADS=2").says("llvmpipe").says("libvulkan_lvp.so+0x").says("VUID-vkBindBufferMemory");
    rig.run(text.stdout.lines().nth(1).unwrap()).exits(3).says("vkBindBufferMemory");
}

#[test]
fn a_bundle_of_a_failure_that_does_not_replay_has_the_whole_trace() {
    let rig = Rig::lavapipe();
    rig.capture("", "programs unreadable-shader").exits(SEGFAULT);
    rig.run("vktape crash trace --bundle bug").exits(0).says("has the whole trace");
    rig.run("cmp trace bug/crash.vktape").exits(0);
}
