//! The command line: the launcher, the printers, the crash report and the reducer.

mod bad_files;
mod compressing;
mod exploring;
mod exporting;
mod forged;
mod indexed;
mod launcher;
mod notes;
mod printing;
mod querying;
mod reducing;
mod report;
mod report_live;
mod spans;

use serde_json::Value;
use vktape_tests::Rig;

/// The lines of `vktape dump trace --format jsonl` with these flags.
#[track_caller]
fn packets(rig: &Rig, flags: &str) -> Vec<Value> {
    let dump = rig.run(&format!("vktape dump trace --format jsonl {flags}")).exits(0);
    dump.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn report(rig: &Rig) -> Value {
    rig.run("vktape crash trace --json").exits(0).json()
}

/// One member of each object in a list.
#[track_caller]
fn column(list: &Value, member: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[member].clone()).collect()
}
