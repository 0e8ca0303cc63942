//! What it means for a program of `programs/` to be captured and replayed faithfully.

use vktape_tests::Rig;

/// The program checks itself under capture, and leaves a whole trace.
#[track_caller]
pub fn captures(rig: &Rig, program: &str) {
    rig.capture("--checksums", &format!("programs {}", program.replace('_', "-"))).exits(0);
    let info = rig.run("vktape info trace --json").exits(0).json();
    assert_eq!(info["complete"], true, "{info}");
}

/// Replays give the program's own picture, on four threads with every checksum right, and on one with `flags`.
#[track_caller]
pub fn replays(rig: &Rig, flags: &str) {
    let checked = &rig.replays_picture("--headless --threads 4 --verify")["checked"];
    assert!(checked["readbacks"].as_u64() > Some(0) || checked["frames"].as_u64() > Some(0), "{checked}");
    let report = rig.replays_picture(&format!("--headless --threads 1 {flags}"));
    assert_eq!(report["validation_errors"], serde_json::json!([]));
}

#[track_caller]
pub fn holds(rig: &Rig, program: &str) {
    captures(rig, program);
    replays(rig, "--validate");
}

/// A test for each of these programs, that it [`holds`] in each of the rigs.
macro_rules! hold {
    ($rigs:expr => $($program:ident),+ $(,)?) => {$(
        #[test]
        fn $program() {
            $rigs.into_iter().for_each(|rig| crate::faithful::holds(&rig, stringify!($program)));
        }
    )+};
}
