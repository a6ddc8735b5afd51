//! `.vend/history`: one JSON line for each move, in a file for each component and stage so that
//! branches merge.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::model::encoding::without_byte_order_mark;
use crate::model::files::has_conflict_markers;
use crate::model::secret::percent_decode;
use crate::model::stage::Pipeline;
use crate::model::{
    ChangeSet, Diagnostic, Digest, Error, Files, InstanceId, Location, RelPath, Result, Stage,
    Version,
};

pub const HISTORY_DIR: &str = ".vend/history";
const FORMAT: u32 = 1;
/// Rejections belong to no stage. A stage's file name never starts with `_`.
const REJECTIONS: &str = "_rejected";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Promote,
    Rollback,
    /// An unversioned folder became a version.
    Adopt,
    /// An instance appeared.
    Add,
    Remove,
    /// Read from a hand-written history.
    Import,
    /// Bars the versions from `from` to `to`.
    Reject,
    Unreject,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Promote => "promote",
            Self::Rollback => "rollback",
            Self::Adopt => "adopt",
            Self::Add => "add",
            Self::Remove => "remove",
            Self::Import => "import",
            Self::Reject => "reject",
            Self::Unreject => "unreject",
        }
    }
}

/// Why a move was allowed although lockstep would refuse it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exception {
    Hotfix,
    /// A stage that had never moved went to a version that it never ran.
    FirstRollback,
}

impl Exception {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hotfix => "hotfix",
            Self::FirstRollback => "first-rollback",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub kind: Kind,
    pub component: String,
    pub stage: Option<Stage>,
    pub from: Option<Version>,
    pub to: Option<Version>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instances: Vec<InstanceId>,
    /// Of all that `to` held: its vendored files and the user's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// Of the vendored files alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vendored: Option<Digest>,
    pub time: Timestamp,
    pub author: String,
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exception: Option<Exception>,
    /// What its plan was allowed to replace or delete, for the reason given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub destroys: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// The commit that a step was recovered from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// For a step written down late, the id of the record that it came before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
}

/// The rollout that a promotion is a wave of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollout {
    pub to: Version,
    pub from: Option<String>,
}

impl Record {
    pub fn new(kind: Kind, component: &str, time: Timestamp, author: &str) -> Self {
        Self {
            format: FORMAT,
            kind,
            component: component.to_owned(),
            stage: None,
            from: None,
            to: None,
            instances: Vec::new(),
            digest: None,
            vendored: None,
            time,
            author: author.to_owned(),
            reason: None,
            exception: None,
            destroys: Vec::new(),
            rollout: None,
            commit: None,
            before: None,
        }
    }

    /// A stage keeps the file of an earlier spelling, since only one file's lines have an order.
    fn file(&self, files: &dyn Files, stages: &Pipeline) -> Result<RelPath> {
        let dir = RelPath::new(HISTORY_DIR).join(&component_path(&self.component));
        let Some(stage) = &self.stage else {
            return Ok(dir.join(&format!("{REJECTIONS}.jsonl")));
        };
        let own = dir.join(&format!("{}.jsonl", file_name(stage.as_str())));
        let is_earlier = |name: &String| {
            name.strip_suffix(".jsonl")
                .is_some_and(|name| stages.stage(&percent_decode(name)) == *stage)
        };
        let names: Vec<String> = files
            .list(&dir)?
            .into_iter()
            .map(|entry| entry.name)
            .filter(is_earlier)
            .collect();
        let has_own = names.iter().any(|name| name == own.name());
        Ok(match names.first() {
            Some(earlier) if !has_own => dir.join(earlier),
            _ => own,
        })
    }
}

/// A name as one harmless path segment.
fn file_name(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let encoded = utf8_percent_encode(name, ESCAPED).to_string();
    match encoded.as_bytes().first() {
        Some(first @ (b'.' | b'_')) => format!("%{first:02X}{}", &encoded[1..]),
        _ => encoded,
    }
}

pub fn component_path(component: &str) -> String {
    component
        .split('/')
        .map(file_name)
        .collect::<Vec<_>>()
        .join("/")
}

/// Names a record by its line, whatever its line end.
pub fn line_id(line: &[u8]) -> String {
    Digest::of(without_byte_order_mark(line).trim_ascii()).short()
}

#[derive(Debug)]
pub struct Stored {
    pub record: Record,
    pub id: String,
    pub location: Location,
}

/// Every record, by component. One file's records stand together, in the order in which they
/// happened.
#[derive(Default)]
pub struct Records(BTreeMap<String, Vec<Arc<Stored>>>);

impl Records {
    pub fn files(files: &dyn Files) -> Result<Vec<RelPath>> {
        let mut found = files.walk(&RelPath::new(HISTORY_DIR), &|_| true)?;
        found.retain(|path| path.name().ends_with(".jsonl"));
        Ok(found)
    }

    /// Each stage gets the spelling that it has today, so respelling one in the settings keeps its
    /// history.
    pub fn load(files: &dyn Files, stages: &Pipeline) -> Result<Self> {
        let mut records = Self::default();
        let parsed = Self::files(files)?
            .into_iter()
            .map(|path| parse(&path, &files.generated_text(&path)?));
        for mut stored in Error::collect(parsed)?.into_iter().flat_map(in_order) {
            stored.record.stage = stored
                .record
                .stage
                .map(|stage| stages.stage(stage.as_str()));
            records
                .0
                .entry(stored.record.component.clone())
                .or_default()
                .push(Arc::new(stored));
        }
        Ok(records)
    }

    pub fn of(&self, component: &str) -> &[Arc<Stored>] {
        self.0.get(component).map_or(&[], Vec::as_slice)
    }

    pub fn components(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

pub fn parse(path: &RelPath, text: &str) -> Result<Vec<Stored>> {
    if has_conflict_markers(text) {
        return Diagnostic::error("the history has a merge conflict")
            .at(path)
            .hint("run `vend history --sync`, which keeps both sides")
            .fail();
    }
    let lines = text
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty());
    lines
        .map(|(line, number)| parse_line(line, Location::line(path, number)))
        .collect()
}

fn parse_line(line: &str, location: Location) -> Result<Stored> {
    let reason = match serde_json::from_str::<Record>(line) {
        Ok(record) if record.format == FORMAT => {
            return Ok(Stored {
                record,
                id: line_id(line.as_bytes()),
                location,
            });
        }
        Ok(_) => "its format is unknown".to_owned(),
        Err(error) => error.to_string().replace("line 1 ", ""),
    };
    let format = serde_json::from_str::<serde_json::Value>(line)
        .ok()
        .and_then(|value| value["format"].as_u64());
    let problem = match format.filter(|format| *format > FORMAT.into()) {
        Some(newer) => Diagnostic::error(format!(
            "the history has format {newer}, and this vend reads format {FORMAT}"
        ))
        .hint("upgrade vend"),
        None => Diagnostic::error(format!("the history is damaged: {reason}")).hint(format!(
            "mend the line, or restore it with `git restore {}`",
            location.file
        )),
    };
    problem.at(location).fail()
}

/// Files are only appended to, so steps written down late say where they belong.
fn in_order(written: Vec<Stored>) -> Vec<Stored> {
    let mut ordered: Vec<Stored> = Vec::with_capacity(written.len());
    for stored in written {
        let named = stored
            .record
            .before
            .as_ref()
            .and_then(|id| ordered.iter().position(|other| other.id == *id));
        let first_own = || {
            ordered
                .iter()
                .position(|other| other.record.kind != Kind::Import)
                .filter(|_| stored.record.kind == Kind::Import)
        };
        ordered.insert(named.or_else(first_own).unwrap_or(ordered.len()), stored);
    }
    ordered
}

/// The changes that add records to their files.
pub fn append(files: &dyn Files, stages: &Pipeline, records: &[Record]) -> Result<ChangeSet> {
    let mut changes = ChangeSet::default();
    for record in records {
        let line = serde_json::to_string(record).map_err(|error| {
            Diagnostic::error(format!("cannot write a history record: {error}"))
        })?;
        changes.append_line(files, &record.file(files, stages)?, &line)?;
    }
    Ok(changes)
}
