//! The capture settings of this process.

mod file;
mod sources;

pub use sources::Given;

use crate::say;
use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;
use vktape_format::journal::Keeping;
use vktape_format::note::BreadcrumbMethod;
use vktape_format::ranges::Ranges;
use vktape_format::settings::{Choice, Compression, FrameEnd, MemoryTracking, OnFull, variable};
use vktape_format::settings::{DEFAULT_MAX_SIZE, parse_frame_count, parse_max_size};
use vktape_format::snapshot::Reason;

pub struct Settings {
    pub file: PathBuf,
    pub compression: Compression,
    pub frame_end: FrameEnd,
    pub memory: MemoryTracking,
    pub fsync: bool,
    pub checksums: bool,
    pub breadcrumbs: bool,
    pub breadcrumb_method: Option<BreadcrumbMethod>,
    pub frames: Option<Ranges>,
    /// `None` for a capture of the whole run.
    pub keeping: Option<Keeping>,
    /// What the first instance asked for.
    pub by_program: Given,
}

/// Why this process is not captured.
pub enum Off {
    Disabled,
    /// It is not the one that the user named, but this one.
    OtherProcess(String),
}

pub fn path(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The last part of a path, be it a Windows one.
fn base_name(path: &str) -> &str {
    path.trim().rsplit(['/', '\\']).next().unwrap_or_default()
}

/// The names that a user may know this process by: the one that it was started under, which is the game's under Wine,
/// its file's, and its script's.
fn own_names() -> [String; 3] {
    let read = |name| String::from_utf8_lossy(&std::fs::read(name).unwrap_or_default()).into_owned();
    let file = env::current_exe().unwrap_or_default().to_string_lossy().into_owned();
    [read("/proc/self/cmdline"), file, read("/proc/self/comm")]
        .map(|name| base_name(name.split('\0').next().unwrap_or_default()).to_owned())
}

impl Given {
    fn values(&self, variable: &str) -> impl Iterator<Item = (&str, &OsStr)> {
        self.mentions.iter().filter(move |one| one.variable == variable).map(|one| (&*one.place, &*one.value))
    }

    /// The first value that makes sense.
    fn parsed<T, E: std::fmt::Display>(&self, variable: &str, parse: fn(&str) -> Result<T, E>) -> Option<T> {
        let outcomes = self.values(variable).filter_map(|(place, value)| {
            let text = value.to_string_lossy();
            parse(&text).inspect_err(|expected| say(format_args!("{place}={text:?} is ignored: {expected}"))).ok()
        });
        // A wrong value is worth a warning even where another wins.
        outcomes.reduce(|first, _| first)
    }

    fn choice<T: Choice + Default>(&self, variable: &str) -> T {
        self.parsed(variable, T::parse).unwrap_or_default()
    }

    fn trace_file(&self) -> PathBuf {
        let Some(given) = self.values(variable::FILE).next().map(|(_, value)| PathBuf::from(value)) else {
            let program = env::current_exe().unwrap_or_default();
            return PathBuf::from(program.file_name().unwrap_or("capture".as_ref())).with_added_extension("vktape");
        };
        // No shell has seen a settings file.
        let expanded = given.strip_prefix("~").ok().zip(path("HOME")).map(|(rest, home)| home.join(rest));
        expanded.unwrap_or(given)
    }

    fn keeping(&self, frames: Option<&Ranges>) -> Option<Keeping> {
        let (last, is_paused) = (self.parsed(variable::LAST, parse_frame_count), self.choice(variable::PAUSED));
        let max_size = self.parsed(variable::MAX_SIZE, parse_max_size).or(last.map(|_| DEFAULT_MAX_SIZE));
        let on_full: OnFull = self.choice(variable::ON_FULL);
        let gap = match frames {
            _ if is_paused => Some(Reason::Paused),
            Some(frames) if !frames.contains(1) => Some(Reason::OutsideRange),
            _ => None,
        };
        (frames.is_some() || is_paused || max_size.is_some()).then(|| Keeping {
            gap,
            last,
            max_bytes: max_size.unwrap_or(u64::MAX),
            drops_oldest: max_size.is_some() && on_full == OnFull::DropOldest,
        })
    }
}

impl Settings {
    /// Like the loader, it takes any value of the variable that disables it to mean that.
    pub fn read(by_program: Given) -> Result<Self, Off> {
        if path(variable::DISABLE).is_some() {
            return Err(Off::Disabled);
        }
        let given = Given::everywhere(&by_program);
        if let Some((_, wanted)) = given.values(variable::PROCESS).next() {
            let (names, wanted) = (own_names(), base_name(&wanted.to_string_lossy()).to_lowercase());
            if !names.iter().any(|name| name.to_lowercase() == wanted) {
                return Err(Off::OtherProcess(names[0].clone()));
            }
        }
        given.warnings.iter().for_each(say);
        let frames = given.parsed(variable::FRAMES, str::parse::<Ranges>);
        Ok(Self {
            keeping: given.keeping(frames.as_ref()),
            frames,
            file: given.trace_file(),
            compression: given.choice(variable::COMPRESSION),
            frame_end: given.choice(variable::FRAME_END),
            memory: given.choice(variable::MEMORY),
            fsync: given.choice(variable::FSYNC),
            checksums: given.choice(variable::CHECKSUMS),
            breadcrumbs: given.choice(variable::BREADCRUMBS),
            breadcrumb_method: given.choice(variable::BREADCRUMB_METHOD),
            by_program,
        })
    }
}
