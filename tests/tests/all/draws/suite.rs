//! `vktape test`.

use super::{DRAW, captured};
use std::collections::BTreeMap;
use std::fs;
use vktape_tests::{Finished, Picture, Rig};

/// The verdict on each trace, by its file's stem.
fn verdicts(finished: &Finished) -> String {
    let verdict = |line: &str| {
        let (word, rest) = line.split_once(".vktape: ")?.0.split_once(' ')?;
        Some((rest.rsplit(['/', ' ']).next()?.to_owned(), word.to_owned()))
    };
    let all: BTreeMap<_, _> = finished.stdout.lines().filter_map(verdict).collect();
    all.iter().map(|(name, word)| format!("{name} {word}")).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn gives(rig: &Rig, flags: &str, status: i32, expected: &str) -> Finished {
    let finished = rig.run(&format!("vktape test {flags}")).exits(status);
    assert_eq!(verdicts(&finished), expected, "{finished}");
    finished
}

/// `traces/tiles.vktape` has pictures, and `traces/more/fill.vktape` has none.
fn collection(orders: &str) -> Rig {
    let rig = captured(Rig::lavapipe(), "tiles", orders);
    fs::create_dir_all(rig.path("traces/more")).unwrap();
    fs::rename(rig.path("trace"), rig.path("traces/tiles.vktape")).unwrap();
    rig.run("vktape capture --checksums -o traces/more/fill.vktape -- programs one-fill").exits(0);
    rig
}

#[test]
fn a_trace_passes_only_once_it_has_references_and_matches_them() {
    let rig = collection(&format!("spoil:{DRAW} fail:vkCmdFillBuffer"));
    gives(&rig, "traces", 1, "fill no-expectation, tiles no-expectation");
    gives(&rig, "traces --update", 0, "fill updated, tiles updated");
    let recorded = fs::read_to_string(rig.path("traces/expectations.toml")).unwrap();
    gives(&rig, "traces --update", 0, "fill pass, tiles pass");
    gives(&rig, "traces/more/fill.vktape traces/more", 0, "fill pass");
    gives(&rig, "traces --driver bad.json", 1, "fill differs, tiles differs").says("frame 4 has another checksum");
    assert!(rig.path("vktape-results/tiles/frame-4.png").exists());
    gives(&rig, "traces/tiles.vktape --driver bad.json --update", 0, "tiles updated");
    let changed = fs::read_to_string(rig.path("traces/expectations.toml")).unwrap();
    assert_eq!(recorded.lines().zip(changed.lines()).filter(|(a, b)| a != b).count(), 1, "{changed}");

    rig.write("traces/expectations.toml", recorded.replace("llvmpipe", "another"));
    fs::remove_file(rig.path("traces/more/fill.vktape")).unwrap();
    gives(&rig, "traces", 1, "fill bad, tiles no-expectation");
    rig.write("traces/expectations.toml", "[[expect]]\r\ntrace = \"*\"\r\ntolerence = 2\r\n");
    gives(&rig, "traces", 2, "").says("expectations.toml, line 3: unknown field `tolerence`");
    gives(&rig, "layers", 2, "").says("no .vktape files");
}

#[test]
fn a_picture_that_differs_is_shown() {
    let rig = collection(&format!("spoil:{DRAW}"));
    let expect = |more: &str| {
        rig.write("traces/expectations.toml", format!("[[expect]]\ntrace = '*'\npictures = 'right'\n{more}"))
    };
    expect("");
    gives(&rig, "traces/tiles.vktape", 1, "tiles no-expectation");
    gives(&rig, "traces/tiles.vktape --update", 0, "tiles updated");
    let line = "traces/tiles.vktape --driver bad.json -o out";
    let finished = gives(&rig, line, 1, "tiles differs").says("by up to 200").says("see out/tiles");
    let marks = Picture::of_png(&rig.path("out/tiles/frame-4-difference.png")).pixels;
    let marked = marks.chunks(3).filter(|pixel| *pixel == [255, 0, 0]).count();
    finished.says(&format!("frame 4 differs: {marked} of 16384 pixels"));
    for (more, status) in
        [("tolerance = 199".into(), 1), (format!("outliers = {}", marked - 1), 1), (format!("outliers = {marked}"), 0)]
    {
        expect(&more);
        gives(&rig, line, status, if status == 0 { "tiles pass" } else { "tiles differs" });
    }
    assert!(!rig.path("out/tiles/frame-4-difference.png").exists());
    fs::remove_file(rig.path("traces/right/tiles/frame-5.png")).unwrap();
    gives(&rig, line, 1, "tiles differs").says("frame 5 has no reference");
}

#[test]
fn expected_crashes_skips_and_shards() {
    let rig = collection("crash:vkCmdFillBuffer");
    let text = "[[expect]]\ntrace = 'more/*'\noutcome = 'crash'\n\
                [[expect]]\ntrace = 'tiles.vktape'\noutcome = 'ok'\n\
                [[expect]]\ntrace = 'tiles.vktape'\ndriver = 'llvmpipe'\nskip = 'slow & <odd>'\n\
                [[expect]]\ntrace = 'more/*'\ndriver = 'radv'\nskip = 'never here'\n";
    rig.write("traces/expectations.toml", text);
    gives(&rig, "traces --driver bad.json", 0, "fill known, tiles skip");
    gives(&rig, "traces --junit out/all.xml", 1, "fill unexpected-pass, tiles skip");
    let script = "import sys, xml.etree.ElementTree as x; r = x.parse('out/all.xml').getroot()[0]; \
                  print(r.get('tests'), r.get('failures'), r[0][0].get('type'), r[1][0].tag, r[1][0].get('message'))";
    assert_eq!(rig.job("python3 -c").arg(script).run().exits(0).stdout, "2 1 unexpected-pass skipped slow & <odd>\n");
    for (shard, status, expected) in
        [("1/3", 1, "fill unexpected-pass"), ("2/3", 0, "tiles skip"), ("3/3", 0, ""), ("0/3", 2, "")]
    {
        gives(&rig, &format!("traces --shard {shard}"), status, expected);
    }
}

/// The third commit's driver cannot run the trace, and the fifth brings the fault.
#[test]
fn git_bisect_finds_the_commit_that_spoiled_a_draw() {
    let rig = collection("");
    gives(&rig, "traces --update", 0, "fill updated, tiles updated");
    rig.run("git init -q driver").exits(0);
    let git =
        |line: &str| rig.run(&format!("git -C driver -c user.name=n -c user.email=n@example.com {line}")).exits(0);
    let spoil = format!("spoil:{DRAW}");
    for (number, orders) in (1..).zip(["", "", "fail=-8:vkCreateDevice", "", &spoil, &spoil]) {
        rig.faulty_driver("driver/icd.json", orders);
        git("add icd.json");
        git(&format!("commit -q --allow-empty -m change-{number}"));
    }
    git("bisect start HEAD HEAD~5");
    let found = git("bisect run vktape test ../traces --driver icd.json -o ../results").says("unsupported");
    assert!(
        found.stdout.split("is the first bad commit").nth(1).is_some_and(|rest| rest.contains("change-5")),
        "{found}"
    );
}

#[test]
fn real_programs_pass_within_a_tolerance_and_fail_each_in_its_own_way() {
    let rig = Rig::lavapipe().display().env("GST_REGISTRY", vktape_tests::built().join("gstreamer-registry"));
    let rig = rig.env("GST_REGISTRY_FORK", "no");
    let capture = |name: &str, line: &str| rig.job(&format!("vktape capture -o traces/{name}.vktape -- {line}"));
    fs::create_dir(rig.path("traces")).unwrap();
    capture("cube", "vkcube --c 4").run().exits(0);
    let mut gears = rig.tapped(capture("gears", "vkd3d-gears")).start();
    gears.wait_until(|| rig.path("tap/5").exists());
    gears.signal(libc::SIGTERM);
    gears.finish();
    let zink = "env MESA_LOADER_DRIVER_OVERRIDE=zink GALLIUM_DRIVER=zink LIBGL_ALWAYS_SOFTWARE=1";
    capture("glmark", &format!("{zink} glmark2 -s 256x192 -b shading:nframes=6")).run().says("glmark2 Score");
    let mpv = "mpv --no-config --ao=null --vo=gpu-next --gpu-api=vulkan --gpu-context=x11vk --gpu-sw=yes --untimed \
               --framedrop=no --frames=4 av://lavfi:testsrc2";
    capture("mpv", mpv).arg(format!("--vulkan-device={}", crate::real_programs::device_name(&rig))).run().exits(0);
    let gst = "gst-launch-1.0 videotestsrc num-buffers=4 pattern=ball ! vulkanupload ! vulkancolorconvert ! vulkansink sync=false";
    capture("gst", gst).run().exits(0);

    let expect = |more: &str| {
        rig.write(
            "traces/expectations.toml",
            format!("[[expect]]\ntrace = '*'\nframes = '1-3'\npictures = 'references'\n{more}"),
        )
    };
    expect("");
    let all = |word: &str| ["cube", "gears", "glmark", "gst", "mpv"].map(|name| format!("{name} {word}")).join(", ");
    gives(&rig, "traces --update", 0, &all("updated"));
    gives(&rig, "traces", 0, &all("pass"));
    if let Some(new) = Rig::new_lavapipe() {
        let line = rig.path("traces").display().to_string();
        new.run(&format!("vktape test {line}")).exits(1).says("differs: ");
        expect("tolerance = 6");
        gives(&new, &line, 0, &all("pass"));
    }
    expect("tolerance = 6\n[[expect]]\ntrace = 'gst.vktape'\ntimeout = 5");
    let rig = rig.fault(
        "spoil:vkCmdDraw,vertexCount=36 crash:vkCmdDrawIndexed,indexCount=1080 hang:vkCmdDrawIndexed,indexCount=6",
    );
    gives(&rig, "traces", 1, "cube differs, gears crash, glmark pass, gst hang, mpv pass");
}
