//! `dump --draws`, and `diff` of two traces.

use super::draws;
use serde_json::json;
use vktape_tests::Rig;

#[test]
fn draws_are_listed_as_they_run_with_what_they_inherit() {
    let rig = Rig::null();
    rig.capture("", "programs tiles-in-secondaries").exits(0);
    let all = draws(&rig);
    let instances: Vec<_> = all.iter().map(|draw| draw["args"]["firstInstance"].as_u64().unwrap()).collect();
    assert!(instances.into_iter().eq((1000..4000).chain(3000..4000)));
    let (draw, again) = (&all[2617], &all[3617]);
    assert_eq!(again["run"], format!("{}:2", draw["id"]));
    assert_eq!(again["frame"].as_u64(), draw["frame"].as_u64().map(|frame| frame + 1));
    assert!(again["submit"].as_u64() > draw["submit"].as_u64() && draw["primary"] != draw["command_buffer"]);
    assert_eq!((&draw["subpass"], &all[2499]["subpass"], &draw["labels"]), (&json!(1), &json!(0), &json!(["floor"])));
    let text = rig.run(&format!("vktape dump trace --draws --frames {}", again["frame"])).exits(0);
    assert_eq!(text.stdout.lines().count(), 1001);
    let line = text.stdout.lines().nth(618).unwrap();
    let parts = [again["run"].as_str().unwrap(), "3617", "subpass 1", "\"tiler\"", "\"floor\""];
    assert!(parts.iter().all(|part| line.contains(part)), "{line}");
}

#[test]
fn two_runs_of_one_program_do_not_differ_and_a_changed_argument_does() {
    let rig = Rig::lavapipe();
    for (name, side) in [("a", 64), ("again", 64), ("b", 96)] {
        rig.run(&format!("vktape capture -o {name} -- programs one-fill {side}")).exits(0);
    }
    rig.run("vktape diff a again").exits(0).says("The traces do not differ");
    let found = rig.run("vktape diff a b").exits(1).says("vkCmdFillBuffer, A: call").says("data: 64 in A, 96 in B");
    assert_eq!(found.stdout.lines().count(), 2, "{found}");
    rig.run("vktape capture -o c -- programs instance-only").exits(0);
    rig.run("vktape diff a c --limit 50").exits(1).says("only in A");
    rig.write("junk", "no trace");
    rig.run("vktape diff a junk").exits(2).says("junk: ");
    rig.run("vktape diff a").exits(2).says("give two traces");
    rig.run("vktape diff a b --pixel 1,1").exits(2);
}
