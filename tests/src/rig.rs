//! A temporary folder and an environment that selects one driver.

use crate::{Finished, Job, Picture, built, display, driver};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

const DOUBLES: &str = "libvktape_doubles.so";
const FAULT_LAYER: &str = "VK_LAYER_VKTAPE_fault";

/// Commands run in its folder, with only its variables. A failed test leaves the folder behind.
pub struct Rig {
    folder: tempfile::TempDir,
    variables: BTreeMap<String, OsString>,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("vktape-test-").tempdir().unwrap();
        let (home, mut path) = (folder.path().to_owned(), built().as_os_str().to_owned());
        path.extend([":".into(), std::env::var_os("PATH").unwrap_or_default()]);
        let rig = Self { folder, variables: BTreeMap::new() }.env("PATH", path);
        let rig = rig.env("HOME", &home).env("XDG_RUNTIME_DIR", &home).env("TMPDIR", &home);
        rig.env("MESA_SHADER_CACHE_DISABLE", "true").env("VKTAPE_TEST_PICTURE", home.join("expected.rgb"))
    }

    fn driver(self, manifest: &Path) -> Self {
        self.env("VK_DRIVER_FILES", manifest).env("VK_ICD_FILENAMES", manifest)
    }

    /// The system's lavapipe and loader.
    pub fn lavapipe() -> Self {
        Self::new().driver(&driver::system())
    }

    /// A recent lavapipe, loader and validation layer, if they are installed.
    pub fn new_lavapipe() -> Option<Self> {
        let prefix = driver::new_prefix();
        let Some(manifest) = driver::lavapipe_in(&prefix) else {
            crate::missing("lavapipe 26.2");
            return None;
        };
        let rig = Self::new().driver(&manifest).env("LD_LIBRARY_PATH", prefix.join("lib"));
        Some(rig.env("XDG_DATA_DIRS", prefix.join("share")))
    }

    pub fn both_lavapipes() -> impl Iterator<Item = Self> {
        std::iter::once_with(Self::lavapipe).chain(std::iter::once_with(Self::new_lavapipe).flatten())
    }

    /// The null driver. See [`Rig::logged`] for what it receives.
    pub fn null() -> Self {
        Self::new().on_null_driver()
    }

    /// Changes the driver and keeps the loader.
    pub fn on_null_driver(self) -> Self {
        let icd = json!({ "library_path": built().join(DOUBLES), "api_version": "1.4.0" });
        let manifest = self.write("null.json", json!({ "file_format_version": "1.0.0", "ICD": icd }).to_string());
        self.driver(&manifest).env("NODEVICE_SELECT", "1")
    }

    /// Puts the fault layer on the driver, with these orders.
    pub fn fault(self, orders: &str) -> Self {
        let layer = json!({
            "name": FAULT_LAYER,
            "type": "GLOBAL",
            "library_path": built().join(DOUBLES),
            "api_version": "1.4.0",
            "implementation_version": "1",
            "description": "Makes a driver misbehave",
            "device_extensions": [{ "name": "VK_EXT_device_fault", "spec_version": "2" }],
        });
        let manifest = json!({ "file_format_version": "1.2.0", "layer": layer });
        let folder = self.write("layers/fault.json", manifest.to_string()).parent().unwrap().to_owned();
        self.env("VK_ADD_LAYER_PATH", folder).env("VK_INSTANCE_LAYERS", FAULT_LAYER).env("VKTAPE_FAULT", orders)
    }

    /// Writes another manifest for the rig's driver, on which the fault layer follows these orders too.
    pub fn faulty_driver(&self, name: &str, orders: &str) {
        let own = Path::new(&self.variables["VK_DRIVER_FILES"]);
        let mut manifest: Value = serde_json::from_slice(&std::fs::read(own).unwrap()).unwrap();
        if let Some(library) = manifest["ICD"]["library_path"].as_str().filter(|library| library.contains('/')) {
            manifest["ICD"]["library_path"] = json!(own.with_file_name("").join(library));
        }
        manifest["VKTAPE_FAULT"] = orders.into();
        self.write(name, manifest.to_string());
    }

    /// Gives its commands a display, which they otherwise lack.
    pub fn display(self) -> Self {
        self.env("DISPLAY", display::name())
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(&path, contents)).unwrap();
        path
    }

    /// A command line, split at spaces. `vktape` and `programs` are on its path.
    pub fn job(&self, line: &str) -> Job {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().expect("a command"));
        command.args(words).current_dir(self.folder.path()).env_clear().envs(&self.variables);
        Job(command)
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        self.job(line).start().finish()
    }

    /// Captures a command line into the file `trace`.
    #[track_caller]
    pub fn capture(&self, flags: &str, line: &str) -> Finished {
        self.run(&format!("vktape capture {flags} -o trace -- {line}"))
    }

    /// Replays `trace`, and gives how that ended with its `--report`.
    #[track_caller]
    pub fn replay(&self, flags: &str) -> (Finished, Value) {
        _ = std::fs::remove_file(self.path("report.json"));
        let finished = self.run(&format!("vktape replay trace --report report.json {flags}"));
        let report = std::fs::read(self.path("report.json")).unwrap_or_else(|_| panic!("no report from {finished}"));
        (finished, serde_json::from_slice(&report).unwrap())
    }

    /// Runs a job on the null driver, and gives the lines of the driver's log.
    #[track_caller]
    pub fn logged(&self, job: Job) -> (Finished, Vec<Value>) {
        let finished = job.env("VKTAPE_NULL_LOG", self.write("null.log", "")).start().finish();
        (finished, self.null_log())
    }

    /// The whole lines of the file `null.log`.
    pub fn null_log(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.path("null.log")).unwrap();
        log.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Preloads the frame tap, which fills the folder `tap`. See [`Picture::tapped`].
    pub fn tapped(&self, job: Job) -> Job {
        _ = std::fs::remove_dir_all(self.path("tap"));
        std::fs::create_dir(self.path("tap")).unwrap();
        job.env("LD_PRELOAD", built().join(DOUBLES)).env("VKTAPE_TAP", self.path("tap"))
    }

    /// Asserts that a replay of `trace` with these flags succeeds and exports the picture that the program left.
    #[track_caller]
    pub fn replays_picture(&self, flags: &str) -> Value {
        _ = std::fs::remove_file(self.path("replayed.png"));
        let (finished, report) = self.replay(&format!("{flags} --export-png replayed.png"));
        let finished = finished.exits(0);
        let expected = std::fs::read(self.path("expected.rgb")).expect("the program leaves a picture");
        assert!(Picture::of_png(&self.path("replayed.png")).pixels == expected, "another picture from {finished}");
        report
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("the test's files are in {}", self.folder.path().display());
        }
    }
}
