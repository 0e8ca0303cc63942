//! `vktape diff`.

use crate::message::{print, say};
use crate::progress::Progress;
use crate::replay::replayer;
use crate::status::{Failure, Outcome, open_trace};
use std::path::{Path, PathBuf};
use vktape_format::compare::compare;
use vktape_format::ranges::Ranges;
use vktape_format::recording::locate;
use vktape_json::printable;
use vktape_json::words::count;
use vktape_replay::probe::drivers::{Culprit, Duel, Findings};
use vktape_replay::probe::pixel::Change;

#[derive(clap::Args)]
pub struct Arguments {
    /// A trace
    file: PathBuf,
    /// Another trace, to compare their calls
    #[arg(conflicts_with_all = ["driver", "pixel", "frames", "tolerance", "outliers", "commands", "output", "gpu"])]
    other: Option<PathBuf>,
    /// How many differences between two traces to show
    #[arg(long, value_name = "N", default_value = "10", requires = "other", value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// A driver's manifest. With two, the trace is replayed on both
    #[arg(long, value_name = "ICD.json")]
    driver: Vec<PathBuf>,
    /// Use the physical device with this index; give one for each side, or one for both
    #[arg(long, value_name = "N")]
    gpu: Vec<usize>,
    /// Compare only these frames
    #[arg(long, value_name = "RANGES")]
    frames: Option<Ranges>,
    /// How far a channel may be off, in steps of 1/255
    #[arg(long, value_name = "N", default_value = "0")]
    tolerance: u8,
    /// How many pixels of a picture may be further off
    #[arg(long, value_name = "N", default_value = "0")]
    outliers: u64,
    /// Compare what the commands write even if no picture differs
    #[arg(long, conflicts_with = "pixel")]
    commands: bool,
    /// List the commands that change this pixel, in the first frame that differs or else the last
    #[arg(long, value_name = "X,Y", value_parser = pixel)]
    pixel: Option<[u32; 2]>,
    /// The folder for pictures of the difference
    #[arg(short, long, value_name = "DIR", default_value = "vktape-diff")]
    output: PathBuf,
}

fn pixel(text: &str) -> Result<[u32; 2], &'static str> {
    match text.split_once(',').map(|(x, y)| (x.trim().parse(), y.trim().parse())) {
        Some((Ok(x), Ok(y))) => Ok([x, y]),
        _ => Err("expected a pixel such as 120,45, counted from the top left"),
    }
}

fn culprit_lines(file: &Path, Culprit { run, is_whole_pass, lines }: &Culprit) -> Result<Vec<String>, Failure> {
    let mut reader = open_trace(file)?;
    let located = locate(&mut reader, *run, false).map_err(|error| Failure::at(file, error))?;
    let what = if *is_whole_pass { "render pass that differs begins at" } else { "command that differs is" };
    let heading = format!("The first {what} {run}, in submit {} of frame {}:", located.submit, located.frame);
    let described = vktape_json::crash::recorded_lines(&located.recorded, reader.schema());
    Ok([heading].into_iter().chain(described.iter().chain(lines).map(|line| format!("  {line}"))).collect())
}

fn finding_lines(file: &Path, findings: &Findings, has_searched: bool) -> Result<Vec<String>, Failure> {
    let mut lines = vec![match &findings.frame {
        Some((frame, how)) => format!("Frame {frame} differs: {how}."),
        None if findings.pictures_compared == 0 => "The trace has no pictures.".into(),
        None => format!("The drivers agree on {}.", count(findings.pictures_compared, "picture")),
    }];
    match &findings.culprit {
        Some(culprit) => lines.extend(culprit_lines(file, culprit)?),
        None => lines.extend(has_searched.then(|| "No command leaves a difference beyond the tolerance.".into())),
    }
    lines.extend(findings.files.iter().map(|path| format!("Wrote {}", path.display())));
    Ok(lines)
}

fn change_line(Change { run, call, image, values, differs }: &Change) -> String {
    let mut texts: Vec<_> = values.iter().map(|[before, after]| format!("{before} -> {after}")).collect();
    texts.dedup();
    let values = if let [a, b] = &texts[..] { format!("{a} on A, {b} on B") } else { texts.concat() };
    format!("{} {run:>9} {call}  {image}: {values}", if *differs { '!' } else { ' ' })
}

/// Gives the lines to print, and whether anything differs.
fn examine(arguments: &Arguments, duel: &mut Duel) -> Result<(Vec<String>, bool), Failure> {
    let Some(at) = arguments.pixel else {
        duel.compare_frames()?;
        let searches = arguments.commands || duel.findings.frame.is_some() || duel.findings.pictures_compared == 0;
        if searches {
            duel.find_command()?;
        }
        let differs = duel.findings.frame.is_some() || duel.findings.culprit.is_some();
        return Ok((finding_lines(duel.trace, &duel.findings, searches)?, differs));
    };
    let frame = duel.frame_of_interest()?;
    let changes = duel.pixel_history(frame, at)?;
    let heading = format!("Pixel {},{} in frame {frame}: {}", at[0], at[1], count(changes.len() as u64, "change"));
    Ok(([heading].into_iter().chain(changes.iter().map(change_line)).collect(), changes.iter().any(|own| own.differs)))
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { file, driver, gpu, .. } = &arguments;
    if let Some(other) = &arguments.other {
        let comparison = compare([file, other], arguments.limit as usize, &mut Progress::new("Comparing").into_fn());
        let comparison = comparison.map_err(Failure::new)?;
        return print(vktape_json::comparison::text(&comparison)).map(|_| (!comparison.differences.is_empty()).into());
    }
    let sides = driver.len().max(gpu.len()).max(1);
    if sides > 2 || (sides == 1 && arguments.pixel.is_none()) {
        return Err(Failure::new("give two traces, or one trace with --driver twice, or one with --pixel"));
    }
    open_trace(file)?;
    let replayer =
        |side| replayer(driver.get(side).or(driver.first()).map(|own| &**own), gpu.get(side).or(gpu.first()).copied());
    let mut duel = Duel {
        trace: file,
        replayers: (0..sides).map(replayer).collect::<Result<_, _>>()?,
        frames: arguments.frames.clone().unwrap_or(Ranges(vec![1..=u64::MAX])),
        tolerance: arguments.tolerance,
        outliers: arguments.outliers,
        folder: &arguments.output,
        findings: Findings::default(),
    };
    let examined = examine(&arguments, &mut duel);
    for (&side, driver) in &duel.findings.drivers {
        say(format_args!("{} {driver}", if sides == 1 { "replayed on" } else { ["A is", "B is"][side] }));
    }
    let (lines, differs) = examined?;
    print(lines.into_iter().map(|line| printable(line) + "\n").collect::<String>()).map(|_| differs.into())
}
