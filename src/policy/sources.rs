//! A version is the same files at each address of its module.
//!
//! While a module moves to a new address, or dev tries a fork, `v1.2.0` in one stage may be other code
//! than `v1.2.0` in the next. `promote` and `check --base` both compare the two.

use crate::manifest::lock::Lock;
use crate::model::address::{identity, long_name, normalised};
use crate::model::{Cause, Diagnostic, Digest, Pipeline, Result, Source, Version};
use crate::stacks::{Code, Instance, Stacks};

/// Asks the sources of remote modules. A source that cannot be asked gives an error, never an answer from a cache.
pub trait RemoteSources: Sync {
    /// The commit or digest that each source has now.
    fn revisions(&self, sources: &[&Source]) -> Vec<Result<String>>;

    /// A digest of the module's files, at the `locked` commit or digest if one is given.
    fn files_digest(&self, source: &Source, locked: Option<&String>) -> Result<Digest>;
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

/// An instance of the nearest earlier stage, if no instance of that stage has the source of `instance`.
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

/// Says so if the previous stage has another source than `instance`, and `version` may differ there.
pub fn differs_in_previous_stage(
    stacks: &Stacks,
    lock: &Lock,
    pipeline: &Pipeline,
    sources: &dyn RemoteSources,
    (instance, version): (&Instance, &Version),
) -> Option<Diagnostic> {
    let own_address = address(instance)?;
    let earlier = earlier_at_another_source(stacks, pipeline, instance)?;
    let (other_address, stage) = (address(earlier)?, earlier.stage.as_ref()?);
    let own_commit = lock.remote(own_address, version);
    let other_commit = lock.remote(other_address, version);
    if own_commit.is_some() && own_commit == other_commit {
        return None;
    }
    let what = format!(
        "{} takes {version} from {}, and {stage} has it from {}",
        instance.id,
        long_name(own_address),
        long_name(other_address)
    );
    let (own, other) = instance
        .source_at(version)
        .zip(earlier.source_at(version))?;
    let problem = match (
        sources.files_digest(&other, other_commit),
        sources.files_digest(&own, own_commit),
    ) {
        (Ok(theirs), Ok(ours)) if theirs == ours => return None,
        (Ok(_), Ok(_)) => Diagnostic::error(format!("{what}, where its files differ")),
        // The previous stage ran this version before it moved to its new source.
        (Err(error), _) if error.has_cause(Cause::NotFound) => return None,
        (Err(error), _) | (_, Err(error)) => {
            Diagnostic::warning(format!("{what}; the two were not compared"))
                .detail(error.message())
        }
    };
    Some(problem.or_at(instance.location()).hint(format!(
        "give {} the source that {stage} has first",
        instance.id.stack
    )))
}
