//! Compiles `shaders/` to SPIR-V, so that the binary needs nothing beside it.

use std::path::Path;
use std::process::Command;

fn main() -> std::io::Result<()> {
    println!("cargo:rerun-if-changed=shaders");
    let out = std::env::var_os("OUT_DIR").expect("cargo sets it");
    for entry in std::fs::read_dir("shaders")? {
        let entry = entry?;
        let mut compiler = Command::new("glslangValidator");
        compiler.args(["-V", "--target-env", "vulkan1.2", "-o"]).arg(Path::new(&out).join(entry.file_name()));
        let output = compiler.arg(entry.path()).output().expect("glslangValidator is missing; run scripts/setup test");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    Ok(())
}
