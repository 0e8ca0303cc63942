//! Finding what went wrong in a frame, and keeping traces as regression tests.

mod calls;
mod finding;
mod shaders;
mod suite;

use serde_json::Value;
use vktape_tests::Rig;

/// The draw of tile 617 in the second round of the `tiles` programs.
const DRAW: &str = "vkCmdDrawIndexed,firstInstance=2617";

#[track_caller]
fn json_file(rig: &Rig, name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(rig.path(name)).unwrap()).unwrap()
}

/// The lines of `dump --draws` as JSON.
#[track_caller]
fn draws(rig: &Rig) -> Vec<Value> {
    let dump = rig.run("vktape dump trace --draws --format jsonl").exits(0);
    dump.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// With a trace of the program, and the drivers `good.json` and `bad.json`.
#[track_caller]
fn captured(rig: Rig, program: &str, orders: &str) -> Rig {
    rig.capture("--checksums", &format!("programs {program}")).exits(0);
    let rig = rig.fault("");
    rig.faulty_driver("good.json", "");
    rig.faulty_driver("bad.json", orders);
    rig
}
