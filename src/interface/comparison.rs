//! Two versions of a module compared, and what the differences mean for those who call it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::change;
use super::change::{Bump, Difference, DifferenceKind};
use super::changelog::Note;
use super::surface::Surface;
use crate::model::text::count;
use crate::model::{ChangeSet, InstanceId};

/// The longest summary of a version, in characters. The summary is stored in the history for good.
const LONGEST_HEADLINE: usize = 120;

#[derive(Clone, Serialize)]
pub struct Comparison {
    pub from: String,
    pub to: String,
    /// The bump that the most serious change calls for.
    pub bump: Bump,
    pub changes: Vec<Difference>,
    /// How many files differ. None if the files were not compared.
    pub changed_files: Option<usize>,
    /// The edits that turn the old version's files into the new version's.
    #[serde(skip)]
    pub files: ChangeSet,
    /// The resources and module calls that are new, without those that were only moved.
    pub added_resources: Vec<String>,
    /// The resources whose arguments differ. Only a plan can tell what that does.
    pub changed_resources: Vec<String>,
    /// Upstream's own comparison of the two versions.
    pub link: Option<String>,
    /// What the changelog says of the versions between, newest first.
    pub notes: Vec<Note>,
}

impl Comparison {
    pub fn new(from: &str, old: &Surface, to: &str, new: &Surface) -> Self {
        let changes = change::compare(old, new);
        let bump = changes.first().map_or(Bump::Patch, |worst| worst.bump);
        let is_new = |address: &&String| {
            !old.resources.contains_key(*address)
                && new
                    .moved
                    .iter()
                    .all(|(_, to)| change::unkeyed(to) != **address)
        };
        let changed = new
            .bodies
            .iter()
            .filter(|(address, body)| old.bodies.get(*address).is_some_and(|was| was != *body));
        Self {
            files: ChangeSet::default(),
            added_resources: new.resources.keys().filter(is_new).cloned().collect(),
            changed_resources: changed.map(|(address, _)| address.clone()).collect(),
            link: None,
            from: from.to_owned(),
            to: to.to_owned(),
            bump,
            changes,
            changed_files: None,
            notes: Vec::new(),
        }
    }

    /// Whether a verdict below `major` needs the remark that no plan was made: the interface cannot show what a
    /// changed argument or local does to a resource.
    pub fn needs_a_plan(&self) -> bool {
        self.bump < Bump::Major
            && (!self.changed_resources.is_empty()
                || self
                    .files
                    .iter()
                    .any(|(file, _)| super::is_terraform_file(file)))
    }

    /// A one-line summary of the change: the first line of the newest changelog entry, or else the
    /// most serious change to the interface.
    pub fn headline(&self) -> Option<String> {
        let noted = self.notes.first().and_then(Note::first_line);
        let line = match (noted, self.changes.as_slice()) {
            (Some(line), _) => line.to_owned(),
            (None, []) => return None,
            (None, [only]) => only.message.clone(),
            (None, [worst, rest @ ..]) => format!(
                "{} (and {})",
                worst.message,
                count(rest.len(), "more change")
            ),
        };
        // It is shown as text, where these would only be noise.
        let line = line.replace('`', "");
        Some(match line.char_indices().nth(LONGEST_HEADLINE) {
            Some((end, _)) => format!("{}…", &line[..end]),
            None => line,
        })
    }

    /// Adds to each change of an input the callers that it affects. `callers` has the names of the
    /// inputs that each caller sets.
    pub fn add_effects(&mut self, callers: &BTreeMap<InstanceId, BTreeSet<String>>) {
        for difference in &mut self.changes {
            let (when_set, effect) = match difference.kind {
                DifferenceKind::InputRemoved => (true, "still sets the removed input"),
                DifferenceKind::InputRequired => (false, "lacks this required input"),
                DifferenceKind::DefaultChanged => (false, "relies on this default"),
                DifferenceKind::TypeTightened
                | DifferenceKind::ValidationAdded
                | DifferenceKind::InputDeprecated => (true, "sets this input"),
                _ => continue,
            };
            let touched = callers
                .iter()
                .filter(|(_, inputs)| inputs.contains(&difference.name) == when_set);
            let stacks: BTreeSet<&str> = touched.map(|(id, _)| &*id.stack).collect();
            difference.effects = stacks
                .into_iter()
                .map(|stack| format!("{stack} {effect}"))
                .collect();
        }
    }
}
