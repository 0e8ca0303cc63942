//! Capture and replay under a headless Weston.

use vktape_tests::{Picture, Rig, Running};

const SOCKET: &str = "weston";

fn weston(rig: &Rig) -> Running {
    let flags = "--backend=headless-backend.so --use-pixman --no-config --debug --idle-time=0 --width=700 --height=700";
    let job = rig.job(&format!("weston {flags} --socket={SOCKET}"));
    let mut server = job.env("LD_LIBRARY_PATH", "").env("XDG_DATA_DIRS", "/usr/share").start();
    server.wait_until(|| rig.path(SOCKET).exists());
    server
}

/// What the compositor shows.
fn screen(rig: &Rig) -> Picture {
    let job = rig.job("sh -c").arg("weston-screenshooter && mv wayland-screenshot*.png screen.png");
    job.env("LD_LIBRARY_PATH", "").run().exits(0);
    Picture::of_png(&rig.path("screen.png"))
}

/// Whether the screen has the picture's middle row, wherever its window is.
fn shows(screen: &Picture, picture: &Picture) -> bool {
    let rows: Vec<_> = picture.pixels.chunks(3 * picture.width).collect();
    let middle = rows[rows.len() / 2];
    assert!(middle.chunks(3).any(|pixel| pixel != &middle[..3]));
    screen.pixels.windows(middle.len()).any(|stretch| stretch == middle)
}

#[test]
fn vkcube_is_captured_and_its_replay_appears_on_the_screen() {
    let rig = Rig::lavapipe();
    let (_server, rig) = (weston(&rig), rig.env("WAYLAND_DISPLAY", SOCKET));
    let has_own_binary = rig.job("sh -c").arg("command -v vkcube-wayland").run().status == 0;
    let vkcube = if has_own_binary { "vkcube-wayland" } else { "vkcube --wsi wayland" };
    rig.capture("--checksums", &format!("{vkcube} --c 10")).exits(0);
    rig.run("vktape dump trace --call vkCreate*Surface*").says("vkCreateWaylandSurfaceKHR");
    rig.run("vktape doctor").exits(0).says("Wayland");
    let (finished, report) = rig.replay("--verify --validate --threads 2");
    finished.exits(0);
    assert_eq!((&report["checked"]["frames"], &report["validation_errors"]), (&10.into(), &serde_json::json!([])));

    rig.run("vktape replay trace --headless --screenshots 1-10").exits(0);
    let frames: Vec<_> = (1..=10).map(|frame| Picture::of_png(&rig.path(&format!("frame-{frame}.png")))).collect();
    let is_shown = || {
        let screen = screen(&rig);
        frames.iter().any(|frame| shows(&screen, frame))
    };
    rig.job("vktape replay trace --loop 100000").start().wait_until(is_shown);

    // The same trace under X11.
    let rig = rig.env("WAYLAND_DISPLAY", "").display();
    rig.tapped(rig.job("vktape replay trace --verify")).run().exits(0);
    Picture::assert_same_frames(&frames, &Picture::tapped(&rig.path("tap")));
}

#[test]
fn a_driver_that_cannot_present_to_wayland_replays_without_a_window() {
    // conda-forge builds it for X11 alone.
    let Some(rig) = Rig::new_lavapipe().map(Rig::display) else { return };
    rig.capture("--checksums", "vkcube --c 3").exits(0);
    let (_server, rig) = (weston(&rig), rig.env("WAYLAND_DISPLAY", SOCKET));
    rig.run("vktape replay trace --verify").exits(0);
    rig.run("vktape doctor").exits(0).says("unset WAYLAND_DISPLAY");
}
