//! Packets in a thread's stream. One that does not fit where it starts goes on in further fragments.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketKind {
    /// A call's arguments, written before it goes to the driver.
    Input,
    /// The result and outputs of the thread's latest Input.
    Output,
    /// Host writes to mapped memory; see [`crate::memory`].
    Memory,
    /// See [`crate::note`].
    Note,
}

/// A fragment's kind and, for an Input, its command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub u16);

impl Tag {
    const MORE: u16 = 1 << 15;
    /// Tags below this are Inputs, and are the command's id in the schema.
    const SPECIAL: u16 = 0x7f00;
    pub const OUTPUT: Self = Self(Self::SPECIAL);
    /// An Output that ends a frame.
    pub const FRAME_OUTPUT: Self = Self(Self::SPECIAL + 1);
    pub const MEMORY: Self = Self(Self::SPECIAL + 2);
    pub const NOTE: Self = Self(Self::SPECIAL + 3);
    /// Sets the thread's clock to its payload, for a step that does not fit in a header.
    pub(crate) const CLOCK: Self = Self(Self::SPECIAL + 4);
    /// The thread has exited.
    pub(crate) const THREAD_END: Self = Self(Self::SPECIAL + 5);
    /// The start of a Memory packet, whose rest is the thread's next upload record.
    pub(crate) const UPLOAD: Self = Self(Self::SPECIAL + 6);
    /// A Note at which the trace leaves out part of the run: a snapshot starts, or a gap does.
    pub const CUT: Self = Self(Self::SPECIAL + 7);

    pub fn input(command: u16) -> Self {
        Self(command)
    }

    #[inline]
    pub fn kind(self) -> Option<PacketKind> {
        match self {
            Self(..Self::SPECIAL) => Some(PacketKind::Input),
            Self::OUTPUT | Self::FRAME_OUTPUT => Some(PacketKind::Output),
            Self::MEMORY => Some(PacketKind::Memory),
            Self::NOTE | Self::CUT => Some(PacketKind::Note),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fragment {
    pub length: u16,
    pub tag: Tag,
    /// Whether the packet goes on in the next fragment.
    pub more: bool,
    /// Ticks since the thread's previous packet.
    pub step: u16,
}

impl Fragment {
    pub const SIZE: usize = 6;

    #[inline]
    pub fn encode(self) -> [u8; Self::SIZE] {
        let tag = self.tag.0 | if self.more { Tag::MORE } else { 0 };
        let [a, b, c, d, e, f, ..] =
            (u64::from(self.length) | u64::from(tag) << 16 | u64::from(self.step) << 32).to_le_bytes();
        [a, b, c, d, e, f]
    }

    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let &[a, b, c, d, e, f] = bytes.first_chunk()?;
        let tag = u16::from_le_bytes([c, d]);
        let (length, step) = (u16::from_le_bytes([a, b]), u16::from_le_bytes([e, f]));
        Some(Self { length, tag: Tag(tag & !Tag::MORE), more: tag & Tag::MORE != 0, step })
    }

    /// The header and the bytes of each fragment of a packet. A `torn` one does not end.
    pub fn split(tag: Tag, step: u16, payload: &[u8], torn: bool) -> impl Iterator<Item = ([u8; Self::SIZE], &[u8])> {
        let count = payload.len().div_ceil(u16::MAX.into()).max(1);
        let parts = payload.chunks(u16::MAX.into()).chain(payload.is_empty().then_some(payload));
        parts.enumerate().map(move |(index, part)| {
            let (more, step) = (torn || index + 1 < count, if index == 0 { step } else { 0 });
            (Self { length: part.len() as u16, tag, more, step }.encode(), part)
        })
    }

    /// Appends a whole packet that takes no time.
    pub fn append(bytes: &mut Vec<u8>, tag: Tag, payload: &[u8]) {
        for (header, part) in Self::split(tag, 0, payload, false) {
            bytes.extend(header);
            bytes.extend_from_slice(part);
        }
    }

    /// The whole of a clock packet.
    pub fn clock(ticks: u64) -> [u8; Self::SIZE + 8] {
        let mut bytes = [0; Self::SIZE + 8];
        bytes[..Self::SIZE].copy_from_slice(&Self { length: 8, tag: Tag::CLOCK, more: false, step: 0 }.encode());
        bytes[Self::SIZE..].copy_from_slice(&ticks.to_le_bytes());
        bytes
    }
}
