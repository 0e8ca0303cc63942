//! A crash report as one JSON object.

use super::sections::{fault_kind, label, method, stage};
use super::verdict::{unreadable, verdict};
use crate::call::Half;
use crate::info::outline_json;
use crate::writer::{Json, document};
use ash::vk::ObjectType;
use std::io::{self, Write};
use vktape_format::calls::Call;
use vktape_format::crash::{Loss, Report};
use vktape_format::recording::{Named, Recorded};
use vktape_format::schema::Schema;

pub fn json(report: &Report, sink: &mut dyn Write) -> io::Result<()> {
    let schema = &report.schema;
    document(sink, |json| {
        outline_json(json, &report.summary);
        json.key("cause").object(|json| {
            json.key("kind").word(report.cause.keyword());
            json.key("suspects").list(report.suspects.iter().copied(), Json::number);
            json.key("text").text(verdict(report));
        });
        json.key("unfinished").objects(&report.unfinished, |json, call| call_members(json, call, schema));
        json.key("device_lost")
            .optional(report.loss.as_ref(), |json, loss| json.object(|json| loss_members(json, report, loss)));
        json.key("in_flight").objects(&report.in_flight, |json, submit| {
            call_members(json, &submit.call, schema);
            json.key("command_buffers").objects(&submit.command_buffers, |json, buffer| {
                object_members(json, report, ObjectType::COMMAND_BUFFER, buffer.id);
                json.key("begun_by").number(buffer.begun_by);
                json.key("actions").optional(buffer.actions, Json::number);
                json.key("first_actions")
                    .objects(&buffer.first_actions, |json, action| recorded_members(json, action, schema));
            });
        });
        json.key("older_in_flight").boolean(report.has_older_in_flight);
        json.key("objects").objects(&report.objects, |json, object| {
            named_members(json, &object.named, schema);
            for (key, call) in [("made_by", &object.made_by), ("destroyed_by", &object.destroyed_by)] {
                json.key(key)
                    .optional(call.as_ref(), |json, call| json.object(|json| call_members(json, call, schema)));
            }
            json.key("stale_handle").optional(object.stale_handle, Json::address);
            json.key("destroyed_in_flight").boolean(object.is_used_in_flight);
        });
        json.key("recent").objects(report.recent.iter().flatten(), |json, call| call_members(json, call, schema));
    })
}

fn call_members(json: &mut Json, call: &Call, schema: &Schema) {
    json.key("id").number(call.id);
    json.key("thread").number(call.thread);
    json.key("time_ns").number(call.time_ns);
    json.key("frame").number(call.frame);
    json.key("call").word(call.name(schema));
    // A call is kept only once it has been read through, so reading it again cannot fail.
    json.key("args").optional(Half::input_of(call, schema), |json, input| drop(input.input_json(json)));
    if let Some(output) = Half::output_of(call, schema) {
        let _ = output.output_json(json, "outputs");
    }
    if let Some(address) = call.torn {
        json.key("torn").address(address);
        json.key("unreadable").optional(unreadable(call, schema), Json::text);
    }
}

fn named_members(json: &mut Json, named: &Named, schema: &Schema) {
    json.key("object").word(&label(named, schema));
    json.key("name").optional(named.name.as_ref(), Json::text);
}

fn object_members(json: &mut Json, report: &Report, kind: ObjectType, id: u64) {
    named_members(json, &report.named(kind.as_raw(), id), &report.schema);
}

pub(crate) fn recorded_members(json: &mut Json, recorded: &Recorded, schema: &Schema) {
    let named = |json: &mut Json, named: &Named| json.object(|json| named_members(json, named, schema));
    call_members(json, &recorded.call, schema);
    json.key("action").optional(recorded.action, Json::number);
    json.key("labels").list(&recorded.labels, Json::text);
    json.key("pass_begun_by").optional(recorded.pass_begun_by, Json::number);
    json.key("pipeline").optional(recorded.pipeline.as_ref(), named);
    json.key("shaders").objects(&recorded.shaders, |json, shader| {
        json.key("stage").text(stage(shader));
        json.key("entry_point").text(&shader.entry_point);
        json.key("source").optional(shader.object.as_ref(), named);
        json.key("made_by").number(shader.made_by);
    });
}

fn loss_members(json: &mut Json, report: &Report, loss: &Loss) {
    let schema = &report.schema;
    json.key("reported_by").object(|json| call_members(json, &loss.call, schema));
    json.key("description").text(&loss.description);
    json.key("addresses").objects(&loss.faults, |json, fault| {
        json.key("kind").text(fault_kind(fault.at.kind));
        json.key("address").address(fault.at.address);
        json.key("precision").number(fault.at.precision);
        json.key("buffers").objects(&fault.buffers, |json, found| {
            object_members(json, report, ObjectType::BUFFER, found.buffer);
            json.key("address").address(found.address);
            json.key("size").number(found.size);
            json.key("offset").number(found.offset);
            json.key("destroyed").boolean(found.is_destroyed);
        });
    });
    json.key("vendor").objects(&loss.vendor, |json, fault| {
        json.key("description").text(&fault.description);
        json.key("code").number(fault.code);
        json.key("data").number(fault.data);
    });
    json.key("breadcrumb_method").optional(loss.breadcrumbs.map(method), Json::word);
    json.key("breadcrumbs").objects(&loss.stalls, |json, stall| {
        object_members(json, report, ObjectType::COMMAND_BUFFER, stall.command_buffer);
        json.key("started").number(stall.started);
        json.key("finished").number(stall.finished);
        for (key, action) in [
            ("last_finished", &stall.last_finished),
            ("first_unfinished", &stall.first_unfinished),
            ("last_started", &stall.last_started),
        ] {
            json.key(key)
                .optional(action.as_ref(), |json, action| json.object(|json| recorded_members(json, action, schema)));
        }
    });
}
