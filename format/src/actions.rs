//! Which recorded commands make the device work, by their canonical names.

fn starts_with_any(command: &str, verbs: &[&str]) -> bool {
    command.strip_prefix("vkCmd").is_some_and(|rest| verbs.iter().any(|verb| rest.starts_with(verb)))
}

/// A draw, dispatch or ray trace, or a generated sequence of them.
pub fn is_action(command: &str) -> bool {
    starts_with_any(command, &["Draw", "Dispatch", "TraceRays", "ExecuteGeneratedCommands"])
}

/// An action, transfer or build: a command that can be left out without making its command buffer invalid.
pub fn is_work(command: &str) -> bool {
    let verbs = ["Copy", "Fill", "UpdateBuffer", "UpdateMemory", "Blit", "Resolve", "Clear", "Build", "Decompress"];
    is_action(command) || starts_with_any(command, &verbs)
}
