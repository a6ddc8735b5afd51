//! Gives commands a component with its history, and from that a `Lockstep`. Each accessor states
//! how much of the project must have been readable before a command may act on the component.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::snapshot::Snapshot;
use crate::history::{Completeness, Ledger, Presence};
use crate::model::address::short_name;
use crate::model::{Cause, ComponentId, Diagnostic, Error, Result, Severity, Version};
use crate::policy::rules::lacks_history;
use crate::policy::standing::Standing;
use crate::policy::{Candidates, Lockstep};
use crate::stacks::{Code, Doubt, DoubtScope, Instance};

/// A component with all that is known of its past.
pub struct Component<'s> {
    snapshot: &'s Snapshot<'s>,
    ledger: Cow<'s, Ledger>,
}

impl Snapshot<'_> {
    /// Finds the component that a name refers to. Fails if one of its instances may be missing from
    /// the snapshot, so that a move can rely on having them all.
    pub fn component(&self, name: &str) -> Result<Component<'_>> {
        let id = self.find_component(name)?;
        self.require_every_instance(&id)?;
        self.component_as_seen(&id)
    }

    /// Like [`Self::component`], but for a rollback. A missing network or submodule must not stop a
    /// rollback, so stacks that are unreadable for those reasons give only a warning.
    pub fn component_to_roll_back(&self, name: &str) -> Result<Component<'_>> {
        let id = self.find_component(name)?;
        let (passing, lasting): (Vec<_>, Vec<_>) = self
            .doubts_about(&id)
            .into_iter()
            .partition(|problem| problem.cause == Cause::Unreachable);
        Error::unless_empty(lasting)?;
        for problem in passing {
            self.project
                .observer
                .notice(problem.with_severity(Severity::Warning).detail(format!(
                    "if that stack has an instance of {id}, the instance is not rolled back"
                )));
        }
        self.component_as_seen(&id)
    }

    /// Returns a component even if some stacks could not be read. A caller that moves pins or
    /// deletes folders must check for unreadable stacks itself.
    pub fn component_as_seen(&self, id: &ComponentId) -> Result<Component<'_>> {
        let ledger = self
            .ledgers()?
            .get(id)
            .map_or_else(|| Cow::Owned(Ledger::empty(id)), Cow::Borrowed);
        Ok(Component {
            snapshot: self,
            ledger,
        })
    }

    /// Returns every component that is pinned, was pinned or has a record, even if some stacks
    /// could not be read.
    pub fn components_as_seen(&self) -> Result<Vec<Component<'_>>> {
        self.ledgers()?
            .keys()
            .map(|id| self.component_as_seen(id))
            .collect()
    }
}

impl<'s> Component<'s> {
    pub fn id(&self) -> &ComponentId {
        &self.ledger.component
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn instances(&self) -> impl Iterator<Item = &'s Instance> + Clone + use<'s> {
        self.snapshot
            .stacks
            .of_pipeline(self.id(), self.ledger.pipeline.as_ref())
    }

    /// Splits the component into one part for each pipeline. A project without pipelines gives a
    /// single part.
    pub fn by_pipeline(&self) -> Vec<Component<'_>> {
        self.ledger
            .by_pipeline()
            .into_iter()
            .map(|ledger| Component {
                snapshot: self.snapshot,
                ledger,
            })
            .collect()
    }

    /// Narrows the component to one pipeline. With no name, the component is returned whole.
    pub fn within(self, pipeline: Option<&str>) -> Result<Self> {
        let Some(name) = pipeline else {
            return Ok(self);
        };
        let pipeline = self.snapshot.find_pipeline(name)?;
        let ledger = Cow::Owned(self.ledger.parts().of(Some(&pipeline)).into_owned());
        Ok(Self { ledger, ..self })
    }

    /// Returns the lockstep rules for this component. `named` is the version on the command line,
    /// which is placed in the version order even if it is not vendored.
    pub fn lockstep(&self, named: Option<&Version>) -> Lockstep<'_> {
        self.lockstep_with(Candidates {
            named: named.cloned(),
            ..self.candidates()
        })
    }

    pub fn lockstep_with(&self, candidates: Candidates) -> Lockstep<'_> {
        let project = self.snapshot.project;
        Lockstep::new(&self.ledger, &project.pipeline, candidates, project.now)
    }

    /// The versions that are vendored or pinned remotely, and the one that the manifests ask for.
    pub fn candidates(&self) -> Candidates {
        self.snapshot
            .candidates
            .get_or_compute(self.id(), || self.find_candidates())
    }

    fn find_candidates(&self) -> Candidates {
        let mut available: BTreeSet<Version> = self
            .snapshot
            .version_folders(self.id())
            .into_values()
            .collect();
        let remote = self
            .snapshot
            .stacks
            .of(self.id())
            .filter(|instance| instance.dir().is_none() || instance.is_on_track());
        available.extend(remote.filter_map(|instance| instance.version.clone()));
        let packages = self
            .snapshot
            .packages_of(self.id())
            .map(|declared| declared.package);
        let declared = packages
            .filter(|package| package.range().is_none())
            .rev()
            .find_map(|package| {
                let (_, version) =
                    package.member(&package.sample_target().ok()?, package.sample_version())?;
                Some(version)
            });
        Candidates {
            available: available.into_iter().collect(),
            declared,
            named: None,
        }
    }

    pub fn standing(&self) -> Standing {
        self.lockstep(None).standing(&self.missing_versions())
    }

    /// The pinned versions whose folders have no code, and that a pull can bring.
    fn missing_versions(&self) -> Vec<&'s Version> {
        let pinned: BTreeSet<_> = self
            .instances()
            .filter_map(|instance| instance.dir().zip(instance.version.as_ref()))
            .collect();
        pinned
            .into_iter()
            .filter(|(dir, _)| {
                !self.snapshot.has_code(dir)
                    && (self.snapshot.is_declared(self.id())
                        || self.snapshot.lock.targets.contains_key(dir))
            })
            .map(|(_, version)| version)
            .collect()
    }
}

const LEAVE_OUT: &str = "to leave a stack out for now, list its file under `ignore` in vend.yaml";

impl Snapshot<'_> {
    /// Fails if any instance may be missing.
    pub fn require_every_stack(&self) -> Result<()> {
        Error::unless_empty(self.stacks.unreadable())
    }

    /// Fails if git failed while the history was read, or if a receipt may be missing. The unread
    /// part could contain a rollback or a failed apply.
    pub fn require_readable_history(&self) -> Result<()> {
        Error::unless_empty(self.unreadable_history().cloned())
    }

    pub fn unreadable_history(&self) -> impl Iterator<Item = &Diagnostic> {
        self.git_history()
            .failures
            .iter()
            .chain(&self.receipts().unreadable)
    }

    /// Fails unless every instance that might be of `component` is known.
    pub fn require_every_instance(&self, component: &ComponentId) -> Result<()> {
        Error::unless_empty(self.doubts_about(component))
    }

    /// Lists the reasons why an instance of `component` may be missing from the snapshot, or may
    /// have an unknown stage.
    pub(super) fn doubts_about(&self, component: &ComponentId) -> Vec<Diagnostic> {
        let stacks = &self.stacks;
        let mut problems = Vec::new();
        for doubt in stacks
            .open_doubts()
            .filter(|doubt| self.may_hide(doubt, component))
        {
            problems.extend(as_errors(doubt).map(|problem| {
                if problem.cause == Cause::NotSeen {
                    problem
                } else {
                    problem.hint(LEAVE_OUT)
                }
            }));
        }
        if stacks.problems.is_empty() {
            return problems;
        }

        let mut names: BTreeSet<&str> = stacks
            .of(component)
            .map(|instance| &*instance.id.name)
            .collect();
        names.insert(component.as_str());
        let may_be_one = |instance: &&Instance| match &instance.code {
            Code::Unknown { expression } => {
                names.contains(&*instance.id.name) || expression.contains(component.as_str())
            }
            _ => false,
        };
        let doubtful: BTreeSet<_> = stacks
            .instances
            .iter()
            .filter(may_be_one)
            .filter_map(Instance::location)
            .collect();
        let stageless: BTreeSet<_> = stacks
            .of(component)
            .filter(|instance| instance.stage.is_none())
            .map(Instance::stack_path)
            .collect();
        let unreadable = stacks.unreadable();
        for problem in stacks
            .problems
            .iter()
            .filter(|problem| !unreadable.contains(problem))
        {
            let Some(place) = &problem.location else {
                continue;
            };
            let hides_a_stage = problem.cause == Cause::NotSeen && stageless.contains(&place.file);
            if hides_a_stage
                || (problem.is_error() && (!stageless.is_empty() || doubtful.contains(place)))
            {
                problems.push(problem.clone().with_severity(Severity::Error));
            }
        }
        problems
    }

    fn may_hide(&self, doubt: &Doubt, component: &ComponentId) -> bool {
        doubt.may_hide(self.files, &[short_name(component.as_str())])
    }

    /// Fails unless vend knows which folders of `component` are pinned now and which were ever
    /// pinned. A command needs to know both before it deletes or replaces a folder.
    pub fn require_all_pins(&self, component: &ComponentId) -> Result<()> {
        let mut problems = self.doubts_about(component);
        let has_lost_one = self.ledgers()?.get(component).is_some_and(|ledger| {
            ledger
                .timelines
                .iter()
                .any(|timeline| *timeline.now() == Presence::Absent)
        });
        let is_unpinned =
            self.stacks.of(component).next().is_none() && self.ledgers()?.contains_key(component);
        for doubt in &self.stacks.doubts {
            // An ignored stack counts if it names the component, or imports files that might name
            // it.
            let may_pin = if doubt.is_ignored {
                doubt.is_from_this_machine()
                    || doubt.names(
                        self.files,
                        &[short_name(component.as_str()), "import:", "include"],
                    )
            } else {
                doubt.reach == DoubtScope::Unlikely && (has_lost_one || is_unpinned)
            };
            if may_pin {
                problems.extend(as_errors(doubt).map(|problem| {
                    problem.detail(format!("that stack may pin a version of {component}"))
                }));
            }
        }
        let mut all = self.stacks.instances.iter().chain(&self.stacks.ignored);
        if let Some(unknown) = all.find(|instance| instance.has_unknown_folder()) {
            problems.push(
                Diagnostic::error(format!("cannot tell which folder {} runs from", unknown.id))
                    .or_at(unknown.location())
                    .hint("write the folder or version as literal text"),
            );
        }
        if self.git_history().completeness == Completeness::Partial {
            problems.push(lacks_history("which versions are still needed"));
        }
        Error::unless_empty(problems)
    }
}

fn as_errors(doubt: &Doubt) -> impl Iterator<Item = Diagnostic> {
    doubt
        .problems
        .iter()
        .map(|problem| problem.clone().with_severity(Severity::Error))
}
