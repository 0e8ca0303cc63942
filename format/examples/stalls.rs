//! Prints where a trace's time goes, its longest waits, and what each was waiting for:
//! `cargo run -p vktape-format --example stalls game.vktape`. While the program runs, it prints slow calls as they return.

use std::cmp::Reverse;
use std::time::Duration;
use vktape_format::filter::Filter;
use vktape_format::spans::{Class, LinkKind};
use vktape_format::{Query, Trace};

const SLOW: Duration = Duration::from_millis(20);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let trace = Trace::open(std::env::args_os().nth(1).ok_or("usage: stalls TRACE")?)?;

    let mut follower = trace.follow(Query::default());
    while follower.poll(|call| {
        if let Some(time) = call.duration_ns().map(Duration::from_nanos).filter(|&time| time >= SLOW) {
            println!("frame {}: call {} {} took {time:.1?}", call.frame, call.id, call.name());
        }
    })? {
        std::thread::sleep(Duration::from_millis(200));
    }

    for command in trace.statistics()?.commands.iter().take(5) {
        println!("{}: {} calls in {:.1?}", command.name, command.calls, Duration::from_nanos(command.total_ns));
    }

    let mut bytes = 0;
    let allocations = Query::default().command("vkAllocateMemory");
    trace.calls(&allocations, |call| {
        bytes += u128::from(call.arguments()["pAllocateInfo"]["allocationSize"].number())
    })?;
    println!("{bytes} bytes were allocated");

    let (timeline, details) = trace.spans(Filter::default())?;
    let mut waits: Vec<_> = timeline.calls().filter(|span| span.class == Class::Wait).collect();
    waits.sort_by_key(|span| Reverse(span.duration_ns));
    for wait in waits.iter().take(5) {
        let signals = details.incoming(&timeline, wait.id).filter(|link| link.kind == LinkKind::Signal);
        let (name, time) = (timeline.name(wait).escape_ascii(), Duration::from_nanos(wait.duration_ns));
        println!("{:?} {name} waited {time:.1?} for {:?}", wait.id, signals.map(|link| link.from).collect::<Vec<_>>());
    }
    Ok(())
}
