//! Builds the layer for the binary to carry. Stable Cargo cannot depend on a shared library as a file, so this runs it
//! again.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("Cargo's {name}: {error}"))
}

fn build_layer(workspace: &Path, folder: &Path) -> PathBuf {
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo.current_dir(workspace).args(["build", "--locked", "--package", "vktape-layer", "--target", &target]);
    cargo.args((profile == "release").then_some("--release"));
    // The outer Cargo holds the locks of the folders that it was told to use.
    cargo.arg("--target-dir").arg(folder).env("CARGO_BUILD_BUILD_DIR", folder);
    assert!(cargo.status().expect("Cargo can be started").success(), "the layer did not build");
    folder.join(target).join(profile).join("libvktape_layer.so")
}

fn main() {
    let (workspace, out) = (Path::new(&variable("CARGO_MANIFEST_DIR")).join(".."), PathBuf::from(variable("OUT_DIR")));
    for source in ["Cargo.toml", "Cargo.lock", "format", "driver", "layer"] {
        println!("cargo:rerun-if-changed=../{source}");
    }
    // Clippy makes no binary.
    let library = match cfg!(clippy) {
        true => Vec::new(),
        false => fs::read(build_layer(&workspace, &out.join("target"))).expect("Cargo has left the layer"),
    };
    let mut hasher = DefaultHasher::new();
    hasher.write(&library);
    println!("cargo:rustc-env=LAYER_HASH={:016x}", hasher.finish());
    fs::write(out.join("layer.so"), library).expect("OUT_DIR is writable");
}
