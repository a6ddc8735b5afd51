//! What vend writes down each time a pin moves or a version is rejected.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::model::{ComponentId, Diagnostic, Digest, InstanceId, Result, Stage, Version};

/// One event in a component's history, with who caused it and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub component: ComponentId,
    pub time: Timestamp,
    pub author: String,
    pub reason: Option<String>,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Moved(Box<Move>),
    Removed(Removal),
    Rejected(VersionRange),
    Unrejected(VersionRange),
}

/// A record of instances of one stage moving to one version.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub kind: MoveKind,
    pub stage: Stage,
    pub instances: Vec<InstanceId>,
    /// The version that the instances left. None if they had no version.
    pub from: Option<Version>,
    pub to: Version,
    pub fingerprint: Fingerprint,
    pub exception: Option<Exception>,
    /// Whether a person named this version although the stage had rolled back from it.
    pub retakes_held: bool,
    /// Whether a rollout made the move for a draft pull request, so that no plan or gate ran.
    pub is_draft: bool,
    /// The resources that the plan replaced or deleted, which `--allow-destroy` let pass.
    pub destroys: Vec<String>,
    pub rollout: Option<Rollout>,
    pub train: Option<Train>,
    /// One line on what the version changes, where that is known.
    pub changed: Option<String>,
    /// The version that each stage was on. Only a component's first move has this.
    pub starts: Vec<Start>,
    pub recovery: Recovery,
}

impl Move {
    /// Whether the move is a rollback or a hotfix, whose apply waits for no other stage.
    pub fn is_urgent(&self) -> bool {
        self.kind == MoveKind::Rollback || self.exception == Some(Exception::Hotfix)
    }
    pub fn new(kind: MoveKind, stage: Stage, to: Version) -> Self {
        Self {
            kind,
            stage,
            instances: Vec::new(),
            from: None,
            to,
            fingerprint: Fingerprint::default(),
            exception: None,
            retakes_held: false,
            is_draft: false,
            destroys: Vec::new(),
            rollout: None,
            train: None,
            changed: None,
            starts: Vec::new(),
            recovery: Recovery::default(),
        }
    }
}

impl From<Move> for Event {
    fn from(moved: Move) -> Self {
        Self::Moved(Box::new(moved))
    }
}

/// How instances came to a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoveKind {
    Promote,
    Rollback,
    /// An unversioned folder became a version.
    Adopt,
    /// An instance appeared.
    Add,
    /// Read from a hand-written history.
    Import,
}

/// A record of instances that were removed from a stage, or that stopped being pinned to a version.
#[derive(Clone, Debug, PartialEq)]
pub struct Removal {
    pub stage: Stage,
    pub instances: Vec<InstanceId>,
    pub from: Option<Version>,
    pub recovery: Recovery,
}

/// The versions from one to another, both included.
#[derive(Clone, Debug, PartialEq)]
pub struct VersionRange {
    pub from: Version,
    pub to: Version,
}

/// The digests of a version's folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint {
    /// The digest of all files in the folder: the vendored files and the user's own.
    pub whole: Option<Digest>,
    /// The digest of the vendored files alone.
    pub vendored: Option<Digest>,
}

/// Where a step belongs in the history, for a record that `history --sync` wrote after the fact.
/// Other records leave it empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recovery {
    /// The commit that made the step.
    pub commit: Option<String>,
    /// The id of the record that follows this step.
    pub before: Option<String>,
}

/// Why a move was allowed although lockstep would refuse it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Exception {
    Hotfix,
    /// A stage that had never moved went to a version that it never ran.
    FirstRollback,
    /// A receipt shows that a stack applied unpinned code before the previous stage did.
    OutOfOrder,
}

/// The rollout that a promotion is a wave of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollout {
    pub to: Version,
    pub from: Option<String>,
}

/// The release train that a promotion is a part of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Train {
    pub id: TrainId,
    /// The train's members that no stage has taken yet, because they wait for a later wave.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub to_come: BTreeMap<ComponentId, Version>,
}

/// Names a set of versions that go through the stages together. The records of a train's moves
/// store it, so a set that a person promoted in one commit keeps that commit's name in later stages.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TrainId(String);

impl TrainId {
    /// A new train, such as `data-3f9a1c2`. `members` lists its components and versions.
    pub fn named(name: &str, members: &str) -> Self {
        Self(format!("{name}-{:.7}", Digest::of(members).hex()))
    }

    pub fn of_commit(commit: &str) -> Self {
        Self(format!("{commit:.7}"))
    }

    /// The id for the uncommitted moves of one command, by the command's `time`. With no time, it
    /// is the id for uncommitted edits by hand.
    pub fn of_command(time: Option<Timestamp>) -> Self {
        Self(time.map_or("uncommitted".to_owned(), |time| time.to_string()))
    }

    /// The id for a rollout of a single version.
    pub fn of_version(version: &Version) -> Self {
        Self(version.to_string())
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.0.rsplit_once('-').is_some_and(|(own, _)| own == name)
    }

    /// The id under which one member goes on without the rest of this set.
    pub fn set_apart(&self, member: &str) -> Self {
        if self.0.starts_with(member) {
            self.clone()
        } else {
            Self(format!("{member}-{}", self.0))
        }
    }
}

impl std::fmt::Display for TrainId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

/// The version that a stage was on when the component's records began. Only the Markdown pages use
/// it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub stage: Stage,
    pub version: Version,
    /// When the stage took that version. None if git could not tell.
    pub since: Option<Timestamp>,
}

/// The word for an event, in the history's files and in output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum EventKind {
    Promote,
    Rollback,
    Adopt,
    Add,
    Remove,
    Import,
    Reject,
    Unreject,
}

impl EventKind {
    pub fn as_move(self) -> Option<MoveKind> {
        match self {
            Self::Promote => Some(MoveKind::Promote),
            Self::Rollback => Some(MoveKind::Rollback),
            Self::Adopt => Some(MoveKind::Adopt),
            Self::Add => Some(MoveKind::Add),
            Self::Import => Some(MoveKind::Import),
            Self::Remove | Self::Reject | Self::Unreject => None,
        }
    }
}

impl Record {
    pub fn kind(&self) -> EventKind {
        match &self.event {
            Event::Moved(moved) => match moved.kind {
                MoveKind::Promote => EventKind::Promote,
                MoveKind::Rollback => EventKind::Rollback,
                MoveKind::Adopt => EventKind::Adopt,
                MoveKind::Add => EventKind::Add,
                MoveKind::Import => EventKind::Import,
            },
            Event::Removed(_) => EventKind::Remove,
            Event::Rejected(_) => EventKind::Reject,
            Event::Unrejected(_) => EventKind::Unreject,
        }
    }

    pub fn as_move(&self) -> Option<&Move> {
        match &self.event {
            Event::Moved(moved) => Some(moved),
            _ => None,
        }
    }

    /// The range of versions that this record rejects, or whose rejection it lifts.
    pub fn range(&self) -> Option<&VersionRange> {
        match &self.event {
            Event::Rejected(range) | Event::Unrejected(range) => Some(range),
            _ => None,
        }
    }

    /// The record's stage. None for a rejection, which holds in all stages.
    pub fn stage(&self) -> Option<&Stage> {
        match &self.event {
            Event::Moved(moved) => Some(&moved.stage),
            Event::Removed(removal) => Some(&removal.stage),
            Event::Rejected(_) | Event::Unrejected(_) => None,
        }
    }

    /// Every stage name in the record, for respelling.
    pub(super) fn stages_mut(&mut self) -> Vec<&mut Stage> {
        match &mut self.event {
            Event::Moved(moved) => {
                let started = moved.starts.iter_mut().map(|start| &mut start.stage);
                started.chain([&mut moved.stage]).collect()
            }
            Event::Removed(removal) => vec![&mut removal.stage],
            Event::Rejected(_) | Event::Unrejected(_) => Vec::new(),
        }
    }

    pub fn starts(&self) -> &[Start] {
        self.as_move().map_or(&[], |moved| &moved.starts)
    }

    pub fn instances(&self) -> &[InstanceId] {
        match &self.event {
            Event::Moved(moved) => &moved.instances,
            Event::Removed(removal) => &removal.instances,
            Event::Rejected(_) | Event::Unrejected(_) => &[],
        }
    }

    /// The version that a move left, or the first version of a rejected range.
    pub fn from(&self) -> Option<&Version> {
        match &self.event {
            Event::Moved(moved) => moved.from.as_ref(),
            Event::Removed(removal) => removal.from.as_ref(),
            Event::Rejected(range) | Event::Unrejected(range) => Some(&range.from),
        }
    }

    /// The version that a move took, or the last version of a rejected range.
    pub fn to(&self) -> Option<&Version> {
        match &self.event {
            Event::Moved(moved) => Some(&moved.to),
            Event::Removed(_) => None,
            Event::Rejected(range) | Event::Unrejected(range) => Some(&range.to),
        }
    }

    pub fn exception(&self) -> Option<Exception> {
        self.as_move()?.exception
    }

    pub fn recovery(&self) -> Option<&Recovery> {
        match &self.event {
            Event::Moved(moved) => Some(&moved.recovery),
            Event::Removed(removal) => Some(&removal.recovery),
            Event::Rejected(_) | Event::Unrejected(_) => None,
        }
    }

    /// The commit that made the step, for a record that `history --sync` wrote after the fact.
    pub fn commit(&self) -> Option<&String> {
        self.recovery()?.commit.as_ref()
    }
}

const FORMAT: u32 = 1;

/// A record as it is stored in a file. Every kind of event has the same keys.
#[derive(Serialize, Deserialize)]
struct RecordLine {
    format: u32,
    kind: EventKind,
    component: ComponentId,
    stage: Option<Stage>,
    from: Option<Version>,
    to: Option<Version>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    instances: Vec<InstanceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vendored: Option<Digest>,
    time: Timestamp,
    author: String,
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exception: Option<Exception>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    retakes_held: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    draft: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    destroys: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rollout: Option<Rollout>,
    #[serde(skip_serializing_if = "Option::is_none")]
    train: Option<Train>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changed: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    starts: Vec<Start>,
    #[serde(skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    NewerFormat { found: u64, known: u32 },
    Damaged(String),
}

impl Record {
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        let reason = match serde_json::from_str::<RecordLine>(text) {
            Ok(line) if line.format == FORMAT => return line.into_record(),
            Ok(_) => "its format is unknown".to_owned(),
            Err(error) => error.to_string().replace("line 1 ", ""),
        };
        let value: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        match value["format"].as_u64() {
            Some(found) if found > FORMAT.into() => Err(Unreadable::NewerFormat {
                found,
                known: FORMAT,
            }),
            _ => Err(Unreadable::Damaged(reason)),
        }
    }

    pub fn to_line(&self) -> Result<String> {
        let moved = self.as_move();
        let fingerprint = moved.map(|moved| moved.fingerprint).unwrap_or_default();
        let recovery = self.recovery().cloned().unwrap_or_default();
        let line = RecordLine {
            format: FORMAT,
            kind: self.kind(),
            component: self.component.clone(),
            stage: self.stage().cloned(),
            from: self.from().cloned(),
            to: self.to().cloned(),
            instances: self.instances().to_vec(),
            digest: fingerprint.whole,
            vendored: fingerprint.vendored,
            time: self.time,
            author: self.author.clone(),
            reason: self.reason.clone(),
            exception: self.exception(),
            retakes_held: moved.is_some_and(|moved| moved.retakes_held),
            draft: moved.is_some_and(|moved| moved.is_draft),
            destroys: moved
                .map(|moved| moved.destroys.clone())
                .unwrap_or_default(),
            rollout: moved.and_then(|moved| moved.rollout.clone()),
            train: moved.and_then(|moved| moved.train.clone()),
            changed: moved.and_then(|moved| moved.changed.clone()),
            starts: self.starts().to_vec(),
            commit: recovery.commit,
            before: recovery.before,
        };
        serde_json::to_string(&line).map_err(|error| {
            Diagnostic::error(format!("cannot write a history record: {error}")).into()
        })
    }
}

impl RecordLine {
    fn into_record(self) -> Result<Record, Unreadable> {
        let lacks = |key: &str| Unreadable::Damaged(format!("`{}` needs a `{key}`", self.kind));
        let recovery = Recovery {
            commit: self.commit,
            before: self.before,
        };
        let event = if let Some(kind) = self.kind.as_move() {
            Event::from(Move {
                kind,
                stage: self.stage.ok_or_else(|| lacks("stage"))?,
                instances: self.instances,
                from: self.from,
                to: self.to.ok_or_else(|| lacks("to"))?,
                fingerprint: Fingerprint {
                    whole: self.digest,
                    vendored: self.vendored,
                },
                exception: self.exception,
                retakes_held: self.retakes_held,
                is_draft: self.draft,
                destroys: self.destroys,
                rollout: self.rollout,
                train: self.train,
                changed: self.changed,
                starts: self.starts,
                recovery,
            })
        } else if self.kind == EventKind::Remove {
            Event::Removed(Removal {
                stage: self.stage.ok_or_else(|| lacks("stage"))?,
                instances: self.instances,
                from: self.from,
                recovery,
            })
        } else {
            let range = VersionRange {
                from: self.from.ok_or_else(|| lacks("from"))?,
                to: self.to.ok_or_else(|| lacks("to"))?,
            };
            if self.kind == EventKind::Reject {
                Event::Rejected(range)
            } else {
                Event::Unrejected(range)
            }
        };
        Ok(Record {
            component: self.component,
            time: self.time,
            author: self.author,
            reason: self.reason,
            event,
        })
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn released_lines_are_written_as_they_were_read() {
        let files = [
            include_str!("../../tests/formats/1/history/vpc/dev.jsonl"),
            include_str!("../../tests/formats/1/history/vpc/prod.jsonl"),
            include_str!("../../tests/formats/1/history/vpc/uat.jsonl"),
            include_str!("../../tests/formats/1/history/vpc/_rejected.jsonl"),
        ];
        for line in files.concat().lines() {
            assert_eq!(Record::parse(line).unwrap().to_line().unwrap(), line);
        }
    }

    #[test]
    fn a_line_that_lacks_what_its_event_needs_is_damaged() {
        let damaged = |reason: &str| Unreadable::Damaged(reason.to_owned());
        for (fields, expected) in [
            (
                r#""format": 1, "kind": "promote", "to": "1""#,
                damaged("`promote` needs a `stage`"),
            ),
            (
                r#""format": 1, "kind": "add", "stage": "dev""#,
                damaged("`add` needs a `to`"),
            ),
            (
                r#""format": 1, "kind": "reject", "to": "1""#,
                damaged("`reject` needs a `from`"),
            ),
            (
                r#""format": 0, "kind": "reject""#,
                damaged("its format is unknown"),
            ),
            (
                r#""format": 2, "kind": "apply""#,
                Unreadable::NewerFormat { found: 2, known: 1 },
            ),
        ] {
            let common = r#""component": "vpc", "time": "2024-01-15T12:00:00Z", "author": "a""#;
            assert_eq!(
                Record::parse(&format!("{{{fields}, {common}}}")),
                Err(expected)
            );
        }
    }
}
