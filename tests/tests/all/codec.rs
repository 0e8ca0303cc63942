//! Every command and chainable struct survives the codec, including those that no Linux loader would pass on.

use ash::vk;
use std::cell::RefCell;
use vktape_arguments::describe;
use vktape_arguments::seeded::{self, Unseen};
use vktape_format::api::abi::{Args, Ptr};
use vktape_format::api::{COMMANDS, Facts, Name, ObjectKind, args};
use vktape_format::codec::decode::{self, Arena, Resolver};
use vktape_format::codec::tree::Node;
use vktape_format::codec::{CallPlan, encode};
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
