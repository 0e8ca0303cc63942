//! Shader group handles. On lavapipe they count the groups made so far, so only another order changes them.

use crate::faithful::{captures, replays};
use vktape_tests::Rig;

/// The picture is the same with the captured handles, with each pipeline having the other's, and with new ones.
fn holds_in_any_order(program: &str) {
    let Some(mut rig) = Rig::new_lavapipe() else { return };
    captures(&rig, program);
    replays(&rig, "--validate");
    for order in ORDERS {
        rig = rig.fault(order);
        replays(&rig, "");
    }
}

const ORDERS: [&str; 2] = ["reverse-pipelines", "extra-pipeline"];

macro_rules! hold_in_any_order {
    ($($program:ident,)+) => {$(
        #[test]
        fn $program() {
            holds_in_any_order(stringify!($program));
        }
    )+};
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
    let Some(mut rig) = Rig::new_lavapipe() else { return };
    let mut seen = std::collections::HashSet::new();
    for order in [""].into_iter().chain(ORDERS) {
        rig = rig.fault(order);
        assert!(seen.insert(rig.run("programs rays-table-in-place").exits(0).stdout), "{order}: {seen:?}");
    }
}
