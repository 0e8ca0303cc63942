//! Puts the page together, with or without a trace's resources in it.
//!
//! Nothing from a trace stands in the markup: resources are in base64, and the scripts set only text.

use super::pages::{CALLS_IN_PAGE, OBJECTS_IN_PAGE};
use super::{Explorer, outline, tiles};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;
use vktape_format::spans::SpanId;

/// Beyond these a page is slow to open, and too large to attach to a report.
pub const MOST_CALLS_IN_HTML: usize = 300_000;
const MOST_BYTES_IN_HTML: usize = 100_000_000;

macro_rules! modules {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../page/src/", $name, ".js")))),*]
    };
}

/// The page's scripts, which import each other as `vktape/NAME.js`.
const MODULES: &[(&str, &str)] = modules![
    "app", "colors", "controls", "dom", "focus", "gpu", "layout", "main", "overlay", "panel", "pointer", "report",
    "source", "state", "strip", "tiles", "trace", "units", "values",
];

#[derive(Debug, thiserror::Error)]
pub enum TooBig {
    #[error("{0} calls are too many for one page, which holds {MOST_CALLS_IN_HTML}")]
    Calls(usize),
    #[error("the page would take more than {}", crate::words::bytes(MOST_BYTES_IN_HTML as u64))]
    Bytes,
}

/// Without `resources`, the page fetches them from where it came.
pub(super) fn page(resources: Option<Map<String, Value>>) -> String {
    let url = |&(name, code): &(&str, &str)| {
        let code = BASE64.encode(format!("{code}//# sourceURL=vktape/{name}.js"));
        (format!("vktape/{name}.js"), Value::from(format!("data:text/javascript;charset=utf-8;base64,{code}")))
    };
    let imports = json!({ "imports": Map::from_iter(MODULES.iter().map(url)) });
    include_str!("../../page/index.html")
        .replacen("/* style */", include_str!("../../page/style.css"), 1)
        .replacen(r#""imports""#, &imports.to_string(), 1)
        .replacen(r#""resources"</"#, &format!("{}</", resources.map_or(Value::Null, Value::Object)), 1)
}

impl Explorer {
    /// The page with all that it can ask for, telling `progress` how much is done, and of how much.
    pub fn to_html(&self, progress: &mut dyn FnMut(u64, u64)) -> Result<String, TooBig> {
        let calls = self.processes.iter().map(|own| own.timeline.call_count()).sum();
        if calls > MOST_CALLS_IN_HTML {
            return Err(TooBig::Calls(calls));
        }
        let (mut resources, mut size) = (Map::new(), 0);
        let mut add = |path: String| {
            let bytes = self.resource(&path).unwrap_or_default();
            let packed = BASE64.encode(miniz_oxide::deflate::compress_to_vec_zlib(&bytes, 3));
            size += packed.len() + path.len();
            resources.insert(path, packed.into());
            if size > MOST_BYTES_IN_HTML { Err(TooBig::Bytes) } else { Ok(bytes) }
        };
        let mut paths = vec!["outline".to_owned(), "prepare".into()];
        for (number, process) in self.processes.iter().enumerate() {
            for track in tiles::tracks(process) {
                let mut due = vec![(tiles::root_level(self.end_ns()), 0)];
                while let Some((level, index)) = due.pop() {
                    if !tiles::is_leaf(&add(format!("tile/{number}/{track}/{level}/{index}"))?) && level > 0 {
                        due.extend((0..4).map(|part| (level - 1, 4 * index + part)));
                    }
                }
            }
            let timeline = &process.timeline;
            let ids = timeline.calls().filter_map(|span| if let SpanId::Call(id) = span.id { Some(id) } else { None });
            let pages: BTreeSet<_> =
                ids.chain(timeline.groups.iter().map(|own| own.begun_by)).map(|id| id / CALLS_IN_PAGE).collect();
            paths.extend(pages.into_iter().map(|page| format!("calls/{number}/{page}")));
            let last_page = process.details().objects.len() as u64 / OBJECTS_IN_PAGE;
            paths.extend((0..=last_page).map(|page| format!("objects/{number}/{page}")));
            paths.extend(outline::has_crashed(process).then(|| format!("crash/{number}")));
        }
        let total = paths.len() as u64;
        paths.into_iter().zip(1..).try_for_each(|(path, done)| add(path).map(|_| progress(done, total)))?;
        Ok(page(Some(resources)))
    }
}
