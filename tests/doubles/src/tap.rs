//! The frame tap. A software driver presents through `xcb_put_image`, so what passes here is what the user sees.
//!
//! Frames go to `$VKTAPE_TAP/1`, `2` and so on: the width and height as 16-bit words, then rows of BGRX.

use parking_lot::Mutex;
use std::ffi::c_void;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

type PutImage = unsafe extern "C" fn(*mut c_void, u8, u32, u32, u16, u16, i16, i16, u8, u8, u32, *const u8) -> u32;

/// # Safety
/// As for the function that it stands in front of.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xcb_put_image(
    connection: *mut c_void,
    format: u8,
    drawable: u32,
    context: u32,
    width: u16,
    height: u16,
    x: i16,
    y: i16,
    left_pad: u8,
    depth: u8,
    length: u32,
    data: *const u8,
) -> u32 {
    // SAFETY: the caller has loaded libxcb, whose function has this signature, and passes `length` bytes.
    unsafe {
        if let Some(folder) = std::env::var_os("VKTAPE_TAP") {
            save(folder.as_ref(), width, y as u16, height, std::slice::from_raw_parts(data, length as usize))
                .expect("the tap's folder is writable");
        }
        let library = libc::dlopen(c"libxcb.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        let real: PutImage = std::mem::transmute(libc::dlsym(library, c"xcb_put_image".as_ptr()));
        real(connection, format, drawable, context, width, height, x, y, left_pad, depth, length, data)
    }
}

/// A large frame comes in bands, the top one first.
fn save(folder: &Path, width: u16, top: u16, rows: u16, pixels: &[u8]) -> std::io::Result<()> {
    static FRAMES: Mutex<u32> = Mutex::new(0);
    let mut frames = FRAMES.lock();
    *frames += u32::from(top == 0);
    let path = folder.join(frames.to_string());
    let mut file = std::fs::File::options().write(true).create(true).truncate(top == 0).open(path)?;
    file.write_all(&[width.to_le_bytes(), (top + rows).to_le_bytes()].concat())?;
    file.seek(SeekFrom::End(0))?;
    file.write_all(pixels)
}
