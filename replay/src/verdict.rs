//! Judges whether a call, and in the end the whole replay, went as captured.

use crate::call::{Call, Stage};
use crate::report::{Outcome, Report, Result, Stop};
use crate::supervisor::CRASH_SIGNALS;
use crate::world::World;
use ash::vk;
use vktape_format::Reader;
use vktape_format::api::abi::Word;
use vktape_format::api::{Role, result_name};
use vktape_format::ranges::Ranges;
use vktape_format::read::Ending;

/// Codes that depend on timing, caches and sizes, which a correct replay need not repeat.
const AS_GOOD_AS_SUCCESS: [vk::Result; 7] = [
    vk::Result::SUCCESS,
    vk::Result::INCOMPLETE,
    vk::Result::PIPELINE_COMPILE_REQUIRED,
    vk::Result::OPERATION_DEFERRED_KHR,
    vk::Result::OPERATION_NOT_DEFERRED_KHR,
    vk::Result::THREAD_DONE_KHR,
    vk::Result::THREAD_IDLE_KHR,
];

pub fn compare_result(world: &mut World, call: &Call, has_output: bool, captured: Option<vk::Result>) -> Result<()> {
    let info = call.rule.name.command();
    let (Stage::Done(Some(word)), true) = (call.stage, info.returns_status) else { return Ok(()) };
    let replayed = vk::Result::from_word(word);
    let is_query = call.rule.has_outputs && info.role == Role::Plain;
    let has_failed = replayed.as_raw() < 0 || replayed == vk::Result::INCOMPATIBLE_SHADER_BINARY_EXT;
    let was_fine = has_output && captured.is_some_and(|captured| captured.as_raw() >= 0 && captured != replayed);
    if replayed == vk::Result::ERROR_DEVICE_LOST || (has_failed && was_fine && !is_query) {
        return Err(replayed.into());
    }
    // A call that failed in the capture has run only because it overlapped another.
    let Some(captured) = captured.filter(|captured| world.options.verify && captured.as_raw() >= 0) else {
        return Ok(());
    };
    world.checked.results += 1;
    if captured != replayed && ![captured, replayed].iter().all(|result| AS_GOOD_AS_SUCCESS.contains(result)) {
        let mut stop = Stop::from(replayed);
        stop.0.outcome = Outcome::Differs;
        stop.0.message += &format!(", and {} in the capture", result_name(captured.as_raw()));
        return Err(stop);
    }
    Ok(())
}

/// What was asked for that the trace does not have.
fn check_requests(world: &World, reader: &Reader) -> Result<()> {
    let options = &world.options;
    let wanted = options.screenshots.last_named().max(options.quit_after_frame.unwrap_or(0));
    let measured = options.measured_frames.map_or(0, |(first, last)| if last == u64::MAX { first } else { last });
    let wanted = wanted.max(measured);
    if wanted > reader.frames() {
        return Err(Stop::bad(format_args!(
            "there is no frame {wanted}: the replay ended after frame {}",
            reader.frames()
        )));
    }
    let single = options.quit_after_frame.map(|frame| frame..=frame);
    let named =
        options.screenshots.0.iter().cloned().chain(single).chain(options.measured_frames.map(|own| own.0..=own.1));
    if let Some(frame) = Ranges(named.collect()).first_among(reader.missing_frames()) {
        return Err(Stop::bad(format_args!("there is no frame {frame}: the trace has left it out")));
    }
    match options.quit_after_call {
        Some(id) if id > reader.calls() => {
            Err(Stop::bad(format_args!("there is no call {id}: the trace has {}", reader.calls())))
        }
        _ => Ok(()),
    }
}

/// How the program ended, when the replay has come through.
fn check_ending(world: &mut World, reader: &Reader) -> Result<()> {
    let ending = reader.ending();
    let has_crashed = matches!(ending, Ending::Signal(signal) if CRASH_SIGNALS.contains(&signal.into()));
    let fate = match ending {
        Ending::Stopped(_) | Ending::Unknown => {
            return Err(Stop::bad(format_args!("the trace is not whole: {ending}")));
        }
        _ if let Some(reason) = reader.gap().filter(|_| reader.calls() == 0) => {
            return Err(Stop::bad(format_args!("the trace has no frames: {}", reason.text())));
        }
        // The program's end is not in the trace.
        _ if reader.gap().is_some() && !world.captured_loss => return Ok(()),
        _ if world.captured_loss => "the program lost its device; that did not happen again".into(),
        _ if world.has_torn_call && ending != Ending::Running => {
            format!("{ending} while a call's arguments were being read; that call cannot be replayed")
        }
        _ if has_crashed => format!("{ending}; that did not happen again"),
        Ending::Exited(None | Some(0)) => return Ok(()),
        _ => format!("{ending}; the replay came through all that the trace has"),
    };
    if world.options.verify && (has_crashed || world.captured_loss) {
        return Err(Stop::new(Outcome::Differs, fate));
    }
    world.listener.say(&fate);
    Ok(())
}

fn check_whole(world: &mut World, reader: &Reader, is_whole: bool) -> Result<()> {
    let ended = if is_whole { check_ending(world, reader) } else { Ok(()) };
    let exported = world.pictures.export(&world.options);
    // A trace with no frames has no picture either, and says the more useful thing.
    if reader.calls() == 0 { ended.and(exported) } else { exported.and(ended) }?;
    check_requests(world, reader)?;
    world.options.shaders.iter().filter(|_| is_whole).try_for_each(|shaders| shaders.check_used())?;
    if world.options.verify && world.submits == 0 {
        return Err(Stop::new(Outcome::Differs, "the trace does not verify: nothing was submitted"));
    }
    Ok(())
}

pub fn judge(world: &mut World, reader: &Reader, run: Result<bool>) -> Report {
    let outcome = match run {
        Ok(is_whole) => check_whole(world, reader, is_whole),
        Err(stop) => {
            let _ = world.pictures.export(&world.options);
            Err(stop)
        }
    };
    Report {
        calls: world.earlier_calls + reader.calls(),
        checked: world.checked.clone(),
        measurement: world.measurement.take(),
        ..outcome.map_or_else(|stop| *stop.0, |()| Report::default())
    }
}
