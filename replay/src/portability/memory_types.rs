//! The choice of a live memory type for a captured one.

use ash::vk::MemoryPropertyFlags as Flags;

/// The type among `allowed` that is most like `captured`. What the host could see stays so, and is coherent.
pub fn closest(captured: Flags, live: &[Flags], allowed: u32) -> Option<u32> {
    let is_visible = captured.contains(Flags::HOST_VISIBLE);
    let needed = if is_visible { Flags::HOST_VISIBLE | Flags::HOST_COHERENT } else { captured & Flags::PROTECTED };
    // These need a feature or a usage that the program has not asked for.
    let barred = (Flags::PROTECTED | Flags::LAZILY_ALLOCATED | Flags::DEVICE_COHERENT_AMD) & !captured;
    let unlikeness = |flags: Flags| {
        let lost = captured & !flags;
        (
            lost.contains(Flags::HOST_CACHED),
            lost.contains(Flags::DEVICE_LOCAL),
            (flags ^ captured).as_raw().count_ones(),
        )
    };
    let fits = |&(index, flags): &(u32, &Flags)| {
        allowed >> index & 1 != 0 && flags.contains(needed) && !flags.intersects(barred)
    };
    (0..).zip(live).filter(fits).min_by_key(|&(_, &flags)| unlikeness(flags)).map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_keeps_what_the_program_can_rely_on() {
        let (local, host) = (Flags::DEVICE_LOCAL, Flags::HOST_VISIBLE | Flags::HOST_COHERENT);
        let cached = host | Flags::HOST_CACHED;
        let card = [Flags::empty(), local | Flags::PROTECTED, local, Flags::HOST_VISIBLE, host, cached, local | host];
        assert_eq!(closest(local | cached, &card, !0), Some(5));
        assert_eq!(closest(local | host, &card, !0), Some(6));
        assert_eq!(closest(Flags::HOST_VISIBLE, &card, !0), Some(4));
        assert_eq!(closest(local | Flags::LAZILY_ALLOCATED, &card, !0), Some(2));
        assert_eq!(closest(local, &card, 0b11), Some(0));
        assert_eq!(closest(host, &card, 0b1111), None);
        assert_eq!(closest(local, &[local | cached], !0), Some(0));
    }
}
