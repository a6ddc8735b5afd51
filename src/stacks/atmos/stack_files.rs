//! Finds the files that are Atmos stacks, and resolves each into a [`Unit`].

use std::sync::{Arc, OnceLock};

use super::Resolver;
use super::imports::EXTENSIONS;
use super::instance::InstanceReader;
use super::outline::Footprint;
use super::tracks::{self, Tracks};
use crate::model::files::Gap;
use crate::model::{ComponentId, Diagnostic, RelPath, Result, family};
use crate::stacks::instance::Pin;
use crate::stacks::stages::Membership;
use crate::stacks::unit::{FoundUnits, UnitReader};
use crate::stacks::{Code, DoubtScope, Inputs, Unit};
use crate::syntax::glob::{self, Glob, any_match};

/// The top-level manifests or, with no configuration, every file that might be one.
pub struct StackFiles<'a> {
    inputs: Inputs<'a>,
    resolver: Resolver<'a>,
    membership: Membership<'a>,
    tracks: OnceLock<Tracks>,
    patterns: Vec<RelPath>,
    included: Vec<Glob>,
    excluded: Vec<Glob>,
}

impl<'a> StackFiles<'a> {
    pub fn new(inputs: Inputs<'a>) -> Result<Self> {
        let config = inputs.atmos;
        let mut patterns = Vec::new();
        let mut excluded = Vec::new();
        if let Some(dir) = &config.stacks_dir {
            for pattern in config.included.iter().map(|pattern| RelPath::new(pattern)) {
                if pattern.name().contains('.') {
                    patterns.push(dir.join(pattern.as_str()));
                } else {
                    patterns.extend(
                        EXTENSIONS.map(|extension| dir.join(&format!("{pattern}{extension}"))),
                    );
                }
            }
            for pattern in &config.excluded {
                excluded.push(Glob::new(dir.join(pattern).as_str())?);
            }
        }
        let included = Glob::all(patterns.iter().map(RelPath::as_str))
            .map_err(|error| error.or_at(config.file.as_ref().map(Into::into)))?;
        Ok(Self {
            inputs,
            resolver: Resolver::new(inputs),
            membership: Membership::new(inputs)?,
            tracks: OnceLock::new(),
            patterns,
            included,
            excluded,
        })
    }

    /// Gives each instance that runs from a release track the pin of that track.
    fn add_tracks(&self, unit: &mut Unit) {
        for instance in &mut unit.instances {
            let Code::Folder { base, dir, .. } = instance.code.clone() else {
                continue;
            };
            if dir.parent() == base || family::by_name(&dir).is_some() {
                continue;
            }
            let tracks = self.tracks.get_or_init(|| Tracks::read(self.inputs));
            for manifest in &tracks.reads {
                if self.inputs.files.is_file(manifest) {
                    unit.reads.insert(manifest.clone());
                } else {
                    unit.watches.insert(manifest.clone());
                }
            }
            let Some(track) = tracks.by_folder.get(&dir) else {
                continue;
            };
            instance.component = Some(ComponentId::new(dir.parent().seen_from(&base).as_str()));
            instance.version = Some(track.version.clone());
            instance.pins = vec![Pin {
                stack_path: unit.stack_path.clone(),
                site: Some(track.site.clone()),
                form: Arc::new(track.clone()),
            }];
            instance.code = Code::Track { base, dir };
        }
    }

    fn is_stack_file(&self, path: &RelPath) -> bool {
        is_manifest(path)
            && any_match(&self.included, path.as_str())
            && !any_match(&self.excluded, path.as_str())
            && !path.ancestors().any(|dir| is_cache(&dir))
    }

    /// Warns if `atmos.yaml` exists but matches no stack file.
    fn nothing_found(&self, dir: &RelPath, files: &[RelPath]) -> Option<Unit> {
        let config = self.inputs.atmos.file.as_ref()?;
        let problem = if !self.inputs.files.is_dir(dir) {
            Diagnostic::warning(format!(
                "the stacks folder `{dir}` does not exist, so no stack was seen"
            ))
            .hint("correct `stacks.base_path`")
        } else if files.iter().any(is_manifest) {
            Diagnostic::warning(format!("no file in `{dir}` counts as a stack"))
                .hint("correct `stacks.included_paths` and `stacks.excluded_paths`")
        } else {
            return None;
        };
        Some(Unit::unseen(dir, DoubtScope::Unlikely, problem.at(config)))
    }
}

fn is_manifest(path: &RelPath) -> bool {
    EXTENSIONS
        .iter()
        .any(|extension| path.name().ends_with(extension))
}

fn is_cache(dir: &RelPath) -> bool {
    dir.name().starts_with(".terra")
}

impl UnitReader for StackFiles<'_> {
    fn find(&self) -> Result<FoundUnits> {
        let mut found = FoundUnits::default();
        let Some(dir) = &self.inputs.atmos.stacks_dir else {
            return Ok(found);
        };
        let files = self.inputs.files;
        let mut survey = files.survey(dir, &|dir| !is_cache(dir))?;
        for outside in self
            .patterns
            .iter()
            .filter(|pattern| !pattern.is_within(dir))
        {
            survey.files.extend(glob::expand(files, outside)?);
        }
        found.stack_paths.extend(
            survey
                .files
                .iter()
                .filter(|path| self.is_stack_file(path))
                .cloned(),
        );
        found.stack_paths.sort();
        found.stack_paths.dedup();

        // The stacks folder may itself be, or lie in, a submodule or a link.
        for place in dir.with_ancestors().filter(|place| !place.is_outside()) {
            let entry = files
                .list(&place.parent())?
                .into_iter()
                .find(|entry| entry.name == place.name());
            survey
                .gaps
                .extend(entry.and_then(|entry| entry.gap).map(|gap| (place, gap)));
        }
        for (path, gap) in survey.gaps {
            if gap == Gap::Submodule || self.is_stack_file(&path) || !path.name().contains('.') {
                found
                    .unseen
                    .push(Unit::at_gap(&path, gap, DoubtScope::Anything));
            }
        }
        if found.stack_paths.is_empty() && found.unseen.is_empty() {
            found.unseen.extend(self.nothing_found(dir, &survey.files));
        }
        Ok(found)
    }

    fn stack_path_of(&self, file: &RelPath) -> Option<RelPath> {
        self.is_stack_file(file).then(|| file.clone())
    }

    fn read(&self, stack_path: &RelPath) -> Option<Unit> {
        if !self.is_stack_file(stack_path) || !self.inputs.files.is_file(stack_path) {
            return None;
        }
        let mut unit = Unit {
            stack_path: stack_path.clone(),
            tentative: self.inputs.atmos.is_guess(),
            ..Unit::default()
        };
        let mut reader = InstanceReader {
            stack_path,
            membership: &self.membership,
            problems: &mut unit.problems,
        };
        let mut footprint = Footprint::default();
        for outcome in self
            .resolver
            .visit(stack_path, &mut footprint, |scope| reader.read(scope))
        {
            match outcome {
                Ok(instance) => unit.instances.push(instance),
                Err(error) => {
                    unit.doubt = Some(DoubtScope::Anything);
                    unit.problems.extend(error.or_at(Some(stack_path.into())));
                }
            }
        }
        if unit.doubt.is_none() {
            unit.dependencies = footprint.dependencies();
        }
        unit.reads = footprint.reads;
        unit.watches = footprint.watches;
        self.add_tracks(&mut unit);
        let lock = tracks::lock_file(self.inputs.atmos);
        if self.inputs.files.is_file(&lock) {
            unit.reads.insert(lock);
        } else {
            unit.watches.insert(lock);
        }
        // A missing import could be supplied by any new file, so the whole stacks folder is
        // watched.
        if unit.doubt.is_some() {
            unit.watches.extend(self.inputs.atmos.stacks_dir.clone());
            unit.watches.extend(self.inputs.atmos.component_dirs());
        }
        Some(unit)
    }
}
