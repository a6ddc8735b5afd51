//! A record as one line of JSON, in format 1.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Event, EventKind, Exception, Fingerprint, Move, Record, Recovery, Removal, Rollout, Start,
    Train, VersionRange,
};
use crate::model::{ComponentId, Diagnostic, Digest, InstanceId, Result, Stage, Version};

const FORMAT: u32 = 1;

/// Every kind of event has the same keys in the file.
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

/// Why a line is no record.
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
            include_str!("../../../tests/formats/1/history/vpc/dev.jsonl"),
            include_str!("../../../tests/formats/1/history/vpc/prod.jsonl"),
            include_str!("../../../tests/formats/1/history/vpc/uat.jsonl"),
            include_str!("../../../tests/formats/1/history/vpc/_rejected.jsonl"),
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
