//! Gives a remote version one name in a component's history, however its pins and records wrote it.

use std::sync::Arc;

use super::record::Event;
use super::{Presence, Stored, Timeline};
use crate::history::receipt::Receipt;
use crate::model::Version;
use crate::model::family::CommitTags;

/// How one component's versions are spelled today.
///
/// A bare commit is the tag that the lock has for it. After a move between git and a registry, `v1.2.0`
/// and `1.2.0` are one version.
#[derive(Clone, Debug, Default)]
pub struct Spelling {
    pub(super) tags: CommitTags,
    /// Whether today's pins have a `v`. It is set only where the module has been in git and in a registry.
    pub(super) has_v: Option<bool>,
}

impl Spelling {
    pub fn of(&self, version: &Version) -> Version {
        let tag = self.tags.tag_in_any_module(version).unwrap_or(version);
        self.has_v
            .map_or_else(|| tag.clone(), |has_v| tag.with_v(has_v))
    }

    fn changes(&self, version: &Version) -> bool {
        self.of(version) != *version
    }

    pub(super) fn respell(&self, presence: &mut Presence) {
        if let Presence::At(version) | Presence::Disabled(Some(version)) = presence {
            *version = self.of(version);
        }
    }

    pub(super) fn record(&self, stored: &Arc<Stored>) -> Arc<Stored> {
        let mut record = match [stored.record.from(), stored.record.to()] {
            versions
                if versions
                    .into_iter()
                    .flatten()
                    .any(|version| self.changes(version)) =>
            {
                stored.record.clone()
            }
            _ => return stored.clone(),
        };
        let versions: Vec<&mut Version> = match &mut record.event {
            Event::Moved(moved) => moved.from.iter_mut().chain([&mut moved.to]).collect(),
            Event::Removed(removal) => removal.from.iter_mut().collect(),
            Event::Rejected(range) | Event::Unrejected(range) => {
                vec![&mut range.from, &mut range.to]
            }
        };
        for version in versions {
            *version = self.of(version);
        }
        Arc::new(Stored {
            record,
            id: stored.id.clone(),
            location: stored.location.clone(),
        })
    }

    pub(super) fn receipt(&self, receipt: &Arc<Receipt>) -> Arc<Receipt> {
        if !self.changes(&receipt.version) {
            return receipt.clone();
        }
        Arc::new(Receipt {
            version: self.of(&receipt.version),
            ..Receipt::clone(receipt)
        })
    }

    /// Respells a timeline of an earlier moment, so that it compares with today's.
    pub fn timeline(&self, timeline: &mut Timeline) {
        if self.has_v.is_none() {
            return;
        }
        for step in &mut timeline.steps {
            self.respell(&mut step.to);
        }
        for apply in Arc::make_mut(&mut timeline.applies) {
            apply.receipt = self.receipt(&apply.receipt);
        }
    }
}
