//! The findings of `vktape doctor`, as text and JSON.

use crate::printable;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// It works, and could work better.
    Note,
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    topic: &'static str,
    status: Status,
    text: String,
    fix: Option<String>,
}

impl Finding {
    pub fn ok(text: impl Into<String>) -> Self {
        Self { topic: "", status: Status::Ok, text: text.into(), fix: None }
    }

    pub fn note(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Note, fix: Some(fix.into()), ..Self::ok(text) }
    }

    pub fn problem(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Problem, ..Self::note(text, fix) }
    }
}

#[derive(Debug, Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    pub fn add(&mut self, topic: &'static str, finding: Finding) {
        self.0.push(Finding { topic, ..finding });
    }

    pub fn has_problem(&self) -> bool {
        self.0.iter().any(|finding| finding.status == Status::Problem)
    }
}

pub fn text(all: &Findings) -> String {
    let lines = |Finding { topic, status, text, fix }: &Finding| {
        let status = match status {
            Status::Ok => "ok",
            Status::Note => "note",
            Status::Problem => "PROBLEM",
        };
        let fix = fix.as_ref().map(|fix| format!("{:20}fix: {}\n", "", printable(fix.clone()))).unwrap_or_default();
        format!("{status:9}{topic:11}{}\n{fix}", printable(text.clone()))
    };
    all.0.iter().map(lines).collect()
}

pub fn json(all: &Findings) -> String {
    format!("{}\n", serde_json::json!({ "ok": !all.has_problem(), "findings": all.0 }))
}
