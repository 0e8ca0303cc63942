//! Descriptors in buffers and heaps. On lavapipe they hold host pointers, which differ in every process.

use vktape_tests::Rig;

hold!(Rig::new_lavapipe() =>
    descriptors_in_place,
    descriptors_copied_by_host,
    descriptors_staged,
    descriptors_staged_earlier,
    descriptors_by_update,
    descriptors_overwritten,
    descriptors_of_remade_views,
    descriptors_as_plain_data,
    heaps_in_place,
    heaps_copied_by_host,
    heaps_staged,
    heaps_by_update,
);
