//! A clock that all cores agree on, so that it can order packets without a shared counter.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The processor's time stamp counter, where the kernel trusts it across cores.
    Tsc,
    Monotonic,
    /// The monotonic clock, made strictly rising by a shared counter, where it is too coarse to order calls.
    Counter,
}

pub struct Clock {
    source: Source,
    origin: u64,
    counter: AtomicU64,
    pub ns_per_tick: f64,
    /// `CLOCK_MONOTONIC` at tick 0.
    pub origin_ns: u64,
}

fn monotonic_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Waits for earlier loads, so a stamp cannot be older than a store of another thread that this one has seen.
#[inline]
fn tsc() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: used only where `Source::best` found the instruction.
    return unsafe { std::arch::x86_64::__rdtscp(&mut 0) };
    #[cfg(not(target_arch = "x86_64"))]
    unreachable!("only x86-64 has this source")
}

fn has_trusted_tsc() -> bool {
    #[cfg(target_arch = "x86_64")]
    let has_rdtscp = std::arch::x86_64::__cpuid(0x8000_0001).edx & 1 << 27 != 0;
    #[cfg(not(target_arch = "x86_64"))]
    let has_rdtscp = false;
    let kernel_source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    has_rdtscp && kernel_source.is_ok_and(|name| name == b"tsc\n")
}

impl Source {
    pub fn best() -> Self {
        let never_ties = || (0..64).all(|_| monotonic_ns() != monotonic_ns());
        if has_trusted_tsc() {
            Self::Tsc
        } else if never_ties() {
            Self::Monotonic
        } else {
            Self::Counter
        }
    }
}

impl Clock {
    pub fn new(source: Source) -> Self {
        let origin_ns = monotonic_ns();
        let mut clock = Self { source, origin: origin_ns, counter: AtomicU64::new(0), ns_per_tick: 1.0, origin_ns };
        if source == Source::Tsc {
            // The tightest of several brackets is one that nothing interrupted.
            let sample = || {
                let brackets = (0..16).map(|_| (tsc(), monotonic_ns(), tsc()));
                brackets.min_by_key(|(before, _, after)| after.wrapping_sub(*before)).map_or((0, 0), |b| (b.0, b.1))
            };
            (clock.origin, clock.origin_ns) = sample();
            std::thread::sleep(std::time::Duration::from_millis(1));
            let (ticks, ns) = sample();
            clock.ns_per_tick = (ns - clock.origin_ns) as f64 / ticks.saturating_sub(clock.origin).max(1) as f64;
        }
        clock
    }

    #[inline]
    pub fn now(&self) -> u64 {
        if self.source == Source::Tsc { tsc().saturating_sub(self.origin) } else { self.now_without_tsc() }
    }

    /// Like [`Self::now`], but it may be read a few dozen nanoseconds early, which takes half the time.
    #[inline]
    pub fn roughly_now(&self) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self.source == Source::Tsc {
            // SAFETY: every x86-64 processor has this instruction.
            return unsafe { std::arch::x86_64::_rdtsc() }.saturating_sub(self.origin);
        }
        self.now()
    }

    fn now_without_tsc(&self) -> u64 {
        let time = monotonic_ns() - self.origin;
        if self.source == Source::Monotonic {
            return time;
        }
        let after = |last: u64| time.max(last + 1);
        let last = self.counter.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |last| Some(after(last)));
        after(last.unwrap_or_default())
    }

    /// Like [`Self::now`], and no later load starts before the clock is read.
    pub fn now_before_loads(&self) -> u64 {
        let now = self.now();
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has this instruction.
        unsafe {
            std::arch::x86_64::_mm_lfence();
        }
        std::sync::atomic::fence(Ordering::SeqCst);
        now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_taken_after_seeing_another_threads_is_later() {
        for source in [Source::best(), Source::Counter] {
            let (clock, latest) = (Clock::new(source), AtomicU64::new(0));
            std::thread::scope(|scope| {
                for _ in 0..2 {
                    scope.spawn(|| {
                        for _ in 0..100_000 {
                            let seen = latest.load(Ordering::Acquire);
                            let now = clock.now();
                            assert!(now > seen, "{source:?}");
                            latest.store(now, Ordering::Release);
                        }
                    });
                }
            });
        }
    }
}
