//! Data that does not pass through a plain mapping, and names, callbacks and allocators.

use crate::faithful::holds;
use vktape_tests::Rig;

hold!(Rig::both_lavapipes() => share_memory_by_fd, callbacks, allocators);
hold!(Rig::new_lavapipe() => copy_image_from_host, import_semaphore);

#[test]
fn names_of_objects_are_kept_and_print_harmlessly() {
    for rig in Rig::both_lavapipes() {
        holds(&rig, "name-objects");
        let dump = rig.run("vktape dump trace --call vkSetDebugUtilsObjectNameEXT").exits(0);
        let dump = dump.says("my DEVICE_MEMORY").says("my COMMAND_BUFFER").says("my QUERY_POOL").says("wipe");
        assert!(!dump.stdout.contains(|letter: char| letter.is_control() && letter != '\n'), "{dump}");
    }
}
