//! When the trace cannot be written, the layer says so once and the program runs on.

use vktape_tests::{Finished, Rig};

#[track_caller]
fn complains_once(finished: &Finished, reason: &str) {
    let complaints: Vec<_> = finished.stderr.lines().filter(|line| !line.contains("capturing to")).collect();
    assert!(matches!(complaints[..], [line] if line.starts_with("vktape: ") && line.contains(reason)), "{finished}");
}

fn capturing_to(file: &str) -> Rig {
    let rig = Rig::lavapipe();
    rig.run("vktape install").exits(0);
    rig.env("VKTAPE_CAPTURE", "1").env("VKTAPE_FILE", file)
}

/// What was written before the end can be read and replayed, and is not taken for the whole.
#[track_caller]
fn is_readable_but_cut(rig: &Rig) {
    let info = rig.run("vktape info trace --json").json();
    assert!(info["complete"] == false && info["calls"].as_u64() > Some(100), "{info}");
    let (finished, report) = rig.replay("");
    finished.exits(2);
    assert!(report["calls"].as_u64() > Some(100), "{report}");
}

#[test]
fn an_unwritable_path() {
    complains_once(&capturing_to("no/such/folder").run("programs upload").exits(0), "no/such/folder");
    let finished = Rig::lavapipe().run("vktape capture -o no/such/folder -- programs stream");
    finished.says("no/such/folder").says("all done");
}

#[test]
fn a_full_disk() {
    let rig = capturing_to("disk/trace");
    if rig.run("unshare --map-root-user --mount true").status != 0 {
        return vktape_tests::missing("a small disk (a mount namespace)");
    }
    let on_disk_of = |size: &str| {
        let script =
            format!("mkdir -p disk && mount -t tmpfs -o size={size} tmpfs disk && programs stream && cp -r disk/. .");
        complains_once(
            &rig.job("unshare --map-root-user --mount sh -c").arg(script).run().exits(0).says("all done"),
            "",
        );
    };
    on_disk_of("4k");
    on_disk_of("24m");
    rig.run("vktape info trace").says("the disk is full");
    is_readable_but_cut(&rig);
}

/// Going over the limit raises `SIGXFSZ`, which would kill the program.
#[test]
fn a_limit_on_the_size_of_files() {
    let rig = capturing_to("trace");
    complains_once(&rig.run("prlimit --fsize=25000000 programs stream").exits(0).says("all done"), "size limit");
    is_readable_but_cut(&rig);
}

#[test]
fn only_its_owner_can_read_a_trace() {
    use std::os::unix::fs::PermissionsExt;
    let rig = Rig::lavapipe();
    rig.job("sh -c").arg("umask 0; vktape capture -o trace -- programs upload").run().exits(0);
    assert_eq!(std::fs::metadata(rig.path("trace")).unwrap().permissions().mode() & 0o777, 0o600);
}
