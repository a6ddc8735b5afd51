//! Reads and writes `.vend/history`. Each record is one line. Each component and stage has its own
//! file, so that branches which move different things merge without conflicts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::record::{EventKind, Record, Unreadable};
use crate::model::files::{ConflictSides, has_conflict_markers};
use crate::model::secret::percent_decode;
use crate::model::settings::StageNames;
use crate::model::text::without_byte_order_mark;
use crate::model::{
    ChangeSet, ComponentId, Diagnostic, Digest, Error, Files, InstanceId, Location, RelPath,
    Result, Version,
};

pub const HISTORY_DIR: &str = ".vend/history";
/// The file for a component's rejections. It cannot clash with a stage's file, whose name never
/// starts with `_`.
const REJECTIONS_FILE: &str = "_rejected.jsonl";

/// A record with its place in the files.
#[derive(Debug)]
pub struct Stored {
    pub record: Record,
    /// A short digest of the record's line, which identifies the record.
    pub id: String,
    pub location: Location,
}

/// Every record, by component. The records of one file are next to each other, in the order in
/// which they happened.
#[derive(Default)]
pub struct Records(BTreeMap<ComponentId, Vec<Arc<Stored>>>);

impl Records {
    pub fn files(files: &dyn Files) -> Result<Vec<RelPath>> {
        let mut found = files.walk(&RelPath::new(HISTORY_DIR), &|_| true)?;
        found.retain(|path| path.name().ends_with(".jsonl"));
        Ok(found)
    }

    /// Reads all records. Stage names are respelled as today's settings spell them, so that
    /// changing `prod` to `production` keeps the history.
    pub fn load(files: &dyn Files, stages: &StageNames) -> Result<Self> {
        let parsed = Self::files(files)?
            .into_iter()
            .map(|path| parse(&path, &files.generated_text(&path)?));
        let mut records = Self::default();
        for mut stored in Error::collect(parsed)?.into_iter().flat_map(in_order) {
            for stage in stored.record.stages_mut() {
                *stage = stages.stage(stage.as_str());
            }
            let component = stored.record.component.clone();
            records
                .0
                .entry(component)
                .or_default()
                .push(Arc::new(stored));
        }
        Ok(records)
    }

    pub fn of(&self, component: &ComponentId) -> &[Arc<Stored>] {
        self.0.get(component).map_or(&[], Vec::as_slice)
    }

    pub fn components(&self) -> impl Iterator<Item = &ComponentId> {
        self.0.keys()
    }
}

/// The id of a record: a short digest of its line, without the line end.
pub fn line_id(line: &[u8]) -> String {
    Digest::of(without_byte_order_mark(line).trim_ascii()).short()
}

/// The records of one file, as they stand in it.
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
    // A merge can leave one side's byte-order mark in the middle of the file.
    let line = line.trim_start_matches('\u{feff}');
    let problem = match Record::parse(line) {
        Ok(record) => {
            return Ok(Stored {
                record,
                id: line_id(line.as_bytes()),
                location,
            });
        }
        Err(Unreadable::NewerFormat { found, known }) => Diagnostic::error(format!(
            "the history has format {found}, and this vend reads format {known}"
        ))
        .hint("upgrade vend"),
        Err(Unreadable::Damaged(reason)) => {
            Diagnostic::error(format!("the history is damaged: {reason}")).hint(format!(
                "fix the line, or restore it with `git restore {}`",
                location.file
            ))
        }
    };
    problem.at(location).fail()
}

/// Sorts one file's records into the order in which they happened. Files are only appended to, so a
/// record that was written after the fact names the record that follows it.
fn in_order(written: Vec<Stored>) -> Vec<Stored> {
    let is_import = |stored: &Stored| stored.record.kind() == EventKind::Import;
    let mut ordered: Vec<Stored> = Vec::with_capacity(written.len());
    for stored in written {
        let before = stored
            .record
            .recovery()
            .and_then(|recovery| recovery.before.as_ref());
        let mut place = before.and_then(|id| ordered.iter().position(|other| other.id == *id));
        // What was kept by hand came before all that vend recorded.
        if place.is_none() && is_import(&stored) {
            place = ordered.iter().position(|other| !is_import(other));
        }
        ordered.insert(place.unwrap_or(ordered.len()), stored);
    }
    ordered
}

/// The changes that add records to their files.
pub fn append(files: &dyn Files, stages: &StageNames, records: &[Record]) -> Result<ChangeSet> {
    let mut changes = ChangeSet::default();
    for record in records {
        changes.append_line(files, &file_for(files, stages, record)?, &record.to_line()?)?;
    }
    Ok(changes)
}

/// The file that a record is appended to. If the stage already has a file under another spelling,
/// that file is used, since only lines within one file have an order.
fn file_for(files: &dyn Files, stages: &StageNames, record: &Record) -> Result<RelPath> {
    let dir = RelPath::new(HISTORY_DIR).join(&component_path(&record.component));
    let Some(stage) = record.stage() else {
        return Ok(rejections_path(&record.component));
    };
    let own = format!("{}.jsonl", path_segment(stage.as_str()));
    let mut names: Vec<String> = files
        .list(&dir)?
        .into_iter()
        .map(|entry| entry.name)
        .collect();
    names.retain(|name| {
        name.strip_suffix(".jsonl")
            .is_some_and(|spelling| stages.stage(&percent_decode(spelling)) == *stage)
    });
    Ok(match names.first() {
        Some(earlier) if !names.contains(&own) => dir.join(earlier),
        _ => dir.join(&own),
    })
}

/// Escapes a name so that it is a single, harmless path segment.
fn path_segment(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let encoded = utf8_percent_encode(name, ESCAPED).to_string();
    match encoded.as_bytes().first() {
        Some(first @ (b'.' | b'_')) => format!("%{first:02X}{}", &encoded[1..]),
        _ => encoded,
    }
}

/// The file that holds a component's rejections.
pub fn rejections_path(component: &ComponentId) -> RelPath {
    RelPath::new(HISTORY_DIR)
        .join(&component_path(component))
        .join(REJECTIONS_FILE)
}

/// A component as a path that stays inside the folder that it is joined to.
pub fn component_path(component: &ComponentId) -> String {
    let segments: Vec<String> = component.as_str().split('/').map(path_segment).collect();
    segments.join("/")
}

/// One side of the merge: each record with its line as written.
struct MergeSide<'a>(Vec<(Stored, &'a str)>);

impl<'a> MergeSide<'a> {
    fn parse(path: &RelPath, text: &'a str) -> Result<Self> {
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        Ok(Self(parse(path, text)?.into_iter().zip(lines).collect()))
    }

    /// The records that this side of the merge has and `other` lacks.
    fn beyond(&self, other: &Self) -> impl Iterator<Item = &(Stored, &'a str)> {
        self.0
            .iter()
            .filter(|(own, _)| other.0.iter().all(|(theirs, _)| theirs.id != own.id))
    }

    /// The version that this side's new moves leave each instance on. Steps that `history --sync`
    /// recovered from git do not count.
    fn destinations(&self, other: &Self) -> HashMap<InstanceId, Option<Version>> {
        let mut destinations = HashMap::new();
        for (Stored { record, .. }, _) in self.beyond(other) {
            if record.commit().is_none() {
                for id in record.instances() {
                    destinations.insert(id.clone(), record.to().cloned());
                }
            }
        }
        destinations
    }
}

/// Resolves a merge conflict in a history file by keeping every line of both sides, ours first.
/// Fails if the sides move one instance to different versions.
pub fn join(path: &RelPath, text: &str) -> Result<String> {
    let sides = ConflictSides::of(text);
    let ours = MergeSide::parse(path, &sides.ours)?;
    let theirs = MergeSide::parse(path, &sides.theirs)?;
    let their_destinations = theirs.destinations(&ours);
    for (id, to) in ours.destinations(&theirs) {
        if their_destinations
            .get(&id)
            .is_some_and(|other| *other != to)
        {
            return Diagnostic::error(format!(
                "the two sides of the merge move {id} to different versions"
            ))
            .at(path)
            .hint("keep the lines of the side whose pin you keep, then run this again")
            .fail();
        }
    }
    let lines = ours.0.iter().chain(theirs.beyond(&ours));
    Ok(lines
        .map(|(_, line)| format!("{}\n", line.trim_start_matches('\u{feff}')))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_component_stays_inside_the_history() {
        for (name, path) in [
            ("eks/cluster", "eks/cluster"),
            ("../x", "%2E./x"),
            ("_rejected", "%5Frejected"),
            ("a b", "a%20b"),
        ] {
            assert_eq!(component_path(&ComponentId::new(name)), path);
        }
    }

    fn line(kind: &str, to: &str, more: &str) -> String {
        let common =
            r#""component":"vpc","stage":"dev","time":"2024-01-15T12:00:00Z","author":"a""#;
        format!("{{\"format\":1,\"kind\":\"{kind}\",\"to\":\"{to}\",{common}{more}}}\n")
    }

    #[test]
    fn steps_written_down_late_go_where_they_belong() {
        let second = line("promote", "2", "");
        let before_second = format!(
            ",\"commit\":\"c\",\"before\":\"{}\"",
            line_id(second.as_bytes())
        );
        for (later, expected) in [
            (line("promote", "3", ""), "2 3"),
            (line("promote", "1", &before_second), "1 2"),
            (line("promote", "1", ",\"before\":\"gone\""), "2 1"),
            (line("import", "0", "") + &line("import", "1", ""), "0 1 2"),
        ] {
            let ordered = in_order(parse(&RelPath::root(), &format!("{second}{later}")).unwrap());
            let versions: Vec<&str> = ordered
                .iter()
                .map(|stored| stored.record.to().unwrap().as_str())
                .collect();
            assert_eq!(versions.join(" "), expected);
        }
    }
}
