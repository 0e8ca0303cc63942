//! `vktape compress`.

use crate::draft::Draft;
use crate::message::say;
use crate::progress::Progress;
use crate::status::{Failure, Outcome, SUCCESS, open_trace};
use std::path::PathBuf;
use vktape_format::compress::{CompressError, compress, levels};
use vktape_format::settings::{Choice, Compression};
use vktape_json::words;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace
    file: PathBuf,
    /// The copy. It appears, or is replaced, only once it is whole
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The copy's compression
    #[arg(long, value_name = "zstd|lz4|none", default_value = "zstd", value_parser = Compression::parse)]
    compression: Compression,
    /// Higher is smaller and slower: 1 to 22 for zstd [default: 6], 1 to 12 for lz4 [default: 1]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    level: Option<i32>,
}

pub fn run(Arguments { file, output, compression, level }: Arguments) -> Outcome {
    check_level(compression, level)?;
    let reader = open_trace(&file)?;
    let (draft, (_, before)) = (Draft::new(&output, &file)?, reader.progress());
    let cannot_write = |error| Failure::cannot("write", &output, error);
    let copy = draft.file.try_clone().map_err(cannot_write)?;
    let outcome = compress(reader, copy, compression, level, &mut Progress::new("Compressing").into_fn());
    outcome.map_err(|error| match error {
        CompressError::Write(error) => cannot_write(error),
        error => Failure::at(&file, error),
    })?;
    let size = draft.publish(&output).map_err(cannot_write)?;
    say(format!("wrote {}: {}, from {}", output.display(), words::bytes(size), words::bytes(before)));
    Ok(SUCCESS)
}

fn check_level(compression: Compression, level: Option<i32>) -> Result<(), Failure> {
    let name = compression.name();
    match (level, levels(compression)) {
        (Some(_), None) => Err(Failure::new(format!("compression {name} has no levels"))),
        (Some(level), Some((range, _))) if !range.contains(&level) => {
            Err(Failure::new(format!("{name} has the levels {} to {}", range.start(), range.end())))
        }
        _ => Ok(()),
    }
}
