//! Programs that nobody wrote for these tests. Their own frames come from the frame tap.
//!
//! `VKTAPE_TEST_FULL=1` replays each on every number of threads, both in a window and headless.

use std::path::Path;
use vktape_tests::{Picture, Rig};

fn screenshots(folder: &Path) -> Vec<Picture> {
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    let pictures = paths.iter().map(|path| Picture::of_png(path)).collect();
    std::fs::remove_dir_all(folder).unwrap();
    pictures
}

/// Replays give the frames that the tap has just seen, pixel for pixel.
#[track_caller]
fn replays_the_tapped_frames(rig: &Rig, least: usize) {
    let own = Picture::tapped(&rig.path("tap"));
    assert!(own.len() >= least && own[0] != own[own.len() - 1], "{own:?}");
    let frames = rig.run("vktape info trace --json").json()["frames"].take();
    let mut ways = vec![(1, true), (2, false), (4, false)];
    if std::env::var_os("VKTAPE_TEST_FULL").is_some() {
        ways.extend([(1, false), (2, true), (4, true)]);
    }
    for (threads, is_windowed) in ways {
        let line =
            format!("vktape replay trace --verify --threads {threads} --screenshots 1-{frames} --screenshot-dir shots");
        if is_windowed {
            rig.tapped(rig.job(&line)).run().exits(0);
            Picture::assert_same_frames(&own, &Picture::tapped(&rig.path("tap")));
        } else {
            rig.job(&line).arg("--headless").run().exits(0);
        }
        Picture::assert_same_frames(&own, &screenshots(&rig.path("shots")));
    }
    println!("{} frames on the screen, {frames} in the trace", own.len());
}

fn tapped_capture(rig: &Rig, line: &str) -> vktape_tests::Job {
    rig.tapped(rig.job(&format!("vktape capture --checksums -o trace -- {line}")))
}

fn rigs() -> impl Iterator<Item = Rig> {
    Rig::both_lavapipes().map(Rig::display)
}

#[test]
fn vkcube() {
    for rig in rigs() {
        tapped_capture(&rig, "vkcube --c 30").run().exits(0);
        replays_the_tapped_frames(&rig, 26);
        assert_eq!(rig.replay("--validate").1["validation_errors"], serde_json::json!([]));
    }
}

#[test]
fn direct3d_12_on_vkd3d() {
    for rig in rigs() {
        let mut gears = tapped_capture(&rig, "vkd3d-gears").start();
        gears.wait_until(|| rig.path("tap/21").exists());
        gears.signal(libc::SIGTERM);
        gears.finish().exits(128 + libc::SIGTERM);
        replays_the_tapped_frames(&rig, 20);
    }
}

#[test]
fn opengl_on_zink() {
    for rig in rigs() {
        let rig = rig
            .env("MESA_LOADER_DRIVER_OVERRIDE", "zink")
            .env("GALLIUM_DRIVER", "zink")
            .env("LIBGL_ALWAYS_SOFTWARE", "1");
        let line = "glmark2 -s 384x288 -b shadow:nframes=5 -b buffer:update-method=map:nframes=5";
        let finished = tapped_capture(&rig, line).run();
        // glmark2 destroys its window while zink's thread may still be presenting to it, and Xlib then exits.
        let has_lost_window = finished.stdout.contains("glmark2 Score") && finished.stderr.contains("X Error");
        finished.exits(has_lost_window.into()).says("zink");
        replays_the_tapped_frames(&rig, 6);
    }
}

/// The program shows the same frames with and without vktape, and so does its replay.
fn shows_its_native_frames(rig: &Rig, line: &str, argument: &str) {
    let distinct_frames = || {
        let mut frames = Picture::tapped(&rig.path("tap"));
        frames.dedup();
        frames
    };
    rig.tapped(rig.job(line).arg(argument)).run().exits(0);
    let native = distinct_frames();
    tapped_capture(rig, line).arg(argument).run().exits(0);
    Picture::assert_same_frames(&native, &distinct_frames());
    replays_the_tapped_frames(rig, 5);
}

/// mpv takes a software device only when it is named.
pub fn device_name(rig: &Rig) -> String {
    let summary = rig.run("vulkaninfo --summary").stdout;
    summary.lines().find_map(|line| line.split_once("deviceName")?.1.split_once("= ")).unwrap().1.into()
}

#[test]
fn mpv() {
    for rig in rigs() {
        let device = device_name(&rig);
        let line = "mpv --no-config --ao=null --vo=gpu-next --gpu-api=vulkan --gpu-context=x11vk --gpu-sw=yes --untimed \
                    --framedrop=no --frames=10 av://lavfi:testsrc2";
        shows_its_native_frames(&rig, line, &format!("--vulkan-device={device}"));
    }
}

#[test]
fn gstreamer() {
    for rig in rigs() {
        let rig =
            rig.env("GST_REGISTRY", vktape_tests::built().join("gstreamer-registry")).env("GST_REGISTRY_FORK", "no");
        let line =
            "gst-launch-1.0 videotestsrc num-buffers=10 pattern=ball ! vulkanupload ! vulkancolorconvert ! vulkansink";
        shows_its_native_frames(&rig, line, "sync=false");
    }
}

/// Debian's ffmpeg does not run on the new driver, with or without vktape.
#[test]
fn ffmpeg() {
    let rig = Rig::lavapipe();
    let line = "ffmpeg -init_hw_device vulkan=vk:0 -filter_hw_device vk -f lavfi -i testsrc2=d=0.4:s=96x64 \
                -vf format=yuv420p,hwupload,gblur_vulkan,hwdownload,format=yuv420p -f md5 -";
    let native = rig.run(line).exits(0).says("MD5=");
    assert_eq!(rig.capture("--checksums", line).exits(0).stdout, native.stdout);
    let (finished, report) = rig.replay("--verify --threads 4");
    finished.exits(0);
    assert!(report["checked"]["readbacks"].as_u64() >= Some(10), "{report}");
}
