//! Reads callers for all the components of one batch, so that each stack is resolved once for each tree. The edited
//! tree is read again after each component that edits its callers.
//!
//! Reading one Atmos instance's inputs means resolving its whole stack. A batch that did this for each of its
//! components would take time in proportion to the square of their number.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use crate::model::{ComponentId, Files, InstanceId, RelPath};
use crate::project::Snapshot;
use crate::stacks::{self, Callers, Instance};

/// Names the tree of files that callers are read from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Tree {
    /// The commit that made a step, or the working tree for a step that is not committed.
    AtStep(Option<String>),
    /// The commit before that.
    BeforeStep(Option<String>),
    /// The working tree with the batch's edits so far.
    Edited,
}

pub struct CallerReader<'a> {
    snapshot: &'a Snapshot<'a>,
    /// The instances of the batch's components, by their stack file or root.
    neighbours: HashMap<&'a RelPath, Vec<&'a Instance>>,
    /// For each tree, the instances that have been looked for, and the callers that were found.
    known: RefCell<HashMap<Tree, (HashSet<InstanceId>, Callers)>>,
}

impl<'a> CallerReader<'a> {
    pub fn new<'c>(
        snapshot: &'a Snapshot<'a>,
        components: impl IntoIterator<Item = &'c ComponentId>,
    ) -> Self {
        let mut neighbours: HashMap<_, Vec<_>> = HashMap::new();
        for component in HashSet::<_>::from_iter(components) {
            for instance in snapshot.stacks.of(component) {
                neighbours
                    .entry(instance.stack_path())
                    .or_default()
                    .push(instance);
            }
        }
        Self {
            snapshot,
            neighbours,
            known: RefCell::default(),
        }
    }

    /// The callers of `instances` in `files`, which must be the files that `tree` names.
    pub(super) fn read(&self, tree: Tree, files: &dyn Files, instances: &[&Instance]) -> Callers {
        let mut known = self.known.borrow_mut();
        let (asked, callers) = known.entry(tree).or_default();
        let mut unread = Vec::new();
        for instance in instances {
            // A neighbour that was not found is looked for again, because it may have been in another file then.
            if asked.insert(instance.id.clone()) && !callers.contains_key(&instance.id) {
                unread.push(*instance);
                let others = self
                    .neighbours
                    .get(instance.stack_path())
                    .into_iter()
                    .flatten();
                unread.extend(others.filter(|other| !asked.contains(&other.id)));
            }
        }
        unread.sort_by(|a, b| a.id.cmp(&b.id));
        unread.dedup_by(|a, b| a.id == b.id);
        callers.extend(stacks::callers(
            self.snapshot.project.inputs(files),
            &unread,
        ));
        let found = instances
            .iter()
            .filter_map(|instance| callers.get_key_value(&instance.id));
        found
            .map(|(id, caller)| (id.clone(), caller.clone()))
            .collect()
    }

    /// Makes the next read of the edited tree see the latest edits.
    pub(super) fn forget_edited(&self) {
        self.known.borrow_mut().remove(&Tree::Edited);
    }
}
