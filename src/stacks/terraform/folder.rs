//! One folder of Terraform files or one Terragrunt unit: what it calls, and where its state is.

use std::collections::BTreeMap;

use super::call::{self, Call, CallVersion};
use super::given::Given;
use super::providers;
use super::terragrunt::{self, TerragruntUnit};
use crate::interface::{BackendConfig, Module, Program, RootValues};
use crate::model::state::State;
use crate::model::{Files, ProjectEnv, RelPath, Result, Version};
use crate::syntax::hcl;
use crate::syntax::hcl::Expr;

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
        let mut values = RootValues {
            workspace: given.workspace.clone(),
            ..RootValues::default()
        };
        let read = given.all_var_files(files, &self.module.dir)?;
        for file in &read {
            values.var_files.extend(hcl::read(files, file)?);
        }
        self.module.given = Some(values);
        self.calls = call::in_module(files, &self.module)?;
        Ok(read)
    }

    /// The folder of a unit's source, if that is in the project.
    pub fn local_source(&self) -> Option<&RelPath> {
        match &self.unit.as_ref()?.call.as_ref()?.selector {
            CallVersion::Local(dir) => Some(dir),
            _ => None,
        }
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
