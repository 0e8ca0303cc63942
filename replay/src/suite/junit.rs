//! The results as JUnit XML, which CI systems read.

use super::{Case, Status};
use std::fmt::{Display, Write};

/// For text and attributes alike. XML has no way to hold most control characters.
fn escaped(text: impl Display) -> String {
    let escape = |letter: char| match letter {
        '<' | '>' | '&' | '"' | '\n' => format!("&#{};", u32::from(letter)),
        '\u{fffe}' | '\u{ffff}' => " ".into(),
        _ if letter.is_control() => " ".into(),
        _ => letter.into(),
    };
    text.to_string().chars().map(escape).collect()
}

pub fn junit(cases: &[Case]) -> String {
    let is_skipped = |status| matches!(status, Status::Skipped | Status::Known);
    let count = |is_counted: &dyn Fn(Status) -> bool| cases.iter().filter(|case| is_counted(case.status)).count();
    let (failures, skipped) = (count(&Status::is_failure), count(&is_skipped));
    let seconds: f64 = cases.iter().map(|case| case.time.as_secs_f64()).sum();
    let totals =
        format!(r#"tests="{}" failures="{failures}" errors="0" skipped="{skipped}" time="{seconds:.3}""#, cases.len());
    let mut xml =
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"vktape\" {totals}>\n");
    for case in cases {
        let (name, seconds, message) = (escaped(case.path.display()), case.time.as_secs_f64(), escaped(&case.message));
        let _ = writeln!(xml, r#"    <testcase classname="vktape" name="{name}" time="{seconds:.3}">"#);
        if case.status.is_failure() {
            let _ = writeln!(
                xml,
                r#"      <failure type="{}" message="{message}">{message}</failure>"#,
                case.status.word()
            );
        } else if is_skipped(case.status) {
            let _ = writeln!(xml, r#"      <skipped message="{message}"/>"#);
        }
        let files = case.files.iter().map(|file| format!("[[ATTACHMENT|{}]]", file.display()));
        let lines: Vec<_> = case.driver.iter().cloned().chain(files).map(escaped).collect();
        let _ = writeln!(xml, "      <system-out>{}</system-out>\n    </testcase>", lines.join("\n"));
    }
    xml + "  </testsuite>\n</testsuites>\n"
}
