//! Presents the receipts as a history of versions, so that the lockstep rules can judge what has
//! been applied, and not only what has been pinned.

use super::selector::Filter;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::Snapshot;
use crate::history::as_applied::{self, Applier};
use crate::history::{Ledger, applies};
use crate::interface::is_terraform_file;
use crate::manifest::lock::LOCK_FILE;
use crate::model::generated::is_generated;
use crate::model::settings::{SETTINGS_FILE, StageNames};
use crate::model::{
    ComponentId, Diagnostic, Digest, Files, InstanceId, Pipeline, PipelineName, RelPath, Result,
    Version,
};
use crate::policy::code::WholeCode;
use crate::policy::{Candidates, Lockstep};
use crate::project::Selector;
use crate::stacks::Instance;
use crate::stacks::unpinned::{self, UnpinnedCode};
use crate::syntax::glob;

/// The applies of one component, or of one unpinned folder, in one pipeline.
pub struct AppliedHistory {
    pub ledger: Ledger,
    /// The version that stands for each digest of unpinned code.
    names: HashMap<String, Version>,
    pipeline: Pipeline,
    now: Timestamp,
}

impl AppliedHistory {
    /// Returns the lockstep rules over this history. `named` is a version that is about to be
    /// applied.
    pub fn lockstep(&self, named: Option<&Version>) -> Lockstep<'_> {
        let candidates = Candidates {
            named: named.cloned(),
            ..Candidates::default()
        };
        Lockstep::new(&self.ledger, &self.pipeline, candidates, self.now)
    }

    /// Returns the name that acts as the version of some unpinned code. Code that no stack has
    /// applied gets a new name.
    pub fn version_of(&self, code: &CommittedCode) -> Version {
        self.names
            .get(&code.digest())
            .cloned()
            .unwrap_or_else(|| Version::new("unapplied"))
    }
}

/// One folder of unpinned code, with the stacks of one pipeline that run it.
pub struct UnpinnedFolder {
    /// The stacks that run the folder. The list is never empty.
    users: Vec<UnpinnedCode>,
}

/// The files of a commit that can affect a run of some unpinned code, each with its digest.
pub struct CommittedCode(pub BTreeMap<RelPath, Digest>);

impl CommittedCode {
    pub fn digest(&self) -> String {
        Digest::of_tree(&self.0).to_string()
    }

    /// Fails if the working tree would run other code. `uncommitted` has the paths that differ from the commit.
    pub fn require_clean(
        &self,
        files: &dyn Files,
        dir: &RelPath,
        uncommitted: &[RelPath],
    ) -> Result<()> {
        if uncommitted.is_empty() {
            return Ok(());
        }
        let linked: BTreeSet<RelPath> = self.0.keys().map(|file| files.real_path(file)).collect();
        let is_new_code = |path: &RelPath| {
            is_terraform_file(path)
                && !is_generated(path.name())
                && self
                    .0
                    .keys()
                    .any(|known| is_terraform_file(known) && known.parent() == path.parent())
        };
        let edited: Vec<&RelPath> = uncommitted
            .iter()
            .filter(|path| self.0.contains_key(path) || linked.contains(path) || is_new_code(path))
            .collect();
        if edited.is_empty() {
            return Ok(());
        }
        Diagnostic::error(format!("{dir} has edits that are not committed"))
            .details(edited.iter().map(|path| format!("changed: {path}")))
            .hint(
                "commit them or discard them; if your pipeline generates such a file, have git \
                 ignore it",
            )
            .fail()
    }
}

impl UnpinnedFolder {
    /// Groups the uses of unpinned code by folder and by pipeline.
    pub fn all(uses: Vec<UnpinnedCode>) -> Vec<Self> {
        let mut groups: BTreeMap<_, Vec<UnpinnedCode>> = BTreeMap::new();
        for code in uses {
            groups
                .entry((
                    code.dir.clone(),
                    code.var_files.is_some(),
                    code.pipeline.clone(),
                ))
                .or_default()
                .push(code);
        }
        groups.into_values().map(|users| Self { users }).collect()
    }

    pub fn users(&self) -> &[UnpinnedCode] {
        &self.users
    }

    /// Returns one use of the folder. The caller may read only the fields that all uses share.
    pub fn first(&self) -> &UnpinnedCode {
        &self.users[0]
    }

    /// Reads the folder's code from the last commit, following local module calls to any depth.
    /// Files of values that belong to one stage are left out.
    pub fn committed(&self, snapshot: &Snapshot<'_>) -> Result<CommittedCode> {
        let (project, code) = (snapshot.project, self.first());
        let mut files = BTreeMap::new();
        let mut text = String::new();
        if let Some(head) = project.head_files()? {
            files = WholeCode::read(&head, &snapshot.lock, &code.dir)?.files()?;
            for file in files.keys().filter(|file| {
                code.var_files.is_some() && is_terraform_file(file) && file.parent() == code.dir
            }) {
                text.extend(head.text(file)?);
            }
            for file in code
                .var_files
                .iter()
                .flat_map(|var_files| &var_files.common)
            {
                files.extend(head.digest(file)?.map(|digest| (file.clone(), digest)));
            }
        }
        let stages = StageNames::of(&project.settings.stages);
        files.retain(|file, _| {
            // Every stage reads a file that the root names literally, whatever the file is called.
            let is_named = || text.contains(&format!("{}\")", file.seen_from(&code.dir)));
            (!code.is_own_value(file, &stages) || is_named())
                && ![SETTINGS_FILE, LOCK_FILE].contains(&file.as_str())
        });
        if files.is_empty() {
            let others = unpinned::all(snapshot.inputs(), &snapshot.stacks)?;
            let other = others
                .iter()
                .filter(|other| other.id.stack == code.id.stack && other.dir != code.dir)
                .max_by_key(|other| other.var_files.is_some());
            let example = other.map_or("NAME", |other| &other.id.name);
            return Diagnostic::error(format!("no code of {} is committed", code.dir))
                .at(&code.dir)
                .hint("commit the folder, or vendor it with `vend pull`")
                .hint(format!(
                    "if a script fetches that folder, vend cannot order it; name the stack's \
                     other code in `vend ready` and `vend applied`, as in `--instance {example}`"
                ))
                .fail();
        }
        Ok(CommittedCode(files))
    }

    pub fn history(&self, snapshot: &Snapshot<'_>) -> AppliedHistory {
        let applier = |code: &UnpinnedCode| Applier {
            id: code.id.clone(),
            stage: code.stage.clone(),
            pipeline: code.pipeline.clone(),
            receipts: snapshot.receipts().of(&code.id).cloned().collect(),
            earlier_steps: Vec::new(),
            is_dropped: !code.is_applied_alone && snapshot.was_applied_without(&code.id),
        };
        let appliers = self.users.iter().map(applier).collect();
        let first = self.first();
        snapshot.unpinned_history(&first.component, first.pipeline.clone(), appliers)
    }
}

/// The instances and unpinned folders that one apply job covers.
pub struct ApplySelection<'s> {
    pub stacks: BTreeSet<String>,
    pub instances: Vec<&'s Instance>,
    /// Each unpinned folder, with those of its uses that are selected.
    pub folders: Vec<(UnpinnedFolder, Vec<UnpinnedCode>)>,
}

impl ApplySelection<'_> {
    /// Lists the ids under which the receipts for this selection are stored.
    pub fn ids(&self) -> impl Iterator<Item = &InstanceId> {
        let unpinned = self
            .folders
            .iter()
            .flat_map(|(_, selected)| selected)
            .map(|code| &code.id);
        self.instances
            .iter()
            .map(|instance| &instance.id)
            .chain(unpinned)
    }
}

impl Snapshot<'_> {
    /// Whether the instance's stack was last applied on a different commit from the instance
    /// itself. That happens when the stack was applied after the instance had been removed.
    fn was_applied_without(&self, id: &InstanceId) -> bool {
        let last = self
            .receipts()
            .of(id)
            .next_back()
            .zip(self.receipts().last_success_in(&id.stack));
        last.is_some_and(|(own, of_stack)| {
            of_stack.run.time > own.run.time && of_stack.run.commit != own.run.commit
        })
    }

    /// Lists the stacks that a selector names as a whole, including stacks with no instances. A CI
    /// pipeline also calls `vend ready` for a root that shares no code, and for a Terragrunt unit
    /// that is skipped.
    fn whole_stacks(&self, selector: &Selector, filter: &Filter<'_>) -> BTreeSet<String> {
        let roots = self.stacks.root_stacks.iter().filter(|stack| {
            selector.instances.is_empty()
                && filter.takes(
                    &unpinned::id(&stack.name, ""),
                    None,
                    stack.stage.as_ref(),
                    stack.pipeline.as_ref(),
                )
        });
        let skipped = self
            .skipped_units()
            .filter(|unit| !selector.stacks.is_empty() && glob::selects(&selector.stacks, unit));
        roots
            .map(|stack| &*stack.name)
            .chain(skipped)
            .map(str::to_owned)
            .collect()
    }

    fn skipped_units(&self) -> impl Iterator<Item = &str> {
        let with_stacks: BTreeSet<&RelPath> = self
            .stacks
            .root_stacks
            .iter()
            .map(|stack| &stack.dir)
            .collect();
        self.stacks
            .roots
            .iter()
            .filter(move |root| !with_stacks.contains(root))
            .map(RelPath::as_str)
    }
    fn unpinned_folders(&self) -> Result<Vec<UnpinnedFolder>> {
        Ok(UnpinnedFolder::all(unpinned::all(
            self.inputs(),
            &self.stacks,
        )?))
    }

    /// Works out what an apply job with this selector covers. A name that the project does not have
    /// is an error.
    pub fn select_for_apply(&self, selector: &Selector) -> Result<ApplySelection<'_>> {
        let folders = self.unpinned_folders()?;
        let uses = || folders.iter().flat_map(UnpinnedFolder::users);
        let stacks: BTreeSet<&str> = self
            .stacks
            .placements()
            .map(|(name, _)| &**name)
            .chain(self.skipped_units())
            .collect();
        let ids = self
            .stacks
            .instances
            .iter()
            .map(|instance| &instance.id)
            .chain(uses().map(|code| &code.id));
        let names: Vec<&str> = ids.map(|id| &*id.name).collect();
        selector.require_among(stacks.iter().copied(), names.iter().copied())?;

        let of_folder = uses()
            .map(|code| &code.component)
            .find(|component| Some(component.as_str()) == selector.component.as_deref());
        let filter = self.filter(selector, of_folder.cloned())?;
        let instances: Vec<&Instance> = self
            .stacks
            .instances
            .iter()
            .filter(|instance| filter.takes_instance(instance))
            .collect();
        let mut selection = ApplySelection {
            instances,
            folders: Vec::new(),
            stacks: self.whole_stacks(selector, &filter),
        };
        for folder in folders {
            let mut selected = folder.users.clone();
            selected.retain(|code| {
                filter.takes(
                    &code.id,
                    Some(&code.component),
                    Some(&code.stage),
                    code.pipeline.as_ref(),
                )
            });
            if !selected.is_empty() {
                selection.folders.push((folder, selected));
            }
        }
        let with_code: Vec<String> = selection.ids().map(|id| id.stack.to_string()).collect();
        selection.stacks.extend(with_code);
        if selection.stacks.is_empty() {
            return Diagnostic::error("no instance matches all of those selectors")
                .hint("`vend status --stacks` lists them")
                .fail();
        }
        Ok(selection)
    }

    /// The unpinned folders that some stack has recorded an apply of, each with its history.
    pub fn applied_unpinned(&self) -> Result<Vec<(UnpinnedFolder, AppliedHistory)>> {
        if self.receipts().is_empty() {
            return Ok(Vec::new());
        }
        let mut folders = self.unpinned_folders()?;
        folders.retain(|folder| {
            folder
                .users
                .iter()
                .any(|code| self.receipts().of(&code.id).next().is_some())
        });
        let with_history = |folder: UnpinnedFolder| {
            let history = folder.history(self);
            (folder, history)
        };
        Ok(folders.into_iter().map(with_history).collect())
    }

    /// Builds the history of the unpinned code that stacks once applied and no longer run, as after
    /// `vend adopt`. There is one ledger for each component and pipeline.
    pub fn formerly_unpinned(&self) -> Result<Vec<Ledger>> {
        let mut gone: BTreeMap<&InstanceId, &ComponentId> = BTreeMap::new();
        for receipt in self.receipts().all() {
            if receipt.id.kind.as_str() == unpinned::KIND {
                gone.insert(&receipt.id, &receipt.component);
            }
        }
        if gone.is_empty() {
            return Ok(Vec::new());
        }
        for code in unpinned::all(self.inputs(), &self.stacks)? {
            gone.remove(&code.id);
        }
        let mut places = HashMap::new();
        for timeline in self
            .ledgers()?
            .values()
            .flat_map(|ledger| &ledger.timelines)
        {
            let former = timeline.former_names.iter().map(|former| &former.names.id);
            for id in former.chain([&timeline.id]) {
                places.insert(&id.stack, (&timeline.stage, &timeline.pipeline));
            }
        }
        for stack in &self.stacks.root_stacks {
            let place = stack.stage.as_ref().map(|stage| (stage, &stack.pipeline));
            places.extend(place.map(|place| (&stack.name, place)));
        }
        let mut groups: BTreeMap<_, Vec<Applier>> = BTreeMap::new();
        for (id, component) in gone {
            if let Some(&(stage, pipeline)) = places.get(&id.stack) {
                groups
                    .entry((component, pipeline))
                    .or_default()
                    .push(Applier {
                        id: id.clone(),
                        stage: stage.clone(),
                        pipeline: pipeline.clone(),
                        receipts: self.receipts().of(id).cloned().collect(),
                        earlier_steps: Vec::new(),
                        is_dropped: false,
                    });
            }
        }
        let ledgers = groups.into_iter().map(|((component, pipeline), appliers)| {
            self.unpinned_history(component, pipeline.clone(), appliers)
                .ledger
        });
        Ok(ledgers.collect())
    }

    fn unpinned_history(
        &self,
        component: &ComponentId,
        pipeline: Option<PipelineName>,
        mut appliers: Vec<Applier>,
    ) -> AppliedHistory {
        let names = as_applied::name_by_first_apply(&mut appliers);
        let empty = Ledger {
            pipeline,
            ..Ledger::empty(component)
        };
        AppliedHistory {
            names,
            ..self.applied_history(empty, appliers)
        }
    }

    /// Builds the history of the applies of a component's pinned versions in one pipeline.
    pub fn applied_versions(
        &self,
        component: &ComponentId,
        pipeline: Option<&PipelineName>,
    ) -> Result<AppliedHistory> {
        let whole = self.component_as_seen(component)?;
        let pinned = whole.ledger().parts().of(pipeline);
        let mut appliers = Vec::new();
        for timeline in pinned
            .timelines
            .iter()
            .filter(|timeline| timeline.now().is_enabled())
        {
            let first_applied = timeline
                .applies
                .iter()
                .find_map(|apply| apply.step)
                .unwrap_or(0);
            let mut receipts = applies::under_any_name(timeline, &pinned, self.receipts());
            let of_other_code = Vec::from_iter(
                timeline
                    .applies
                    .iter()
                    .filter(|apply| apply.is_of_other_code),
            );
            // The failures that such a success followed go with it.
            receipts.retain(|receipt| {
                of_other_code.iter().all(|apply| {
                    apply.receipt.version != receipt.version
                        || apply.receipt.run.time < receipt.run.time
                })
            });
            appliers.push(Applier {
                id: timeline.id.clone(),
                stage: timeline.stage.clone(),
                pipeline: timeline.pipeline.clone(),
                receipts,
                earlier_steps: timeline.steps[..first_applied].to_vec(),
                is_dropped: false,
            });
        }
        Ok(self.applied_history(pinned.into_owned(), appliers))
    }

    fn applied_history(&self, ledger: Ledger, appliers: Vec<Applier>) -> AppliedHistory {
        let pipeline = self.project.pipeline.requiring_every_apply();
        AppliedHistory {
            ledger: as_applied::ledger(ledger, appliers, &pipeline),
            names: HashMap::new(),
            pipeline,
            now: self.project.now,
        }
    }
}
