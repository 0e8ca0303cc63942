//! Members that the specification says are ignored are never read, and the rest of each call still arrives.

use serde_json::Value;
use vktape_tests::Rig;

hold!(Rig::both_lavapipes() => ignored_on_a_real_driver);

/// Each of these commands reaches the null driver as often from the replay as from the program. The driver reads all
/// that it may of each call, so a pointer that was wrongly kept or dropped faults there or in the layer.
#[track_caller]
fn survives(program: &str, commands: &[(&str, usize)]) {
    let rig = Rig::null();
    rig.capture("", &format!("programs {program}")).exits(0);
    let dump = rig.run("vktape dump trace --format jsonl").exits(0).stdout;
    let recorded: Vec<Value> = dump.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (finished, log) = rig.logged(rig.job("vktape replay trace"));
    finished.exits(0);
    let count = |lines: &[Value], key: &str, value: &str, command: &str| {
        lines.iter().filter(|line| line[key] == value && line["call"] == command).count()
    };
    for &(command, replayed) in commands {
        assert!(count(&recorded, "packet", "output", command) >= replayed.max(1), "{command} is not in the trace");
        assert!(count(&log, "event", "leave", command) >= replayed, "{command} was not replayed");
    }
}

#[test]
fn in_descriptors() {
    survives("ignored-in-descriptors", &[("vkUpdateDescriptorSets", 1), ("vkCreateDescriptorUpdateTemplate", 2)]);
}

#[test]
fn in_resources() {
    let commands =
        [("vkCreateDevice", 2), ("vkCreateTensorARM", 1), ("vkCreateFramebuffer", 1), ("vkCreateSemaphore", 1)];
    survives("ignored-in-resources", &commands);
}

#[test]
fn in_pipelines() {
    survives(
        "ignored-in-pipelines",
        &[("vkCreateGraphicsPipelines", 9), ("vkCreateComputePipelines", 2), ("vkCreateShadersEXT", 1)],
    );
}

#[test]
fn in_state_that_is_dynamic() {
    survives("ignored-dynamic-state", &[("vkCreateGraphicsPipelines", 6)]);
}

#[test]
fn in_command_buffers() {
    survives("ignored-in-commands", &[("vkBeginCommandBuffer", 4), ("vkCmdBeginRendering", 1)]);
}

/// Replay has no need to repeat a query.
#[test]
fn in_queries() {
    let commands = [
        "vkGetPhysicalDeviceImageFormatProperties2",
        "vkGetAccelerationStructureBuildSizesKHR",
        "vkGetMicromapBuildSizesEXT",
        "vkGetPipelineIndirectMemoryRequirementsNV",
    ];
    survives("ignored-in-queries", &commands.map(|command| (command, 0)));
}
