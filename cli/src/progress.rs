//! A progress bar on standard error. It appears only on a terminal, and only once the work has proved long.

use indicatif::{ProgressBar, ProgressStyle};
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

const DELAY: Duration = Duration::from_millis(400);

/// The bar is erased when this is dropped.
pub struct Progress {
    title: &'static str,
    /// `None` if the bar is never to be shown.
    started: Option<Instant>,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(title: &'static str) -> Self {
        Self { title, started: io::stderr().is_terminal().then(Instant::now), bar: None }
    }

    /// For work whose own output would be overwritten by a bar.
    pub fn hidden() -> Self {
        Self { title: "", started: None, bar: None }
    }

    pub fn set(&mut self, done: u64, total: u64) {
        if self.bar.is_none() && self.started.is_some_and(|started| started.elapsed() >= DELAY) {
            let style = ProgressStyle::with_template("{prefix} [{wide_bar}] {percent:>3}%");
            let style = style.expect("the template is well formed").progress_chars("=> ");
            self.bar = Some(ProgressBar::new(total).with_style(style).with_prefix(self.title));
        }
        if let Some(bar) = &self.bar {
            bar.set_length(total);
            bar.set_position(done);
        }
    }

    /// The bar as the libraries take it: a function of how much is done, and of how much there is.
    pub fn into_fn(mut self) -> impl FnMut(u64, u64) + Send {
        move |done, total| self.set(done, total)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
