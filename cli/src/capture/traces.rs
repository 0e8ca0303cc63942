//! The traces that a run left, and which of them matters most.

use super::child::Ended;
use crate::message::say;
use crate::progress::Progress;
use crate::status::{Failure, open_trace};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use vktape_format::file::Start;
use vktape_format::file::header::record_exit;
use vktape_format::read::Ending;
use vktape_format::summary::Summary;
use vktape_json::words;

pub struct Trace {
    pub path: PathBuf,
    pub start: Start,
    ending: Ending,
}

/// What the layer has reported from the processes of a run.
pub struct Reports {
    /// The one that matters most comes first.
    pub traces: Vec<Trace>,
    /// Whether it could not create one.
    pub any_failed: bool,
    /// The programs that `--process` left out.
    pub others: BTreeSet<String>,
}

pub fn collect(reports: &Path, ended: &Ended) -> Reports {
    let (mut traces, mut any_failed, mut others) = (Vec::new(), false, BTreeSet::new());
    for report in fs::read_dir(reports).into_iter().flatten().flatten().map(|entry| entry.path()) {
        match (fs::read_link(&report).map(Trace::open), report.extension().and_then(|kind| kind.to_str())) {
            (Ok(Ok(trace)), _) => traces.push(trace),
            (Ok(Err(failure)), _) => say(failure.text),
            (Err(_), Some("other")) => others.extend(fs::read_to_string(&report)),
            (Err(_), kind) => any_failed |= kind == Some("failed"),
        }
    }
    traces.sort_by_key(|trace| trace.start.monotonic_ns);
    // A process that went on with `exec` may have left several.
    if let Some(own) = traces.iter_mut().rfind(|trace| trace.start.pid == ended.pid)
        && let Err(failure) = own.record(ended)
    {
        say(failure.text);
    }
    // Sorting a single trace does not read it.
    traces.sort_by_cached_key(|trace| Reverse(trace.weight()));
    Reports { traces, any_failed, others }
}

impl Trace {
    fn open(path: PathBuf) -> Result<Self, Failure> {
        let reader = open_trace(&path)?;
        Ok(Self { start: reader.start().clone(), ending: reader.ending(), path })
    }

    fn record(&mut self, ended: &Ended) -> Result<(), Failure> {
        let written = File::options().write(true).open(&self.path).and_then(|file| record_exit(&file, ended.exit));
        written.map_err(|error| Failure::cannot("note the program's end in", &self.path, error))?;
        self.ending = open_trace(&self.path)?.ending();
        Ok(())
    }

    pub fn has_died(&self) -> bool {
        matches!(self.ending, Ending::Signal(_) | Ending::Vanished)
    }

    /// Whether it died in a call, then its submits and calls.
    fn weight(&self) -> Option<(bool, u64, u64)> {
        let summary = Summary::quick(&mut open_trace(&self.path).ok()?, &mut Progress::new("Reading").into_fn());
        Some((self.has_died() && summary.unfinished > 0, summary.submits, summary.calls))
    }

    /// Its path from the current folder, if it lies under that.
    pub fn short_path(&self) -> &Path {
        self.path.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(&self.path)
    }

    pub fn announcement(&self) -> String {
        let path = self.short_path().display();
        let size = words::bytes(fs::metadata(&self.path).map_or(0, |metadata| metadata.len()));
        let remark = match self.ending {
            Ending::Running | Ending::Stopped(_) => format!("; {}", self.ending),
            _ => String::new(),
        };
        format!("wrote {path} ({size}; {}, process {}{remark})", self.start.program, self.start.pid)
    }
}
