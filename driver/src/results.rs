//! Results that capture and replay must see alike.

use ash::vk;
use vktape_format::api::abi::Word;

/// Whether queries of this type give the same numbers whenever the same work runs on the same driver.
pub fn is_repeatable(kind: vk::QueryType) -> bool {
    use vk::QueryType as Kind;
    matches!(
        kind,
        Kind::OCCLUSION
            | Kind::PIPELINE_STATISTICS
            | Kind::TRANSFORM_FEEDBACK_STREAM_EXT
            | Kind::PRIMITIVES_GENERATED_EXT
    )
}

/// The result of a call that was run at once, for a caller that may have offered a deferred `operation`.
pub fn as_not_deferred(result: u64, operation: u64) -> u64 {
    if result == 0 && operation != 0 { vk::Result::OPERATION_NOT_DEFERRED_KHR.into_word() } else { result }
}
