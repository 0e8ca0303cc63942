//! The report on a lost device names the dispatch and the buffer that the fault layer chose.

use crate::faithful::replays;
use serde_json::{Value, json};
use vktape_tests::Rig;

fn loss(rig: &Rig) -> Value {
    rig.run("vktape crash trace --json").exits(0).json()["device_lost"].take()
}

#[test]
fn breadcrumbs_find_the_first_a_middle_and_the_last_dispatch() {
    for (groups, ran, last_finished) in [(11, 0, None), (22, 1, Some(21)), (35, 4, Some(34))] {
        for rig in Rig::both_lavapipes() {
            let rig = rig.fault(&format!("lose-device:vkCmdDispatch,groupCountX={groups}"));
            assert_eq!(
                rig.capture("--breadcrumbs", "programs dispatches").exits(9).stdout,
                format!("{ran} dispatches ran\n")
            );
            let loss = loss(&rig);
            let found =
                ["last_finished", "first_unfinished"].map(|key| &loss["breadcrumbs"][0][key]["args"]["groupCountX"]);
            assert_eq!(json!(found), json!([last_finished, groups]), "{loss}");
        }
    }
}

#[test]
fn breadcrumbs_find_a_command_in_a_secondary_command_buffer() {
    for (order, command) in [("vkCmdDispatch,nth=1", "vkCmdDispatch"), ("vkCmdDraw", "vkCmdDraw")] {
        let rig = Rig::lavapipe().fault(&format!("lose-device:{order}"));
        rig.capture("--breadcrumbs", "programs secondary-command-buffers").exits(101).says("ERROR_DEVICE_LOST");
        let breadcrumbs = loss(&rig)["breadcrumbs"].to_string();
        assert!(breadcrumbs.contains(&format!("\"{command}\"")), "{breadcrumbs}");
    }
}

#[test]
fn a_fault_address_is_matched_to_its_buffer() {
    for rig in Rig::both_lavapipes() {
        let rig = rig.fault("lose-device:vkCmdDispatch");
        rig.capture("", "programs fault-in-a-buffer").exits(9);
        let addresses = loss(&rig)["addresses"].to_string();
        assert!(addresses.contains("\"second\"") && !addresses.contains("\"first\""), "{addresses}");
    }
}

#[test]
fn breadcrumbs_and_syncing_change_nothing_in_a_healthy_program() {
    for rig in Rig::both_lavapipes() {
        let validated =
            rig.job("vktape capture --breadcrumbs --fsync --checksums -o trace -- programs secondary-command-buffers");
        let finished = validated.env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation").run().exits(0);
        assert_eq!(finished.stdout, "", "the layer's own commands are valid");
        replays(&rig, "--validate");
    }
}
