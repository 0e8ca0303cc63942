//! Builds what the tests run, once, since Cargo gives a test no other package's binaries.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Cargo is asked when the tests run, because it does not compile them again in a checkout that was moved or copied.
pub fn repository() -> &'static Path {
    static TESTS: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into()).into());
    TESTS.parent().expect("the tests are in the repository")
}

/// The folder that has `vktape`, its layer, `programs` and the doubles. `VKTAPE_TEST_BUILT` names a ready one.
pub fn built() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| match std::env::var_os("VKTAPE_TEST_BUILT") {
        Some(folder) => std::fs::canonicalize(folder).expect("VKTAPE_TEST_BUILT exists"),
        None => build(),
    });
    &FOLDER
}

fn build() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let folder = test.ancestors().nth(2).expect("a test is in PROFILE/deps");
    let profile = folder.file_name().unwrap().to_str().unwrap().replace("debug", "dev");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).args(["build", "--workspace", "--profile", &profile]);
    let output = cargo.arg("--target-dir").arg(folder.parent().unwrap()).output().unwrap();
    assert!(output.status.success(), "the build failed:\n{}", String::from_utf8_lossy(&output.stderr));
    folder.into()
}
