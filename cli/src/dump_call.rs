//! `vktape replay --dump-call`.

use crate::message::say;
use crate::status::{Failure, open_trace};
use std::path::{Path, PathBuf};
use vktape_format::recording::{Run, locate};
use vktape_json::draws::recorded_json;
use vktape_json::words::count;
use vktape_replay::Options;
use vktape_replay::probe::dump::dump;

#[derive(clap::Args)]
#[group(id = "dumping")]
pub struct Arguments {
    /// Write what these draws, dispatches or ray traces read and write; 812:3 is the third execution of call 812
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    dump_call: Vec<Run>,
    /// The folder in which each gets a folder call-ID
    #[arg(long, value_name = "DIR", default_value = ".", requires = "dump_call")]
    dump_dir: PathBuf,
}

/// Every id is checked before anything is replayed.
pub fn run(arguments: &Arguments, file: &Path, options: &Options, skipped: Option<&Path>) -> Result<(), Failure> {
    let mut found = Vec::new();
    for &run in &arguments.dump_call {
        let mut reader = open_trace(file)?;
        let located = locate(&mut reader, run, true).map_err(|error| Failure::at(file, error))?;
        found.push((recorded_json(&located.recorded, reader.schema()), located));
    }
    for (command, located) in found {
        let mut replayer = crate::replay::replayer(None, options.gpu)?;
        replayer.arguments.extend(options.validate.then(|| "--validate".into()));
        replayer.arguments.extend(options.watchdog.map(|limit| format!("--watchdog={}", limit.as_secs_f64()).into()));
        let files =
            [("--replace-shaders", options.shaders.as_ref().map(|own| &*own.folder)), ("--skip-calls", skipped)];
        replayer
            .arguments
            .extend(files.into_iter().filter_map(|(flag, path)| Some([flag.into(), path?.into()])).flatten());
        let folder = arguments.dump_dir.join(format!("call-{}", located.run).replace(':', "."));
        let dumped = dump(&replayer, file, &located, command, &folder)?;
        let (resources, index) = (count(dumped.resources as u64, "resource"), dumped.index.display());
        say(format_args!(
            "call {} runs in submit {} of frame {}; {index} lists {resources}",
            located.run, located.submit, located.frame
        ));
    }
    Ok(())
}
