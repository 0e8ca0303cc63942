//! Pages of calls and of objects. Each also has the spans and the objects that it refers to, in brief.

use super::{Process, excerpt, key, object, shown};
use crate::call::Half;
use crate::writer::Json;
use std::collections::BTreeSet;
use vktape_format::objects::Mention;
use vktape_format::spans::{Link, SpanId};

pub(super) const CALLS_IN_PAGE: u64 = 128;
pub(super) const OBJECTS_IN_PAGE: u64 = 64;
/// How many links of a span are listed in each direction, and how many uses of an object.
const LISTED: usize = 64;
/// How many of the objects that one call names get their debug names.
const OBJECTS_NAMED: usize = 1024;

struct Page<'a> {
    process: &'a Process,
    spans: BTreeSet<SpanId>,
    objects: BTreeSet<u64>,
}

fn page(process: &Process, entries: impl FnOnce(&mut Json, &mut Page)) -> Vec<u8> {
    let mut page = Page { process, spans: BTreeSet::new(), objects: BTreeSet::new() };
    object(|json| {
        json.key("entries").object(|json| entries(json, &mut page));
        json.key("spans").object(|json| page.spans.iter().for_each(|&id| page.span_member(json, id)));
        json.key("objects").object(|json| page.objects.iter().for_each(|&id| page.object_member(json, id)));
        json.key("damage").optional(process.details().damage.as_ref(), |json, damage| json.text(damage.to_string()));
    })
}

/// The calls with the ids of one page, and the groups that they began.
pub(super) fn calls(process: &Process, number: u64) -> Option<Vec<u8>> {
    let (timeline, details) = (&process.timeline, process.details());
    let ids = number.checked_mul(CALLS_IN_PAGE)?..number.checked_add(1)?.checked_mul(CALLS_IN_PAGE)?;
    Some(page(process, |json, page| {
        timeline.indices(ids.clone()).for_each(|index| page.refer(timeline.call(index).id));
        for call in details.calls(timeline, timeline.indices(ids.clone())) {
            json.key(&key(SpanId::Call(call.id))).object(|json| {
                excerpt::members(json, Half::input_of(&call, &details.schema), Half::output_of(&call, &details.schema));
                call.torn.into_iter().for_each(|address| json.key("torn").address(address));
                page.links(json, SpanId::Call(call.id));
            });
            let mentions = call.output.mentions.iter().chain(&call.input.mentions);
            page.objects.extend(mentions.filter_map(|one| one.id).take(OBJECTS_NAMED));
        }
        let first = timeline.groups.partition_point(|group| group.begun_by < ids.start);
        for group in timeline.groups[first..].iter().take_while(|group| group.begun_by < ids.end) {
            page.refer(SpanId::Group(group.begun_by));
            page.objects.insert(group.object);
            json.key(&key(SpanId::Group(group.begun_by))).object(|json| {
                json.key("object").number(group.object);
                json.key("calls").number(group.calls);
                page.links(json, SpanId::Group(group.begun_by));
            });
        }
    }))
}

pub(super) fn objects(process: &Process, number: u64) -> Option<Vec<u8>> {
    let (timeline, details, first) = (&process.timeline, process.details(), number.checked_mul(OBJECTS_IN_PAGE)?);
    let lives = (first..first.checked_add(OBJECTS_IN_PAGE)?).filter_map(|id| Some((id, details.life(id)?)));
    Some(page(process, |json, page| {
        for (id, life) in lives {
            page.objects.insert(id);
            json.key(&id.to_string()).object(|json| {
                json.key("handle").address(life.handle);
                page.span(json.key("madeBy"), SpanId::Call(life.made_by));
                json.key("destroyedBy").optional(life.destroyed_by, |json, call| page.span(json, SpanId::Call(call)));
                let (uses, count) = (|| details.uses(timeline, id), details.uses(timeline, id).len());
                let last: Vec<_> = uses().rev().take(count.saturating_sub(LISTED / 2).min(LISTED / 2)).collect();
                json.key("useCount").number(count as u64);
                json.key("firstUses").list(uses().take(LISTED / 2), |json, call| page.span(json, call));
                json.key("lastUses").list(last.into_iter().rev(), |json, call| page.span(json, call));
            });
        }
    }))
}

impl Page<'_> {
    /// Adds a span and the groups around it. The page has the frames already.
    fn refer(&mut self, id: SpanId) {
        let (timeline, mut next) = (&self.process.timeline, Some(id));
        while let Some(id) = next.filter(|&id| !matches!(id, SpanId::Frame(_)) && self.spans.insert(id)) {
            next = timeline.span(id).and_then(|span| timeline.parent(&span));
        }
    }

    fn span(&mut self, json: &mut Json, id: SpanId) {
        self.refer(id);
        json.word(&key(id));
    }

    fn links(&mut self, json: &mut Json, id: SpanId) {
        let (timeline, details) = (&self.process.timeline, self.process.details());
        self.link_list(json.key("incoming"), details.incoming(timeline, id), |link| link.from);
        self.link_list(json.key("outgoing"), details.outgoing(timeline, id), |link| link.to);
    }

    fn link_list(&mut self, json: &mut Json, mut links: impl Iterator<Item = Link>, other_end: fn(&Link) -> SpanId) {
        json.object(|json| {
            json.key("links").objects(links.by_ref().take(LISTED), |json, link| {
                json.key("kind").word(link.kind.keyword());
                json.key("object").number(link.object);
                self.objects.insert(link.object);
                self.span(json.key("span"), other_end(&link));
            });
            json.key("more").number(links.count() as u64);
        });
    }

    fn span_member(&self, json: &mut Json, id: SpanId) {
        let Process { timeline, layouts, .. } = self.process;
        let Some(span) = timeline.span(id) else { return };
        json.key(&key(id)).object(|json| {
            json.key("name").number(span.name);
            json.key("outcome").word(span.outcome.keyword());
            json.key("start").number(self.process.clock(span.start_ns));
            json.key("end").number(self.process.clock(span.end_ns()));
            json.key("thread").optional(span.thread, Json::number);
            json.key("row").optional(layouts.row(timeline, id), Json::number);
            json.key("parent").optional(timeline.parent(&span), |json, parent| json.word(&key(parent)));
            json.key("frame").optional(timeline.frame_of(id), |json, frame| json.number(frame.number));
        });
    }

    fn object_member(&self, json: &mut Json, id: u64) {
        let details = self.process.details();
        let Some(life) = details.life(id) else { return };
        json.key(&id.to_string()).object(|json| {
            json.key("label")
                .word(&Mention { kind: life.kind, handle: life.handle, id: Some(id) }.label(&details.schema));
            shown(json.key("name"), &life.name);
        });
    }
}
