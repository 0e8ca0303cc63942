//! The explorer: a page for the browser, in `json/page`, and the resources that it asks for.
//!
//! | Path | Resource |
//! |---|---|
//! | `outline` | The processes with their threads, frames, names and summaries. |
//! | `tile/PROCESS/TRACK/LEVEL/INDEX` | What to draw of one track, for one stretch of time at one zoom. |
//! | `calls/PROCESS/N`, `objects/PROCESS/N` | The Nth page of calls or of objects, by id. |
//! | `crash/PROCESS` | The crash report. |
//! | `prepare` | Nothing, once the arguments and the links have been read. |
//!
//! [`Server`] makes each when it is asked for, and [`Explorer::to_html`] puts all of them in the page.

mod excerpt;
mod html;
mod outline;
mod pages;
mod server;
mod tiles;

pub use html::{MOST_CALLS_IN_HTML, TooBig};
pub use server::Server;

use crate::dump::lack;
use crate::info::Info;
use crate::writer::{Json, document};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use vktape_format::filter::{Filter, Selection};
use vktape_format::ranges::Ranges;
use vktape_format::spans::{self, Builder, Details, Outcome, SpanId, Timeline};
use vktape_format::statistics::Gatherer;
use vktape_format::summary::Summary;
use vktape_format::{Damage, Reader, TraceError};

/// Times are cut here, after 13 days, so that the page's numbers hold them exactly.
const LATEST_NS: u64 = 1 << 50;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Trace(#[from] TraceError),
    #[error("{0}")]
    NoFrames(String),
}

/// One trace.
pub struct Process {
    path: PathBuf,
    info: Info,
    timeline: Timeline,
    /// What is added to its times.
    offset_ns: u64,
    layouts: tiles::Layouts,
    /// Opened with the first reader, so that both see the same start of a flight recorder's trace.
    second_reader: Mutex<Option<Reader>>,
    details: OnceLock<Details>,
    crash: OnceLock<Vec<u8>>,
}

impl Process {
    /// Reads the spans of these frames, or of all.
    pub fn open(path: &Path, frames: Option<&Ranges>, progress: &mut dyn FnMut(u64, u64)) -> Result<Self, OpenError> {
        let (mut reader, second_reader) = (Reader::open(path)?, Reader::open(path)?);
        let selection =
            Selection::new(Filter { frames: frames.cloned(), ..Filter::default() }, || Reader::open(path), progress)?;
        let (mut builder, mut gatherer) = (Builder::new(reader.start(), selection), Gatherer::default());
        let summary = Summary::of_each(&mut reader, progress, |packet| {
            builder.observe(packet).map(|()| gatherer.observe(packet))
        });
        if let Some(lack) = frames.and_then(|frames| lack(&reader, frames)) {
            return Err(summary.damage.map_or(OpenError::NoFrames(lack), |damage| OpenError::Trace(damage.into())));
        }
        let timeline = builder.finish(Outcome::Unfinished, summary.damage.clone());
        let process = Self {
            path: path.into(),
            info: Info::full(summary, gatherer.finish()),
            layouts: tiles::Layouts::of(&timeline),
            timeline,
            offset_ns: 0,
            second_reader: Mutex::new(Some(second_reader)),
            details: OnceLock::new(),
            crash: OnceLock::new(),
        };
        // A flight recorder drops nothing while a reader is open.
        if reader.start().is_ring {
            process.details();
        }
        Ok(process)
    }

    /// The process shows what precedes it.
    pub fn damage(&self) -> Option<&Damage> {
        self.timeline.damage.as_ref()
    }

    fn details(&self) -> &Details {
        self.details.get_or_init(|| {
            let reader = self.second_reader.lock().ok().and_then(|mut reader| reader.take());
            reader.map(|reader| Details::read(reader, &self.timeline, &mut |_, _| {})).unwrap_or_default()
        })
    }

    /// A time of this trace, on the clock that all share.
    #[inline]
    fn clock(&self, time_ns: u64) -> u64 {
        time_ns.saturating_add(self.offset_ns).min(LATEST_NS)
    }
}

/// Traces of one run.
pub struct Explorer {
    processes: Vec<Process>,
}

impl Explorer {
    pub fn new(mut processes: Vec<Process>) -> Self {
        let offsets = spans::offsets_ns(&processes.iter().map(|own| &own.timeline.start).collect::<Vec<_>>());
        processes.iter_mut().zip(offsets).for_each(|(process, offset_ns)| process.offset_ns = offset_ns);
        Self { processes }
    }

    fn end_ns(&self) -> u64 {
        self.processes.iter().map(|own| own.clock(own.timeline.time_ns.end)).max().unwrap_or(0)
    }

    /// `None` if there is no such resource.
    pub fn resource(&self, path: &str) -> Option<Vec<u8>> {
        let process = |number: &str| self.processes.get(number.parse::<usize>().ok()?);
        match path.split('/').collect::<Vec<_>>()[..] {
            ["outline"] => Some(object(|json| outline::members(json, self))),
            ["prepare"] => {
                self.processes.iter().for_each(|own| _ = own.details());
                Some(Vec::new())
            }
            ["tile", own, track, level, index] => {
                tiles::tile(process(own)?, track, level.parse().ok()?, index.parse().ok()?)
            }
            ["calls", own, page] => pages::calls(process(own)?, page.parse().ok()?),
            ["objects", own, page] => pages::objects(process(own)?, page.parse().ok()?),
            ["crash", own] => {
                process(own).map(|own| own.crash.get_or_init(|| object(|json| outline::crash(json, own))).clone())
            }
            _ => None,
        }
    }
}

fn object(members: impl FnOnce(&mut Json)) -> Vec<u8> {
    let mut bytes = Vec::new();
    document(&mut bytes, members).expect("writing to memory cannot fail");
    bytes
}

/// Text from a trace, as the page is to show it.
fn shown(json: &mut Json, text: impl AsRef<[u8]>) {
    json.next().extend(serde_json::Value::from(crate::printable(text)).to_string().bytes());
}

/// What the page calls a span.
fn key(id: SpanId) -> String {
    match id {
        SpanId::Call(id) => format!("c{id}"),
        SpanId::Group(id) => format!("g{id}"),
        SpanId::Frame(number) => format!("f{number}"),
    }
}
