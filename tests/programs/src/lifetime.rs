//! Processes, instances and devices that come and go.

use crate::kit::*;
use parking_lot::Mutex;
use std::cell::RefCell;

programs![
    fork_and_exit,
    fork_with_instance,
    start_helper,
    instances_in_turn,
    instances_at_once,
    several_devices,
    work_in_exit_handler,
    work_in_thread_destructor,
    name_the_layer,
    leave_everything_alive,
];

unsafe fn work(gpu: &Gpu, seed: u64) {
    gpu.expect(gpu.upload(&noise(seed)), &noise(seed));
}

/// The child runs its exit handlers while the parent has writes that no submit has collected.
unsafe fn fork_around(child: impl FnOnce()) {
    let gpu = Gpu::new();
    work(&gpu, 1);
    let buffer = gpu.upload(&noise(2));
    let pid = libc::fork();
    if pid == 0 {
        child();
        libc::exit(0);
    }
    let mut status = -1;
    libc::waitpid(pid, &mut status, 0);
    assert_eq!(status, 0);
    gpu.expect(buffer, &noise(2));
}

unsafe fn fork_and_exit() {
    fork_around(|| {});
}

/// The child makes an instance and a device, and submits nothing.
unsafe fn fork_with_instance() {
    fork_around(|| _ = Gpu::new().upload(&noise(3)));
}

/// The helper inherits the variables, and submits less than this does.
unsafe fn start_helper() {
    let gpu = Gpu::new();
    work(&gpu, 1);
    assert!(
        std::process::Command::new(std::env::current_exe().unwrap()).arg("run-on-write").status().unwrap().success()
    );
    (2..10).for_each(|seed| work(&gpu, seed));
}

/// The loader unloads the layer after each.
unsafe fn instances_in_turn() {
    (1..=3).for_each(|seed| work(&Gpu::new(), seed));
}

unsafe fn instances_at_once() {
    let last = Gpu::new();
    on_threads(3, |thread| work(&Gpu::new(), thread as u64));
    work(&last, 9);
}

/// Data goes from one device of an instance to another through the host.
unsafe fn several_devices() {
    let first = Gpu::new();
    let second = Setup { instance: Some(first.instance.clone()), ..Setup::default() }.open();
    let mut words = noise(1);
    for (salt, gpu) in (0..).zip([&first, &second, &first, &second]) {
        let (kernel, buffer) = (Kernel::mix(gpu), gpu.upload(&words));
        gpu.run(|commands| kernel.dispatch(gpu, commands, kernel.set_of(gpu, buffer, buffer), salt));
        gpu.expect(buffer, &mixed(&words, salt));
        words = buffer.read(gpu);
    }
}

/// Does its last work when dropped.
struct Late(Gpu, Buffer);

impl Late {
    unsafe fn new() -> Self {
        let gpu = Gpu::new();
        let buffer = gpu.upload(&noise(1));
        gpu.expect(buffer, &noise(1));
        Self(gpu, buffer)
    }
}

impl Drop for Late {
    fn drop(&mut self) {
        // SAFETY: as for the rest of a program.
        unsafe {
            self.1.write(&self.0, 0, &noise(2));
            self.0.expect(self.1, &noise(2));
        }
    }
}

/// The handler is registered last, so it runs before the driver's own, and after the thread's destructors.
unsafe fn work_in_exit_handler() {
    static LATE: Mutex<Option<Late>> = Mutex::new(None);
    extern "C" fn at_exit() {
        LATE.lock().take();
    }
    *LATE.lock() = Some(Late::new());
    libc::atexit(at_exit);
}

/// The destructor is registered before the thread's first call, so it runs after any that the layer has.
unsafe fn work_in_thread_destructor() {
    thread_local!(static LATE: RefCell<Option<Late>> = const { RefCell::new(None) });
    std::thread::spawn(|| LATE.with(|late| *late.borrow_mut() = Some(Late::new()))).join().unwrap();
}

/// Under the launcher, that makes three times.
unsafe fn name_the_layer() {
    work(&Setup { layers: vec![c"VK_LAYER_VKTAPE_capture"; 2], ..Setup::default() }.open(), 1);
}

unsafe fn leave_everything_alive() {
    let gpu = Gpu::new();
    work(&gpu, 1);
    gpu.finish_tally();
    std::mem::forget(gpu);
}
