//! `diff` on two drivers, `--pixel` and `replay --dump-call`, with one command among a thousand spoiled.

use super::{DRAW, captured, draws, json_file};
use serde_json::{Value, json};
use vktape_tests::{Picture, Rig};

const BOTH: &str = "vktape diff trace --driver good.json --driver bad.json";
/// The top left pixel of tile 617.
const CORNER: (usize, usize) = (617 % 32 * 4, 617 / 32 * 4);
const BLACK: [u8; 3] = [0; 3];

fn color(tile: usize) -> [u8; 3] {
    [tile as u8, 20 + (tile / 256) as u8, 200]
}

/// The second round's picture once this many tiles are drawn.
fn floor(tiles: usize) -> Vec<[u8; 3]> {
    (0..128 * 128)
        .map(|at| at / 512 * 32 + at % 128 / 4)
        .map(|tile| if tile < tiles { color(tile) } else { BLACK })
        .collect()
}

fn pixels(rig: &Rig, name: &str) -> Vec<[u8; 3]> {
    Picture::of_png(&rig.path(name)).pixels.as_chunks().0.to_vec()
}

struct Dump<'a> {
    rig: &'a Rig,
    folder: String,
    index: Value,
}

impl<'a> Dump<'a> {
    /// Under the validation layer, which must find nothing wrong with how the submit is cut short.
    #[track_caller]
    fn of(rig: &'a Rig, run: &str, driver: &str) -> Self {
        rig.replay(&format!(
            "--dump-call {run} --dump-dir {driver} --driver {driver}.json --validate --quit-after-frame 1"
        ))
        .0
        .exits(0);
        let folder = format!("{driver}/call-{}", run.replace(':', "."));
        let index = json_file(rig, &format!("{folder}/index.json"));
        assert_eq!(index["validation_errors"], json!([]));
        Self { rig, folder, index }
    }

    #[track_caller]
    fn file(&self, role: &str, part: &str, kind: &str) -> String {
        let entry = self.index["resources"].as_array().unwrap().iter().find(|own| own["role"] == role);
        format!("{}/{}", self.folder, entry.expect(role)[part][kind].as_str().expect(part))
    }

    /// Less the header of an image.
    #[track_caller]
    fn words(&self, role: &str, part: &str) -> Vec<u32> {
        let bytes = std::fs::read(self.rig.path(&self.file(role, part, "data"))).unwrap();
        let data = if bytes.starts_with(b"\x93NUMPY") { &bytes[128..] } else { &bytes };
        data.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    #[track_caller]
    fn pixels(&self, role: &str, part: &str) -> Vec<[u8; 3]> {
        pixels(self.rig, &self.file(role, part, "preview"))
    }
}

/// `diff` names the execution at this index, and gives its id.
#[track_caller]
fn is_named(rig: &Rig, index: usize) -> String {
    let action = draws(rig).swap_remove(index);
    let run = action["run"].as_str().unwrap().to_owned();
    let sentence = format!(
        "The first command that differs is {run}, in submit {} of frame {}:",
        action["submit"], action["frame"]
    );
    rig.run(BOTH).exits(1).says(&sentence).says("A is llvmpipe");
    run
}

/// `roles` are those of the colour, the float and the depth.
#[track_caller]
fn spoiled_draw_is_found(rig: Rig, program: &str, roles: [&str; 3]) {
    let rig = captured(rig, program, &format!("spoil:{DRAW}"));
    let run = is_named(&rig, 1617);
    let (good, bad) = (Dump::of(&rig, &run, "good"), Dump::of(&rig, &run, "bad"));
    assert!(good.pixels(roles[0], "before") == floor(617) && good.pixels(roles[0], "after") == floor(618));
    assert!(bad.pixels(roles[0], "before") == floor(617));
    let (after, corner) = (bad.pixels(roles[0], "after"), CORNER.1 * 128 + CORNER.0);
    assert_eq!((after[corner], after[corner + 3 * 128 + 3]), (color(617), BLACK));

    let wrong: Vec<_> = after.iter().zip(floor(618)).map(|(own, right)| *own != right).collect();
    let stem = bad.file(roles[0], "after", "preview").rsplit('/').next().unwrap().replace(".png", "");
    let marks = pixels(&rig, &format!("vktape-diff/call-{run}-{stem}-difference.png"));
    assert!(marks.iter().map(|own| *own == [255, 0, 0]).eq(wrong));

    let at_corner = |role, part| f32::from_bits(bad.words(role, part)[corner]);
    assert_eq!([at_corner(roles[1], "before"), at_corner(roles[1], "after")], [-1.0, 617.125]);
    assert_eq!([at_corner(roles[2], "before"), at_corner(roles[2], "after")], [1.0, 618.0 / 1024.0]);
}

#[test]
fn a_spoiled_draw_is_found() {
    Rig::both_lavapipes().for_each(|rig| spoiled_draw_is_found(rig, "tiles", ["color0", "color1", "depth"]));
}

#[test]
fn a_spoiled_draw_is_found_in_a_secondary_command_buffer() {
    spoiled_draw_is_found(Rig::lavapipe(), "tiles-in-secondaries", ["attachment0", "attachment1", "attachment2"]);
}

#[test]
fn a_spoiled_draw_is_found_in_the_middle_of_a_multisampled_pass() {
    let rig = captured(Rig::lavapipe(), "tiles-multisampled", &format!("spoil:{DRAW}"));
    let run = is_named(&rig, 1617);
    let (good, bad) = (Dump::of(&rig, &run, "good"), Dump::of(&rig, &run, "bad"));
    for role in ["attachment0", "attachment3"] {
        assert!(bad.pixels(role, "before") == floor(617) && good.pixels(role, "after") == floor(618));
    }
    // The edge of the triangle that is left runs through this pixel, and leaves it two of its samples.
    let (numbers, at) = (bad.words("attachment1", "after"), (CORNER.1 + 3) * 128 + CORNER.0);
    let mut samples = [0, 1, 2, 3].map(|sample| f32::from_bits(numbers[4 * (sample * 128 * 128 + at)]));
    samples.sort_by(f32::total_cmp);
    assert_eq!(samples, [-1.0, -1.0, 617.125, 617.125]);
    assert_eq!(bad.pixels("attachment3", "after")[at + 3], BLACK);
}

#[test]
fn a_spoiled_dispatch_is_found_in_a_frame_before_the_one_that_shows_it() {
    let orders = "spoil:vkCmdDispatch,groupCountX=9,groupCountY=2,groupCountZ=7";
    let rig = captured(Rig::lavapipe(), "thousand-dispatches", orders);
    let run = is_named(&rig, 617);
    let mix = |word: u32| (word + 617).wrapping_mul(0x9e37_79b1);
    let result =
        |groups: u32| Vec::from_iter((0..768).map(|at| if at < 64 * groups { mix(at) ^ mix(at) >> 15 } else { 0 }));
    for (driver, groups) in [("good", 9), ("bad", 4)] {
        let dump = Dump::of(&rig, &run, driver);
        assert_eq!(
            [dump.words("set0-binding1", "before"), dump.words("set0-binding1", "after")],
            [result(0), result(groups)]
        );
    }
    rig.run(&format!("{BOTH} --frames 1")).exits(1).says("The trace has no pictures").says("320 of 768 words");
}

#[test]
fn a_fault_that_goes_away_when_the_pass_is_split_is_found_too() {
    is_named(&captured(Rig::lavapipe(), "tiles-in-secondaries", &format!("spoil-unless-first:{DRAW}")), 1617);
}

#[test]
fn drivers_that_agree_or_fail_are_told_apart_from_those_that_differ() {
    let rig = captured(Rig::lavapipe(), "tiles", &format!("spoil:{DRAW}"));
    rig.run(&format!("{BOTH} --frames 5-")).exits(0).says("The drivers agree on 2 pictures");
    rig.run(&format!("{BOTH} --tolerance 200")).exits(0).says("agree on 4 pictures");
    rig.run(&format!("{BOTH} --outliers 16 --commands")).exits(0).says("No command leaves a difference");
    rig.run(&format!("{BOTH} --frames 99")).exits(2).says("there is no frame 99");
    rig.faulty_driver("bad.json", &format!("crash:{DRAW}"));
    rig.run(BOTH).exits(3).says("on B: call").says("SIGSEGV");
}

#[test]
fn a_dump_has_what_is_bound_and_leaves_the_frames_as_they_were() {
    let rig = captured(Rig::lavapipe(), "tiles", "");
    let again = draws(&rig).swap_remove(3617);
    let run = again["run"].as_str().unwrap();
    let dump = Dump::of(&rig, run, "good");
    assert_eq!((&dump.index["submit"], &dump.index["command"]["labels"]), (&again["submit"], &json!(["floor"])));
    assert_eq!(dump.words("push-constants", "bound"), [617 + 256 * 30]);
    assert_eq!(dump.words("set0-binding0", "bound"), [0xffc8_0000]);
    assert_eq!(dump.words("indices", "bound")[..6], [0, 1, 2, 2, 1, 3]);
    assert_eq!(dump.words("vertices0", "bound")[..4], [0, 0, 1f32.to_bits(), 0]);
    assert!(dump.words("set0-binding1", "bound") == [u32::MAX; 128 * 128]);
    assert!(dump.file("set0-binding1", "bound", "preview").ends_with("-white-paint.png"));
    let depth = dump.pixels("depth", "after");
    assert_eq!((depth[0], depth[128 * 128 - 1]), (BLACK, [255; 3]));

    let early = draws(&rig).swap_remove(617)["run"].take();
    rig.replay("--screenshots 3-6 --screenshot-dir plain").0.exits(0);
    rig.replay(&format!(
        "--screenshots 3-6 --screenshot-dir dumped --verify --dump-call {},{run}",
        early.as_str().unwrap()
    ))
    .0
    .exits(0);
    let frames = |folder| Vec::from_iter((3..=6).map(|frame| pixels(&rig, &format!("{folder}/frame-{frame}.png"))));
    assert!(frames("plain") == frames("dumped") && frames("plain")[0] != frames("plain")[1]);
}

#[test]
fn only_an_action_that_runs_can_be_dumped() {
    let rig = Rig::null();
    rig.capture("", "programs tiles").exits(0);
    let id = draws(&rig)[0]["id"].as_u64().unwrap();
    let refusals = [
        ((id - 1).to_string(), "is vkCmdPushConstants, not a draw"),
        (format!("{id}:2"), "there is no execution"),
        (format!("{id},999999"), "there is no call 999999"),
        ("draw".into(), "expected a call id"),
    ];
    for (ids, message) in refusals {
        rig.run(&format!("vktape replay trace --dump-call {ids}")).exits(2).says(message);
    }
    assert!(!rig.path(&format!("call-{id}")).exists());
}

#[test]
fn a_pixel_has_a_history() {
    let rig = captured(Rig::lavapipe(), "tiles-in-secondaries", &format!("spoil:{DRAW}"));
    let all = draws(&rig);
    let lines = |line: &str, status| {
        let listed = rig.run(line).exits(status).stdout;
        let lines = listed.lines().filter(|line| line.contains("attachment0")).map(|line| line.split_whitespace());
        lines.map(|words| words.filter(|word| !word.contains("#")).collect::<Vec<_>>().join(" ")).collect::<Vec<_>>()
    };
    let run = |index: usize| all[index]["run"].as_str().unwrap();
    let history = lines("vktape diff trace --pixel 5,1", 0);
    assert!(
        history.len() == 3 && history[0].contains("vkCmdBeginRenderPass attachment0 225 33 200 255 -> 0 0 0 255"),
        "{history:?}"
    );
    assert_eq!(history[1], format!("{} vkCmdDrawIndexed attachment0 0 0 0 255 -> 1 30 200 255", run(3001)));
    assert_eq!(history[2], format!("{} vkCmdDrawIndexed attachment0 1 30 200 255 -> 225 33 200 255", run(3993)));
    let history = lines(&format!("{BOTH} --pixel {},{}", CORNER.0 + 3, CORNER.1 + 3), 1);
    let values = "0 0 0 255 -> 105 22 200 255 on A, 0 0 0 255 -> 0 0 0 255 on B";
    assert_eq!(history[1..], [format!("! {} vkCmdDrawIndexed attachment0 {values}", run(1617))]);
    rig.run("vktape diff trace --pixel 128,0").exits(2).says("an image with a pixel 128,0");
}
