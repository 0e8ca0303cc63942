//! Writes what one command can read and write to a folder, with an index.

use super::content::{Content, Grid};
use super::{Child, Observation, Request};
use crate::Replayer;
use crate::report::{Failed, Result, Stop};
use crate::rgb::write_file;
use foldhash::HashMap;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use vktape_format::api::enum_name;
use vktape_format::recording::{Located, Run};
use vktape_format::state::inspect::{Place, Question};

pub struct Dumped {
    pub index: PathBuf,
    pub resources: usize,
}

/// The commands before the stop run just as they were recorded, in one piece.
pub(super) fn start(replayer: &Replayer, trace: &Path, run: Run, is_after: bool) -> Result<Child> {
    Child::start(replayer, trace, &Request::Stops(Question::Call { run, is_after }), None)
}

pub(super) fn answer(child: &mut Child) -> Result<Observation> {
    child.next_stop()?.ok_or_else(|| Stop::bad("the replay did not come to the command's submit"))
}

/// Gives the names of the data and of its preview, or null for an image that is undefined.
fn write_content(folder: &Path, part: &str, content: &Content) -> Result<Value> {
    let (grid, bytes) = (Grid::of(&content.target), &content.after);
    let stem = match &content.target.place {
        _ if bytes.is_empty() => return Ok(Value::Null),
        Place::Bytes(range) if range.start > 0 => format!("{part}/{}-at{}", content.stem(), range.start),
        _ => format!("{part}/{}", content.stem()),
    };
    let (data, picture) = (format!("{stem}.{}", if grid.is_some() { "npy" } else { "bin" }), format!("{stem}.png"));
    write_file(&folder.join(&data), grid.as_ref().map(|grid| grid.npy(bytes)).as_ref().unwrap_or(bytes))?;
    let preview = grid.and_then(|grid| grid.preview(bytes));
    preview.iter().try_for_each(|preview| preview.write(&folder.join(&picture)))?;
    Ok(json!({ "data": data, "preview": preview.map(|_| picture) }))
}

fn described(content: &Content) -> Value {
    let target = &content.target;
    let mut entry = json!({ "role": target.role, "object": content.object(), "name": target.name });
    let more = match (&target.place, target.shape.zip(Grid::of(target))) {
        (Place::Texels(part), Some((shape, grid))) => json!({
            "format": enum_name("VkFormat", shape.format),
            "stored_as": enum_name("VkFormat", grid.format),
            "aspect": enum_name("VkImageAspectFlagBits", part.aspect as i32),
            "level": part.level,
            "layer": part.layer,
            "extent": shape.extent.map(|size| size.checked_shr(part.level).unwrap_or(0).max(1)),
            "samples": shape.samples,
        }),
        (Place::Bytes(range), _) => json!({ "offset": range.start, "size": range.end - range.start }),
        _ => json!({ "size": content.after.len() }),
    };
    more.as_object().into_iter().flatten().for_each(|(key, value)| entry[key] = value.clone());
    entry
}

/// `command` describes the command, for the index.
pub fn dump(
    replayer: &Replayer,
    trace: &Path,
    located: &Located,
    command: Value,
    folder: &Path,
) -> std::result::Result<Dumped, Failed> {
    std::fs::create_dir_all(folder).map_err(Stop::cannot("write", folder))?;
    let mut children = [start(replayer, trace, located.run, false)?, start(replayer, trace, located.run, true)?];
    let (before, after) = (answer(&mut children[0])?, answer(&mut children[1])?);
    children[1].next_stop()?;
    let (mut resources, mut written) = (Vec::new(), HashMap::<_, Value>::default());
    for (before, after) in before.contents.iter().zip(&after.contents) {
        let (mut entry, target) = (described(after), &after.target);
        let parts: &[_] =
            if target.is_written { &[("before", before), ("after", after)] } else { &[("bound", before)] };
        for &(part, content) in parts {
            // One resource can be bound in thousands of places.
            let key = (part, target.id, &target.place);
            entry[part] = written.get(&key).cloned().map_or_else(|| write_content(folder, part, content), Ok)?;
            written.insert(key, entry[part].clone());
        }
        if target.is_written {
            entry["changed"] = (before.after != after.after).into();
        }
        resources.push(entry);
    }
    let report = &children[1].report;
    let index = json!({
        "run": located.run.to_string(),
        "frame": located.frame,
        "submit": located.submit,
        "command": command,
        "driver": report.driver,
        "validation_errors": report.validation_errors,
        "resources": resources,
    });
    let path = folder.join("index.json");
    write_file(&path, format!("{index:#}\n").as_bytes())?;
    Ok(Dumped { index: path, resources: resources.len() })
}
