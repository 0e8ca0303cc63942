//! Which recorded commands make the device work, by their canonical names.

/// A draw, dispatch or ray trace, or a generated sequence of them.
pub fn is_action(command: &str) -> bool {
    ["vkCmdDraw", "vkCmdDispatch", "vkCmdTraceRays", "vkCmdExecuteGeneratedCommands"]
        .iter()
        .any(|start| command.starts_with(start))
}
