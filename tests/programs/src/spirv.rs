//! The shaders that the build has compiled.

/// The code of a file in `shaders/`.
macro_rules! spirv {
    ($name:literal) => {
        ash::util::read_spv(&mut std::io::Cursor::new(include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))).unwrap()
    };
}
