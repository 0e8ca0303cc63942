//! Looks at what a replay has drawn, at the end of a frame or in the middle of a submit.
//!
//! Stopping inside a submit changes what it does, so that happens in a `child` process, whose standard input is a
//! socket. The child reads a [`Request`] there, and answers with messages: it makes `stops` by running the submit in
//! `segments`. The other modules are the questions that the parent asks in this way.

mod child;
mod content;
pub mod drivers;
pub mod dump;
pub mod pixel;
mod segments;
mod stops;

pub(crate) use child::Child;
pub(crate) use stops::{Probe, intercept};

use crate::Options;
use crate::pictures::Texels;
use crate::report::{Failed, Stop};
use crate::supervisor::{self, KNOWN};
use content::Content;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::ops::{Range, RangeInclusive};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use vktape_format::ranges::Ranges;
use vktape_format::recording::Run;
use vktape_format::state::inspect::Question;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Only the name of the driver.
    Driver,
    /// The pictures of these frames. The replay is otherwise an ordinary one.
    Frames(Vec<RangeInclusive<u64>>),
    Stops(Question),
}

/// A frame, and which of the images of its present, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shot(pub u64, pub usize);

impl std::fmt::Display for Shot {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.1 == 0 { write!(out, "{}", self.0) } else { write!(out, "{}-{}", self.0, self.1 + 1) }
    }
}

impl Shot {
    pub fn parse(text: &str) -> Option<Self> {
        let (frame, image) = text.split_once('-').unwrap_or((text, "1"));
        Some(Self(frame.parse().ok().filter(|&frame| frame > 0)?, image.parse::<usize>().ok()?.checked_sub(1)?))
    }

    pub fn file_name(self) -> String {
        format!("frame-{self}.png")
    }

    pub fn of_file(name: &str) -> Option<Self> {
        Self::parse(name.strip_prefix("frame-")?.strip_suffix(".png")?)
    }
}

/// What a command, or a whole render pass, has left.
#[derive(Serialize, Deserialize)]
pub(crate) struct Observation {
    run: Run,
    call: String,
    submit: u64,
    frame: u64,
    span: Range<usize>,
    /// For a pass, the commands in it that draw.
    actions: Vec<Run>,
    contents: Vec<Content>,
}

/// Sent as a line of JSON, and then the bulk bytes with their lengths.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Driver(String),
    Frame(Shot, Texels),
    Stop(Observation),
    /// All has been answered. With the kinds of validation error so far.
    Done(Vec<String>),
}

impl Message {
    fn bulk(&mut self) -> Vec<&mut Vec<u8>> {
        match self {
            Self::Frame(_, texels) => vec![&mut texels.bytes],
            Self::Stop(own) => own.contents.iter_mut().flat_map(|own| [&mut own.before, &mut own.after]).collect(),
            _ => Vec::new(),
        }
    }

    fn write(mut self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}", serde_json::to_string(&self)?)?;
        self.bulk()
            .into_iter()
            .try_for_each(|bytes| out.write_all(&bytes.len().to_le_bytes()).and(out.write_all(bytes)))
    }

    fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let mut line = String::new();
        from.read_line(&mut line)?;
        let (mut message, mut length): (Self, _) = (serde_json::from_str(&line)?, [0; 8]);
        for bytes in message.bulk() {
            from.read_exact(&mut length)?;
            *bytes = vec![0; usize::from_le_bytes(length)];
            from.read_exact(bytes)?;
        }
        Ok(message)
    }

    /// Ends the process if that was all, or if the parent has heard enough.
    pub fn send(self) {
        static HAS_NAMED_DRIVER: AtomicBool = AtomicBool::new(false);
        let driver = KNOWN.lock().as_ref().and_then(|known| known.driver.clone());
        let driver = driver.filter(|_| !HAS_NAMED_DRIVER.swap(true, Relaxed)).map(Self::Driver);
        let is_last = matches!(self, Self::Done(_));
        let sent = supervisor::unwatched(|| {
            let mut out = BufWriter::new(std::fs::File::from(io::stdin().as_fd().try_clone_to_owned()?));
            driver.into_iter().chain([self]).try_for_each(|message| message.write(&mut out))?;
            out.flush()
        });
        if is_last || sent.is_err() {
            // SAFETY: the driver's exit handlers must not run with its objects half used.
            unsafe { libc::_exit(0) }
        }
    }
}

/// Makes a replay the child of a probe.
pub fn accept(options: &mut Options) -> Result<(), Failed> {
    let mut text = String::new();
    let request = io::stdin().read_to_string(&mut text).ok().and_then(|_| serde_json::from_str(&text).ok());
    match options.probe.insert(request.ok_or_else(|| Stop::bad("--probe is for vktape's own child processes"))?) {
        Request::Frames(frames) => options.screenshots = Ranges(frames.clone()),
        _ => options.threads = Some(1),
    }
    Ok(())
}
