//! Groups a root's var files into runs. No file says which var files are passed together, so vend
//! infers that from their paths and from the variables that they set.

use std::collections::{BTreeMap, BTreeSet};

use crate::interface::{Module, is_terraform_file};
use crate::model::settings::StageNames;
use crate::model::{Files, PipelineName, RelPath, Result, Stage};
use crate::stacks::stages::{Membership, StageClues};
use crate::syntax::hcl;

/// How far below a root its var files are looked for.
const MAX_DEPTH: usize = 3;

/// The names of the var files that every run is taken to get.
const COMMON: [&str; 6] = ["common", "global", "shared", "base", "default", "defaults"];

/// A var file that the CI pipeline may pass to a run.
#[derive(Clone)]
pub struct VarFile {
    pub path: RelPath,
    /// The file's path from the root, without the extension.
    stem: String,
    /// The part of the path that identifies the run, such as `prod-eu` in `env/prod-eu.secrets`.
    label: String,
    pub stage: Option<Stage>,
    pub pipeline: Option<PipelineName>,
    /// The root's variables that the file sets. A file that cannot be read, such as an encrypted
    /// one, sets none.
    sets: BTreeSet<String>,
    /// The variables that the file sets and the root does not declare.
    undeclared: BTreeSet<String>,
    /// Whether the file sets only variables that the root does not declare. For a root with no
    /// variables this counts only if the root is the top folder, which contains every var file of
    /// the project.
    is_for_another_root: bool,
}

/// The var files of one run.
pub struct VarFileGroup {
    pub name: String,
    pub files: Vec<VarFile>,
}

/// All the var files and backend files below a root.
#[derive(Default)]
pub struct VarFiles {
    pub own: Vec<VarFile>,
    pub common: Vec<VarFile>,
    pub backends: Vec<VarFile>,
    /// Every file that was read to sort the var files.
    pub reads: Vec<RelPath>,
}

/// Whether a file must be passed on the command line, as opposed to being loaded automatically.
pub fn is_given_file(file: &RelPath) -> bool {
    let name = file.name().trim_end_matches(".json");
    (name.ends_with(".tfvars") && !name.ends_with(".auto.tfvars") && !name.contains("example"))
        || name.ends_with(".tfbackend")
}

impl VarFiles {
    pub fn of(files: &dyn Files, membership: &Membership<'_>, root: &Module) -> Result<Self> {
        let declared: BTreeSet<&str> = root
            .blocks("variable")
            .map(|(_, variable)| variable.label())
            .collect();
        let mut found = Self::default();
        let (paths, inner_roots) = paths_below(files, &root.dir)?;
        for path in paths {
            found.reads.push(path.clone());
            let file = VarFile::read(files, membership, &root.dir, path, &declared)?;
            if file.path.name().contains(".tfbackend")
                || (file.stem.contains("backend") && file.sets.is_empty())
            {
                found.backends.push(file);
            } else if file.stage.is_none() && COMMON.contains(&file.label.as_str()) {
                found.common.push(file);
            } else if file.stem != "terraform"
                && !file.is_for_another_root
                && !found.is_for_inner_root(files, &file, &inner_roots)?
            {
                found.own.push(file);
            }
        }
        Ok(found)
    }

    /// Whether a file such as `env/dev-db.tfvars` is for the root in the subfolder `db`. The file
    /// must be named after that root, and that root must declare more of the file's variables.
    fn is_for_inner_root(
        &mut self,
        files: &dyn Files,
        file: &VarFile,
        inner_roots: &BTreeSet<RelPath>,
    ) -> Result<bool> {
        let as_words = |name: &str| format!("-{}-", name.replace(['_', '.', '/'], "-"));
        let is_named = |dir: &&RelPath| as_words(&file.stem).contains(&as_words(dir.name()));
        if file.undeclared.is_empty() {
            return Ok(false);
        }
        for dir in inner_roots.iter().filter(is_named) {
            let inner = Module::read_leniently(files, dir)?;
            let code = files.walk(dir, &|_| false)?.into_iter();
            self.reads.extend(code.filter(is_terraform_file));
            let fitting = inner.blocks("variable").filter(|(_, variable)| {
                file.sets.contains(variable.label()) || file.undeclared.contains(variable.label())
            });
            if fitting.count() > file.sets.len() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Groups the files of a root that serves several stages. A file with no stage also gets a run
    /// if it lies beside a stage's file or sets the same variables, because an edit to the root
    /// affects that run too.
    pub fn by_stage(&self) -> Vec<VarFileGroup> {
        let is_like_a_stages = |file: &VarFile| {
            let mut staged = self.own.iter().filter(|other| other.stage.is_some());
            staged.any(|other| {
                other.path.parent() == file.path.parent() || !other.sets.is_disjoint(&file.sets)
            })
        };
        let mut by_name: BTreeMap<String, Vec<VarFile>> = BTreeMap::new();
        for file in self.own.iter().filter(|file| {
            is_like_a_stages(file) && (file.stage.is_some() || !file.label.contains("secret"))
        }) {
            by_name
                .entry(file.run_name())
                .or_default()
                .push(file.clone());
        }
        by_name
            .into_iter()
            .flat_map(|(name, files)| VarFileGroup { name, files }.split())
            .collect()
    }

    /// The runs of a root that is in one stage.
    pub fn within(&self, stage: &Stage) -> Vec<VarFileGroup> {
        let mut files = self.own.clone();
        files.retain(|file| file.stage.as_ref().is_none_or(|own| own == stage));
        VarFileGroup {
            name: String::new(),
            files,
        }
        .split()
    }
}

impl VarFileGroup {
    /// Splits a group whose files set the same variable, such as the files of two regions. The
    /// group is split by folder if possible, and otherwise by file.
    fn split(self) -> Vec<Self> {
        if !self.has_rivals() {
            return vec![self];
        }
        let mut by_folder: BTreeMap<RelPath, Vec<VarFile>> = BTreeMap::new();
        for file in self.files {
            by_folder.entry(file.path.parent()).or_default().push(file);
        }
        let mut groups = Vec::new();
        for files in by_folder.into_values() {
            let group = Self::named_after_first(files);
            if group.has_rivals() {
                groups.extend(
                    group
                        .files
                        .into_iter()
                        .map(|file| Self::named_after_first(vec![file])),
                );
            } else {
                groups.push(group);
            }
        }
        groups
    }

    fn named_after_first(files: Vec<VarFile>) -> Self {
        Self {
            name: files
                .first()
                .map(|file| file.stem.clone())
                .unwrap_or_default(),
            files,
        }
    }

    fn has_rivals(&self) -> bool {
        let mut seen = BTreeSet::new();
        !self
            .files
            .iter()
            .flat_map(|file| &file.sets)
            .all(|name| seen.insert(name))
    }
}

impl VarFile {
    fn read(
        files: &dyn Files,
        membership: &Membership<'_>,
        root: &RelPath,
        path: RelPath,
        declared: &BTreeSet<&str>,
    ) -> Result<Self> {
        let below = path.seen_from(root);
        let stem = below
            .as_str()
            .trim_end_matches(".json")
            .rsplit_once('.')
            .map_or("", |(stem, _)| stem);
        let told = stem
            .split('/')
            .find_map(|part| Some((part, stage_in(part, membership.names())?)));
        let part = told.map_or(stem.rsplit('/').next().unwrap_or(stem), |(part, _)| part);
        let label = part
            .split('.')
            .find(|word| stage_in(word, membership.names()).is_some())
            .unwrap_or(part);
        let clues = StageClues {
            declared: told.map(|(_, stage)| stage.as_str()),
            path: "",
            ..StageClues::of_path(path.as_str(), &path, root)
        };
        let attributes: Vec<String> = match hcl::read(files, &path) {
            Ok(Some(body)) => body
                .attributes
                .iter()
                .map(|(name, _)| name.clone())
                .collect(),
            _ => Vec::new(),
        };
        let (sets, undeclared): (BTreeSet<_>, BTreeSet<_>) = attributes
            .into_iter()
            .partition(|name| declared.contains(name.as_str()));
        Ok(Self {
            stem: stem.to_owned(),
            label: label.to_owned(),
            stage: membership.stage(&clues)?,
            pipeline: membership.pipeline(&path, None),
            is_for_another_root: sets.is_empty()
                && !undeclared.is_empty()
                && (root.is_root() || !declared.is_empty()),
            sets,
            undeclared,
            path,
        })
    }

    /// Names the run. The name is the file's label, with the stage or pipeline added if only
    /// another part of the path has it.
    fn run_name(&self) -> String {
        let elsewhere = |word: &str| {
            !self.label.contains(word) && self.stem.split('/').any(|part| part == word)
        };
        let pipeline = self
            .pipeline
            .as_ref()
            .map(PipelineName::as_str)
            .filter(|name| elsewhere(name));
        let stage = self
            .stage
            .as_ref()
            .map(Stage::as_str)
            .filter(|name| elsewhere(name));
        let parts: Vec<&str> = pipeline
            .into_iter()
            .chain(stage)
            .chain([self.label.as_str()])
            .collect();
        parts.join("/")
    }
}

/// The stage that a name is, starts with or ends in.
fn stage_in<'n>(name: &str, stages: &'n StageNames) -> Option<&'n Stage> {
    if let Some(stage) = stages.recognise(name) {
        return Some(stage);
    }
    if name.contains("non-prod") || name.contains("pre-prod") {
        return None;
    }
    let mut words = name.split(['.', '_', '-']);
    [words.next(), words.next_back()]
        .into_iter()
        .flatten()
        .find_map(|word| stages.recognise(word))
}

/// Lists the candidate files below a root, and the subfolders that may be roots themselves. The
/// files inside those subfolders are left out.
fn paths_below(files: &dyn Files, root: &RelPath) -> Result<(Vec<RelPath>, BTreeSet<RelPath>)> {
    let depth = root.segments().count() + MAX_DEPTH;
    let mut found = files.walk(root, &|dir| {
        dir.segments().count() < depth && super::is_own(dir, &[]) && dir.name() != "modules"
    })?;
    let other_roots: BTreeSet<RelPath> = found
        .iter()
        .filter(|file| is_terraform_file(file))
        .map(RelPath::parent)
        .filter(|dir| dir != root)
        .collect();
    found.retain(|file| {
        is_given_file(file) && file.ancestors().all(|above| !other_roots.contains(&above))
    });
    Ok((found, other_roots))
}
