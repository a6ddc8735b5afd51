//! Checks that a version has the same files at each address of its module.
//!
//! While a module moves to a new address, or while dev tries a fork, `v1.2.0` in one stage may be
//! different code from `v1.2.0` in the next stage. `promote` and `check --base` both compare the
//! two.

use crate::history::Ledger;
use crate::manifest::lock::Lock;
use crate::model::address::{identity, is_in_registry, long_name, normalised};
use crate::model::files::MemoryFiles;
use crate::model::{Diagnostic, Digest, Error, Pipeline, Result, Source, Stage, Version};
use crate::stacks::{Code, Instance, Stacks};

/// Asks the sources of remote modules. A source that cannot be asked gives an error, never an answer from a cache.
pub trait RemoteSources: Sync {
    /// Returns the commit or digest that each source points to now.
    fn revisions(&self, sources: &[&Source]) -> Vec<Result<String>>;

    /// The module's files, at the `locked` commit or digest if one is given.
    fn files(&self, source: &Source, locked: Option<&String>) -> Result<MemoryFiles>;

    fn files_digest(&self, source: &Source, locked: Option<&String>) -> Result<Digest> {
        Ok(Digest::of_tree(&self.files(source, locked)?.digests()))
    }

    /// Finds the release of `module` whose tag points to a commit. Returns `None` if there is no
    /// such release, or if the source cannot be asked.
    fn tag_of(&self, source: &Source, module: &str, commit: &Version) -> Option<Version>;
}

pub(super) fn address(instance: &Instance) -> Option<&String> {
    match &instance.code {
        Code::Remote { address, .. } => Some(address),
        _ => None,
    }
}

pub(super) fn have_one_source(one: &Instance, other: &Instance) -> bool {
    let source = |instance| Some(normalised(&identity(address(instance)?)));
    one.code == other.code || source(one) == source(other)
}

/// Returns an instance of the nearest earlier stage, but only if that whole stage uses a different
/// source address from `instance`.
pub(super) fn earlier_at_another_source<'s>(
    stacks: &'s Stacks,
    pipeline: &Pipeline,
    instance: &Instance,
) -> Option<&'s Instance> {
    let peers = stacks
        .of(instance.component.as_ref()?)
        .filter(|peer| peer.pipeline == instance.pipeline && peer.enabled);
    let mut earlier = pipeline.before(instance.stage.as_ref()?).iter().rev();
    let stage = earlier.find(|stage| peers.clone().any(|peer| peer.is_in(stage)))?;
    let mut in_stage = peers.filter(|peer| peer.is_in(stage));
    let first = in_stage.clone().next();
    first.filter(|_| in_stage.all(|peer| !have_one_source(peer, instance)))
}

/// Compares the code that an instance takes with the code that has run under the same version.
pub struct SourceCheck<'a> {
    pub stacks: &'a Stacks,
    pub lock: &'a Lock,
    pub pipeline: &'a Pipeline,
    pub sources: &'a dyn RemoteSources,
}

impl SourceCheck<'_> {
    /// A problem if the instance's stage and the previous stage have had `version` only from another address.
    /// It is an error where the files differ, and a warning where they cannot be compared.
    ///
    /// `ledger` is the component's history before the move.
    pub fn of(
        &self,
        ledger: &Ledger,
        instance: &Instance,
        version: &Version,
    ) -> Option<Diagnostic> {
        let own_address = address(instance)?;
        let (stage, other_address, other) = self.other_source(ledger, instance, version)?;
        let pinned = instance
            .remote_module()?
            .revision
            .as_ref()
            .filter(|_| instance.version.as_ref() == Some(version));
        let own_commit = pinned.or_else(|| self.lock.remote(own_address, version));
        let other_commit = [true, false]
            .into_iter()
            .find_map(|has_v| self.lock.remote(&other_address, &version.with_v(has_v)));
        if own_commit.is_some() && own_commit == other_commit {
            return None;
        }
        let (own_name, other_name) = (long_name(own_address), long_name(&other_address));
        let what = format!(
            "{} takes {version} from {own_name}, and {stage} had it from {other_name}",
            instance.id
        );
        let digests = other.zip(instance.source_at(version)).map(|(other, own)| {
            Ok::<_, Error>([
                self.sources.files_digest(&other, other_commit)?,
                self.sources.files_digest(&own, own_commit)?,
            ])
        });
        let problem = match digests.transpose() {
            Ok(Some([theirs, ours])) if theirs == ours => return None,
            Ok(Some(_)) => Diagnostic::error(format!("{what}, where its files differ")),
            unknown => Diagnostic::warning(format!(
                "{what}; the files at the two addresses were not compared"
            ))
            .details(unknown.err().map(|error| error.message().to_owned())),
        };
        Some(problem.or_at(instance.location()).hint(format!(
            "take {version} from {other_name}, or take a version that has run from {own_name}"
        )))
    }

    /// Finds the stage that ran the version from another address. Returns that stage, the address,
    /// and the source of the version at that address.
    fn other_source(
        &self,
        ledger: &Ledger,
        instance: &Instance,
        version: &Version,
    ) -> Option<(Stage, String, Option<Source>)> {
        let (stage, own) = (instance.stage.as_ref()?, normalised(address(instance)?));
        let timelines = ledger
            .timelines
            .iter()
            .filter(|timeline| timeline.pipeline == instance.pipeline);
        let runs_it = |earlier: &&Stage| {
            timelines
                .clone()
                .any(|timeline| timeline.stage == **earlier && timeline.now().is_enabled())
        };
        let previous = self.pipeline.before(stage).iter().rfind(runs_it)?;
        // The history has no address for an Atmos `source` or a declared pin, so today's address stands in.
        if matches!(
            instance.code,
            Code::Remote {
                folder: Some(_),
                ..
            }
        ) {
            let earlier = earlier_at_another_source(self.stacks, self.pipeline, instance)?;
            return Some((
                previous.clone(),
                address(earlier)?.clone(),
                earlier.source_at(version),
            ));
        }
        let release = version.with_v(false);
        let mut other = None;
        for timeline in timelines.filter(|timeline| [stage, previous].contains(&&timeline.stage)) {
            for (ran, source) in timeline
                .sources
                .iter()
                .filter(|(ran, _)| ran.with_v(false) == release)
            {
                if normalised(&source.address) == own {
                    return None;
                }
                other.get_or_insert((&timeline.stage, ran, source));
            }
        }
        let (stage, ran, source) = other?;
        // After a move to a registry the history says `1.2.0`, where the tag in git may be `v1.2.0`.
        let tag = [ran.clone(), ran.with_v(true)]
            .into_iter()
            .find(|tag| self.lock.remote(&source.address, tag).is_some());
        let spelled = if is_in_registry(&source.address) {
            release
        } else {
            tag.unwrap_or_else(|| ran.clone())
        };
        Some((
            stage.clone(),
            source.address.to_string(),
            source.at(&spelled),
        ))
    }
}
