//! `vktape control`.

use super::{held, replayed};
use serde_json::{Value, json};
use std::os::unix::fs::MetadataExt;
use vktape_tests::{Finished, Rig, Running};

/// A program that runs until it is dropped.
pub struct Captured<'a>(pub &'a Rig, pub Running);

impl<'a> Captured<'a> {
    pub fn start(rig: &'a Rig, flags: &str, program: &str) -> Self {
        let mut running =
            rig.job(&format!("vktape capture --checksums {flags} -o trace -- programs {program}")).start();
        let line = format!("vktape control {} status", running.pid());
        running.wait_until(|| rig.run(&line).status == 0);
        Self(rig, running)
    }

    pub fn tell(&self, words: &str) -> Finished {
        self.0.run(&format!("vktape control {} {words}", self.1.pid()))
    }

    pub fn status(&self) -> Value {
        self.tell("status --json").exits(0).json()
    }

    /// Gives the status once this many more frames have ended.
    pub fn after(&mut self, frames: u64) -> Value {
        let (rig, line) = (self.0, format!("vktape control {} status --json", self.1.pid()));
        let (goal, mut status) = (self.status()["frames"].as_u64().unwrap() + frames, Value::Null);
        self.1.wait_until(|| {
            status = rig.run(&line).json();
            status["frames"].as_u64() >= Some(goal)
        });
        status
    }
}

const ENDLESS: &str = "feedback 4000000000 2000";

#[test]
fn start_mark_save_stop_and_clear() {
    let rig = Rig::lavapipe();
    let mut program = Captured::start(&rig, "--paused", ENDLESS);
    let status = program.after(5);
    assert_eq!((&status["kept"], &status["dropped"]), (&json!([]), &json!([[1, status["frames"]]])));
    assert!(status["calls"].as_u64() > Some(50) && status["keeping"] == false, "{status}");
    program.tell("save early").exits(2).says("nothing to save");
    program.tell("mark lost").exits(2).says("no frames are being kept");

    program.tell("start").exits(0);
    program.after(5);
    program.tell("mark pressed F5").exits(0);
    program.after(5);
    program.tell("save first").exits(0).says("wrote first");
    program.tell("stop").exits(0);
    let stopped = program.after(3)["kept"].take();
    assert_eq!((&program.after(3)["kept"], &stopped[1]), (&stopped, &Value::Null));
    program.tell("status").exits(0).says("capture was paused");
    let first = held(&rig, "first").remove(0);
    assert!(stopped[0][0] == *first.start() && first.clone().count() >= 9, "{first:?} of {stopped}");
    let (report, pictures) = replayed(&rig, "first", "1-", "");
    assert!(report["checked"]["readbacks"].as_u64() >= Some(7) && pictures.keys().copied().eq(first), "{report}");
    rig.run("vktape dump first").exits(0).says("pressed F5");

    program.tell("start").exits(0);
    program.after(5);
    program.tell("save").exits(0).says("trace-frames-");
    program.tell("save -o both").exits(0);
    assert_eq!(held(&rig, "both").len(), 2);
    rig.run("vktape replay both --verify").exits(0);

    let before = program.status()["frames"].as_u64();
    program.tell("clear").exits(0);
    assert!(program.after(5)["kept"][0][0].as_u64() > before);
    program.1.signal(libc::SIGTERM);
    program.1.finish().exits(128 + libc::SIGTERM);
    assert!(matches!(&*held(&rig, "trace"), [only] if Some(*only.start()) > before));
    rig.run("vktape replay trace --verify").exits(0);
}

#[test]
fn a_whole_run_can_be_marked_and_saved_but_not_stopped() {
    let rig = Rig::lavapipe();
    let mut program = Captured::start(&rig, "", ENDLESS);
    assert_eq!(program.after(6)["kept"][0][0], 1);
    program.tell("mark step 3").exits(0);
    program.tell("stop").exits(2).says("keeps the whole run");
    program.tell("save copy").exits(0);
    program.tell("save trace").exits(2).says("name another file");
    rig.run("vktape dump copy").exits(0).says("step 3");
    rig.run("vktape replay copy --verify").exits(0);
}

#[test]
fn only_the_same_user_can_reach_a_capture() {
    let rig = Rig::lavapipe();
    let program = Captured::start(&rig, "--paused", ENDLESS);
    let pid = program.status()["pid"].as_u64().unwrap() as u32;
    let (_, socket) = vktape_format::control::captures().unwrap().into_iter().find(|own| own.0 == pid).unwrap();
    let (folder, own) = (socket.parent().unwrap().metadata().unwrap(), rig.path("").metadata().unwrap());
    assert_eq!((folder.mode() & 0o777, folder.uid()), (0o700, own.uid()));
    rig.run("vktape control 4000000000 status").exits(2).says("is not being captured");
}
