//! Shader group handles. On lavapipe they count the groups made so far, so only another order changes them.

use crate::faithful::{captures, replays};
use vktape_tests::Rig;

const ORDERS: [&str; 2] = ["reverse-pipelines", "extra-pipeline"];

/// These pipelines are slow to compile, so its runs share a cache.
fn cached_rig() -> Option<Rig> {
    Rig::new_lavapipe().map(|rig| rig.env("MESA_SHADER_CACHE_DISABLE", "false"))
}

/// The picture is the same when each pipeline has the handles that the other had, and when one has new ones.
fn holds_in_any_order(program: &str) {
    let Some(rig) = cached_rig() else { return };
    captures(&rig, program);
    let rig = rig.fault(ORDERS[0]);
    replays(&rig, "--validate");
    rig.fault(ORDERS[1]).replays_picture("--headless --threads 1 --verify");
}

hold!(cached_rig() => rays_table_in_place);

macro_rules! hold_in_any_order {
    ($($program:ident,)+) => { mod in_any_order {$(
        #[test]
        fn $program() {
            super::holds_in_any_order(stringify!($program));
        }
    )+}};
}

hold_in_any_order! {
    rays_table_in_place,
    rays_table_staged,
    rays_table_staged_earlier,
    rays_table_by_update,
    rays_with_handles_as_data,
    rays_submitted_again,
    rays_traced_indirectly,
}

#[test]
fn the_orders_do_change_the_handles() {
    let Some(mut rig) = cached_rig() else { return };
    let mut seen = std::collections::HashSet::new();
    for order in [""].into_iter().chain(ORDERS) {
        rig = rig.fault(order);
        assert!(seen.insert(rig.run("programs rays-table-in-place").exits(0).stdout), "{order}: {seen:?}");
    }
}
