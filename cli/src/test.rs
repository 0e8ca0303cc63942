//! `vktape test`.

use crate::message::{print, say};
use crate::replay::{replayer, seconds};
use crate::status::{Failure, Outcome};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;
use vktape_json::printable;
use vktape_replay::suite::{self, Case, Settings};

#[derive(clap::Args)]
pub struct Arguments {
    /// Traces, and folders to search for .vktape files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// What the traces should give [default: the expectations.toml nearest above each]
    #[arg(long, value_name = "FILE")]
    expectations: Option<PathBuf>,
    /// Record references for the traces that lack them or differ from them
    #[arg(long)]
    update: bool,
    /// Use the driver with this manifest
    #[arg(long, value_name = "ICD.json")]
    driver: Option<PathBuf>,
    /// Use the physical device with this index
    #[arg(long, value_name = "N")]
    gpu: Option<usize>,
    /// How many traces to replay at once [default: the cores]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// The time limit of a trace whose expectations give none
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = limit)]
    timeout: Duration,
    /// Run only the Ith of N parts, counting from 1
    #[arg(long, value_name = "I/N", default_value = "1/1", value_parser = shard)]
    shard: (usize, usize),
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// The folder for pictures of differences
    #[arg(short, long, value_name = "DIR", default_value = "vktape-results")]
    output: PathBuf,
}

fn limit(text: &str) -> Result<Duration, &'static str> {
    seconds(text).ok().filter(|limit| !limit.is_zero()).ok_or("expected a positive number of seconds")
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    match text.split_once('/').map(|(number, count)| (number.trim().parse(), count.trim().parse())) {
        Some((Ok(number @ 1..), Ok(count))) if number <= count => Ok((number, count)),
        _ => Err("expected a part such as 2/4; they count from 1"),
    }
}

fn tell(case: &Case) {
    let line = format!("{:<15} {}: {}", case.status.word(), case.path.display(), case.message);
    let folder = case.files.first().and_then(|file| file.parent());
    let folder = folder.map(|folder| format!("; see {}", folder.display())).unwrap_or_default();
    // The tests go on, for the exit status and the JUnit file.
    let _ = print(printable(line + &folder) + "\n");
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { paths, expectations, update, driver, gpu, jobs, timeout, shard, junit, output } = arguments;
    if let Some(file) = expectations.as_deref().filter(|_| !update) {
        std::fs::metadata(file).map_err(|error| Failure::cannot("read", file, error))?;
    }
    let jobs = jobs.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from);
    let settings = Settings { replayer: replayer(driver.as_deref(), gpu)?, timeout, jobs, results: output, update };
    let mut cases = suite::shard(suite::find(&paths, expectations.as_deref())?, shard.0, shard.1);
    suite::run(&mut cases, &settings, &tell);
    let drivers: BTreeSet<_> = cases.iter().flat_map(|case| &case.driver).collect();
    drivers.iter().for_each(|driver| say(format_args!("replayed on {driver}")));
    suite::save_references(&cases)?.iter().for_each(|path| say(format_args!("updated {}", path.display())));
    if let Some(path) = junit {
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = folder.and_then(|()| std::fs::write(&path, suite::junit(&cases)));
        written.map_err(|error| Failure::cannot("write", &path, error))?;
    }
    let mut totals = BTreeMap::<_, u64>::new();
    cases.iter().for_each(|case| *totals.entry((case.status.is_failure(), case.status.word())).or_default() += 1);
    let totals: Vec<_> = totals.iter().map(|((_, word), number)| format!("{number} {word}")).collect();
    print(if totals.is_empty() { "This shard has no traces.\n".into() } else { totals.join(", ") + "\n" })?;
    Ok(suite::exit_status(&cases))
}
