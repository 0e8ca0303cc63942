//! Where the real drivers are.

use std::io::Write;
use std::path::{Path, PathBuf};

/// Says that a test runs without something, past the test runner's capture. Under CI it fails the test instead.
pub fn missing(what: &str) {
    assert!(std::env::var_os("CI").is_none(), "{what} is missing; run scripts/setup test");
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    _ = writeln!(std::io::stderr(), "{test}: NOT RUN on {what}, which is missing");
}

/// The manifest of the lavapipe under this prefix.
pub fn lavapipe_in(prefix: &Path) -> Option<PathBuf> {
    let names = [format!("lvp_icd.{}.json", std::env::consts::ARCH), "lvp_icd.json".into()];
    names.map(|name| prefix.join("share/vulkan/icd.d").join(name)).into_iter().find(|path| path.exists())
}

/// The system's lavapipe, or the driver that `VKTAPE_TEST_DRIVER` names in its place.
pub fn system() -> PathBuf {
    let chosen = std::env::var_os("VKTAPE_TEST_DRIVER").map(PathBuf::from);
    chosen.or_else(|| lavapipe_in("/usr".as_ref())).expect("lavapipe is missing; run scripts/setup test")
}

/// Where `scripts/setup` puts the recent lavapipe, loader and validation layer.
pub fn new_prefix() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap_or_default().join(".cache"));
    variable("VKTAPE_TEST_PREFIX").unwrap_or(cache.join("vktape/lavapipe-26.2"))
}
