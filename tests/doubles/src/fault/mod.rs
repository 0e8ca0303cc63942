//! The fault layer, `VK_LAYER_VKTAPE_fault`: it sits on a real driver and does what [`crate::orders`] say.
//!
//! Beyond the effects that happen inside a call, it has those of [`execution`], [`differences`], [`disguise`],
//! [`opaque`] and [`spoil`].

mod differences;
mod disguise;
mod execution;
mod next;
mod opaque;
mod spoil;

use crate::call::{Call, asked_for};
use crate::orders::Orders;
use next::Next;
use std::ffi::c_void;
use std::sync::LazyLock;
use vktape_format::api::abi::{Args, Handler, Ptr};
use vktape_format::api::{Facts, Name, args};

static ORDERS: LazyLock<Orders> = LazyLock::new(|| {
    Orders::from_variable(
        "VKTAPE_FAULT",
        &[&execution::EFFECTS[..], &differences::EFFECTS, &disguise::EFFECTS, &opaque::EFFECTS, &spoil::EFFECTS]
            .concat(),
    )
});

struct Layer;

impl Layer {
    unsafe fn proc_address(object: u64, text: Ptr) -> u64 {
        // SAFETY: the arguments are those of a `vkGet*ProcAddr`.
        unsafe {
            let Some(name) = asked_for(text) else { return 0 };
            let is_own = matches!(
                name.command_id(),
                args::vkCreateInstance::ID
                    | args::vkCreateDevice::ID
                    | args::vkGetInstanceProcAddr::ID
                    | args::vkGetDeviceProcAddr::ID
                    | args::vkGetDeviceFaultInfoEXT::ID
            );
            let exists = is_own || (object != 0 && Next::of(object).has(name));
            if exists { args::entry_point::<Self>(name) as u64 } else { 0 }
        }
    }
}

impl Handler for Layer {
    unsafe fn handle(name: Name, args: *mut u8) -> u64 {
        static NO_FACTS: LazyLock<Facts> = LazyLock::new(Facts::default);
        let call = Call { name, args };
        // SAFETY: the caller's promise.
        unsafe {
            match call.id() {
                args::vkGetInstanceProcAddr::ID | args::vkGetDeviceProcAddr::ID => {
                    Self::proc_address(call.object(), (*args.cast::<args::vkGetDeviceProcAddr>()).pName)
                }
                id => ORDERS.around(call, &NO_FACTS, |orders| match id {
                    args::vkCreateInstance::ID => next::create_instance(call),
                    args::vkCreateDevice::ID => next::create_device(call),
                    _ => {
                        let next = Next::of(call.object());
                        let result = disguise::answer(&next, call)
                            .or_else(|| opaque::answer(&next, call))
                            .or_else(|| differences::answer(&next, call))
                            .or_else(|| spoil::answer(&next, call, orders))
                            .or_else(|| execution::answer(&next, call, orders));
                        // mpv names objects without enabling the extension, and a loader without layers lets it.
                        result.unwrap_or_else(|| if next.has(name) { next.pass(call) } else { 0 })
                    }
                }),
            }
        }
    }
}

#[repr(C)]
struct Negotiation {
    s_type: i32,
    next: *const c_void,
    version: u32,
    instance_proc_address: *const c_void,
    device_proc_address: *const c_void,
    physical_device_proc_address: *const c_void,
}

#[unsafe(no_mangle)]
extern "system" fn vkNegotiateLoaderLayerInterfaceVersion(negotiation: &mut Negotiation) -> i32 {
    let entry = |text| args::entry_point::<Layer>(Name::find(text).expect("a core command"));
    negotiation.version = 2;
    negotiation.instance_proc_address = entry("vkGetInstanceProcAddr");
    negotiation.device_proc_address = entry("vkGetDeviceProcAddr");
    0
}
