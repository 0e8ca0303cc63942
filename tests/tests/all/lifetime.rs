//! Processes that fork and start others, and instances and devices that come and go.

use crate::faithful::{holds, replays};
use vktape_tests::Rig;

hold!(Rig::both_lavapipes() =>
    fork_and_exit, instances_in_turn, instances_at_once, several_devices, work_in_exit_handler,
    work_in_thread_destructor, leave_everything_alive,
);

fn traces(rig: &Rig) -> Vec<String> {
    let names = std::fs::read_dir(rig.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("trace")).collect()
}

#[test]
fn a_child_with_an_instance_of_its_own_gets_a_trace_of_its_own() {
    for program in ["fork-with-instance", "start-helper"] {
        for rig in Rig::both_lavapipes() {
            holds(&rig, program);
            let others: Vec<_> = traces(&rig).into_iter().filter(|name| name != "trace").collect();
            assert_eq!(others.len(), 1, "{others:?}");
            rig.run(&format!("vktape replay {}", others[0])).exits(0);
        }
    }
}

#[test]
fn two_runs_at_once_with_one_file_name_keep_both_traces() {
    let rig = Rig::lavapipe().env("VKTAPE_CAPTURE", "1").env("VKTAPE_FILE", "trace").env("VKTAPE_CHECKSUMS", "1");
    rig.run("vktape install").exits(0);
    for run in [(); 2].map(|()| rig.job("programs upload").start()) {
        run.finish().exits(0);
    }
    assert_eq!(traces(&rig).len(), 2);
    traces(&rig).iter().for_each(|name| _ = rig.run(&format!("vktape replay {name} --verify")).exits(0));
}

#[test]
fn naming_the_layer_again_records_each_call_once() {
    for rig in Rig::both_lavapipes() {
        rig.run("vktape install").exits(0);
        let rig = rig.env("VKTAPE_CAPTURE", "1");
        rig.capture("--checksums", "programs name-the-layer").exits(0);
        let dump = rig.run("vktape dump trace --format jsonl --call vkCreateDevice").exits(0);
        assert_eq!(dump.stdout.lines().count(), 2, "{dump}");
        replays(&rig, "--validate");
        assert_eq!(traces(&rig), ["trace"], "a replay must not capture itself");
    }
}
