//! The capture settings, read from the environment.

use crate::say;
use std::path::PathBuf;
use vktape_format::note::BreadcrumbMethod;
use vktape_format::settings::{Choice, Compression, FrameEnd, MemoryTracking, variable};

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
}

fn path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn choice<T: Choice + Default>(name: &str) -> T {
    let text = std::env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
    if text.trim().is_empty() {
        return T::default();
    }
    T::parse(&text).unwrap_or_else(|expected| {
        say(format_args!("{name}={text:?} is ignored: {expected}"));
        T::default()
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
        Some(Self {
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
