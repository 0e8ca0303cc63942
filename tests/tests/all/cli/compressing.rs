//! `vktape compress` keeps all that a trace says, and harms no file.

use super::forged::Forge;
use super::{packets, report};
use vktape_tests::Rig;

fn size(rig: &Rig) -> u64 {
    std::fs::metadata(rig.path("trace")).unwrap().len()
}

/// Replaces `trace` with its copy.
fn recompress(rig: &Rig, flags: &str) {
    rig.run(&format!("vktape compress trace -o copy {flags}")).exits(0).says("wrote copy");
    std::fs::rename(rig.path("copy"), rig.path("trace")).unwrap();
}

#[test]
fn a_copy_has_the_same_packets_and_replays() {
    let rig = Rig::lavapipe();
    rig.capture("--checksums", "programs upload").exits(0);
    let dump = || rig.run("vktape dump trace --format jsonl").exits(0).stdout;
    let (before, mut sizes) = (dump(), Vec::new());
    for flags in ["--compression none", "--compression lz4 --level 9", "--level 19", ""] {
        recompress(&rig, flags);
        assert!(dump() == before, "{flags}");
        sizes.push(size(&rig));
    }
    assert!(sizes[0] > sizes[1] && sizes[1] > sizes[2] && sizes[2] < sizes[3], "{sizes:?}");
    let info = rig.run("vktape info trace --json").exits(0).json();
    assert_eq!((&info["compression"], &info["complete"]), (&"zstd".into(), &true.into()));
    rig.replays_picture("--verify");
}

#[test]
fn a_copy_of_a_crash_has_its_torn_call_and_its_signal() {
    let rig = Rig::null();
    rig.capture("", "programs unreadable-shader").exits(128 + libc::SIGSEGV);
    let (before, size_before) = ((packets(&rig, ""), report(&rig)), size(&rig));
    assert!(before.0.last().unwrap()["torn"].is_string());
    recompress(&rig, "");
    assert_eq!((packets(&rig, ""), report(&rig)), before);
    assert!(size(&rig) < size_before);
}

#[test]
fn a_refusal_is_one_line_and_changes_no_file() {
    let rig = Rig::null();
    Forge::new(&rig).exit();
    let whole = std::fs::read(rig.path("trace")).unwrap();
    rig.write("cut", &whole[..whole.len() - 1]);
    rig.write("old", "precious");
    rig.write("folder/file", "");
    rig.run("ln trace hard").exits(0);
    rig.run("ln -s trace soft").exits(0);
    let running = vktape_format::Writer::create(&rig.path("running"), &Default::default()).unwrap();
    let listing = || rig.run("ls -lAi --full-time").exits(0).stdout;
    let before = listing();
    for (arguments, words) in [
        ("trace -o trace", "the trace that is to be read"),
        ("trace -o hard", "the trace that is to be read"),
        ("soft -o ./trace", "the trace that is to be read"),
        ("trace -o folder", "not an ordinary file"),
        ("trace -o nowhere/new", "cannot write nowhere/new"),
        ("trace -o running", "still writing"),
        ("running -o old", "still writing"),
        ("cut -o old", "cut: damaged near byte"),
        ("cut -o new", "cut: damaged near byte"),
        ("old -o new", "not a vktape trace"),
        ("trace -o old --level 23", "levels 1 to 22"),
        ("trace -o old --compression none --level 1", "has no levels"),
    ] {
        let finished = rig.run(&format!("vktape compress {arguments}")).exits(2).says(words);
        assert_eq!((finished.stderr.lines().count(), listing()), (1, before.clone()), "{finished}");
    }
    drop(running);
    let limited = "ulimit -f 1; exec vktape compress trace -o old --compression none";
    rig.job("sh -c").arg(limited).run().exits(2).says("cannot write old");
    assert_eq!(listing(), before);

    rig.run("vktape compress trace -o old").exits(0);
    rig.run("vktape dump old").exits(0).says("vkCreateDevice");
    assert_eq!(rig.run("stat -c %a old").stdout, "600\n");
}
