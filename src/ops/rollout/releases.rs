//! Which release of a component joins a new train: the newest release that is old enough and safe.

use std::collections::BTreeMap;

use crate::fetch::{Network, Request, Shape, Want};
use crate::interface::Comparison;
use crate::interface::change::Bump;
use crate::model::files::MemoryFiles;
use crate::model::text::list;
use crate::model::{
    Cause, ComponentId, Diagnostic, RelPath, Result, Spec, Stage, Suggestion, Version,
};
use crate::policy::trains::Route;
use crate::policy::trains::waves::Excluded;
use crate::policy::{Lockstep, patches, releases};
use crate::project::Snapshot;
use crate::stacks::caller::inputs_set;
use crate::stacks::terraform::provider_pin;
use crate::stacks::{Instance, LazyCallers};
use crate::vendoring::compare::{self, NamedCode, VersionCode};
use crate::vendoring::outlines::{self, Releases};
use crate::vendoring::upstream::{Release, ReleaseOrigin, Upstreams};
use crate::vendoring::{self, Options, Selection};

/// Whether a train can take one release.
enum Suitability {
    /// The train takes the release as this version, which is the patched version if the component
    /// has patches.
    Joins(Version),
    /// The release changes none of the component's files, or a constraint excludes it.
    NotForThis,
    TooYoung(String),
    Unsafe(String),
}

/// Looks into one component's releases for one pipeline.
pub struct ReleasePicker<'a, 'rules> {
    pub snapshot: &'a Snapshot<'a>,
    pub lockstep: &'a Lockstep<'rules>,
    pub route: &'a Route,
    pub callers: &'a LazyCallers<'a>,
    /// The component's first stage.
    pub stage: &'a Stage,
    /// The newest version that the first stage runs.
    pub pin: &'a Version,
    /// The component's instances in every stage, since all of them will get the release.
    pub instances: Vec<&'a Instance>,
}

/// The release that a train takes for one component, and the releases that it leaves out.
#[derive(Default)]
pub struct Choice {
    pub version: Option<Version>,
    /// The newest release that is too young, and the newest release that is not safe.
    pub excluded: Vec<Excluded>,
    /// Why some release could not be listed or checked.
    pub problems: Vec<Diagnostic>,
}

/// For each component, the releases that are newer than its pin and change its files, oldest first.
/// The trees of all components are fetched side by side.
pub fn candidates<'p>(
    snapshot: &Snapshot<'_>,
    upstreams: &Upstreams<'_>,
    pins: impl Iterator<Item = (&'p ComponentId, &'p Version)>,
) -> Vec<Result<Vec<Release>>> {
    let all: Vec<_> = pins
        .map(|(component, pin)| upstreams.pin_and_newer(component, pin))
        .collect();
    let mut series = Vec::new();
    for own in &all {
        let mut releases = Releases::default();
        for release in own.iter().flatten() {
            if let ReleaseOrigin::Published(source, filter) = &release.origin {
                releases.sources.push((**source).clone());
                releases.filter = filter.clone();
            }
        }
        series.push(releases);
    }
    let changing = outlines::changing(snapshot.project.fetcher(), &series);
    let only_changing = |(own, changing): (Result<Vec<Release>>, Option<Vec<bool>>)| {
        let newer = own?.into_iter().skip(1).enumerate();
        Ok(newer
            .filter(|(index, _)| changing.as_ref().is_none_or(|changing| changing[*index]))
            .map(|(_, release)| release)
            .collect())
    };
    all.into_iter().zip(changing).map(only_changing).collect()
}

/// Fails where the instance is a provider whose root's constraints rule the version out.
pub fn require_within_constraints(
    snapshot: &Snapshot<'_>,
    instance: &Instance,
    version: &Version,
) -> Result<()> {
    match instance.locked_provider(snapshot.files)? {
        Some(locked) => provider_pin::move_constraints(
            snapshot.files,
            &locked.location.file.parent(),
            &locked,
            version,
        )
        .map(drop),
        None => Ok(()),
    }
}

impl ReleasePicker<'_, '_> {
    pub fn choose(&self, candidates: Result<Vec<Release>>) -> Choice {
        let ledger = self.lockstep.ledger;
        let mut choice = Choice::default();
        let candidates = candidates.unwrap_or_else(|error| {
            choice.excluded.push(Excluded::new(
                ledger,
                None,
                "its releases could not be listed".to_owned(),
                None,
            ));
            choice.problems.extend(error);
            Vec::new()
        });
        let provenance = &self.lockstep.ledger.provenance;
        let mut too_young = None;
        let mut not_safe = None;

        for candidate in candidates.iter().rev() {
            let version = &candidate.version;
            let mut forms = provenance
                .patched_versions_of(version)
                .into_iter()
                .chain([version]);
            if forms.any(|form| {
                self.lockstep.is_rejected(form) || self.lockstep.is_held(self.stage, form)
            }) {
                continue;
            }
            let verdict = self.judge(candidate).unwrap_or_else(|error| {
                let why = error.message().to_owned();
                if !error.has_cause(Cause::NotFound) {
                    choice.problems.extend(error);
                }
                Suitability::Unsafe(why)
            });
            match verdict {
                Suitability::Joins(version) => {
                    choice.version = Some(version);
                    break;
                }
                Suitability::NotForThis => {}
                Suitability::TooYoung(why) => _ = too_young.get_or_insert((version, why)),
                Suitability::Unsafe(why) => _ = not_safe.get_or_insert((version, why)),
            }
        }
        for (version, why) in too_young.into_iter().chain(not_safe) {
            let by_itself =
                Suggestion::Rollout(&ledger.component, version.into(), ledger.pipeline.as_ref());
            choice.excluded.push(Excluded::new(
                ledger,
                Some(version),
                why,
                Some(by_itself.to_string()),
            ));
        }
        choice
    }

    fn judge(&self, candidate: &Release) -> Result<Suitability> {
        let version = &candidate.version;
        if self
            .instances
            .iter()
            .any(|instance| require_within_constraints(self.snapshot, instance, version).is_err())
        {
            return Ok(Suitability::NotForThis);
        }
        if let Some(why) = self.youth(candidate)? {
            return Ok(Suitability::TooYoung(why));
        }
        if matches!(candidate.origin, ReleaseOrigin::Provider) {
            let is_minor =
                |pin: &&Version| Bump::claimed(pin, version).is_some_and(|bump| bump < Bump::Major);
            return Ok(if self.lockstep.pins(self.stage).iter().all(is_minor) {
                Suitability::Joins(version.clone())
            } else {
                Suitability::Unsafe("its version number announces a breaking change".to_owned())
            });
        }
        self.by_interface(candidate)
    }

    /// The reason why a release is too young for `rollout.min_age`. None if it is old enough.
    fn youth(&self, candidate: &Release) -> Result<Option<String>> {
        let project = self.snapshot.project;
        let Some(min_age) = &project.settings.rollout.min_age else {
            return Ok(None);
        };
        let published = match &candidate.origin {
            ReleaseOrigin::Published(source, _) => {
                project
                    .fetcher()
                    .fetch(&Request {
                        shape: Shape::Presence,
                        ..Request::whole(source, Want::Cached)
                    })?
                    .published
            }
            ReleaseOrigin::Provider => None,
            ReleaseOrigin::Here => return Ok(None),
        };
        Ok(match published {
            None => Some(
                "`rollout.min_age` is set, and its source does not say how old the release is"
                    .to_owned(),
            ),
            Some(time) => (project.now.duration_since(time) < min_age.0).then(|| {
                format!(
                    "it is from {}, and younger than `rollout.min_age`",
                    time.strftime("%Y-%m-%d")
                )
            }),
        })
    }

    /// Decides whether a release is safe, by comparing its interface with each version that it
    /// would replace, and with the inputs that each stack sets.
    fn by_interface(&self, candidate: &Release) -> Result<Suitability> {
        let newest_pin = self.lockstep.pins(self.stage).pop();
        let (version, mut new) = self.code_of(candidate)?;
        let mut dangers = Vec::new();
        for (replaced, instances) in self.replaced_by(&version) {
            let mut comparison = self.compare(replaced, &instances, &version, &mut new)?;
            if comparison.changes.is_empty() {
                if comparison.changed_files == Some(0) && newest_pin == Some(replaced) {
                    return Ok(Suitability::NotForThis);
                }
                continue;
            }
            if let Some(unread) = releases::unread_module(&comparison.changes) {
                return Diagnostic::error(format!(
                    "cannot read the nested {} of {} {version}",
                    unread.name,
                    self.lockstep.component()
                ))
                .hint("give this job access to its source, or roll the release out by itself")
                .fail();
            }
            let inputs = inputs_set(self.callers.get(), &instances);
            comparison.add_effects(&inputs);
            dangers.extend(releases::dangers(
                &comparison,
                inputs.len() == instances.len(),
            ));
        }
        Ok(if dangers.is_empty() {
            Suitability::Joins(version)
        } else {
            Suitability::Unsafe(format!("it is breaking: {}", list(dangers)))
        })
    }

    /// The instances that would take a version, grouped by the version that it would replace. That
    /// is an instance's current pin, or the last version that is due in its stage.
    fn replaced_by(&self, version: &Version) -> BTreeMap<&Version, Vec<&Instance>> {
        let mut replaced: BTreeMap<&Version, Vec<&Instance>> = BTreeMap::new();
        let is_older = |older, newer| self.lockstep.ledger.provenance.is_older(older, newer);
        for instance in &self.instances {
            let (Some(stage), Some(pin)) = (&instance.stage, &instance.version) else {
                continue;
            };
            let Some(due) = self.route.due.get(stage) else {
                continue;
            };
            let last = match due.last() {
                Some(due) if is_older(pin, &due.version) => &due.version,
                _ => pin,
            };
            if !is_older(version, last) {
                replaced.entry(last).or_default().push(instance);
            }
        }
        replaced
    }

    fn compare(
        &self,
        replaced: &Version,
        instances: &[&Instance],
        version: &Version,
        new: &mut VersionCode,
    ) -> Result<Comparison> {
        let snapshot = self.snapshot;
        let on_track = instances
            .iter()
            .find(|instance| instance.is_on_track() && instance.version.as_ref() == Some(replaced));
        let mut old = match on_track.and_then(|instance| instance.dir()) {
            Some(track) => VersionCode::in_project(snapshot.files, &snapshot.lock, track)?,
            None => VersionCode::of(snapshot, self.lockstep.component(), replaced)?,
        };
        Ok(compare::code(
            &snapshot.project.fetcher().quietly(Network::Online),
            old.named(replaced.as_str()),
            NamedCode {
                name: version.as_str(),
                code: new,
            },
        ))
    }

    /// The version that the stacks would run, and its code. Nothing is written.
    fn code_of(&self, candidate: &Release) -> Result<(Version, VersionCode)> {
        let snapshot = self.snapshot;
        let component = self.lockstep.component();
        let provenance = &self.lockstep.ledger.provenance;
        let plain = &candidate.version;
        let ReleaseOrigin::Published(source, filter) = &candidate.origin else {
            let version = patches::as_needed(provenance, plain);
            return Ok((
                version.clone(),
                VersionCode::of(snapshot, component, version)?,
            ));
        };
        let is_in_folder =
            |instance: &&&Instance| instance.dir().is_some() && !instance.is_on_track();
        let Some(instance) = self.instances.iter().find(is_in_folder) else {
            let fetched = snapshot.project.fetcher().fetch(&Request {
                filter,
                ..Request::whole(source, Want::Cached)
            })?;
            let code = VersionCode::in_folder(&MemoryFiles(fetched.files), &RelPath::root())?;
            return Ok((plain.clone(), code));
        };
        let selection = Selection {
            specs: vec![Spec::new(component, Some(plain))],
            ..Selection::default()
        };
        let pulled = vendoring::pull(snapshot, &selection, Options::default())?;
        // A new patched version comes last.
        let newest = pulled
            .targets
            .iter()
            .rev()
            .find_map(|folder| folder.version.as_ref());
        let version = patches::as_needed(provenance, newest.unwrap_or(plain));
        let dir = snapshot.folder_for(instance, version).unwrap_or_default();
        let code = VersionCode::after(snapshot, &pulled.changes, &dir)?;
        Ok((version.clone(), code))
    }
}
