//! A provider's rollout. Providers have no record, so lock files and git are all that it goes by.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::preview::{Preview, State, Wave, in_order};
use crate::gate::Scratch;
use crate::gate::terraform::Run;
use crate::interface::Module;
use crate::model::files::Nothing;
use crate::model::requirement::{Constrained, Requirement};
use crate::model::{ChangeSet, Diagnostic, Error, Files, InstanceId, RelPath, Result, Version};
use crate::ops::{Project, plan};
use crate::stacks;
use crate::stacks::needs::{self, Applied};
use crate::stacks::terraform::providers::{self, LOCK_FILE, Locked};
use crate::syntax::hcl;
use crate::sys::git::Git;

pub const KIND: &str = "provider";

fn locked(files: &dyn Files, root: &RelPath, address: &str) -> Result<Option<Locked>> {
    Ok(providers::locked(files, root)?
        .into_iter()
        .flatten()
        .find(|locked| locked.address == address))
}

pub fn preview(project: &Project<'_>, source: &str, version: &Version) -> Result<Preview> {
    let (survey, address) = (project.survey()?, providers::address(source));
    Error::unless_empty(survey.stacks.unreadable.iter().cloned())?;
    let number = version
        .number()
        .filter(|number| number.series.is_empty() && number.parts.len() == 3)
        .ok_or_else(|| {
            Diagnostic::error(format!("{version} is not a provider's version"))
                .hint("write it as MAJOR.MINOR.PATCH")
        })?;
    let needs = needs::read(project.inputs(survey.files), &survey.stacks)?;
    let staged = stacks::staged_roots(&project.settings, &survey.stacks)?;
    let (mut waves, mut landed) = (Vec::<Wave>::new(), BTreeSet::new());
    let mut soaked = Timestamp::MIN;
    for stage in project.settings.pipeline().0 {
        let mut roots = Vec::new();
        for &(root, _) in staged.iter().filter(|(_, own)| *own == stage) {
            let applied = Applied {
                stack: root.to_string().into(),
                instance: None,
            };
            roots.extend(
                locked(survey.files, root, &address)?.map(|locked| (applied, (root, locked))),
            );
        }
        let is_soaking = soaked > project.now;
        for (canary, group) in in_order(project, roots, &needs)? {
            let mut state = State::Done;
            let is_next = waves.iter().all(|wave| wave.state == State::Done);
            let mut instances = Vec::new();
            for (root, locked) in &group {
                let stack: std::sync::Arc<str> = root.to_string().into();
                instances.push(InstanceId {
                    stack: stack.clone(),
                    kind: KIND.into(),
                    name: address.as_str().into(),
                });
                if locked
                    .version
                    .number()
                    .is_some_and(|now| now.compare(&number).is_ge())
                {
                    if let Some((commit, time)) = landing(project, locked).filter(|_| is_next) {
                        let soak = project
                            .settings
                            .stage(&stage)
                            .and_then(|stage| stage.soak)
                            .map(|soak| soak.0);
                        soaked = soaked.max(
                            time.checked_add(soak.unwrap_or_default())
                                .unwrap_or(Timestamp::MAX),
                        );
                        landed.insert((stack, commit));
                    }
                } else if let Err(error) = edit_constraints(survey.files, root, locked, version) {
                    error
                        .diagnostics
                        .into_iter()
                        .for_each(|problem| project.observer.notice(problem));
                    state = State::Stopped;
                } else if state != State::Stopped {
                    state = match (is_next, is_soaking) {
                        (false, _) => State::Pending,
                        (true, true) => State::Waiting,
                        (true, false) => State::Ready,
                    };
                }
            }
            let stacks = instances.iter().map(|id| id.stack.clone()).collect();
            let files = group
                .iter()
                .map(|(_, locked)| locked.location.file.clone())
                .collect();
            waves.push(Wave {
                version: version.clone(),
                stage: stage.clone(),
                canary,
                stacks,
                instances,
                files,
                state,
            });
        }
    }
    if waves.is_empty() {
        return Diagnostic::error(format!(
            "no root of an ordered stage has {address} in its {LOCK_FILE}"
        ))
        .hint("commit the lock files first; `vend check` lists the roots that lack one")
        .fail();
    }
    let has_run = waves
        .iter()
        .filter(|wave| wave.state == State::Done)
        .flat_map(|wave| wave.stacks.clone())
        .collect();
    Ok(Preview {
        component: address,
        version: version.clone(),
        waves,
        from: None,
        has_run,
        landed,
    })
}

/// The commit that moved a lock file to the version it has.
fn landing(project: &Project<'_>, locked: &Locked) -> Option<(String, Timestamp)> {
    let (search, file) = (
        format!("-S\"{}\"", locked.version),
        locked.location.file.to_string(),
    );
    let arguments = [
        "log",
        "-1",
        "--first-parent",
        "--follow",
        "--diff-filter=M",
        "--no-patch",
        "--format=%H %cI",
        &search,
        "--",
        &file,
    ];
    let log = Git::new(&project.env.root, &project.env.variables)
        .local(&arguments, b"")
        .ok()?
        .text()
        .trim()
        .to_owned();
    let (commit, time) = log.split_once(' ')?;
    Some((commit.to_owned(), time.parse().ok()?))
}

/// Moves the root's exact constraint, in its code and its lock file. Fails if another one shuts the
/// version out.
fn edit_constraints(
    files: &dyn Files,
    root: &RelPath,
    locked: &Locked,
    version: &Version,
) -> Result<ChangeSet> {
    let mut changes = ChangeSet::default();
    let parse = |text: &str| Requirement::parse(text, Constrained::Provider);
    let is_exact = |text: &str| parse(text).is_some_and(|requirement| requirement.is_exact());
    let moved = |text: &str| text.replacen(locked.version.as_str(), version.as_str(), 1);
    let own = providers::required(&Module::read(files, root)?)
        .into_iter()
        .find(|own| own.address == locked.address);
    let exact = own.as_ref().and_then(|own| {
        Some((
            own.constraint.as_ref().filter(|text| is_exact(text))?,
            &own.location,
        ))
    });
    if let Some((constraint, place)) = exact {
        let (old, new) = (
            format!("\"{constraint}\""),
            format!("\"{}\"", moved(constraint)),
        );
        let text = files.text(&place.file)?.unwrap_or_default();
        let is_place =
            |line: &str, number| Some(number) == place.line && line.matches(&old).count() == 1;
        let lines = text.split_inclusive('\n').zip(1..).map(|(line, number)| {
            if is_place(line, number) {
                line.replace(&old, &new)
            } else {
                line.to_owned()
            }
        });
        changes.write(files, &place.file, &lines.collect::<String>())?;
    }
    let (path, mut text) = (
        &locked.location.file,
        files.text(&locked.location.file)?.unwrap_or_default(),
    );
    let mut terms: Vec<String> = own
        .as_ref()
        .and_then(|own| own.constraint.clone())
        .filter(|_| changes.is_empty())
        .into_iter()
        .collect();
    if let Some(all) = entry(path, &text, &locked.address)?.attribute("constraints") {
        let each = all.text().unwrap_or_default().split(',').map(str::trim);
        let each: Vec<_> = each
            .map(|term| {
                if is_exact(term) && !changes.is_empty() {
                    moved(term)
                } else {
                    term.to_owned()
                }
            })
            .collect();
        text.replace_range(all.span.clone(), &format!("\"{}\"", each.join(", ")));
        terms.extend(each);
    }
    let admits = |term: &&String| {
        parse(term)
            .zip(version.number())
            .is_some_and(|(term, number)| term.admits(&number))
    };
    if let Some(term) = terms.iter().find(|term| !admits(term)) {
        return Diagnostic::error(format!(
            "{root} holds {} to `{term}`, which shuts out {version}",
            locked.address
        ))
        .at(own.map_or(locked.location.clone(), |own| own.location))
        .hint("widen that constraint, here or in the module that sets it, and run `terraform init`")
        .fail();
    }
    changes.write(files, path, &text)?;
    Ok(changes)
}

fn entry(path: &RelPath, text: &str, address: &str) -> Result<hcl::Block> {
    let found = hcl::parse(path, text)?
        .blocks
        .into_iter()
        .find(|block| providers::address(block.label()) == address);
    found.ok_or_else(|| {
        Diagnostic::error(format!("{address} is not locked"))
            .at(path)
            .hint("run `terraform init`")
            .into()
    })
}

/// Terraform locks the provider in an empty folder, and only its version and hashes are copied: no
/// other can move.
pub fn move_wave(project: &Project<'_>, address: &str, wave: &Wave) -> Result<()> {
    let (files, mut changes) = (project.files(), ChangeSet::default());
    let mut fresh = std::collections::BTreeMap::new();
    for root in wave.files.iter().map(RelPath::parent) {
        let is_behind = |locked: &Locked| {
            locked
                .version
                .number()
                .zip(wave.version.number())
                .is_none_or(|(now, new)| now.compare(&new).is_lt())
        };
        let Some(locked) = locked(files, &root, address)?.filter(is_behind) else {
            continue;
        };
        let path = &locked.location.file;
        if locked.platforms > project.settings.platforms.len().max(1) {
            return Diagnostic::error(format!(
                "this lock file has hashes for {} platforms, and some would be lost",
                locked.platforms
            ))
            .at(locked.location)
            .hint("list them all under `platforms` in vend.yaml")
            .fail();
        }
        changes.extend(edit_constraints(files, &root, &locked, &wave.version)?);
        let mut text = changes.over(files).text(path)?.unwrap_or_default();
        let source = entry(path, &text, address)?.label().to_owned();
        if !fresh.contains_key(&source) {
            fresh.insert(source.clone(), lock_alone(project, &source, &wave.version)?);
        }
        let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
        for key in ["version", "hashes"] {
            let old = entry(path, &text, address)?;
            let Some((old, new)) = old.attribute(key).zip(fresh[&source].attribute(key)) else {
                return Diagnostic::error(format!("{address} is locked with no `{key}`"))
                    .at(path)
                    .hint("run `terraform providers lock`")
                    .fail();
            };
            text.replace_range(old.span.clone(), &new.source.replace('\n', ending));
        }
        changes.write(files, path, &text)?;
    }
    project.workspace.commit(&changes)
}

fn lock_alone(project: &Project<'_>, source: &str, version: &Version) -> Result<hcl::Block> {
    let (scratch, top, runner) = (
        Scratch::of(&Nothing)?,
        RelPath::root(),
        plan::runner(project, plan::DEFAULT_TIMEOUT),
    );
    let name = source.rsplit('/').next().unwrap_or(source);
    let code = serde_json::json!({"terraform": {"required_providers": {name: {"source": source, "version": version}}}});
    scratch.write(&RelPath::new("main.tf.json"), code.to_string().as_bytes())?;
    let text = project.observer.during(&format!("Locking {source}"), || {
        Run::new(&runner, &scratch, &top)?.lock(&project.settings.platforms)
    })?;
    entry(&RelPath::new(LOCK_FILE), &text, &providers::address(source))
}
