//! Every command and chainable struct survives the codec, including those that no Linux loader would pass on.

use ash::vk;
use std::cell::RefCell;
use vktape_arguments::describe;
use vktape_arguments::seeded::{self, Unseen};
use vktape_format::api::abi::{Args, Ptr};
use vktape_format::api::{COMMANDS, Facts, Name, ObjectKind, args};
use vktape_format::codec::decode::{self, Arena, Resolver};
use vktape_format::codec::tree::Node;
use vktape_format::codec::{CallPlan, Room, encode};
use vktape_format::schema::Schema;

/// Leaves handles as they are.
pub struct Unmapped<'a>(pub &'a Facts);

impl Resolver for Unmapped<'_> {
    fn resolve(&mut self, _: ObjectKind, captured: u64, _: bool) -> u64 {
        captured
    }

    fn facts(&self) -> &Facts {
        self.0
    }
}

struct Source {
    facts: Facts,
    random: RefCell<fastrand::Rng>,
    unseen: Unseen,
}

const SECONDARY: u64 = 0xc0ffee;

impl Source {
    fn new() -> Self {
        let info =
            vk::CommandBufferAllocateInfo::default().level(vk::CommandBufferLevel::SECONDARY).command_buffer_count(1);
        let call = args::vkAllocateCommandBuffers {
            device: 1,
            pAllocateInfo: Ptr::to(&info),
            pCommandBuffers: Ptr::to(&SECONDARY),
        };
        let facts = Facts::default();
        // SAFETY: those are that command's arguments.
        unsafe { facts.after(args::vkAllocateCommandBuffers::ID, (&raw const call).cast()) };
        Self { facts, random: fastrand::Rng::with_seed(1).into(), unseen: Unseen::default() }
    }

    fn number(&self) -> u64 {
        self.random.borrow_mut().u64(..)
    }
}

impl seeded::Source for Source {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn object(&self, kind: ObjectKind) -> u64 {
        match vk::ObjectType::from_raw(kind) {
            vk::ObjectType::COMMAND_BUFFER => SECONDARY,
            vk::ObjectType::RENDER_PASS => self.number() % 2,
            _ => self.number(),
        }
    }

    fn unseen(&self) -> &Unseen {
        &self.unseen
    }
}

/// Changes every handle, in a way that shows what it was taken for.
struct Marked<'a>(&'a Facts);

impl Resolver for Marked<'_> {
    fn resolve(&mut self, kind: ObjectKind, captured: u64, junk: bool) -> u64 {
        !captured ^ (kind as u64) << 1 ^ u64::from(junk)
    }

    fn facts(&self) -> &Facts {
        self.0
    }
}

#[test]
fn the_short_way_through_a_flat_call_agrees_with_the_general_one() {
    let (source, mut random) = (Source::new(), fastrand::Rng::with_seed(6));
    let facts = &source.facts;
    let usual = [args::vkCmdDraw::ID, args::vkCmdPushConstants::ID, args::vkCmdBindDescriptorSets::ID];
    assert!(usual.into_iter().all(|command| CallPlan::of(command).flat.is_some()));
    for (command, info) in (0..).zip(&COMMANDS) {
        let plan = CallPlan::of(command);
        for flat in plan.flat.iter().cycle().take(20) {
            let (args, mut general) = (seeded::call(command, source.number(), &source), encode::Buffer::new(facts));
            // SAFETY: the arguments are consistent, each buffer has the stated room, and both decoders give arguments.
            unsafe {
                encode::input(plan, args, &mut general);
                let (bytes, mut short) = (general.bytes, vec![0; 1 << 16]);
                assert_eq!(flat.encode(args, short.as_mut_ptr(), bytes.len() - 1, |_, _| {}), None, "{}", info.name);
                assert!(short[bytes.len() - 1..][..64] == [0; 64], "{} overran its room", info.name);
                let length = flat.encode(args, short.as_mut_ptr(), short.len(), |_, _| {}).expect(info.name);
                assert_eq!(short[..length], bytes, "{}", info.name);

                let mut changed = bytes.clone();
                changed[random.usize(..bytes.len())] = random.u8(..3);
                for payload in [&bytes[..], &changed, &bytes[..length - 1], &short[..=length]] {
                    let (mut room, arena) = (Room::default(), Arena::default());
                    let described = |args: *mut u8| describe::inputs(command, args, facts);
                    let quick = flat.decode(payload, &mut room, &mut Marked(facts)).map(described);
                    let slow =
                        decode::input(plan, payload, &arena, &mut Marked(facts)).map(|call| described(call.args));
                    assert_eq!(quick.is_some(), slow.is_ok(), "{}", info.name);
                    let difference = quick.zip(slow.ok()).and_then(|(quick, slow)| describe::difference(&slow, &quick));
                    assert_eq!(difference, None, "{}", info.name);
                }
            }
        }
    }
}

#[test]
fn seeded_arguments_of_every_command_decode_to_what_was_encoded() {
    let (source, schema) = (Source::new(), Schema::native());
    for (command, info) in (0..).zip(&COMMANDS) {
        let (plan, definition) = (CallPlan::of(command), schema.command(Name::find(info.name).unwrap().0).unwrap());
        Unseen::exhaust(200, || {
            let (args, arena) = (seeded::call(command, source.number(), &source), Arena::default());
            let [mut input, mut output] = [(); 2].map(|()| encode::Buffer::new(&source.facts));
            // SAFETY: the arguments are consistent, outputs too, and the decoder gives the same kind.
            let (sent, received) = unsafe {
                encode::input(plan, args, &mut input);
                encode::output(plan, args, 0, &mut output);
                let decoded = decode::input(plan, &input.bytes, &arena, &mut Unmapped(&source.facts)).expect(info.name);
                (describe::inputs(command, args, &source.facts), describe::inputs(command, decoded.args, &source.facts))
            };
            let expected = describe::as_replayed(&sent, &|handle| handle.into());
            assert_eq!(describe::difference(&expected, &received), None, "{}", info.name);
            Node::of_input(&schema, definition, &input.bytes, false).expect(info.name);
            Node::of_outputs(&schema, definition, &output.bytes).expect(info.name);
            source.unseen.strike(&sent)
        });
    }
    assert_eq!(source.unseen.0.into_inner(), [].into(), "these were never chained");
}
