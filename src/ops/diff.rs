//! `diff`: what a version changes in its interface, and for whom.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::survey::Survey;
use super::{Project, folders, pull, remotes};
use crate::fetch::{Fetcher, Request, Want};
use crate::interface::Surface;
use crate::interface::change::{self, Bump, Difference, DifferenceKind};
use crate::model::text::list;
use crate::model::{ChangeSet, Content, Diagnostic, Files, Instance, RelPath, Result, Version};
use crate::stacks;

/// One version's files, by their path in its folder.
pub struct Code(pub BTreeMap<RelPath, Content>);

impl Code {
    pub fn of_folder(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        let found = files
            .walk(dir, &|below| !folders::is_generated(below.name()))?
            .into_iter()
            .filter(|file| !folders::is_generated(file.name()));
        Ok(Self(
            found
                .filter_map(|file| {
                    Some(
                        files
                            .read(&file)
                            .transpose()?
                            .map(|content| (file.seen_from(dir), content)),
                    )
                })
                .collect::<Result<_>>()?,
        ))
    }

    /// The changes that turn `self` into `new`.
    pub fn changes_to(&self, new: &Self) -> ChangeSet {
        ChangeSet::between(&self.0, &new.0)
    }

    pub fn surface(&self) -> Result<Surface> {
        Surface::read(
            &Self(BTreeMap::new())
                .changes_to(self)
                .over(&crate::model::files::Nothing),
            &RelPath::root(),
        )
    }
}

#[derive(Clone, Serialize)]
pub struct Comparison {
    pub from: String,
    pub to: String,
    pub bump: Bump,
    pub changes: Vec<Difference>,
}

impl Comparison {
    pub fn new(from: impl ToString, old: &Surface, to: impl ToString, new: &Surface) -> Self {
        let changes = change::compare(old, new);
        Self {
            from: from.to_string(),
            to: to.to_string(),
            bump: changes.first().map_or(Bump::Patch, |worst| worst.bump),
            changes,
        }
    }

    /// Says which of the instances each change of an input touches.
    pub fn hold_against(
        &mut self,
        project: &Project<'_>,
        files: &dyn Files,
        instances: &[&Instance],
    ) -> Result<()> {
        let homes = instances
            .iter()
            .filter(|instance| instance.hcl_pin().is_none())
            .flat_map(|instance| &instance.pins)
            .map(|pin| &pin.home)
            .collect();
        let atmos = stacks::addressing(project.inputs(files), &homes)?;
        let inputs = |instance: &Instance| match instance.hcl_pin() {
            Some(pin) => pin.inputs.clone(),
            None => atmos
                .iter()
                .find(|of| of.id == instance.id && of.variables.tag().is_none())
                .map(|of| {
                    of.variables
                        .entries()
                        .map(|(name, _)| name.to_string())
                        .collect()
                }),
        };
        let inputs: Vec<(&Instance, BTreeSet<String>)> = instances
            .iter()
            .filter_map(|instance| Some((*instance, inputs(instance)?)))
            .collect();
        for difference in &mut self.changes {
            let (when_set, effect) = match difference.kind {
                DifferenceKind::InputRemoved => (true, "still sets the removed input"),
                DifferenceKind::InputRequired => (false, "lacks this required input"),
                DifferenceKind::DefaultChanged => (false, "relies on this default"),
                DifferenceKind::TypeTightened | DifferenceKind::ValidationAdded => {
                    (true, "sets this input")
                }
                _ => continue,
            };
            let touched: BTreeSet<&str> = inputs
                .iter()
                .filter(|(_, set)| set.contains(&difference.name) == when_set)
                .map(|(instance, _)| &*instance.id.stack)
                .collect();
            difference.effects = touched
                .into_iter()
                .map(|stack| format!("{stack} {effect}"))
                .collect();
        }
        Ok(())
    }
}

/// A remote module's files at a version.
pub(super) fn fetched(
    fetcher: &Fetcher<'_>,
    instance: &Instance,
    version: &Version,
) -> Option<Result<Code>> {
    let source = remotes::source_at(instance, version)?;
    Some(
        fetcher
            .fetch(&Request::whole(&source, Want::Cached))
            .map(|fetched| Code(fetched.files)),
    )
}

/// A version's files: from its folder, else from its source, without vendoring it.
fn code(
    project: &Project<'_>,
    survey: &Survey<'_>,
    component: &str,
    version: &Version,
) -> Result<Code> {
    if let Some((dir, _)) = survey
        .folders(component)
        .into_iter()
        .find(|(dir, held)| held == version && survey.has_code(dir))
    {
        return Code::of_folder(survey.files, &dir);
    }
    if let Some(code) = survey
        .stacks
        .of(component)
        .find_map(|instance| fetched(project.fetcher(), instance, version))
    {
        return code;
    }
    let changes = pull::restore(project, survey, component, &[version].into())?;
    let edited = changes.over(survey.files);
    let dir = survey
        .families_of(component)
        .map(|family| family.folder(version))
        .find(|dir| edited.is_dir(dir))
        .unwrap_or_default();
    Code::of_folder(&edited, &dir)
}

/// `from` and `to` are each a version or a stage.
pub fn versions(
    project: &Project<'_>,
    name: &str,
    from: &str,
    to: &str,
) -> Result<(Comparison, ChangeSet)> {
    let survey = project.survey()?;
    let component = survey.component(name)?;
    let version = |text: &str| {
        let Ok(stage) = project.stage(text, survey.stages()) else {
            return Version::checked(text);
        };
        let pins: BTreeSet<&Version> = survey
            .stacks
            .of(&component)
            .filter(|instance| instance.stage.as_ref() == Some(&stage))
            .filter_map(|instance| instance.version.as_ref())
            .collect();
        let ambiguous = || {
            Diagnostic::error(format!("{stage} is not on one version of {component}"))
                .details((!pins.is_empty()).then(|| format!("it has: {}", list(&pins))))
                .hint("name a version instead")
        };
        pins.first()
            .filter(|_| pins.len() == 1)
            .map(|only| (*only).clone())
            .ok_or_else(|| ambiguous().into())
    };
    let (from, to) = (version(from)?, version(to)?);
    let (old, new) = (
        code(project, &survey, &component, &from)?,
        code(project, &survey, &component, &to)?,
    );
    let mut comparison = Comparison::new(&from, &old.surface()?, &to, &new.surface()?);
    comparison.hold_against(
        project,
        survey.files,
        &survey.stacks.of(&component).collect::<Vec<_>>(),
    )?;
    Ok((comparison, old.changes_to(&new)))
}

pub fn folders(from: &std::path::Path, to: &std::path::Path) -> Result<(Comparison, ChangeSet)> {
    let read = |dir: &std::path::Path| {
        crate::sys::fs::AtPath::at(std::fs::read_dir(dir), "read", dir)?;
        Code::of_folder(&crate::workspace::Disk::new(dir), &RelPath::root())
    };
    let (old, new) = (read(from)?, read(to)?);
    Ok((
        Comparison::new(
            from.display(),
            &old.surface()?,
            to.display(),
            &new.surface()?,
        ),
        old.changes_to(&new),
    ))
}
