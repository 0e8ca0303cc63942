//! The capture settings, read from the environment.

use crate::say;
use std::path::PathBuf;
use vktape_format::journal::Keeping;
use vktape_format::note::BreadcrumbMethod;
use vktape_format::ranges::Ranges;
use vktape_format::settings::{Choice, Compression, FrameEnd, MemoryTracking, OnFull, variable};
use vktape_format::settings::{DEFAULT_MAX_SIZE, parse_frame_count, parse_max_size};
use vktape_format::snapshot::Reason;

pub struct Settings {
    pub file: PathBuf,
    pub report_to: Option<PathBuf>,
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
}

fn path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn parsed<T, E: std::fmt::Display>(name: &str, parse: fn(&str) -> Result<T, E>) -> Option<T> {
    let text = std::env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
    let outcome = (!text.trim().is_empty()).then(|| parse(&text))?;
    outcome.inspect_err(|expected| say(format_args!("{name}={text:?} is ignored: {expected}"))).ok()
}

fn choice<T: Choice + Default>(name: &str) -> T {
    parsed(name, T::parse).unwrap_or_default()
}

fn keeping(frames: Option<&Ranges>) -> Option<Keeping> {
    let (last, is_paused) = (parsed(variable::LAST, parse_frame_count), choice(variable::PAUSED));
    let max_size = parsed(variable::MAX_SIZE, parse_max_size).or(last.map(|_| DEFAULT_MAX_SIZE));
    let gap = match frames {
        _ if is_paused => Some(Reason::Paused),
        Some(frames) if !frames.contains(1) => Some(Reason::OutsideRange),
        _ => None,
    };
    (frames.is_some() || is_paused || max_size.is_some()).then(|| Keeping {
        gap,
        last,
        max_bytes: max_size.unwrap_or(u64::MAX),
        drops_oldest: max_size.is_some() && choice::<OnFull>(variable::ON_FULL) == OnFull::DropOldest,
    })
}

impl Settings {
    /// `None` if capture is switched off. Like the loader, it takes any value of the variable to mean that.
    pub fn read() -> Option<Self> {
        if path(variable::DISABLE).is_some() {
            return None;
        }
        let named_after_program = || {
            let mut name =
                std::env::current_exe().unwrap_or_default().file_name().unwrap_or("capture".as_ref()).to_owned();
            name.push(".vktape");
            name.into()
        };
        let frames = parsed(variable::FRAMES, str::parse::<Ranges>);
        Some(Self {
            keeping: keeping(frames.as_ref()),
            frames,
            file: path(variable::FILE).unwrap_or_else(named_after_program),
            report_to: path(variable::REPORT_TO),
            compression: choice(variable::COMPRESSION),
            frame_end: choice(variable::FRAME_END),
            memory: choice(variable::MEMORY),
            fsync: choice(variable::FSYNC),
            checksums: choice(variable::CHECKSUMS),
            breadcrumbs: choice(variable::BREADCRUMBS),
            breadcrumb_method: choice(variable::BREADCRUMB_METHOD),
        })
    }
}
