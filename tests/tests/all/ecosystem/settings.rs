//! Settings from files and from the program, and `--process`.

use crate::faithful::replays;
use serde_json::{Value, json};
use vktape_tests::Rig;

fn installed(rig: Rig) -> Rig {
    rig.run("vktape install").exits(0);
    rig.env("VKTAPE_CAPTURE", "1")
}

fn traces(rig: &Rig) -> Vec<String> {
    let files = std::fs::read_dir(rig.path("")).unwrap().map(|entry| entry.unwrap().path());
    let traces = files.filter(|path| std::fs::read(path).is_ok_and(|bytes| bytes.starts_with(b"\x89VKTAPE")));
    traces.map(|path| path.file_name().unwrap().to_str().unwrap().to_owned()).collect()
}

#[test]
fn a_settings_file_from_a_windows_editor_is_followed_and_its_errors_are_named() {
    let rig = installed(Rig::lavapipe());
    let lines = [
        "\u{feff}VKTAPE_Capture.File = \"~/trace\"",
        "khronos_validation.checksums = off",
        "  vktape_capture.checksums=On  # for --verify",
        "vktape_capture.compresion = zstd",
        "vktape_capture.frame_end = sometimes",
    ];
    rig.write("vk_layer_settings.txt", lines.join("\r\n"));
    let finished = rig.run("programs upload").exits(0);
    let finished = finished.says("vk_layer_settings.txt:4: vktape_capture.compresion is ignored");
    let finished = finished.says("vk_layer_settings.txt:5: vktape_capture.frame_end=\"sometimes\" is ignored");
    assert_eq!(finished.stderr.lines().count(), 3, "{finished}");
    replays(&rig, "");
}

#[test]
fn the_environment_wins_over_files_and_files_win_over_the_program() {
    let rig = installed(Rig::lavapipe());
    let trace_of = |job: vktape_tests::Job| {
        job.run().exits(0);
        let made = traces(&rig);
        made.iter().for_each(|name| std::fs::remove_file(rig.path(name)).unwrap());
        made
    };
    let (job, write) =
        (|| rig.job("programs give-settings"), |path, name| rig.write(path, format!("vktape_capture.file = {name}")));
    assert_eq!(trace_of(job()), ["by-program"]);
    write(".local/share/vulkan/settings.d/vk_layer_settings.txt", "by-vkconfig");
    assert_eq!(trace_of(job()), ["by-vkconfig"]);
    write("vk_layer_settings.txt", "here");
    assert_eq!(trace_of(job()), ["here"]);
    write("named/vk_layer_settings.txt", "named-file");
    for path in ["named", "named/vk_layer_settings.txt"] {
        assert_eq!(trace_of(job().env("VK_LAYER_SETTINGS_PATH", path)), ["named-file"]);
    }
    assert_eq!(trace_of(job().env("VK_LAYER_SETTINGS_PATH", "named").env("VKTAPE_FILE", "variable")), ["variable"]);
    job().env("VK_LAYER_SETTINGS_PATH", "absent.txt").run().exits(0).says("cannot read absent.txt");
}

#[test]
fn a_program_switches_the_layer_on_and_sets_it_up() {
    for rig in Rig::both_lavapipes() {
        rig.run("vktape install").exits(0);
        rig.run("programs give-settings").exits(0).says("layer setting colour is ignored");
        std::fs::rename(rig.path("by-program"), rig.path("trace")).unwrap();
        let held = rig.run("vktape info trace --json").json()["held_frames"].take();
        assert_eq!(held, json!([{ "first": 1, "last": 2 }, { "first": 4, "last": 4 }]));
        let (finished, report) = rig.replay("--verify");
        finished.exits(0);
        assert_eq!(report["checked"]["has_checksums"], true);
    }
}

/// vkconfig writes a line for each setting of the manifest.
#[test]
fn the_layer_takes_every_value_that_its_manifest_offers() {
    let rig = installed(Rig::null());
    let manifest = std::fs::read(rig.path(".local/share/vulkan/explicit_layer.d/VkLayer_vktape_capture.json")).unwrap();
    let manifest: Value = serde_json::from_slice(&manifest).unwrap();
    let mut lines = String::new();
    for setting in manifest["layer"]["features"]["settings"].as_array().unwrap() {
        let offered = setting["flags"].as_array().into_iter().flatten().map(|flag| &flag["key"]);
        for value in offered.chain([&setting["default"]]) {
            let value = value.as_str().map_or_else(|| value.to_string(), String::from);
            lines += &format!("vktape_capture.{} = {value}\n", setting["key"].as_str().unwrap());
        }
    }
    assert!(lines.contains("vktape_capture.compression = zstd"), "{lines}");
    rig.write("vk_layer_settings.txt", lines);
    assert_eq!(rig.run("programs instance-only").exits(0).stderr.lines().count(), 1);
    let info = rig.run("vktape info programs.vktape --json").json();
    assert_eq!((&info["complete"], &info["dropped"]), (&json!(true), &json!([])));
}

#[test]
fn only_the_named_process_is_captured() {
    let rig = Rig::lavapipe();
    let run = |name: &str| {
        let script = r"programs instance-only; (exec -a 'Z:\Games\My Game.exe' programs upload); vulkaninfo --summary";
        rig.job("vktape capture --checksums -o trace --process").arg(name).arg("bash").arg("-c").arg(script).run()
    };
    run("game").exits(2).says("Vulkan was used by My Game.exe, programs, vulkaninfo");
    assert_eq!(traces(&rig), [""; 0]);
    run("my game.EXE").exits(0);
    assert_eq!(traces(&rig), ["trace"]);
    replays(&rig, "");
}
