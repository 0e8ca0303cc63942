//! Events and queries, which have no wait of their own that is safe. What the program saw is polled for until it
//! shows again, or until the submitted work can no longer change it.

use super::waits::should_wait;
use super::{Context, Next};
use crate::report::{Outcome, Result, Stop};
use ash::vk::{self, QueryResultFlags as Flags};
use std::time::{Duration, Instant};
use vktape_format::api::args;

/// How long to poll while some of the work waits for the host, and so may never be done.
const PATIENCE: Duration = Duration::from_secs(2);

/// Gives the result that was accepted.
unsafe fn poll(context: &mut Context, is_seen: impl Fn(vk::Result) -> bool) -> Result<Option<vk::Result>> {
    let (start, mut is_last) = (Instant::now(), false);
    loop {
        // SAFETY: the caller passes a decoded call that runs at its Output, where no worker is using a queue.
        unsafe {
            let result = context.call_driver()?;
            if result.as_raw() < 0 || is_seen(result) {
                return Ok(Some(result));
            }
            if is_last {
                return Ok(None);
            }
            let is_idle = context.device.is_idle_within(Duration::ZERO)?;
            is_last = is_idle || (start.elapsed() > PATIENCE && context.device.signals.is_gated());
        }
        std::thread::sleep((start.elapsed() / 8).min(Duration::from_millis(1)));
    }
}

pub unsafe fn event(context: &mut Context) -> Result<Next> {
    let (event, captured) = (context.call.args::<args::vkGetEventStatus>().event, context.captured());
    let Some(status @ (vk::Result::EVENT_SET | vk::Result::EVENT_RESET)) = captured else { return Ok(Next::Driver) };
    let is_set = status == vk::Result::EVENT_SET;
    // A reset event is news only if it was set before.
    let was_set = context.device.signals.note_event(event, is_set);
    // SAFETY: a hook's arguments are decoded.
    unsafe {
        if !(is_set || was_set) || !should_wait(context)? {
            return Ok(Next::Skip);
        }
        Ok(poll(context, |result| result == status)?.map_or(Next::Skip, Next::Did))
    }
}

#[derive(Clone, Copy)]
pub struct QueryPool {
    /// How many numbers each query gives.
    values: usize,
    is_repeatable: bool,
    /// Whether a query that the program has seen may never become available.
    may_lack_results: bool,
}

impl QueryPool {
    /// For a pool that had results before a snapshot, which now has other values, or none.
    pub fn lose_results(&mut self, are_available: bool) {
        (self.is_repeatable, self.may_lack_results) = (false, !are_available);
    }
}

pub unsafe fn created_query_pool(context: &mut Context) -> Result<()> {
    let given: args::vkCreateQueryPool = context.call.args();
    // SAFETY: a hook's arguments are decoded.
    let (pool, info) = unsafe { (*given.pQueryPool.get(), given.pCreateInfo.get::<vk::QueryPoolCreateInfo>()) };
    let values = match info.query_type {
        vk::QueryType::PIPELINE_STATISTICS => info.pipeline_statistics.as_raw().count_ones() as usize,
        vk::QueryType::TRANSFORM_FEEDBACK_STREAM_EXT => 2,
        _ => 1,
    };
    context.device.query_pools.insert(
        pool,
        QueryPool { values, is_repeatable: vktape_driver::is_repeatable(info.query_type), may_lack_results: false },
    );
    Ok(())
}

pub unsafe fn query_results(context: &mut Context) -> Result<Next> {
    let (given, outputs, status) =
        (context.call.args::<args::vkGetQueryPoolResults>(), context.captured_outputs(), context.captured());
    let (flags, captured) = (Flags::from_raw(given.flags), outputs["pData"].bytes());
    // SAFETY: a hook's arguments are decoded, so the data has the size that the call states.
    unsafe {
        if !matches!(status, Some(vk::Result::SUCCESS | vk::Result::NOT_READY))
            || captured.len() as u64 != given.dataSize
        {
            return Ok(if should_wait(context)? { Next::Driver } else { Next::Skip });
        }
        if status == Some(vk::Result::NOT_READY) && !flags.contains(Flags::WITH_AVAILABILITY) {
            return Ok(Next::Skip);
        }
        let live = || std::slice::from_raw_parts_mut(given.pData.cast::<u8>(), captured.len());
        let Some(&QueryPool { values, is_repeatable, may_lack_results }) =
            context.device.query_pools.get(&{ given.queryPool })
        else {
            return Ok(Next::Driver);
        };
        let word = if flags.contains(Flags::TYPE_64) { 8 } else { 4 };
        // Where each query starts, and where its availability is.
        let queries = (0..given.queryCount as usize).map(|query| query.saturating_mul(given.stride as usize));
        let place = |start: usize| start.saturating_add(values * word)..start.saturating_add(values * word + word);
        let is_available = |bytes: &[u8], start| {
            !flags.contains(Flags::WITH_AVAILABILITY)
                || bytes.get(place(start)).is_some_and(|flag| flag.iter().any(|&byte| byte != 0))
        };
        let seen: Vec<_> = queries
            .take_while(|&start| start < captured.len())
            .filter(|&start| is_available(captured, start))
            .collect();
        if seen.is_empty() {
            return Ok(Next::Skip);
        }
        if flags.contains(Flags::WAIT) {
            should_wait(context)?;
        }
        if may_lack_results {
            context.call.set_args(args::vkGetQueryPoolResults { flags: (flags & !Flags::WAIT).as_raw(), ..given });
        }
        let is_seen = |result| {
            (result == vk::Result::SUCCESS || status != Some(vk::Result::SUCCESS))
                && seen.iter().all(|&start| is_available(live(), start))
        };
        let Some(result) = poll(context, is_seen)? else { return Ok(Next::Skip) };
        // Without a wait or availability, a driver may give results that are partial or stale.
        let is_final = flags.intersects(Flags::WAIT | Flags::WITH_AVAILABILITY) || !flags.contains(Flags::PARTIAL);
        if context.world.options.verify && is_repeatable && is_final && result.as_raw() >= 0 {
            if seen
                .iter()
                .any(|&start| captured.get(start..place(start).start) != live().get(start..place(start).start))
            {
                return Err(Stop::new(Outcome::Differs, "the query results differ from the captured ones"));
            }
            context.world.checked.readbacks += 1;
        }
        Ok(if result.as_raw() < 0 || Some(result) == status { Next::Did(result) } else { Next::Skip })
    }
}
