//! Orders, which tell the null driver (`VKTAPE_NULL`) or the fault layer (`VKTAPE_FAULT`) what to do wrong.
//!
//! They are separated by spaces, and each is `EFFECT[=NUMBER][:COMMAND[,nth=N][,ARGUMENT=VALUE[|VALUE]...]...]`, as in
//! `crash:vkCmdDispatch,groupCountX=13` or `fail=-2:vkCreateBuffer,pCreateInfo.size=64,nth=2`. An order without a
//! command is about every call. Both know these effects, which happen inside the call:
//!
//! | Effect | The call |
//! |---|---|
//! | `crash`, `abort` | Dies of `SIGSEGV`, or of `SIGABRT`. |
//! | `block` | Never returns. |
//! | `fail=RESULT` | Does nothing and returns this. |
//! | `report=RESULT` | Runs and then returns this. |
//! | `meet=N` | Waits until N calls are inside at once, for at most ten seconds. |
//! | `sleep=US`, `jitter=US` | Takes that many microseconds longer, or a random part of them. |

use crate::call::Call;
use parking_lot::{Condvar, Mutex};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use vktape_arguments::describe;
use vktape_format::api::{Facts, Name};

const CALL_EFFECTS: [&str; 8] = ["crash", "abort", "block", "fail", "report", "meet", "sleep", "jitter"];

pub struct Order {
    pub effect: String,
    number: i64,
    command: Option<u16>,
    /// JSON pointers into the call's description, with the values wanted there.
    arguments: Vec<(String, Vec<u64>)>,
    nth: Option<u64>,
    matched: AtomicU64,
    arrivals: (Mutex<u64>, Condvar),
}

impl Order {
    fn parse(text: &str) -> Option<Self> {
        let (effect, about) = text.split_once(':').unwrap_or((text, ""));
        let (effect, number) = effect.split_once('=').unwrap_or((effect, "0"));
        let mut parts = about.split_terminator(',');
        let command = parts.next().map(|name| Name::find(name).ok_or(())).transpose().ok()?.map(Name::command_id);
        let (mut arguments, mut nth) = (Vec::new(), None);
        for part in parts {
            match part.split_once('=')? {
                ("nth", value) => nth = Some(value.parse().ok()?),
                (path, value) => {
                    let values = value.split('|').map(|value| value.parse().ok()).collect::<Option<_>>()?;
                    arguments.push((format!("/{}", path.replace('.', "/")), values));
                }
            }
        }
        let (matched, arrivals) = Default::default();
        Some(Self { effect: effect.into(), number: number.parse().ok()?, command, arguments, nth, matched, arrivals })
    }

    fn is_about(&self, call: Call, facts: &Facts) -> bool {
        let has_arguments = || {
            // SAFETY: a `Call` holds valid arguments.
            let given = unsafe { describe::inputs(call.id(), call.args, facts) };
            self.arguments.iter().all(|(path, values)| {
                values.iter().any(|value| given.pointer(path).is_some_and(|given| given == value))
            })
        };
        self.command.is_none_or(|command| command == call.id())
            && (self.arguments.is_empty() || has_arguments())
            && self.nth.is_none_or(|nth| self.matched.fetch_add(1, Ordering::Relaxed) + 1 == nth)
    }

    fn meet(&self) {
        let (mut arrived, changed) = (self.arrivals.0.lock(), &self.arrivals.1);
        *arrived += 1;
        let whole_party = arrived.next_multiple_of(self.number as u64);
        changed.notify_all();
        changed.wait_while_for(&mut arrived, |arrived| *arrived < whole_party, Duration::from_secs(10));
    }
}

pub struct Orders(Vec<Order>);

impl Orders {
    /// Reads a variable whose orders may also have these effects. A mistake in it ends the process.
    ///
    /// So that two drivers can differ in one environment, the driver's manifest may hold more under the same name.
    pub fn from_variable(variable: &str, own_effects: &[&str]) -> Self {
        let is_known = |order: &Order| CALL_EFFECTS.iter().chain(own_effects).any(|&effect| effect == order.effect);
        let parse =
            |text| Order::parse(text).filter(is_known).unwrap_or_else(|| panic!("{variable}: bad order {text}"));
        let manifest = std::env::var_os("VK_DRIVER_FILES").and_then(|path| std::fs::read(path).ok());
        let manifest: serde_json::Value = serde_json::from_slice(&manifest.unwrap_or_default()).unwrap_or_default();
        let text = std::env::var(variable).unwrap_or_default() + " " + manifest[variable].as_str().unwrap_or_default();
        Self(text.split_whitespace().map(parse).collect())
    }

    /// The number of the first order with this effect.
    pub fn setting(&self, effect: &str) -> Option<i64> {
        self.0.iter().find(|order| order.effect == effect).map(|order| order.number)
    }

    /// Carries out the effects that happen inside a call, around `run`, which is given all the orders about it.
    pub fn around(&self, call: Call, facts: &Facts, run: impl FnOnce(&[&Order]) -> u64) -> u64 {
        let orders: Vec<_> = self.0.iter().filter(|order| order.is_about(call, facts)).collect();
        let find = |effect| orders.iter().find(|order| order.effect == effect);
        let result = |order: &&Order| u64::from(order.number as u32);
        for order in &orders {
            match &*order.effect {
                "crash" => crash(),
                "abort" => std::process::abort(),
                "block" => block(),
                "meet" => order.meet(),
                _ => {}
            }
        }
        let returned = find("fail").map_or_else(|| run(&orders), result);
        let longest = |effect| find(effect).map_or(0, |order| order.number as u64);
        std::thread::sleep(Duration::from_micros(longest("sleep") + fastrand::u64(0..=longest("jitter"))));
        find("report").map_or(returned, result)
    }
}

/// Faults as a driver would, always at the same instruction of this library.
#[inline(never)]
pub fn crash() -> ! {
    // SAFETY: not safe, and meant not to be: nothing is mapped in the first page.
    unsafe { std::ptr::without_provenance_mut::<u64>(0x18).write_volatile(0) };
    std::process::abort()
}

pub fn block() -> ! {
    loop {
        std::thread::park();
    }
}
