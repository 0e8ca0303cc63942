//! A trace that a subcommand makes from another. It appears, or replaces a file, only once it is whole.

use crate::status::Failure;
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use vktape_format::Reader;
use vktape_format::read::Ending;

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
pub struct Draft {
    pub file: File,
    name: Option<tempfile::TempPath>,
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Draft {
    /// Refuses an output that is the input, or that must not be replaced.
    pub fn new(output: &Path, input: &Path) -> Result<Self, Failure> {
        check_output(output, &fs::metadata(input).map_err(|error| Failure::cannot("read", input, error))?)?;
        Self::beside(output).map_err(|error| Failure::cannot("write", output, error))
    }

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

    /// Gives its size.
    pub fn publish(self, output: &Path) -> io::Result<u64> {
        let size = self.file.metadata()?.len();
        let name = match self.name {
            Some(name) => name,
            None => {
                tempfile::Builder::new().make_in(folder_of(output), |path| link(&self.file, path))?.into_temp_path()
            }
        };
        name.persist(output)?;
        Ok(size)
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
