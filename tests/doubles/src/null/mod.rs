//! The null driver: a real ICD that accepts every command, draws nothing, and takes [`crate::orders`].
//!
//! It appends a line of JSON to the file `$VKTAPE_NULL_LOG` when a call enters, `{event: "enter", thread, call, args}`,
//! and when it leaves, `{event: "leave", thread, call, made}`. [`describe`] says how values are written.
//!
//! Its own effects are that of [`claims`]; `never-wait`, with which every wait and poll succeeds at once; and
//! `all-extensions`, with which the device lists every extension in the API tables.

mod claims;
mod device;
mod handles;
mod work;

use crate::call::{Call, asked_for};
use crate::orders::Orders;
use serde_json::{Value, json};
use std::ffi::c_void;
use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;
use vktape_arguments::describe;
use vktape_format::api::abi::{Args, Handler, Ptr};
use vktape_format::api::{Facts, Name, args};

struct Driver {
    orders: Orders,
    log: Option<File>,
    facts: Facts,
    claims: claims::Claims,
    handles: handles::Handles,
    resources: device::Resources,
    work: work::Work,
}

static DRIVER: LazyLock<Driver> = LazyLock::new(|| Driver {
    orders: Orders::from_variable("VKTAPE_NULL", &["never-wait", "capture-replay", "all-extensions"]),
    log: std::env::var_os("VKTAPE_NULL_LOG")
        .map(|path| File::options().create(true).append(true).open(path).expect("the log is writable")),
    facts: Facts::default(),
    claims: Default::default(),
    handles: Default::default(),
    resources: Default::default(),
    work: Default::default(),
});

impl Driver {
    /// One write for each line, so that lines are whole, in order, and safe from a kill.
    fn log(&self, event: &str, call: Call, key: &str, value: impl FnOnce() -> Value) {
        if let Some(mut log) = self.log.as_ref() {
            // SAFETY: a query with no arguments.
            let thread = unsafe { libc::gettid() };
            let line = json!({ "event": event, "thread": thread, "call": call.name.command().name, key: value() });
            log.write_all(format!("{line}\n").as_bytes()).expect("the log is writable");
        }
    }

    unsafe fn run(&self, call: Call) -> u64 {
        // SAFETY: a `Call` holds valid arguments.
        unsafe {
            self.facts.before(call.id(), call.args);
            let has_claims = self.orders.setting("capture-replay").is_some();
            if let Some(result) = has_claims.then(|| self.claims.answer(call)).flatten() {
                return result;
            }
            if call.id() == args::vkEnumerateDeviceExtensionProperties::ID
                && self.orders.setting("all-extensions").is_some()
            {
                return device::all_extensions(call);
            }
            let listed = self.handles.answer(call, &self.facts);
            if let Some(claim) = has_claims.then(|| self.claims.made(call)).flatten() {
                self.log("claim", call, "claim", || claim.into());
            }
            let work = || if self.orders.setting("never-wait").is_some() { None } else { self.work.answer(call) };
            let result = self.resources.answer(call).or_else(work).unwrap_or(listed);
            self.facts.after(call.id(), call.args);
            result
        }
    }
}

impl Handler for Driver {
    unsafe fn handle(name: Name, args: *mut u8) -> u64 {
        let (driver, call) = (&*DRIVER, Call { name, args });
        // SAFETY: the caller's promise.
        unsafe {
            if call.id() == args::vkGetDeviceProcAddr::ID {
                return vk_icdGetInstanceProcAddr(0, call.get::<args::vkGetDeviceProcAddr>().pName) as u64;
            }
            driver.log("enter", call, "args", || describe::inputs(call.id(), args, &driver.facts));
            let result = driver.orders.around(call, &driver.facts, |_| driver.run(call));
            driver.log("leave", call, "made", || {
                let made = describe::output_handles(call.id(), args, &driver.facts).into_iter();
                made.map(|(kind, place)| describe::handle(kind, *place)).collect()
            });
            result
        }
    }
}

#[unsafe(no_mangle)]
extern "system" fn vk_icdNegotiateLoaderICDInterfaceVersion(version: &mut u32) -> i32 {
    *version = (*version).min(5);
    0
}

#[unsafe(no_mangle)]
unsafe extern "system" fn vk_icdGetInstanceProcAddr(_instance: u64, name: Ptr) -> *const c_void {
    // SAFETY: the loader passes a string.
    unsafe { asked_for(name) }.map_or(std::ptr::null(), args::entry_point::<Driver>)
}

#[unsafe(no_mangle)]
unsafe extern "system" fn vk_icdGetPhysicalDeviceProcAddr(_instance: u64, name: Ptr) -> *const c_void {
    let is_physical = |name: &Name| name.command().parameters[0].name == "physicalDevice";
    // SAFETY: the loader passes a string.
    unsafe { asked_for(name) }.filter(is_physical).map_or(std::ptr::null(), args::entry_point::<Driver>)
}
