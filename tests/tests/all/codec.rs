//! Every command and chainable struct survives the codec, including those that no Linux loader would pass on.

use std::cell::RefCell;
use vktape_arguments::{describe, seeded};
use vktape_format::api::{COMMANDS, Facts, Name, ObjectKind, STRUCTS};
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
    unseen: RefCell<std::collections::BTreeSet<String>>,
}

impl seeded::Source for Source {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn object(&self, _: ObjectKind) -> u64 {
        self.random.borrow_mut().u64(..)
    }

    fn wants(&self, id: u16) -> bool {
        let odds = if self.unseen.borrow().contains(STRUCTS[usize::from(id)].name) { 2 } else { 40 };
        self.random.borrow_mut().u32(..odds) == 0
    }
}

#[test]
fn seeded_arguments_of_every_command_decode_to_what_was_encoded() {
    let unseen = seeded::chainable().into_iter().map(|id| STRUCTS[usize::from(id)].name.into()).collect();
    let source =
        Source { facts: Facts::default(), random: fastrand::Rng::with_seed(1).into(), unseen: RefCell::new(unseen) };
    let schema = Schema::native();
    for (command, info) in (0..).zip(&COMMANDS) {
        let (plan, definition) = (CallPlan::of(command), schema.command(Name::find(info.name).unwrap().0).unwrap());
        let (mut seed, mut last_seed) = (0, 16);
        while seed < last_seed {
            seed += 1;
            let (args, arena) = (seeded::call(command, seed, &source), Arena::default());
            let [mut input, mut output] = [(); 2].map(|()| encode::Buffer::new(&source.facts));
            // SAFETY: the arguments are consistent, outputs too, and the decoder gives the same kind.
            let (sent, received) = unsafe {
                encode::input(plan, args, &mut input);
                encode::output(plan, args, 0, &mut output);
                let decoded = decode::input(plan, &input.bytes, &arena, &mut Unmapped(&source.facts));
                let decoded = decoded.unwrap_or_else(|error| panic!("{} with seed {seed}: {error}", info.name));
                (describe::inputs(command, args, &source.facts), describe::inputs(command, decoded.args, &source.facts))
            };
            let expected = describe::as_replayed(&sent, &|handle| handle.into());
            assert_eq!(describe::difference(&expected, &received), None, "{} with seed {seed}", info.name);
            Node::of_input(&schema, definition, &input.bytes, false).expect(info.name);
            Node::of_outputs(&schema, definition, &output.bytes).expect(info.name);
            if describe::chained(&sent).into_iter().filter(|name| source.unseen.borrow_mut().remove(*name)).count() > 0
            {
                last_seed = seed + 16;
            }
        }
    }
    assert_eq!(*source.unseen.borrow(), [].into(), "these were never chained");
}
