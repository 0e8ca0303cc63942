//! The frame tap. A software driver presents through `xcb_put_image`, so what passes here is what the user sees.
//!
//! Frames go to `$VKTAPE_TAP/1`, `2` and so on: the width and height as 16-bit words, then rows of BGRX.

use parking_lot::Mutex;
use std::ffi::{CStr, c_void};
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
            // The driver sends its rows with their padding, and leaves the window to clip it.
            let shown = width.min(window_width(connection, drawable));
            let rows = std::slice::from_raw_parts(data, length as usize).chunks(4 * usize::from(width));
            let pixels = rows.map(|row| &row[..4 * usize::from(shown)]).collect::<Vec<_>>().concat();
            save(folder.as_ref(), shown, y as u16, height, &pixels).expect("the tap's folder is writable");
        }
        let real: PutImage = xcb(c"xcb_put_image");
        real(connection, format, drawable, context, width, height, x, y, left_pad, depth, length, data)
    }
}

/// # Safety
/// libxcb is loaded, and `F` is the type of its function of this name.
unsafe fn xcb<F>(name: &CStr) -> F {
    // SAFETY: the caller's promise.
    unsafe {
        let library = libc::dlopen(c"libxcb.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        std::mem::transmute_copy(&libc::dlsym(library, name.as_ptr()))
    }
}

/// # Safety
/// The connection is open.
unsafe fn window_width(connection: *mut c_void, window: u32) -> u16 {
    // SAFETY: these are libxcb's signatures, and the width is the ninth 16-bit word of the reply.
    unsafe {
        let ask: unsafe extern "C" fn(*mut c_void, u32) -> u32 = xcb(c"xcb_get_geometry");
        let receive: unsafe extern "C" fn(*mut c_void, u32, usize) -> *mut [u16; 9] = xcb(c"xcb_get_geometry_reply");
        let reply = receive(connection, ask(connection, window), 0);
        let width = reply.as_ref().map_or(u16::MAX, |words| words[8]);
        libc::free(reply.cast());
        width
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
