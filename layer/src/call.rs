//! The way of every call through the layer: its Input, the next layer, its Output.

use crate::dispatch::{self, Owner};
use crate::hooks::{self, Hook};
use crate::settings::Given;
use crate::threads::{self, Log};
use crate::{say, session};
use ash::vk;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use vktape_format::api::abi::{Args, Handler, Word};
use vktape_format::api::{Facts, Name, args};
use vktape_format::codec::CallPlan;

pub struct Capture;

pub struct Call<'a, 'l> {
    pub name: Name,
    pub log: &'a mut Log<'l>,
    pub ends_frame: bool,
    /// The next layer's function. A hook that replaces it leaves it alone.
    pub next: *const c_void,
    args: *mut u8,
    plan: &'static CallPlan,
    /// The handle that leads to the device's facts, or 0.
    dispatcher: u64,
    has_input: bool,
    has_output: bool,
    result: Option<u64>,
}

pub const SUCCESS: u64 = 0;

pub fn succeeded(result: u64) -> bool {
    result as i32 >= 0
}

impl Handler for Capture {
    #[inline(never)]
    unsafe fn handle(name: Name, args: *mut u8) -> u64 {
        let command = name.command_id();
        if command == args::vkCreateInstance::ID {
            // SAFETY: the program's arguments are valid.
            session::start(unsafe {
                let info: &vk::InstanceCreateInfo = (*args.cast::<args::vkCreateInstance>()).pCreateInfo.get();
                Given::by_program(info.p_next)
            });
        }
        let hook = session::current()
            .map_or_else(|| hooks::of_lifetime(command), |session| session.hooks[usize::from(command)]);
        threads::with_log(|log| {
            // SAFETY: the program's arguments are valid, and start with a handle unless they make an instance.
            unsafe {
                let dispatcher =
                    if command == args::vkCreateInstance::ID { 0 } else { args.cast::<u64>().read_unaligned() };
                let (plan, next) = (CallPlan::of(command), std::ptr::null());
                let mut call = Call {
                    name,
                    log,
                    ends_frame: false,
                    next,
                    args,
                    plan,
                    dispatcher,
                    has_input: false,
                    has_output: false,
                    result: None,
                };
                let result = match hook {
                    None => {
                        call.write_input();
                        call.next = call.owner().functions().get(name);
                        let result = call.down();
                        call.write_output(result)
                    }
                    Some(hook) => call.run_hook(hook),
                };
                if result == vk::Result::ERROR_DEVICE_LOST.into_word()
                    && name.command().returns_status
                    && call.dispatcher != 0
                {
                    let owner = call.owner();
                    hooks::report_loss(call.log, owner);
                }
                result
            }
        })
    }
}

/// Each unsafe method needs no more than that the program's arguments are valid.
impl Call<'_, '_> {
    pub fn args<A: Args>(&self) -> A {
        assert_eq!(A::ID, self.name.command_id());
        // SAFETY: those are the arguments of this command.
        unsafe { *self.args.cast() }
    }

    pub fn raw_args(&self) -> *const u8 {
        self.args
    }

    pub fn is<A: Args>(&self) -> bool {
        A::ID == self.name.command_id()
    }

    /// Writes the Input, unless it has been written.
    #[inline(never)]
    pub unsafe fn input(&mut self) {
        // SAFETY: see above.
        unsafe { self.write_input() }
    }

    #[inline(always)]
    unsafe fn write_input(&mut self) {
        if let Some(stream) = self.log.0.as_mut().filter(|_| !self.has_input) {
            // SAFETY: see above.
            unsafe { stream.input(self.name, self.plan, self.args, || dispatch::facts(self.dispatcher)) };
        }
        self.has_input = true;
    }

    /// Writes the Output, unless it has been written, and gives the result back.
    #[inline(never)]
    pub unsafe fn output(&mut self, result: u64) -> u64 {
        // SAFETY: see above.
        unsafe { self.write_output(result) }
    }

    #[inline(always)]
    unsafe fn write_output(&mut self, result: u64) -> u64 {
        if let Some(stream) = self.log.0.as_mut().filter(|_| !self.has_output) {
            // SAFETY: see above.
            unsafe {
                stream.output(self.plan, self.args, result, self.ends_frame, || dispatch::facts(self.dispatcher))
            };
        }
        self.has_output = true;
        result
    }

    /// Passes the program's own arguments to the next layer.
    #[inline]
    pub unsafe fn down(&mut self) -> u64 {
        // SAFETY: see above.
        unsafe { self.down_raw(self.args) }
    }

    /// Passes changed arguments to the next layer. The trace has the program's.
    pub unsafe fn down_with<A: Args>(&mut self, changed: A) -> u64 {
        assert!(self.is::<A>());
        // SAFETY: see above.
        unsafe { self.down_raw((&raw const changed).cast()) }
    }

    #[inline]
    unsafe fn down_raw(&mut self, args: *const u8) -> u64 {
        let info = self.name.command();
        let result = match self.next.is_null() {
            // SAFETY: see above.
            false => unsafe { (info.call)(self.next, args) },
            true if info.returns_status => vk::Result::ERROR_EXTENSION_NOT_PRESENT.into_word(),
            true => 0,
        };
        *self.result.insert(result)
    }

    /// Takes the instance or device out of the layer's table; the call is about to destroy it.
    pub unsafe fn unregister(&mut self) -> Option<Box<Owner>> {
        // SAFETY: see above.
        let owner = unsafe { dispatch::unregister(std::mem::take(&mut self.dispatcher)) }?;
        self.next = owner.functions().get(self.name);
        Some(owner)
    }

    #[inline]
    pub unsafe fn owner<'o>(&mut self) -> &'o Owner {
        // SAFETY: see above.
        unsafe { dispatch::owner(self.dispatcher).unwrap_or_else(|| self.die_of_bad_handle()) }
    }

    #[cold]
    unsafe fn die_of_bad_handle(&mut self) -> ! {
        // SAFETY: see above.
        unsafe { self.input() };
        say(format_args!("{} was called with a handle that belongs to no live instance or device", self.name.text()));
        std::process::abort()
    }

    /// A panic in a hook stops the capture, and the call goes on as if there were no hook.
    #[inline(never)]
    unsafe fn run_hook(&mut self, hook: Hook) -> u64 {
        // SAFETY: see above.
        unsafe {
            let result = catch_unwind(AssertUnwindSafe(|| self.pass_gate(hook))).unwrap_or_else(|_| {
                session::current().iter().for_each(|session| {
                    session.journal.stop(&std::io::Error::from_raw_os_error(libc::ENOTRECOVERABLE))
                });
                self.result.unwrap_or_else(|| self.down())
            });
            self.input();
            self.output(result)
        }
    }

    /// Counts frames, and gives a capture that leaves some out its turn between two calls.
    unsafe fn pass_gate(&mut self, hook: Hook) -> u64 {
        // SAFETY: see above.
        unsafe {
            let Some(session) = session::current().filter(|_| self.log.0.is_some()) else {
                return self.enter_hook(hook);
            };
            let recorder = session.recorder.as_ref().filter(|recorder| recorder.is_gated(self.name.command_id()));
            let pass = recorder.and_then(|recorder| recorder.enter(session, self.may_end_frame()));
            let result = self.enter_hook(hook);
            self.input();
            self.output(result);
            if self.ends_frame {
                session.frames.end_frame();
            }
            if let Some((recorder, pass)) = recorder.zip(pass) {
                recorder.leave(session, pass, self.ends_frame, self.log);
            }
            result
        }
    }

    unsafe fn may_end_frame(&mut self) -> bool {
        let is_submit = self.is::<args::vkQueueSubmit>() || self.is::<args::vkQueueSubmit2>();
        // SAFETY: see above.
        self.is::<args::vkQueuePresentKHR>()
            || (is_submit && matches!(unsafe { self.owner() }, Owner::Device(device) if device.submit_ends_frame))
    }

    unsafe fn enter_hook(&mut self, hook: Hook) -> u64 {
        let command = self.name.command_id();
        // SAFETY: see above.
        unsafe {
            if !matches!(hook, Hook::BeforeInput(_)) || self.dispatcher == 0 {
                self.input();
            }
            if let Hook::Lifetime(run) = hook {
                return run(self);
            }
            let owner = self.owner();
            self.next = owner.functions().get(self.name);
            match (hook, owner) {
                (Hook::Instance(run), Owner::Instance(instance)) if owner.is_captured() => run(self, instance),
                (Hook::Device(run) | Hook::BeforeInput(run), Owner::Device(device)) if owner.is_captured() => {
                    let facts = Facts::follows(command).then_some(&device.facts);
                    facts.iter().for_each(|facts| facts.before(command, self.args));
                    let result = run(self, device);
                    facts.iter().filter(|_| succeeded(result)).for_each(|facts| facts.after(command, self.args));
                    result
                }
                _ => {
                    self.input();
                    self.down()
                }
            }
        }
    }
}
