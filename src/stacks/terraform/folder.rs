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
    /// The module calls. A Terragrunt unit's own source comes last.
    pub calls: Vec<Call>,
    pub module: Module,
    /// Whether Terraform or OpenTofu runs the folder, if that is known.
    pub program: Option<Program>,
    pub(super) unit: Option<TerragruntUnit>,
    /// Whether some call depends on the root's variables.
    pub(super) has_expressions: bool,
}

impl Folder {
    /// Reads a folder. `program` is the program that the settings name, which a Terragrunt unit can
    /// override.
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

    /// Evaluates the calls again with the variables of one run, and returns the var files that were
    /// read.
    pub(super) fn run_with(&mut self, files: &dyn Files, given: &Given) -> Result<Vec<RelPath>> {
        // Most roots take no version from a variable, and their var files may be encrypted.
        if self.unit.is_some() || !self.has_expressions {
            return Ok(Vec::new());
        }
        let read = self.give(files, given)?;
        self.calls = call::in_module(files, &self.module)?;
        Ok(read)
    }

    /// Sets the root's variables to their values in one run, and returns the var files that were
    /// read.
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

    /// Lists the folder's own subfolders that it calls as modules.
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

    /// Returns all the code that Terraform sees when it runs: the folder's own files, a unit's
    /// local source, and the generated files.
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

    /// Works out the folder's state address. Returns `None` for a unit whose backend is defined in
    /// its remote source, or whose state stays in Terragrunt's cache.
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

    /// Lists a call's earlier names, by following chains of `moved` blocks backwards.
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

/// Extracts the call's name from an address such as `module.vpc` or `module.vpc[0]`. An address
/// inside the module gives `None`.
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

/// Whether the folder's instances depend only on literals in `module` and `terraform` blocks. If
/// so, the history can skip edits to locals, defaults and inputs.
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
        // Only the names of variables matter, because they decide which var files go together.
        "variable" => true,
        _ => old.canonical() == new.canonical(),
    }
}

/// The arguments that the CI pipeline passes to one root, merged from the matching `roots` entries
/// of the settings.
#[derive(Clone, Default)]
pub struct Given {
    pub backend_config: Vec<String>,
    pub var_files: Vec<String>,
    pub workspace: Option<String>,
    /// The stages that the root serves, if the settings list them.
    pub stages: Vec<Stage>,
}

impl Given {
    /// Collects the arguments for one root. The base of a change also gets the entries that the
    /// change adds, because a new entry only describes what the pipeline has always passed, and so
    /// moves no state.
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

    /// Replaces `{name}` with the name of one of the root's stacks.
    pub(super) fn fill_name(&mut self, name: &str) {
        for text in self.backend_config.iter_mut().chain(&mut self.workspace) {
            *text = text.replace("{name}", name);
        }
    }

    /// Whether some argument still contains `{stage}`, because no stage was known.
    pub fn lacks_stage(&self) -> bool {
        self.backend_config
            .iter()
            .chain(&self.var_files)
            .chain(&self.workspace)
            .any(|text| text.contains("{stage}"))
    }

    /// Lists the var files of a run, from lowest precedence to highest. The files that Terraform
    /// loads automatically come first, and then the given files.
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

    /// Reads each `backend_config` entry, which is `key=value` or a file, into a map.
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
