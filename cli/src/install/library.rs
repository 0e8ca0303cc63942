//! The layer's library, which this binary carries, and its way onto the disk.

use crate::status::Failure;
use std::ffi::CString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};
use vktape_format::settings::user_folder;

pub const NAME: &str = "libvktape_layer.so";
pub static BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/layer.so"));

fn has_its_size(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.len() == BYTES.len() as u64)
}

/// Whether this file is the carried library.
pub fn is_at(path: &Path) -> bool {
    has_its_size(path) && fs::read(path).is_ok_and(|bytes| bytes == BYTES)
}

/// Writes a file for all to read, in one step: a running program may have the old one mapped, and another may be
/// about to load it.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::with_prefix_in(".vktape-", folder)?;
    draft.as_file_mut().write_all(bytes)?;
    draft.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
    draft.as_file().sync_data()?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

pub fn place(path: &Path) -> io::Result<()> {
    replace(path, BYTES).and_then(|()| check_mount(path))
}

fn check_mount(path: &Path) -> io::Result<()> {
    let text = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a string, and the struct is plain data.
    let forbids_code = unsafe {
        let mut mount: libc::statvfs = std::mem::zeroed();
        libc::statvfs(text.as_ptr(), &mut mount) == 0 && mount.f_flag & libc::ST_NOEXEC != 0
    };
    if forbids_code { Err(io::Error::other("its file system is mounted noexec")) } else { Ok(()) }
}

/// The library for one capture. It lies in the user's cache, where a debugger still finds it when it opens a core dump,
/// or else in the capture's own `scratch` folder.
pub fn for_capture(scratch: &Path) -> Result<PathBuf, Failure> {
    // Two versions of vktape may be in use at once. The hash in the name also saves reading the file for each capture.
    let own_name = format!("vktape/layers/{}/{NAME}", env!("LAYER_HASH"));
    let make_ready = |path: &Path| if has_its_size(path) { check_mount(path) } else { place(path) };
    let cached = user_folder("XDG_CACHE_HOME", ".cache").map(|cache| cache.join(own_name));
    if let Some(path) = cached.filter(|path| path.to_str().is_some() && make_ready(path).is_ok()) {
        return Ok(path);
    }
    let path = scratch.join(NAME);
    place(&path).map(|()| path).map_err(|error| {
        let failure = Failure::cannot("put the layer in the cache or in", &env::temp_dir(), error);
        Failure::new(format!("{}; set XDG_CACHE_HOME to a folder that can hold a library", failure.text))
    })
}
