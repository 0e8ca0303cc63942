//! The file that says what each trace should give on each driver.

use crate::probe::Shot;
use crate::report::{Outcome, Result, Stop};
use serde::{Deserialize, Deserializer, de::Error};
use serde_spanned::Spanned;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};
use vktape_format::ranges::Ranges;
use wildmatch::WildMatch;

pub const FILE_NAME: &str = "expectations.toml";
const BYTE_ORDER_MARK: char = '\u{feff}';

pub type Checksums = BTreeMap<Shot, u64>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    trace: String,
    driver: Option<String>,
    #[serde(default, deserialize_with = "frames")]
    pub frames: Option<Ranges>,
    #[serde(default, deserialize_with = "checksums")]
    pub checksums: Option<Checksums>,
    pub pictures: Option<PathBuf>,
    pub tolerance: Option<u8>,
    pub outliers: Option<u64>,
    pub verify: Option<bool>,
    pub outcome: Option<Outcome>,
    /// The reason. An empty one undoes an earlier entry's.
    pub skip: Option<String>,
    #[serde(default, deserialize_with = "seconds")]
    pub timeout: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    #[serde(default)]
    expect: Vec<Spanned<Entry>>,
}

fn frames<'a, D: Deserializer<'a>>(from: D) -> std::result::Result<Option<Ranges>, D::Error> {
    use serde_json::Value;
    let text = |own: &Value| own.as_str().map_or_else(|| own.to_string(), String::from);
    let text = match Value::deserialize(from)? {
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
        one => text(&one),
    };
    text.parse().map(Some).map_err(Error::custom)
}

fn checksums<'a, D: Deserializer<'a>>(from: D) -> std::result::Result<Option<Checksums>, D::Error> {
    #[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
    #[serde(try_from = "String")]
    struct Frame(Shot);
    impl TryFrom<String> for Frame {
        type Error = String;
        fn try_from(text: String) -> std::result::Result<Self, String> {
            Shot::parse(&text).map(Self).ok_or(format!("{text:?} is no frame; other keys go above [expect.checksums]"))
        }
    }
    #[derive(Deserialize)]
    #[serde(try_from = "String")]
    struct Sum(u64);
    impl TryFrom<String> for Sum {
        type Error = &'static str;
        fn try_from(text: String) -> std::result::Result<Self, &'static str> {
            let sum = u64::from_str_radix(text.trim(), 16).ok().filter(|_| text.trim().len() == 16);
            sum.map(Self).ok_or("a checksum is 16 hexadecimal digits")
        }
    }
    Ok(Some(BTreeMap::<Frame, Sum>::deserialize(from)?.into_iter().map(|(frame, sum)| (frame.0, sum.0)).collect()))
}

fn seconds<'a, D: Deserializer<'a>>(from: D) -> std::result::Result<Option<Duration>, D::Error> {
    let limit = Duration::try_from_secs_f64(f64::deserialize(from)?).ok().filter(|limit| !limit.is_zero());
    limit.map(Some).ok_or_else(|| Error::custom("a timeout is a positive number of seconds"))
}

impl Entry {
    fn is_pattern(&self) -> bool {
        self.trace.contains(['*', '?'])
    }

    fn is_for(&self, trace: &str) -> bool {
        WildMatch::new(&self.trace).matches(trace)
    }

    fn is_on(&self, driver: Option<&str>) -> bool {
        let matches =
            |part| driver.is_some_and(|own| WildMatch::new_case_insensitive(&format!("*{part}*")).matches(own));
        self.driver.as_ref().is_none_or(matches)
    }

    fn overridden_by(self, later: &Self) -> Self {
        let later = later.clone();
        let is_replaced = later.checksums.is_some() || later.pictures.is_some();
        let (checksums, pictures) =
            if is_replaced { (later.checksums, later.pictures) } else { (self.checksums, self.pictures) };
        Self {
            frames: later.frames.or(self.frames),
            checksums,
            pictures,
            tolerance: later.tolerance.or(self.tolerance),
            outliers: later.outliers.or(self.outliers),
            verify: later.verify.or(self.verify),
            outcome: later.outcome.or(self.outcome),
            skip: later.skip.or(self.skip).filter(|reason| !reason.is_empty()),
            timeout: later.timeout.or(self.timeout),
            ..self
        }
    }
}

/// What `--update` adds to the file.
pub enum Reference {
    Checksums(Checksums),
    Pictures(&'static str),
    Verify,
}

#[derive(Default)]
pub struct Expectations {
    pub path: PathBuf,
    text: String,
    entries: Vec<Entry>,
}

impl Expectations {
    /// A file that is not there expects nothing.
    pub fn read(path: &Path) -> Result<Self> {
        match std::fs::read(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Self::parse(path, Vec::new()),
            bytes => Self::parse(path, bytes.map_err(Stop::cannot("read", path))?),
        }
    }

    fn parse(path: &Path, bytes: Vec<u8>) -> Result<Self> {
        let refuse = |at: usize, why: &str| {
            let line = 1 + bytes.iter().take(at).filter(|&&byte| byte == b'\n').count();
            Stop::bad(format_args!("{}, line {line}: {}", path.display(), why.trim().replace('\n', "; ")))
        };
        let not_text = "TOML must be saved as UTF-8, and this is not";
        let text = str::from_utf8(&bytes).map_err(|error| refuse(error.valid_up_to(), not_text))?;
        let contents: Contents = toml_edit::de::from_str(text)
            .map_err(|error| refuse(error.span().map_or(0, |span| span.start), error.message()))?;
        let mut entries = Vec::new();
        for entry in contents.expect {
            let (at, mut entry) = (entry.span().start, entry.into_inner());
            match &entry {
                Entry { checksums: Some(_), pictures: Some(_), .. } => Err("give checksums or pictures, not both"),
                Entry { checksums: Some(_), tolerance: Some(1..), .. }
                | Entry { checksums: Some(_), outliers: Some(1..), .. } => {
                    Err("checksums cannot have a tolerance; give pictures instead")
                }
                Entry { checksums: Some(all), .. } if all.is_empty() => Err("the checksums are empty"),
                Entry { outcome: Some(Outcome::Bad | Outcome::Differs), .. } => {
                    Err("the outcome can be ok, crash, hang, device-lost or unsupported")
                }
                _ => Ok(()),
            }
            .map_err(|why| refuse(at, &format!("in this entry, {why}")))?;
            entry.trace = entry.trace.trim().replace('\\', "/").trim_start_matches("./").into();
            // A name that was copied from a web page has no-break spaces.
            entry.driver = entry.driver.map(|name| name.trim().replace('\u{a0}', " "));
            entries.push(entry);
        }
        Ok(Self { path: path.into(), text: text.into(), entries })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The traces that it names in full.
    pub fn traces(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(|entry| !entry.is_pattern()).map(|entry| &*entry.trace)
    }

    pub fn depends_on_driver(&self, trace: &str) -> bool {
        self.entries.iter().any(|entry| entry.is_for(trace) && entry.driver.is_some())
    }

    /// Every entry that matches, the later ones overriding the earlier.
    pub fn of(&self, trace: &str, driver: Option<&str>) -> Entry {
        let matching = self.entries.iter().filter(|entry| entry.is_for(trace) && entry.is_on(driver));
        matching.fold(Entry::default(), Entry::overridden_by)
    }

    /// The file's text with these references, each for a trace and a driver. Its comments and line ends stay.
    pub fn updated<'a>(&self, references: impl Iterator<Item = (&'a str, &'a str, &'a Reference)>) -> Result<String> {
        let unfit = || Stop::bad(format_args!("{}: only [[expect]] tables can be updated", self.path.display()));
        let plain = self.text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n");
        let (mut document, mut added): (DocumentMut, _) = (plain.parse().map_err(|_| unfit())?, ArrayOfTables::new());
        if document.get("expect").is_some_and(|all| !all.is_array_of_tables()) {
            return Err(unfit());
        }
        for (trace, driver, reference) in references {
            let gives = |entry: &Entry| entry.checksums.is_some() || entry.pictures.is_some();
            let known = self.entries.iter().rposition(|own| own.is_for(trace) && own.is_on(Some(driver)) && gives(own));
            let known =
                known.filter(|&index| !self.entries[index].is_pattern() && self.entries[index].checksums.is_some());
            let mut new = Table::from_iter([("trace", trace)]);
            let table = known.and_then(|index| document["expect"][index].as_table_mut()).unwrap_or(&mut new);
            match reference {
                Reference::Pictures(folder) => table["pictures"] = value(*folder),
                Reference::Verify => table["verify"] = value(true),
                Reference::Checksums(all) => {
                    if known.is_none() {
                        // Without the version, which is what a regression test is to see change.
                        table["driver"] = value(driver.split(", driver ").next().unwrap_or(driver));
                    }
                    let sums = table.entry("checksums").or_insert(Item::Table(Table::new()));
                    let sums = sums.as_table_like_mut().ok_or_else(unfit)?;
                    sums.clear();
                    all.iter()
                        .for_each(|(shot, sum)| drop(sums.insert(&shot.to_string(), value(format!("{sum:016x}")))));
                }
            }
            added.extend(known.is_none().then_some(new));
        }
        let mut text = document.to_string();
        if !added.is_empty() {
            let more = DocumentMut::from(Table::from_iter([("expect", added)]));
            text = format!("{}\n\n{more}", text.trim_end()).trim_start().into();
        }
        let mark = if self.text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.into() } else { String::new() };
        Ok(mark + &if self.text.contains("\r\n") { text.replace('\n', "\r\n") } else { text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "# Ours.\n[[expect]]\ntrace = \"*\"\npictures = \"references\"\ntolerance = 2\n\n\
        [[expect]]\ntrace = \"games/cube.vktape\" # fast\ndriver = \"LLVMpipe*22.3\"\nframes = \"1,5-6\"\n\
        [expect.checksums]\n1 = \"00000000000000ff\"\n\n# The end.\n";
    const OLD: &str = "llvmpipe (LLVM 15), driver Mesa 22.3.6";

    fn parse(text: impl Into<Vec<u8>>) -> std::result::Result<Expectations, String> {
        Expectations::parse("e.toml".as_ref(), text.into()).map_err(|stop| stop.0.message)
    }

    #[test]
    fn the_file_reads_the_same_however_it_was_saved_or_typed() {
        let read = |text: String| format!("{:?}", parse(text).unwrap().of("games/cube.vktape", Some(OLD)));
        let variants = [
            format!("\u{feff}{CLEAN}"),
            CLEAN.replace('\n', "\r\n"),
            CLEAN.replace("*22.3", "\u{a0}(LLVM\u{a0}15) "),
            CLEAN.replace('\n', " \t\n  ").replace(" = ", "="),
            CLEAN.replace('"', "'").replace("games/", ".\\games\\"),
            CLEAN.replace("\"1,5-6\"", "[1, \"5 - 6\"]").replace("00ff", "00FF"),
        ];
        let clean = read(CLEAN.into());
        assert!(clean.contains("checksums: Some({Shot(1, 0): 255}), pictures: None, tolerance: Some(2)"), "{clean}");
        variants.into_iter().for_each(|text| assert_eq!(read(text), clean));
    }

    #[test]
    fn an_entry_for_another_driver_or_trace_does_not_count() {
        for (trace, driver) in [("games/cube.vktape", Some("NVIDIA")), ("games/cube.vktape", None), ("x", Some(OLD))] {
            let entry = parse(CLEAN).unwrap().of(trace, driver);
            assert!(entry.checksums.is_none() && entry.pictures.is_some() && entry.frames.is_none());
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let mistakes = [
            ("tolerance", "tolerence", "line 5: unknown field `tolerence`"),
            ("= 2", "= 2,5", "line 5: "),
            ("= 2", "= 300", "line 5: "),
            ("\"references\"", "“references”", "line 4: "),
            ("5-6", "6-5", "line 10: the range 6-5 ends before it starts"),
            ("00ff", "ff", "line 12: a checksum is 16"),
            ("ff\"\n", "ff\"\nskip = \"slow\"\n", "line 13: \"skip\" is no frame"),
            ("frames = \"1,5-6\"", "tolerance = 1", "line 7: in this entry, checksums cannot have a tolerance"),
            ("trace = \"*\"", "", "line 2: missing field `trace`"),
            ("tolerance = 2", "outcome = \"crashes\"", "line 5: unknown variant `crashes`"),
            ("tolerance = 2", "timeout = -1", "line 5: a timeout is a positive"),
        ];
        for (right, wrong, message) in mistakes {
            let error = parse(CLEAN.replace(right, wrong)).err().unwrap();
            assert!(error.starts_with(&format!("e.toml, {message}")), "{wrong}: {error}");
        }
        let error = parse(b"\n# caf\xe9\n".to_vec()).err().unwrap();
        assert!(error.contains("line 2: TOML must be saved as UTF-8"), "{error}");
    }

    #[test]
    fn an_update_changes_only_the_references() {
        let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let sums = Reference::Checksums([(Shot(1, 0), 0xee)].into());
        let references = [("games/cube.vktape", OLD, &sums), ("new", OLD, &sums)];
        let added = "\n[[expect]]\ntrace = \"new\"\ndriver = \"llvmpipe (LLVM 15)\"\n\n[expect.checksums]\n1 = \"00000000000000ee\"\n";
        let updated = parse(saved(CLEAN)).unwrap().updated(references.into_iter()).unwrap();
        assert_eq!(updated, saved(&(CLEAN.replace("00ff", "00ee") + added)));
    }
}
