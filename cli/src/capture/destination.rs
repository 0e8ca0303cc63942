//! The file that `-o` names. An old one steps aside while the program runs, and goes only when a trace has its name.

use super::traces::Trace;
use crate::message::say;
use crate::status::Failure;
use std::path::{Path, PathBuf};
use std::{fs, io};
use tempfile::TempPath;
use vktape_format::Reader;
use vktape_format::read::Ending;

pub struct Destination {
    path: PathBuf,
    /// Where the old file is now. It is put back when this is dropped.
    old: Option<PathBuf>,
}

impl Destination {
    pub fn claim(path: &Path) -> Result<Self, Failure> {
        let refusal = |error| Failure::cannot("write the trace to", path, error);
        if fs::symlink_metadata(path).is_err() {
            return Ok(Self { path: std::path::absolute(path).map_err(refusal)?, old: None });
        }
        let path = fs::canonicalize(path).map_err(refusal)?;
        if !path.is_file() {
            return Err(refusal(io::Error::other("it is not a regular file")));
        }
        if Reader::open(&path).is_ok_and(|reader| reader.ending() == Ending::Running) {
            say(format!("another program is still writing {}, so this trace gets a name beside it", path.display()));
            return Ok(Self { path, old: None });
        }
        let old = move_beside(&path, "old").map_err(refusal)?;
        Ok(Self { path, old: Some(old) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives the name to the first of the traces.
    pub fn settle(mut self, traces: &mut [Trace]) {
        let Some((main, others)) = traces.split_first_mut() else { return };
        match self.give_to(main, others) {
            Ok(()) => drop(self.old.take().map(fs::remove_file)),
            // Another capture has taken the name, and every trace is listed under its own.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => say(Failure::cannot("move the trace to", &self.path, error).text),
        }
    }

    fn give_to(&self, main: &mut Trace, others: &mut [Trace]) -> io::Result<()> {
        if let Some(holder) = others.iter_mut().find(|trace| trace.path == self.path) {
            holder.path = move_beside(&self.path, &holder.start.pid.to_string())?;
        }
        if main.path != self.path {
            rename_to_new(&main.path, &self.path)?;
            main.path.clone_from(&self.path);
        }
        Ok(())
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if let Some(old) = self.old.take().filter(|old| rename_to_new(old, &self.path).is_err()) {
            say(format!("the earlier {} is now {}", self.path.display(), old.display()));
        }
    }
}

/// Renames `a.ext` to `a-label.ext`, or to the first of `a-label-2.ext` and so on that is free.
fn move_beside(path: &Path, label: &str) -> io::Result<PathBuf> {
    let mut suffix = format!("-{label}");
    for attempt in 2.. {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(&suffix);
        let beside = path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default());
        match rename_to_new(path, &beside) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => suffix = format!("-{label}-{attempt}"),
            outcome => return outcome.map(|()| beside),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

/// Never replaces a file.
fn rename_to_new(from: &Path, to: &Path) -> io::Result<()> {
    let mut file = TempPath::try_from_path(from)?;
    file.disable_cleanup(true);
    file.persist_noclobber(to).map_err(|refusal| refusal.error)
}
