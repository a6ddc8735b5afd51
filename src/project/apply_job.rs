//! Reads only as much of a project as the answer for one apply job depends on.
//!
//! `vend ready` and `vend applied` run in every apply job, often with an empty cache. In a repository with
//! thousands of roots, reading every stack and all of git's history would take far longer than the apply.
//!
//! - `applied` needs only the root that was applied.
//! - `ready` needs the roots of the same pipeline, and their receipts. It needs git's history only where
//!   the receipts leave something open, which [`Snapshot::depends_on_history`] decides.
//!
//! Each shortcut is taken only where it gives the answer of a full read. The one difference is that a root
//! which cannot be read stops a full read, and stops a shortcut only if the root is in the same pipeline.

use super::{ApplySelection, Project, Selector, Snapshot};
use crate::git::receipt_branch::ReceiptBranch;
use crate::history::receipt::Receipt;
use crate::history::{Record, Records};
use crate::interface::is_terraform_file;
use crate::manifest::lock::Conflicts;
use crate::model::backend::State;
use crate::model::files::DirEntry;
use crate::model::settings::SETTINGS_FILE;
use crate::model::{RelPath, Result, Version};
use crate::policy::admission::Violation;
use crate::policy::lockstep::applying::CodeKind;
use crate::stacks::names::Identity;
use crate::stacks::{Instance, Scope, unpinned};
use crate::syntax::glob;

impl Project<'_> {
    /// Takes the smallest snapshot from which `vend applied` can make the receipts for `selector`.
    pub fn snapshot_to_record(&self, selector: &Selector) -> Result<Snapshot<'_>> {
        // Only a folder with a backend is a root whatever calls it. Unpinned code depends on the other stages.
        let is_enough = |snapshot: &Snapshot<'_>, selection: &ApplySelection<'_>| {
            selection.folders.is_empty()
                && snapshot
                    .stacks
                    .root_stacks
                    .iter()
                    .all(|stack| matches!(stack.state, Some(State::Elsewhere { .. })))
        };
        let own_roots = self.named_roots(selector).map(Scope::Roots);
        match self.snapshot_if(own_roots, selector, is_enough)? {
            Some(snapshot) => Ok(snapshot),
            None => self.snapshot_of_pipeline(selector),
        }
    }

    /// Takes a snapshot that has every stack which the selected stacks may have to wait for.
    pub fn snapshot_of_pipeline(&self, selector: &Selector) -> Result<Snapshot<'_>> {
        let scope = match self.named_roots(selector) {
            Some(roots) => Scope::pipeline_of(self.inputs(self.files()), &roots)?,
            None => None,
        };
        // A var file may put a run into another pipeline than its root's. A stack in no stage is compared with all.
        let is_enough = |snapshot: &Snapshot<'_>, selection: &ApplySelection<'_>| {
            let roots = snapshot
                .stacks
                .root_stacks
                .iter()
                .filter(|stack| selection.stacks.contains(&*stack.name));
            let of_instances = selection
                .instances
                .iter()
                .map(|instance| (&instance.stage, &instance.pipeline));
            let mut places = roots
                .map(|stack| (&stack.stage, &stack.pipeline))
                .chain(of_instances);
            places.all(|(stage, pipeline)| {
                stage.is_some() && pipeline.clone().map(Scope::Pipeline) == snapshot.scope
            })
        };
        match self.snapshot_if(scope, selector, is_enough)? {
            Some(snapshot) => Ok(snapshot),
            None => self.snapshot(),
        }
    }

    /// Returns the folders that `--stack` names, or `None` if the selector could also mean other
    /// stacks.
    fn named_roots(&self, selector: &Selector) -> Option<Vec<RelPath>> {
        let has_only_roots = Scope::is_possible(self.inputs(self.files()));
        let is_by_stack = selector.component.is_none() && !selector.stacks.is_empty();
        let root = |name: &String| {
            let dir = root_of(name);
            (!glob::is_pattern(name) && self.files().is_dir(&dir)).then_some(dir)
        };
        (has_only_roots && is_by_stack).then(|| selector.stacks.iter().map(root).collect())?
    }

    /// Takes the snapshot of a scope, and returns it if the selector can be resolved in it and
    /// `is_enough` accepts it. An unknown name is left for a wider snapshot to report, because that
    /// snapshot knows all the names to suggest.
    fn snapshot_if(
        &self,
        scope: Option<Scope>,
        selector: &Selector,
        is_enough: impl Fn(&Snapshot<'_>, &ApplySelection<'_>) -> bool,
    ) -> Result<Option<Snapshot<'_>>> {
        if scope.is_none() {
            return Ok(None);
        }
        let snapshot = self.snapshot_within(self.files(), Conflicts::Refuse, scope)?;
        let fits = snapshot
            .select_for_apply(selector)
            .is_ok_and(|selection| is_enough(&snapshot, &selection));
        Ok(fits.then_some(snapshot))
    }
}

/// The folder of a stack such as `infra:prod`.
fn root_of(stack: &str) -> RelPath {
    RelPath::new(stack.split_once(':').map_or(stack, |(root, _)| root))
}

impl<'a> Snapshot<'a> {
    /// Adds as much of the project's past to a pipeline's snapshot as the verdict on `selector` depends on. The
    /// receipts must have been fetched.
    pub fn with_past_for(self, selector: &Selector) -> Result<Self> {
        let records = self.project.records(self.files)?;
        let today = self.without_history();
        if !today.depends_on_history(&today.select_for_apply(selector)?, &records)? {
            return Ok(today);
        }
        today
            .project
            .observer
            .trace("the receipts do not settle this, so git's history is read");
        if today.scope.is_none() {
            return Ok(today.with_history());
        }
        // The history is cached for the project as a whole. A root in another pipeline still holds nothing up.
        let mut whole = today.project.snapshot()?;
        whole.stacks.doubts.retain(|doubt| {
            today
                .stacks
                .doubts
                .iter()
                .any(|own| own.stack_path == doubt.stack_path)
        });
        Ok(whole)
    }

    /// Whether a stack's receipts can matter here. That holds for the stacks in scope, and for a stack whose
    /// code is gone, since that may be a former name of a stack in scope.
    pub(super) fn may_have_had(&self, stack: &str) -> bool {
        let root = root_of(stack);
        let is_code = |entry: &DirEntry| {
            is_terraform_file(&RelPath::new(&entry.name)) || entry.name.starts_with("terragrunt.")
        };
        let has_instances = self
            .stacks
            .instances
            .binary_search_by(|instance| (*instance.id.stack).cmp(stack))
            .is_ok();
        self.scope.is_none()
            || has_instances
            || self.stacks.roots.contains(&root)
            || !self
                .files
                .list(&root)
                .unwrap_or_default()
                .iter()
                .any(is_code)
    }

    /// Whether git's history or the records could change the verdict on a selection.
    fn depends_on_history(
        &self,
        selection: &ApplySelection<'_>,
        records: &Records,
    ) -> Result<bool> {
        // The project may have been moved, and its receipts would then be under its old folder.
        let prefix = self.project.env.prefix();
        let is_abandoned = |home: &RelPath| {
            *home != prefix
                && !self
                    .files
                    .is_file(&home.seen_from(&prefix).join(SETTINGS_FILE))
        };
        if ReceiptBranch(self.project.require_repo("`ready`")?)
            .projects()?
            .iter()
            .any(is_abandoned)
        {
            return Ok(true);
        }
        let is_orphan = |receipt: &&Receipt| {
            receipt.id.kind.as_str() != unpinned::KIND && self.stacks.get(&receipt.id).is_none()
        };
        let orphans: Vec<&Receipt> = self.receipts().all().filter(is_orphan).collect();
        for instance in selection
            .instances
            .iter()
            .filter(|instance| instance.enabled)
        {
            if !self.is_settled(instance, &orphans, records)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether today's pins and the receipts are all that decides if an instance may apply its version.
    /// `orphans` are the receipts of instances that no longer exist under that name.
    ///
    /// The verdict concerns the versions from the one that the instance runs up to the one that it is
    /// pinned to. The past can add to the verdict in four ways, each of which is ruled out below.
    fn is_settled(
        &self,
        instance: &Instance,
        orphans: &[&Receipt],
        records: &Records,
    ) -> Result<bool> {
        let (Some(component), Some(version), Some(identity)) = (
            &instance.component,
            &instance.version,
            Identity::of(instance),
        ) else {
            return Ok(instance.version.is_none());
        };
        let history = self.applied_versions(component, instance.pipeline.as_ref())?;
        let lockstep = history.lockstep(Some(version));
        let Some(own) = instance
            .stage
            .iter()
            .flat_map(|stage| lockstep.present(stage))
            .find(|own| *own.id() == instance.id)
        else {
            return Ok(instance.stage.is_none());
        };
        let provenance = &history.ledger.provenance;
        let running = own.timeline.last_applied().map(|receipt| &receipt.version);
        let lowest = running.unwrap_or(version);
        let is_older = |one: &Version, other: &Version| provenance.is_older(one, other);

        // 1. Versions without numbers are ordered by when they were first pinned.
        let is_ordered = lockstep.order.all_numbered && !is_older(version, lowest);

        // 2. A rejection, a rollback or a hotfix changes the rules. Its component may have been renamed since.
        let bends_rules = |record: &Record| match record.range() {
            Some(range) => !is_older(&range.to, lowest) && !is_older(version, &range.from),
            None => record
                .as_move()
                .is_some_and(|moved| moved.is_urgent() && moved.to.may_mean(version)),
        };
        let has_such_record = records
            .components()
            .flat_map(|name| records.of(name))
            .any(|stored| bends_rules(&stored.record));

        // 3. An instance may have receipts under a former name, and its module may have another address in a stage.
        let may_be_own = |receipt: &&Receipt| {
            (receipt.id.name == instance.id.name || receipt.may_be_of(component))
                && running.is_none_or(|running| {
                    receipt.version != *running && !is_older(&receipt.version, running)
                })
        };
        let has_moved = self.scope.is_some()
            && self.stacks.instances.iter().any(|other| {
                other.component != instance.component
                    && Identity::of(other).is_some_and(|other| other.is_same_module(&identity))
            });

        // 4. A version that the previous stage was pinned to before its first receipt counts as applied there.
        let previous = lockstep
            .previous(own.stage())
            .into_iter()
            .flat_map(|stage| lockstep.present(stage));
        let began_later = previous
            .filter_map(|earlier| earlier.timeline.applies.first())
            .any(|first| is_older(lowest, &first.receipt.version));

        // The message about a skipped version names the commit that has that version.
        let skips = matches!(
            lockstep.admit_apply(own, version, CodeKind::Pinned),
            Err(Violation::Skips(_))
        );
        Ok(is_ordered
            && !has_such_record
            && !orphans.iter().any(may_be_own)
            && !has_moved
            && !began_later
            && !skips)
    }
}
