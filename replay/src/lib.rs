//! Replays a trace on threads.
//!
//! The `dispatcher` reads packets in order, and runs each call itself or hands it to one of the `workers`. The few
//! commands that cannot simply be passed to the driver are in the table of `hooks`.

mod call;
mod device;
mod dispatcher;
mod hooks;
mod loader;
pub mod machine;
mod narrow;
mod opaque;
mod options;
mod pictures;
mod portability;
pub mod probe;
mod recorders;
mod recording;
pub mod reduce;
mod replayer;
pub mod report;
mod rgb;
pub mod shaders;
pub mod suite;
mod supervisor;
mod sync;
mod texels;
pub mod trim;
mod validation;
mod verdict;
mod window;
mod workers;
mod world;

pub use narrow::{can_narrow, narrow};
pub use options::{Options, Order};
pub use replayer::Replayer;
pub use report::{Outcome, Report};

use dispatcher::Dispatcher;
use vktape_format::Reader;

/// Hears from a replay, on any thread.
pub trait Listener: Send + Sync {
    /// A line for the user.
    fn say(&self, line: &str);

    /// The driver has crashed or hung, so [`replay`] will not return. This must end the process.
    fn fatal(&self, report: Report) -> !;
}

/// Replays the trace. A process can do that once, on its main thread, after [`Options::apply_to_environment`].
/// `progress` is told now and then how many bytes are done, and of how many.
pub fn replay(
    reader: &mut Reader,
    options: &Options,
    listener: &'static dyn Listener,
    progress: &mut dyn FnMut(u64, u64),
) -> Report {
    let mut dispatcher = begin(reader, options, listener);
    let run = dispatcher.run(reader, progress);
    let report = verdict::judge(&mut dispatcher.world, reader, run);
    end(dispatcher, report)
}

fn begin(reader: &Reader, options: &Options, listener: &'static dyn Listener) -> Dispatcher {
    supervisor::KNOWN.lock().get_or_insert_default().captured_fate = Some(reader.ending().to_string());
    reader.path().into_iter().for_each(|path| _ = supervisor::TRACE.set(path.into()));
    supervisor::start(listener, options.watchdog);
    let mut dispatcher = Dispatcher::new(options, listener);
    dispatcher.world.portability.trace = reader.path().map(Into::into);
    dispatcher
}

fn end(dispatcher: Dispatcher, report: Report) -> Report {
    // What the program left alive stays so, and the driver's threads may still be using it.
    std::mem::forget(dispatcher);
    supervisor::finish(report)
}
