//! Which release of a component boards a new train: the newest that is old enough, and safe.

use super::candidates::{Candidate, Origin};
use crate::fetch::{Network, Request, Shape, Want};
use crate::interface::change::Bump;
use crate::model::files::MemoryFiles;
use crate::model::text::list;
use crate::model::{RelPath, Result, Spec, Stage, Version};
use crate::ops::rollout::Off;
use crate::policy::trains::safety;
use crate::policy::{Lockstep, commands, patches};
use crate::project::Snapshot;
use crate::stacks::terraform::{provider_edit, providers};
use crate::stacks::{self, Instance};
use crate::vendoring::compare::{self, Side};
use crate::vendoring::version_files::VersionCode;
use crate::vendoring::{self, Options, Selection};

/// What is made of one release.
enum Verdict {
    /// As this version, which is its twin where the component has patches.
    Boards(Version),
    /// It changes nothing, or a constraint rules it out.
    NotForThis,
    TooYoung(String),
    Unsafe(String),
}

/// Looks into one component's releases for one pipeline.
pub struct Conductor<'a, 'rules> {
    pub snapshot: &'a Snapshot<'a>,
    pub lockstep: &'a Lockstep<'rules>,
    /// The component's first stage.
    pub stage: &'a Stage,
    /// Those of every stage, since each will get the release.
    pub instances: Vec<&'a Instance>,
}

impl Conductor<'_, '_> {
    /// `off` gets the newest release that is too young, and the newest that is not safe.
    pub fn choose(&self, candidates: &[Candidate], off: &mut Vec<Off>) -> Option<Version> {
        let provenance = &self.lockstep.ledger.provenance;
        let mut too_young = None;
        let mut not_safe = None;
        let mut chosen = None;
        for candidate in candidates.iter().rev() {
            let version = &candidate.version;
            let mut forms = provenance.twins_of(version).into_iter().chain([version]);
            if forms.any(|form| {
                self.lockstep.is_rejected(form) || self.lockstep.is_held(self.stage, form)
            }) {
                continue;
            }
            let verdict = self
                .judge(candidate)
                .unwrap_or_else(|error| Verdict::Unsafe(error.message().to_owned()));
            match verdict {
                Verdict::Boards(version) => {
                    chosen = Some(version);
                    break;
                }
                Verdict::NotForThis => {}
                Verdict::TooYoung(why) => _ = too_young.get_or_insert((version, why)),
                Verdict::Unsafe(why) => _ = not_safe.get_or_insert((version, why)),
            }
        }
        off.extend(
            too_young
                .into_iter()
                .chain(not_safe)
                .map(|(version, why)| Off {
                    component: self.lockstep.component().clone(),
                    version: Some(version.clone()),
                    pipeline: self.lockstep.ledger.pipeline.clone(),
                    why,
                    command: Some(commands::rollout(self.lockstep.ledger, version)),
                }),
        );
        chosen
    }

    fn judge(&self, candidate: &Candidate) -> Result<Verdict> {
        let version = &candidate.version;
        if matches!(candidate.origin, Origin::Provider) && !self.is_within_constraints(version)? {
            return Ok(Verdict::NotForThis);
        }
        if let Some(why) = self.youth(candidate)? {
            return Ok(Verdict::TooYoung(why));
        }
        if matches!(candidate.origin, Origin::Provider) {
            let is_minor =
                |pin: &&Version| Bump::claimed(pin, version).is_some_and(|bump| bump < Bump::Major);
            return Ok(if self.lockstep.pins(self.stage).iter().all(is_minor) {
                Verdict::Boards(version.clone())
            } else {
                Verdict::Unsafe("it is a new major version".to_owned())
            });
        }
        self.by_interface(candidate)
    }

    /// Why a release is not old enough, if it is not.
    fn youth(&self, candidate: &Candidate) -> Result<Option<String>> {
        let project = self.snapshot.project;
        let Some(min_age) = &project.settings.rollout.min_age else {
            return Ok(None);
        };
        let published = match &candidate.origin {
            Origin::Published(source, _) => {
                project
                    .fetcher()
                    .fetch(&Request {
                        shape: Shape::Presence,
                        ..Request::whole(source, Want::Cached)
                    })?
                    .published
            }
            Origin::Provider => None,
            Origin::Here => return Ok(None),
        };
        Ok(match published {
            None => {
                Some("its source does not tell its age, and `rollout.min_age` is set".to_owned())
            }
            Some(time) => (project.now.duration_since(time) < min_age.0).then(|| {
                format!(
                    "it is from {}, and younger than `rollout.min_age`",
                    time.strftime("%Y-%m-%d")
                )
            }),
        })
    }

    fn is_within_constraints(&self, version: &Version) -> Result<bool> {
        let files = self.snapshot.files;
        for root in self.instances.iter().map(|instance| instance.home()) {
            let mut locked = providers::locked(files, root)?.into_iter().flatten();
            if let Some(locked) =
                locked.find(|locked| locked.address == self.lockstep.component().as_str())
                && provider_edit::move_constraints(files, root, &locked, version).is_err()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Holds a release against the pin that it would replace, and against each stack's inputs.
    fn by_interface(&self, candidate: &Candidate) -> Result<Verdict> {
        let snapshot = self.snapshot;
        let Some(pin) = self.lockstep.pins(self.stage).pop() else {
            return Ok(Verdict::NotForThis);
        };
        let mut old = match self
            .instances
            .iter()
            .find(|instance| instance.is_in(self.stage) && instance.is_on_track())
            .and_then(|instance| instance.dir())
        {
            Some(track) => VersionCode::in_folder(snapshot.files, track)?,
            None => VersionCode::of(snapshot, self.lockstep.component(), pin)?,
        };
        let (version, mut new) = self.code_of(candidate)?;
        let fetcher = snapshot.project.fetcher().quietly(Network::Online);
        let mut comparison = compare::code(
            &fetcher,
            Side {
                name: pin.as_str(),
                code: &mut old,
            },
            Side {
                name: version.as_str(),
                code: &mut new,
            },
        );
        if comparison.changed_files == Some(0) && comparison.changes.is_empty() {
            return Ok(Verdict::NotForThis);
        }
        let inputs = stacks::inputs_set(snapshot.inputs(), &self.instances)?;
        comparison.add_effects(&inputs);
        let dangers = safety::dangers(
            &comparison,
            self.instances
                .iter()
                .all(|instance| inputs.contains_key(&instance.id)),
        );
        Ok(if dangers.is_empty() {
            Verdict::Boards(version)
        } else {
            Verdict::Unsafe(format!("it is breaking: {}", list(dangers)))
        })
    }

    /// The version that the stacks would run, and its code. Nothing is written.
    fn code_of(&self, candidate: &Candidate) -> Result<(Version, VersionCode)> {
        let snapshot = self.snapshot;
        let component = self.lockstep.component();
        let provenance = &self.lockstep.ledger.provenance;
        let plain = &candidate.version;
        let Origin::Published(source, filter) = &candidate.origin else {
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
        // A new twin comes last.
        let newest = pulled
            .targets
            .iter()
            .rev()
            .find_map(|folder| folder.version.as_ref());
        let version = patches::as_needed(provenance, newest.unwrap_or(plain));
        let dir = snapshot.folder_for(instance, version).unwrap_or_default();
        let code = VersionCode::in_folder(&pulled.changes.over(snapshot.files), &dir)?;
        Ok((version.clone(), code))
    }
}
