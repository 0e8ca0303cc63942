//! Draws and dispatches that come out wrong, as in `spoil:vkCmdDrawIndexed,firstInstance=617`.
//!
//! | Effect | The command |
//! |---|---|
//! | `spoil` | Runs with half of its vertices, its indices or its groups in X. |
//! | `spoil-unless-first` | The same, unless it is the first draw or dispatch of its command buffer. |

use super::next::Next;
use crate::call::Call;
use crate::orders::Order;
use std::cell::Cell;
use vktape_format::api::abi::Args;
use vktape_format::api::args::{vkBeginCommandBuffer, vkCmdDispatch, vkCmdDraw, vkCmdDrawIndexed};

pub const EFFECTS: [&str; 2] = ["spoil", "spoil-unless-first"];

thread_local! {
    /// The command buffer of this thread's latest draw or dispatch, unless another has begun since.
    static LATEST: Cell<u64> = const { Cell::new(0) };
}

/// Gives the result, unless the call is simply to be passed on.
///
/// # Safety
/// `call` is in progress.
pub unsafe fn answer(next: &Next, call: Call, orders: &[&Order]) -> Option<u64> {
    let is_spoiled = || {
        let is_first = LATEST.replace(call.object()) != call.object();
        orders.iter().any(|order| EFFECTS[..2 - usize::from(is_first)].contains(&&*order.effect))
    };
    macro_rules! halve {
        ($command:ident.$count:ident) => {{
            let own: $command = call.get();
            // SAFETY: less work is as valid.
            is_spoiled().then(|| unsafe { next.call($command { $count: own.$count / 2, ..own }) }).map(|_| 0)
        }};
    }
    match call.id() {
        vkCmdDraw::ID => halve!(vkCmdDraw.vertexCount),
        vkCmdDrawIndexed::ID => halve!(vkCmdDrawIndexed.indexCount),
        vkCmdDispatch::ID => halve!(vkCmdDispatch.groupCountX),
        vkBeginCommandBuffer::ID => {
            LATEST.set(0);
            None
        }
        _ => None,
    }
}
