//! Device addresses are the captured ones, or the replay stops.

use crate::faithful::{captures, replays};
use vktape_tests::Rig;

hold!(Rig::both_lavapipes() => split_addresses, addresses_at_binding_offsets, address_used_again);
hold!(Rig::both_lavapipes() => address_of_imported_memory);
hold!(Rig::new_lavapipe() => generated_commands);

fn first_address(rig: &Rig) -> u64 {
    rig.capture("--checksums", "programs split-addresses").exits(0).stdout.trim().parse().unwrap()
}

/// Runs `work` with something mapped at this address in every process, and asserts that its bytes stay.
fn with_occupant(rig: Rig, address: u64, work: impl FnOnce(&Rig)) -> Rig {
    static BYTES: [u8; 1 << 16] = [0xa5; 1 << 16];
    let (file, rig) = (rig.write("occupant", BYTES), rig.fault(&format!("occupy={address}")));
    work(&rig);
    assert!(std::fs::read(file).unwrap() == BYTES, "the occupant has been written to");
    rig
}

#[test]
fn an_address_that_is_occupied_at_replay_is_refused_and_keeps_its_bytes() {
    for mut rig in Rig::both_lavapipes() {
        let address = first_address(&rig);
        let message = format!("device address {address:#x} cannot be had again: something else is mapped there");
        for (occupied, threads) in [(address, 1), (address + 0xffff, 4)] {
            let flags = format!("--headless --verify --threads {threads}");
            rig = with_occupant(rig, occupied, |rig| _ = rig.replay(&flags).0.exits(125).says(&message));
        }
    }
}

#[test]
fn a_capture_goes_around_an_occupied_address() {
    let rig = Rig::lavapipe();
    let usual = first_address(&rig);
    with_occupant(rig, usual, |rig| {
        assert_ne!(first_address(rig), usual);
        replays(rig, "");
    });
}

#[test]
fn a_sparse_buffer_has_no_repeatable_address_on_lavapipe() {
    let Some(rig) = Rig::new_lavapipe() else { return };
    captures(&rig, "address-of-sparse-buffer");
    rig.run("vktape info trace").exits(0).says("a sparse buffer's device address cannot be had again");
    for threads in [1, 4] {
        let finished = rig.replay(&format!("--headless --verify --threads {threads}")).0.exits(125);
        finished.says("vkGetBufferDeviceAddress").says("cannot be had again: this driver gives");
    }
}
