//! Seeded arguments for every command and chainable struct go through the layer to the [`file`], and from there
//! through the replayer to the null driver, which must receive what [`fates`] says.

mod fates;
mod file;

use fates::{ANY, Class, Fate, is_refused};
use file::{capture, is_marker, is_unrecorded, name_of};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use vktape_arguments::describe;
use vktape_arguments::seeded::Unseen;
use vktape_format::api::{COMMANDS, EXTENSIONS, Field, Name, STRUCTS, Type};
use vktape_tests::{Rig, repository};

fn rig() -> Rig {
    Rig::null().env("VKTAPE_NULL", "never-wait")
}

#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "{}", Vec::from_iter(BTreeSet::from_iter(faults)).join("\n"));
}

/// The manual has this row. So a command cannot change its class unnoticed.
fn documented(label: &str, count: usize) -> Option<String> {
    let page = std::fs::read_to_string(repository().join("docs/compatibility.md")).unwrap();
    let row = format!("| {count} | {label}");
    (!page.contains(&row)).then(|| format!("docs/compatibility.md lacks the row {row}"))
}

/// For each line of the program, the calls that the driver got between its marker and the next.
fn received(log: &[Value]) -> Vec<Vec<Value>> {
    // On one thread, each call leaves before the next enters.
    let join = |pair: &[Value]| json!({ "call": pair[0]["call"], "args": pair[0]["args"], "made": pair[1]["made"] });
    let calls: Vec<_> = log.chunks_exact(2).map(join).collect();
    calls.split(is_marker).skip(1).map(Vec::from).collect()
}

/// The run has one instance, physical device, device and queue in use, which the loader may wrap.
fn only_kind(handle: &str) -> Option<Value> {
    handle.split_once(':').map(|pair| pair.0).filter(|kind| ["@1", "@2", "@3", "@4"].contains(kind)).map(Value::from)
}

/// Whether the driver's arguments are the expected ones. With `is_whole` they must have nothing else.
fn difference(expected: &Value, got: &Value, is_whole: bool) -> Option<String> {
    let inner = |step: &str, expected, got| Some(format!("/{step}{}", difference(expected, got, is_whole)?));
    match (expected, got) {
        (Value::Object(fields), Value::Object(own)) if !is_whole || fields.keys().eq(own.keys()) => {
            fields.iter().find_map(|(name, field)| inner(name, field, &got[name]))
        }
        (Value::Array(items), Value::Array(own)) if items.len() == own.len() => {
            items.iter().zip(own).find_map(|(item, own)| inner("[]", item, own))
        }
        (_, Value::String(own)) if expected == ANY || only_kind(own).as_ref() == Some(expected) => None,
        _ => describe::difference(expected, got),
    }
}

/// What is wrong with the calls that the driver got for one of the program's.
fn fault(call: &Value, fate: &Fate, got: &[Value]) -> Option<String> {
    let names = || Vec::from_iter(got.iter().map(|own| own["call"].as_str().unwrap()));
    let twins = || got.iter().filter(|own| own["call"] == call["call"]);
    match fate {
        Fate::LeftOut => (!got.is_empty()).then(|| format!(" is not left out: {:?}", names())),
        Fate::StoodIn(stand_ins) => {
            let mut rest = got.iter();
            let is_there = |(name, args): &(&str, Value)| {
                rest.any(|own| own["call"] == *name && difference(args, &own["args"], false).is_none())
            };
            let is_right = stand_ins.iter().all(is_there) && twins().count() == 0;
            (!is_right).then(|| format!(" lacks its stand-in: {:?}", names()))
        }
        Fate::Passed(args) => {
            twins().map(|own| difference(args, &own["args"], true)).min().unwrap_or(Some(" is missing".into()))
        }
    }
}

/// The chainable structs that these commands can carry.
fn chainable(commands: impl Iterator<Item = Name>) -> BTreeSet<&'static str> {
    let structs_in = |fields: &'static [Field]| {
        fields.iter().filter_map(|field| if let Type::Struct(id) = field.ty { Some(id) } else { None })
    };
    let mut open: Vec<_> = commands.flat_map(|name| structs_in(name.command().parameters)).collect();
    let (mut reached, mut links) = (BTreeSet::new(), BTreeSet::new());
    while let Some(id) = open.pop() {
        if reached.insert(id) {
            open.extend(structs_in(STRUCTS[usize::from(id)].fields));
            for (link, info) in (0..).zip(&STRUCTS).filter(|(_, info)| info.extends.contains(&id)) {
                links.insert(info.name);
                open.push(link);
            }
        }
    }
    links
}

/// Each of these commands was called, and each struct that they can carry was chained.
fn gaps(sent: &[Value], is_wanted: impl Fn(Name) -> bool) -> Vec<String> {
    let called: BTreeSet<_> = sent.iter().map(|call| name_of(call).command_id()).collect();
    let chained: BTreeSet<_> = sent.iter().flat_map(|call| describe::chained(&call["args"])).collect();
    let wanted = || Name::all().filter(|&name| is_wanted(name));
    let uncalled = wanted().filter(|name| !called.contains(&name.command_id())).map(Name::text);
    let unchained = chainable(wanted()).into_iter().filter(|name| !chained.contains(name));
    uncalled.chain(unchained).map(|name| format!("{name} was not tried")).collect()
}

#[test]
fn the_driver_receives_what_the_program_sent_or_what_stands_in_for_it() {
    let (rig, is_wanted) = (rig(), |name: Name| !name.command().hidden && !is_refused(name));
    let sent = capture(&rig, is_wanted);
    let (replay, log) = rig.logged(rig.job("vktape replay trace --threads 1"));
    replay.exits(0);
    let in_driver = received(&log);
    assert_eq!(in_driver.len(), sent.len() + 1);

    let (mut faults, mut classes, mut replayed) = (gaps(&sent, is_wanted), BTreeMap::new(), BTreeSet::new());
    // By captured handle, the live one, or the create info of a swapchain.
    let mut live = HashMap::<&str, &Value>::new();
    for (call, got) in sent.iter().zip(&in_driver) {
        let kept = |handle: &str| fates::is_not_made(handle).then(|| handle.into());
        let map = |handle: &str| only_kind(handle).or(kept(handle)).unwrap_or_else(|| live[handle].clone());
        let (name, args) = (name_of(call), describe::as_replayed(&call["args"], &map));
        let fate = fates::of(call, args.clone(), &|swapchain| live[swapchain.as_str().unwrap()].clone());
        faults.extend(fault(call, &fate, got).map(|fault| format!("{}{fault}", name.text())));
        let class = match &fate {
            Fate::LeftOut if is_unrecorded(name) => Class::Unrecorded,
            Fate::LeftOut => Class::LeftOut,
            Fate::StoodIn(_) => Class::StoodIn,
            Fate::Passed(passed) => {
                replayed.extend(describe::chained(passed).into_iter().map(str::to_owned));
                if *passed == args { Class::Equal } else { Class::Changed }
            }
        };
        classes.entry(name.text()).and_modify(|best: &mut Class| *best = class.max(*best)).or_insert(class);
        let twin = got.iter().find(|twin| twin["call"] == call["call"]).unwrap_or(&Value::Null);
        for (index, made) in call["made"].as_array().unwrap().iter().enumerate() {
            let own = if name.text() == "vkCreateSharedSwapchainsKHR" {
                &call["args"]["pCreateInfos"][index]
            } else {
                &twin["made"][index]
            };
            live.insert(made.as_str().unwrap(), own);
        }
    }
    for (class, label) in [
        (Class::Equal, "The driver receives equal"),
        (Class::Changed, "The driver receives one"),
        (Class::StoodIn, "Other calls stand in"),
        (Class::LeftOut, "Left out"),
        (Class::Unrecorded, "Not recorded"),
    ] {
        let members = Vec::from_iter(classes.iter().filter(|row| *row.1 == class).map(|row| row.0));
        faults.extend(documented(label, members.len()).map(|fault| format!("{fault}: {members:?}")));
    }
    faults.extend(documented("Reach the driver", replayed.len()));
    faults.extend(documented("Do not", Unseen::default().0.take().len() - replayed.len()));
    assert_none(faults);
}

/// The tests here share out the commands, and each finds no [`gaps`] in its share.
#[test]
fn some_command_can_carry_each_chainable_struct() {
    assert_eq!(chainable(Name::all()), Unseen::default().0.take());
}

#[test]
fn replay_refuses_builds_and_copies_on_the_host() {
    let refused =
        Vec::from_iter(COMMANDS.iter().filter_map(|info| Name::find(info.name)).filter(|&name| is_refused(name)));
    for &command in &refused {
        let (rig, is_wanted) = (rig(), |name: Name| name.command_id() == command.command_id());
        assert_none(gaps(&capture(&rig, is_wanted), is_wanted));
        let (replay, log) = rig.logged(rig.job("vktape replay trace"));
        replay.exits(125).says(command.text()).says("on the host");
        assert!(log.iter().all(|line| line["call"] != command.text()));
    }
    assert_eq!(documented("Refused", refused.len()), None);
}

#[test]
fn a_hidden_extension_is_not_listed_and_cannot_be_enabled() {
    let rig = Rig::null().env("VKTAPE_NULL", "all-extensions");
    let native = rig.run("programs every-extension").exits(0).stdout;
    let captured = rig.capture("", "programs every-extension").exits(0).stdout;
    let has = |lines: &str, name, is_there| lines.contains(&json!([name, is_there, is_there]).to_string());
    assert!(has(&captured, "VK_EXT_multi_draw", true), "{captured}");
    for (name, _) in EXTENSIONS.iter().filter(|(_, why)| why.is_some()) {
        assert!(has(&native, name, true) && has(&captured, name, false), "{name}:\n{native}\n{captured}");
    }
}

#[test]
fn a_hidden_command_that_is_called_all_the_same_is_recorded_and_not_replayed() {
    let (rig, is_hidden) = (rig(), |name: Name| name.command().hidden);
    assert_none(gaps(&capture(&rig, is_hidden), is_hidden));
    let (replay, log) = rig.logged(rig.job("vktape replay trace"));
    replay.exits(2).says("cannot replay");
    assert!(log.iter().all(|line| !is_hidden(name_of(line))));
    assert_eq!(documented("Hidden", COMMANDS.iter().filter(|info| info.hidden).count()), None);
}

#[test]
fn only_the_captured_driver_is_asked_about_a_physical_device() {
    for (rig, is_asked) in [(Rig::null(), true), (Rig::lavapipe(), false)] {
        rig.capture("", "programs ask-about-format").exits(0);
        let rig = rig.on_null_driver();
        let (replay, log) = rig.logged(rig.job("vktape replay trace"));
        replay.exits(0);
        assert_eq!(log.iter().any(|line| line["call"] == "vkGetPhysicalDeviceFormatProperties"), is_asked);
    }
}
