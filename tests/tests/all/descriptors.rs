//! Templates, inline blocks, pushes, mutable types, and pools that run out.

use crate::faithful::{captures, replays};
use vktape_tests::Rig;

hold!(Rig::both_lavapipes() => odd_template, inline_uniform_block, push_template, push_descriptors, run_on_write, many_sets);
hold!(Rig::new_lavapipe() => mutable_descriptors);

#[test]
fn a_pool_runs_out_only_at_replay() {
    let rig = Rig::lavapipe();
    captures(&rig, "many-sets");
    let rig = rig.fault("pool-sets=3");
    replays(&rig, "--validate");
    rig.run("programs many-sets").exits(101).says("ERROR_OUT_OF_POOL_MEMORY");
}
