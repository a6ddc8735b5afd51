//! One folder of Terraform files or one Terragrunt unit: what it calls, and where its state is.

use std::collections::BTreeMap;

use super::call::{self, Call, CallVersion};
use super::providers;
use super::terragrunt::{self, TerragruntUnit};
use crate::interface::{BackendConfig, Module, Program, RootValues};
use crate::model::backend::State;
use crate::model::settings::{RootSettings, spellings_of};
use crate::model::{Diagnostic, Files, ProjectEnv, RelPath, Result, Stage, Version};
use crate::stacks::Inputs;
use crate::syntax::glob::{Glob, any_match};
use crate::syntax::hcl::evaluate::{NoNames, evaluate_block};
use crate::syntax::hcl::value::Value;
use crate::syntax::hcl::{self, Block, Expr};

/// What a folder calls, and the files that say so.
pub struct Folder {
    /// A unit's source comes last.
    pub calls: Vec<Call>,
    pub module: Module,
    /// What runs it, where that can be told.
    pub program: Option<Program>,
    pub(super) unit: Option<TerragruntUnit>,
    /// Whether some call is not known without the root's variables.
    pub(super) has_expressions: bool,
}

impl Folder {
    /// `program` is the one that the settings name. A unit may name its own.
    pub fn read(
        files: &dyn Files,
        env: &ProjectEnv,
        dir: &RelPath,
        program: Option<Program>,
    ) -> Result<Self> {
        let unit = terragrunt::read(files, env, dir)?;
        let program = unit
            .as_ref()
            .and_then(|unit| Program::named(unit.program.as_deref()?))
            .or(program);
        let mut module = Module::read(files, dir)?;
        let has_tofu_files = module
            .files
            .iter()
            .any(|(file, _)| file.name().contains(".tofu"));
        if has_tofu_files
            && program.or_else(|| providers::program_that_locked(files, dir))
                == Some(Program::Terraform)
        {
            module = Module::read_as(files, dir, Program::Terraform)?;
        }
        let mut calls = call::in_module(files, &module)?;
        calls.extend(unit.as_ref().and_then(|unit| unit.call.clone()));
        Ok(Self {
            has_expressions: calls
                .iter()
                .any(|call| matches!(call.selector, CallVersion::Computed { .. })),
            calls,
            module,
            program,
            unit,
        })
    }

    /// Reads the calls again as a root has them in one run, and gives the var files that this took.
    pub(super) fn run_with(&mut self, files: &dyn Files, given: &Given) -> Result<Vec<RelPath>> {
        // Most roots take no version from a variable, and their var files may be encrypted.
        if self.unit.is_some() || !self.has_expressions {
            return Ok(Vec::new());
        }
        let read = self.give(files, given)?;
        self.calls = call::in_module(files, &self.module)?;
        Ok(read)
    }

    /// Gives the root's variables the values of one run, and returns the var files that this took.
    pub(super) fn give(&mut self, files: &dyn Files, given: &Given) -> Result<Vec<RelPath>> {
        let mut values = RootValues {
            workspace: given.workspace.clone(),
            ..RootValues::default()
        };
        let read = given.all_var_files(files, &self.module.dir)?;
        for file in &read {
            values.var_files.extend(hcl::read(files, file)?);
        }
        self.module.given = Some(values);
        Ok(read)
    }

    /// The folder of a unit's source, if that is in the project.
    pub fn local_source(&self) -> Option<&RelPath> {
        match &self.unit.as_ref()?.call.as_ref()?.selector {
            CallVersion::Local(dir) => Some(dir),
            _ => None,
        }
    }

    /// The subfolders that it calls as modules.
    pub(super) fn own_modules(&self) -> Vec<RelPath> {
        let called = self.calls.iter().filter_map(|call| match &call.selector {
            CallVersion::Local(dir) => Some(dir),
            _ => None,
        });
        called
            .filter(|dir| dir.is_within(&self.module.dir))
            .cloned()
            .collect()
    }

    /// All that Terraform finds where it runs: the folder's own files, a unit's local source, and
    /// what is generated.
    pub fn as_run(&self, files: &dyn Files) -> Result<Module> {
        let mut all = Module {
            dir: self.module.dir.clone(),
            files: Vec::new(),
            given: None,
        };
        if let Some(dir) = self.local_source()
            && *dir != self.module.dir
        {
            all.files = Module::read_leniently(files, dir)?.files;
        }
        for (path, body) in &self.module.files {
            all.put(path, body);
        }
        if let Some(unit) = &self.unit {
            unit.generate_into(&mut all);
        }
        Ok(all)
    }

    /// None for a unit whose backend is up to its remote source, or whose state stays in
    /// Terragrunt's cache.
    pub(super) fn state(
        &self,
        files: &dyn Files,
        env: &ProjectEnv,
        given: &Given,
    ) -> Result<Option<State>> {
        let dir = &self.module.dir;
        let workspace = given.workspace.as_deref().unwrap_or("default");
        let Some(unit) = &self.unit else {
            let mut backend = self.module.backend().unwrap_or_else(BackendConfig::local);
            backend.settings.extend(given.backend_settings(files, dir)?);
            return Ok(Some(backend.state(dir, workspace)));
        };
        let declared = unit.backend_with(&self.as_run(files)?);
        Ok(terragrunt::state(
            env,
            dir,
            declared,
            unit.unknown_backend.as_deref(),
        ))
    }

    /// The names from which `moved` blocks lead to a call, in one step or several.
    pub(super) fn former_names(&self, name: &str) -> Vec<String> {
        let mut names = vec![name.to_owned()];
        let renames = || {
            self.module.blocks("moved").filter_map(|(_, block)| {
                Some((
                    call_named(block.attribute("from")?)?,
                    call_named(block.attribute("to")?)?,
                ))
            })
        };
        while let Some((from, _)) =
            renames().find(|(from, to)| names.contains(to) && !names.contains(from))
        {
            names.push(from);
        }
        names.split_off(1)
    }

    /// The addresses that are called at more than one version, each with the version of every call.
    pub(super) fn mixed_versions(&self) -> BTreeMap<&str, Vec<&Version>> {
        let mut versions: BTreeMap<&str, Vec<&Version>> = BTreeMap::new();
        for call in &self.calls {
            versions
                .entry(&call.address)
                .or_default()
                .extend(call.version());
        }
        versions.retain(|_, versions| versions.iter().any(|version| *version != versions[0]));
        versions
    }
}

/// The call that an address such as `module.vpc` or `module.vpc[0]` names as a whole.
fn call_named(address: &Expr) -> Option<String> {
    let rest = address.source().trim().strip_prefix("module.")?;
    let name = match rest.split_once('[') {
        Some((name, key)) if key.find(']')? + 1 == key.len() => name,
        _ => rest,
    };
    (!name.contains(['.', '['])).then(|| name.to_owned())
}

/// The arguments of a call that are not its inputs.
const DECIDING: [&str; 4] = ["source", "version", "count", "for_each"];

/// Whether no local, default or input bears on the folder's instances.
pub fn is_all_that_counts(folder: &Folder) -> bool {
    let module = &folder.module;
    let mut pins = module
        .blocks("module")
        .flat_map(|(_, call)| [call.attribute("source"), call.attribute("version")])
        .flatten();
    let mut backends = module
        .blocks("terraform")
        .flat_map(|(_, settings)| settings.blocks("backend").chain(settings.blocks("cloud")));
    folder.unit.is_none()
        && !folder.has_expressions
        && pins.all(Expr::is_literal)
        && backends.all(Block::is_literal)
}

pub fn keeps_outline(path: &RelPath, before: &dyn Files, after: &dyn Files) -> bool {
    let (Ok(Some(old)), Ok(Some(new))) = (hcl::read(before, path), hcl::read(after, path)) else {
        return false;
    };
    outline(&old).count() == outline(&new).count()
        && outline(&old)
            .zip(outline(&new))
            .all(|(old, new)| is_alike(old, new))
}

fn outline(file: &Block) -> impl Iterator<Item = &Block> {
    file.blocks.iter().filter(|block| {
        matches!(
            block.kind.as_str(),
            "module" | "moved" | "terraform" | "variable"
        )
    })
}

fn is_alike(old: &Block, new: &Block) -> bool {
    if old.kind != new.kind || old.labels != new.labels {
        return false;
    }
    match old.kind.as_str() {
        // A comment behind a commit names its version.
        "module" => {
            let written = |call: &'_ Block, name| {
                call.attribute(name)
                    .map(|expr| expr.source_to_line_end().to_owned())
            };
            DECIDING
                .iter()
                .all(|name| written(old, name) == written(new, name))
                && old
                    .blocks("lifecycle")
                    .map(Block::canonical)
                    .eq(new.blocks("lifecycle").map(Block::canonical))
        }
        // Only their names count, in telling which var files go together.
        "variable" => true,
        _ => old.canonical() == new.canonical(),
    }
}

/// The entries of `roots` that match one root, put together.
#[derive(Clone, Default)]
pub struct Given {
    pub backend_config: Vec<String>,
    pub var_files: Vec<String>,
    pub workspace: Option<String>,
    /// The stages that the root serves, if the settings list them.
    pub stages: Vec<Stage>,
}

impl Given {
    /// The base of a change also gets what the change only declares. `vend.yaml` describes the pipeline,
    /// so a new entry says what the pipeline has always passed, and moves no state.
    pub fn to(inputs: Inputs<'_>, root: &RelPath, stage: Option<&Stage>) -> Result<Self> {
        let today = Self::declared(inputs.files, inputs.roots, root, stage)?;
        let Some(roots) = inputs.roots_at_base else {
            return Ok(today);
        };
        let then = Self::declared(inputs.files, roots, root, stage)?;
        let only_adds_var_files = then
            .var_files
            .iter()
            .all(|file| today.var_files.contains(file));
        Ok(Self {
            // A later entry overrides an earlier one, so an addition to declared settings may well move the state.
            backend_config: if then.backend_config.is_empty() {
                today.backend_config
            } else {
                then.backend_config
            },
            var_files: if only_adds_var_files {
                today.var_files
            } else {
                then.var_files
            },
            workspace: then.workspace.or(today.workspace),
            stages: if then.stages.is_empty() {
                today.stages
            } else {
                then.stages
            },
        })
    }

    fn declared(
        files: &dyn Files,
        settings: &[RootSettings],
        root: &RelPath,
        stage: Option<&Stage>,
    ) -> Result<Self> {
        let fill = |text: &String| {
            stage.map_or_else(
                || text.clone(),
                |stage| text.replace("{stage}", stage.as_str()),
            )
        };
        // The file of `prod` may be called `production.tfvars`.
        let fill_file = |text: &String| {
            let spellings = stage
                .into_iter()
                .flat_map(spellings_of)
                .filter(|_| text.contains("{stage}"));
            let mut paths = spellings.map(|spelling| text.replace("{stage}", spelling));
            paths
                .find(|path| files.is_file(&root.join(path)))
                .unwrap_or_else(|| fill(text))
        };
        let mut given = Self::default();
        for entry in settings {
            let globs = Glob::all(entry.stacks.iter().map(|glob| glob.replace("{stage}", "*")))?;
            if any_match(&globs, &root.to_string()) {
                given
                    .backend_config
                    .extend(entry.backend_config.iter().map(fill_file));
                given
                    .var_files
                    .extend(entry.var_files.iter().map(fill_file));
                given.stages.extend_from_slice(&entry.stages);
                given.workspace = entry.workspace.as_ref().map(fill).or(given.workspace);
            }
        }
        Ok(given)
    }

    /// Puts the name of one of the root's stacks in the place of `{name}`.
    pub(super) fn fill_name(&mut self, name: &str) {
        for text in self.backend_config.iter_mut().chain(&mut self.workspace) {
            *text = text.replace("{name}", name);
        }
    }

    /// Whether some of it goes by a stage that it was not given.
    pub fn lacks_stage(&self) -> bool {
        self.backend_config
            .iter()
            .chain(&self.var_files)
            .chain(&self.workspace)
            .any(|text| text.contains("{stage}"))
    }

    /// The var files of a run, from the weakest to the strongest: those that Terraform loads by
    /// itself, and then the given ones.
    pub fn all_var_files(&self, files: &dyn Files, root: &RelPath) -> Result<Vec<RelPath>> {
        let mut found = files.walk(root, &|_| false)?;
        let is_usual = |file: &RelPath| file.name().trim_end_matches(".json") == "terraform.tfvars";
        found.retain(|file| {
            is_usual(file)
                || file
                    .name()
                    .trim_end_matches(".json")
                    .ends_with(".auto.tfvars")
        });
        found.sort_by_key(|file| !is_usual(file));
        found.extend(self.var_files.iter().map(|file| root.join(file)));
        Ok(found)
    }

    pub fn backend_files(&self, root: &RelPath) -> impl Iterator<Item = RelPath> {
        self.backend_config
            .iter()
            .filter(|entry| !entry.contains('='))
            .map(|file| root.join(file))
    }

    /// A map for each entry of `backend_config`.
    pub fn backend_settings(&self, files: &dyn Files, root: &RelPath) -> Result<Vec<Value>> {
        let mut settings = Vec::new();
        for entry in &self.backend_config {
            if let Some((key, value)) = entry.split_once('=') {
                settings.push(Value::map([(key.trim().to_owned(), Value::text(value))]));
                continue;
            }
            let Some(file) = hcl::read(files, &root.join(entry))? else {
                return Diagnostic::error(format!(
                    "the backend configuration of {root} is missing"
                ))
                .at(&root.join(entry))
                .hint("create it, or correct `roots` in vend.yaml")
                .fail();
            };
            settings.push(evaluate_block(&file, &NoNames));
        }
        Ok(settings)
    }
}
