//! One component of a snapshot, with its history. This is where commands get a `Lockstep`.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::snapshot::Snapshot;
use crate::history::Ledger;
use crate::model::{Cause, ComponentId, Error, Result, Severity, Version};
use crate::policy::standing::Standing;
use crate::policy::{Candidates, Lockstep};
use crate::stacks::Instance;

/// A component with all that is known of its past.
pub struct Component<'s> {
    snapshot: &'s Snapshot<'s>,
    ledger: Cow<'s, Ledger>,
}

impl Snapshot<'_> {
    /// The component that a name means. Fails if one of its instances may be missing, so a move can
    /// rely on it.
    pub fn component(&self, name: &str) -> Result<Component<'_>> {
        let id = self.find_component(name)?;
        self.require_every_instance(&id)?;
        self.component_as_seen(&id)
    }

    /// Like `component`, for a rollback, which a missing network or submodule must not stop. What
    /// they hide is a warning.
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
                    "any instance of {id} that it hides is not rolled back"
                )));
        }
        self.component_as_seen(&id)
    }

    /// A component as far as it can be seen. A caller that moves or deletes asks for the certainty
    /// that it needs.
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

    /// Every component that is pinned, was pinned or has a record, as far as each can be seen.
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
        let pipeline = self.ledger.pipeline.clone();
        self.snapshot
            .stacks
            .of(self.id())
            .filter(move |instance| pipeline.is_none() || instance.pipeline == pipeline)
    }

    /// Its part in each pipeline, or all of it where there are none.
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

    /// Its part in one pipeline. With no name, all of it.
    pub fn within(self, pipeline: Option<&str>) -> Result<Self> {
        let Some(name) = pipeline else {
            return Ok(self);
        };
        let pipeline = self.snapshot.find_pipeline(name)?;
        let ledger = Cow::Owned(self.ledger.within(Some(&pipeline)).into_owned());
        Ok(Self { ledger, ..self })
    }

    /// `named` is a version that the command names, which takes its place in the order even if it
    /// is not at hand.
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
