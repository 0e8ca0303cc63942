//! `vktape view`.

use crate::draft::Draft;
use crate::message::{print, say};
use crate::progress::Progress;
use crate::status::{BAD_INPUT, Failure, Outcome, SUCCESS};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use vktape_format::Reader;
use vktape_format::ranges::Ranges;
use vktape_json::explorer::{Explorer, Process, Server};
use vktape_json::words;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace, or several of one run
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write one page that works offline, instead of serving it
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
    /// Only these frames, such as 3 or 10-20
    #[arg(long, value_name = "RANGES")]
    frames: Option<Ranges>,
    /// Listen on this port of 127.0.0.1, instead of any free one
    #[arg(long, value_name = "N", conflicts_with = "html")]
    port: Option<u16>,
    /// Print the address, and start no browser
    #[arg(long, conflicts_with = "html")]
    no_open: bool,
}

/// The traces, and whether any is damaged.
fn open(arguments: &Arguments) -> Result<(Explorer, bool), Failure> {
    let mut processes = Vec::new();
    for file in &arguments.files {
        let opened = Process::open(file, arguments.frames.as_ref(), &mut Progress::new("Reading").into_fn());
        let process = opened.map_err(|error| Failure::at(file, error))?;
        process
            .damage()
            .inspect(|damage| say(format!("{}: {damage}; only what precedes that is shown", file.display())));
        processes.push(process);
    }
    let is_damaged = processes.iter().any(|process| process.damage().is_some());
    Ok((Explorer::new(processes), is_damaged))
}

pub fn run(arguments: Arguments) -> Outcome {
    if let Some(out) = &arguments.html {
        return write_html(&arguments, out);
    }
    let port = arguments.port.unwrap_or(0);
    let server = Server::bind(port)
        .map_err(|error| Failure::cannot("listen on", format!("127.0.0.1:{port}").as_ref(), error))?;
    let (explorer, _) = open(&arguments)?;
    print(server.url() + "\n")?;
    say("the explorer is at that address until you press Ctrl-C");
    if !arguments.no_open {
        start_browser(server.url());
    }
    server.serve(&explorer)
}

fn write_html(arguments: &Arguments, out: &Path) -> Outcome {
    if Reader::open(out).is_ok() {
        return Err(Failure::at(out, "this is a trace; give --html the name of the page to write"));
    }
    let (explorer, is_damaged) = open(arguments)?;
    let mut draft = Draft::new(out, &arguments.files[0])?;
    let page = explorer.to_html(&mut Progress::new("Writing").into_fn());
    let page = page.map_err(|why| Failure::new(format!("{why}; choose fewer with --frames, or leave --html out")))?;
    let written = draft.file.write_all(page.as_bytes()).and_then(|()| draft.publish(out));
    let size = written.map_err(|error| Failure::cannot("write", out, error))?;
    say(format!("wrote {} ({}); it holds the calls' arguments", out.display(), words::bytes(size)));
    Ok(if is_damaged { BAD_INPUT } else { SUCCESS })
}

fn start_browser(url: String) {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let desktop = variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).map(|_| "xdg-open".into());
    let Some(browser) = variable("BROWSER").or(desktop) else {
        return say("there is no display, so no browser is started");
    };
    std::thread::spawn(move || {
        // In a group of its own, a browser outlives the Ctrl-C.
        let mut command = Command::new(&browser);
        command.arg(url).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if !command.status().is_ok_and(|status| status.success()) {
            say(format!("{} did not open the address; open it yourself, or set BROWSER", browser.display()));
        }
    });
}
