//! `vktape compress`.

use crate::message::say;
use crate::progress::Progress;
use crate::status::{Failure, Outcome, SUCCESS, open_trace};
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use vktape_format::Reader;
use vktape_format::compress::{CompressError, compress, levels};
use vktape_format::read::Ending;
use vktape_format::settings::{Choice, Compression};
use vktape_json::words;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace
    file: PathBuf,
    /// The copy. It appears, or is replaced, only once it is whole
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The copy's compression
    #[arg(long, value_name = "zstd|lz4|none", default_value = "zstd", value_parser = Compression::parse)]
    compression: Compression,
    /// Higher is smaller and slower: 1 to 22 for zstd [default: 6], 1 to 12 for lz4 [default: 1]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    level: Option<i32>,
}

pub fn run(Arguments { file, output, compression, level }: Arguments) -> Outcome {
    check_level(compression, level)?;
    let reader = open_trace(&file)?;
    let input = fs::metadata(&file).map_err(|error| Failure::cannot("read", &file, error))?;
    check_output(&output, &input)?;
    let cannot_write = |error| Failure::cannot("write", &output, error);
    let draft = Draft::beside(&output).map_err(cannot_write)?;
    let copy = draft.file.try_clone().map_err(cannot_write)?;
    let outcome = compress(reader, copy, compression, level, &mut Progress::new("Compressing").into_fn());
    outcome.map_err(|error| match error {
        CompressError::Write(error) => cannot_write(error),
        error => Failure::at(&file, error),
    })?;
    let size = draft.file.metadata().map_err(cannot_write)?.len();
    draft.publish(&output).map_err(cannot_write)?;
    say(format!("wrote {}: {}, from {}", output.display(), words::bytes(size), words::bytes(input.len())));
    Ok(SUCCESS)
}

fn check_level(compression: Compression, level: Option<i32>) -> Result<(), Failure> {
    let name = compression.name();
    match (level, levels(compression)) {
        (Some(_), None) => Err(Failure::new(format!("compression {name} has no levels"))),
        (Some(level), Some((range, _))) if !range.contains(&level) => {
            Err(Failure::new(format!("{name} has the levels {} to {}", range.start(), range.end())))
        }
        _ => Ok(()),
    }
}

fn check_output(output: &Path, input: &fs::Metadata) -> Result<(), Failure> {
    let Ok(existing) = fs::metadata(output) else { return Ok(()) };
    if (existing.dev(), existing.ino()) == (input.dev(), input.ino()) {
        Err(Failure::at(output, "this is the trace that is to be read; name another file"))
    } else if !existing.is_file() {
        Err(Failure::at(output, "this is not an ordinary file"))
    } else if Reader::open(output).is_ok_and(|reader| reader.ending() == Ending::Running) {
        Err(Failure::at(output, "a program is still writing this trace; name another file"))
    } else {
        Ok(())
    }
}

/// The output while it is written. Where the file system allows, it has no name, so that even a kill leaves nothing.
struct Draft {
    file: File,
    name: Option<tempfile::TempPath>,
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Draft {
    fn beside(output: &Path) -> io::Result<Self> {
        let folder = folder_of(output);
        let open = |path: &Path, flags| File::options().write(true).mode(0o600).custom_flags(flags).open(path);
        if let Ok(file) = open(folder, libc::O_TMPFILE) {
            return Ok(Self { file, name: None });
        }
        let named = tempfile::Builder::new().make_in(folder, |path| open(path, libc::O_CREAT | libc::O_EXCL))?;
        let (file, name) = named.into_parts();
        Ok(Self { file, name: Some(name) })
    }

    fn publish(self, output: &Path) -> io::Result<()> {
        let name = match self.name {
            Some(name) => name,
            None => {
                tempfile::Builder::new().make_in(folder_of(output), |path| link(&self.file, path))?.into_temp_path()
            }
        };
        Ok(name.persist(output)?)
    }
}

fn link(file: &File, path: &Path) -> io::Result<()> {
    let from = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let to = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: both are strings that outlive the call.
    match unsafe { libc::linkat(libc::AT_FDCWD, from.as_ptr(), libc::AT_FDCWD, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
