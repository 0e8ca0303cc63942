//! One X server for the whole test process. It has no window manager.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, mpsc};

/// The value for `DISPLAY`.
pub fn name() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let (sender, receiver) = mpsc::channel();
        // The server is told to end with the thread that starts it, which lasts as long as the process.
        std::thread::spawn(move || serve(sender));
        receiver.recv().expect("Xvfb starts")
    });
    &NAME
}

fn serve(ready: mpsc::Sender<String>) {
    let mut command = Command::new("Xvfb");
    command.args(["-displayfd", "1", "-noreset", "-nolisten", "tcp", "-screen", "0", "1280x1024x24"]);
    let end_with_parent = || {
        // SAFETY: a system call that takes two numbers.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM) };
        Ok(())
    };
    // SAFETY: that closure makes only a system call.
    unsafe { command.pre_exec(end_with_parent) };
    let spawned = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut server = spawned.expect("Xvfb is missing; run scripts/setup test");
    if let Some(Ok(number)) = BufReader::new(server.stdout.as_mut().unwrap()).lines().next() {
        ready.send(format!(":{number}")).unwrap();
    }
    server.wait().unwrap();
}
