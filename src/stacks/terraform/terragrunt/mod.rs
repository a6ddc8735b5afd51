//! A Terragrunt unit: its source, its backend, and the code that it generates.

mod config;
pub mod stack;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::LazyLock;

use super::call::{Call, EvaluatedAttribute, is_relative};
use super::pin::SharedBase;
use crate::interface::{BackendConfig, Module, is_override, is_terraform_file};
use crate::model::address::is_in_registry;
use crate::model::backend::{Certainty, State};
use crate::model::memo::Memo;
use crate::model::secret::Secret;
use crate::model::text::printable;
use crate::model::{Diagnostic, Digest, Files, ProjectEnv, RelPath, Result};
use crate::stacks::Inputs;
use crate::stacks::confirm::{DescribedCode, ToolDescription};
use crate::stacks::plan::{Programs, Question, Wrapper};
use crate::stacks::terraform::CallVersion;
use crate::syntax::hcl;
use crate::syntax::hcl::evaluate::evaluate;
use crate::syntax::hcl::value::{Piece, PieceOrigin, Value};
use crate::syntax::hcl::{Block, Expr, Form, functions};

pub(super) use self::config::{FileScope, UnitConfig, UnitReading};
pub const UNIT_FILE: &str = "terragrunt.hcl";
/// The names of a unit's file, in the order in which Terragrunt looks for them.
pub const UNIT_FILES: [&str; 2] = ["terragrunt.hcl.json", UNIT_FILE];
/// The type of a unit's instance.
pub const KIND: &str = "terragrunt";
pub static WRAPPER: Wrapper = Wrapper {
    program: "terragrunt",
    terraform_variable: "TG_TF_PATH",
    variables: &[
        ("TG_NON_INTERACTIVE", "true"),
        ("TG_TF_FORWARD_STDOUT", "true"),
    ],
};

/// A Terragrunt unit's configuration, with its includes merged.
#[derive(Default)]
pub struct TerragruntUnit {
    pub file: RelPath,
    pub call: Option<Call>,
    /// Whether the unit is skipped or excluded from applies.
    pub is_skipped: bool,
    /// The backend from the unit's `remote_state`.
    pub backend: Option<BackendConfig>,
    /// The file that `remote_state` generates. If there is none, Terragrunt passes the settings to
    /// `init`.
    backend_file: Option<RelPath>,
    /// The generated files with `if_exists = "skip"`, which do not replace a file of the same name
    /// in the code.
    yielding: Vec<RelPath>,
    /// A fingerprint of backend settings that vend cannot evaluate, such as `-backend-config`
    /// arguments.
    pub unknown_backend: Option<String>,
    /// The Terraform files that the unit generates, each with its path.
    pub generated: Vec<(RelPath, Arc<Block>)>,
    /// The unit's `terraform_binary`.
    pub program: Option<String>,
    pub footprint: UnitFootprint,
}

/// The files that a unit was read from.
#[derive(Default)]
pub struct UnitFootprint {
    pub reads: BTreeSet<RelPath>,
    /// Every path whose existence was checked.
    pub probes: BTreeSet<RelPath>,
    /// The includes that could not be read, each with the reason.
    pub missing: Vec<Diagnostic>,
}

pub fn unit_file(files: &dyn Files, dir: &RelPath) -> Option<RelPath> {
    UNIT_FILES
        .iter()
        .map(|name| dir.join(name))
        .find(|file| files.is_file(file))
}

/// Reads the Terragrunt unit in a folder, or returns `None` if the folder has none.
pub fn read(files: &dyn Files, env: &ProjectEnv, dir: &RelPath) -> Result<Option<TerragruntUnit>> {
    let Some(file) = unit_file(files, dir) else {
        return Ok(None);
    };
    let reading = UnitReading::new(files, env, dir);
    let Some(config) = UnitConfig::load(&reading, &file)? else {
        return Ok(None);
    };

    let mut unit = TerragruntUnit {
        file,
        call: call(&config)?,
        is_skipped: is_skipped(&config),

        unknown_backend: backend_arguments(&config),

        program: config
            .strongest("terraform_binary")
            .and_then(|program| program.known_text()),
        ..TerragruntUnit::default()
    };
    unit.set_backend(dir, config.strongest("remote_state"));
    unit.generate(&config);
    reading.budget.require_left(dir)?;
    unit.footprint = UnitFootprint {
        reads: reading.reads.take(),
        probes: reading.probes.take(),
        missing: [config.missing, reading.failures.take()].concat(),
    };
    Ok(Some(unit))
}

fn call(config: &UnitConfig<'_>) -> Result<Option<Call>> {
    let Some((scope, expr)) = config
        .merged()
        .find_map(|scope| Some((scope, scope.source()?)))
    else {
        return Ok(None);
    };
    let mut call = call_of(config.reading, &EvaluatedAttribute::new(expr, &scope))?;
    call.pin.is_included = config
        .includes
        .iter()
        .any(|include| include.file == scope.layer.file);
    if matches!(call.selector, CallVersion::Missing(_))
        && is_in_registry(&call.address)
        && let Some(version) = config.merged().find_map(|scope| {
            let expr = scope
                .layer
                .body
                .blocks("terraform")
                .find_map(|block| block.attribute("version"))?;
            Some(EvaluatedAttribute::new(expr, &scope))
        })
    {
        call.by_version_beside(&EvaluatedAttribute::new(expr, &scope), &version);
        call.pin.is_included = false;
    }
    call.pin.shared_base = shared_base(&scope, expr).filter(|_| call.pin.is_included);
    call.enabled = !is_skipped(config);
    Ok(Some(call))
}

/// The call that a unit's `source` makes.
fn call_of(reading: &UnitReading<'_>, source: &EvaluatedAttribute<'_>) -> Result<Call> {
    let UnitReading {
        files,
        env,
        unit: dir,
        ..
    } = reading;
    let mut call = Call::new(if dir.is_root() { "unit" } else { dir.name() }, source);
    let path = source.text.to_string();
    if source.text.is_known() && is_folder(&path) {
        let place = |path| reading.in_project(&env.path(dir, path));
        call.by_folder(source, place(&path));
        call.pin.package = path.split_once("//").map(|(package, _)| place(package));
    } else {
        call.by_address(*files, source, None)?;
    }
    Ok(call)
}

/// Terragrunt takes any source without a protocol or a host for a folder. Unlike Terraform, it does not
/// look `modules/net/vpc` up in a registry.
fn is_folder(source: &str) -> bool {
    let first = source.split('/').next().unwrap_or(source);
    is_relative(source) || !(first.contains(['.', ':', '@']) || source.contains('?'))
}

fn backend_arguments(config: &UnitConfig<'_>) -> Option<String> {
    let mut found = Vec::new();
    for scope in config.merged() {
        for extra in scope
            .layer
            .body
            .blocks("terraform")
            .flat_map(|terraform| terraform.blocks("extra_arguments"))
        {
            let arguments = scope.attribute(extra, "arguments").unwrap_or(Value::Null);
            let commands = scope.attribute(extra, "commands").unwrap_or(Value::Null);
            let is_for_init = commands
                .items()
                .iter()
                .any(|command| command.known_text().as_deref() == Some("init"));
            let written = arguments.to_string();
            if written.contains("-backend-config")
                || (is_for_init && matches!(arguments, Value::Unknown(_)))
            {
                found.push(written);
            }
            let workspace = scope
                .attribute(extra, "env_vars")
                .filter(|variables| matches!(variables, Value::Map(_)))
                .and_then(|variables| variables.get("TF_WORKSPACE"));
            found.extend(workspace.map(|workspace| workspace.to_string()));
        }
    }
    (!found.is_empty()).then(|| fingerprint("extra_arguments", &found.concat()))
}

/// Returns a placeholder for text that may hold a secret. The placeholder changes whenever the text
/// does.
fn fingerprint(what: &str, text: &str) -> String {
    format!("${{{what} {}}}", Digest::of(text).short())
}

impl TerragruntUnit {
    fn set_backend(&mut self, dir: &RelPath, remote_state: Option<Value>) {
        let Some(state) = remote_state else { return };
        self.backend = state
            .get("backend")
            .map(|kind| BackendConfig::new(kind, state.get("config").unwrap_or(Value::Null)));
        self.backend_file = state
            .get("generate")
            .and_then(|block| self.path_of(dir, &block));
    }

    /// The file that a `generate` writes.
    fn path_of(&mut self, dir: &RelPath, block: &Value) -> Option<RelPath> {
        let path = dir.join(&block.get("path")?.known_text()?);
        if block
            .get("if_exists")
            .and_then(|way| way.known_text())
            .as_deref()
            == Some("skip")
        {
            self.yielding.push(path.clone());
        }
        Some(path)
    }

    /// Lays the generated files over the unit's `code`.
    pub fn generate_into(&self, code: &mut Module) {
        for (path, body) in &self.generated {
            if !self.gives_way(path, code) {
                code.put(path, body);
            }
        }
    }

    fn gives_way(&self, generated: &RelPath, code: &Module) -> bool {
        self.yielding.contains(generated)
            && code
                .files
                .iter()
                .any(|(file, _)| file.name() == generated.name())
    }

    /// Returns the backend that takes effect, given the files that Terraform sees in `as_run`.
    pub fn backend_with(&self, as_run: &Module) -> Option<BackendConfig> {
        match &self.backend_file {
            Some(file) if self.gives_way(file, as_run) => as_run.backend(),
            Some(_) => as_run.backend_in(&is_override).or(self.backend.clone()),
            None => self.backend.clone().or_else(|| as_run.backend()),
        }
    }

    fn generate(&mut self, config: &UnitConfig<'_>) {
        let mut labels = BTreeSet::new();
        for blocks in config
            .merged()
            .filter_map(|scope| scope.section("generate"))
        {
            let Value::Map(blocks) = blocks else { continue };
            for (label, block) in blocks.iter() {
                if labels.insert(label.clone()) {
                    self.generate_file(&config.dir(), block);
                }
            }
        }
    }

    /// Parses the file that a `generate` block writes. An unknown piece of the text stays a `${…}`
    /// expression, which is also valid inside a string of the generated file.
    fn generate_file(&mut self, dir: &RelPath, block: &Value) {
        let (Some(path), Some(contents)) = (self.path_of(dir, block), block.get("contents")) else {
            return;
        };
        if !is_terraform_file(&path) || block.get("disable").is_some_and(|flag| flag.is_true()) {
            return;
        }
        let contents = contents.to_text();
        let spell = |piece: &Piece| match piece.origin {
            PieceOrigin::Unknown => format!("${{unknown_{}}}", Digest::of(&piece.text).short()),
            _ => piece.text.clone(),
        };
        let text: String = contents.0.iter().map(spell).collect();
        let is_for_providers = ["provider", "version"]
            .iter()
            .any(|word| path.name().contains(word));
        let may_be_backend = text.contains("backend \"")
            || path.name().contains("backend")
            || (self.backend.is_none() && !is_for_providers);
        match parse_generated(&path, &text) {
            Some(body) => self.generated.push((path, body)),
            None if may_be_backend => self.unknown_backend = Some(fingerprint("generate", &text)),
            None => {}
        }
    }
}

/// Parses the text of a generated file. An edit of a shared include has every unit read again, and
/// most of what the units generate is then the same as before, so each path's last result is kept.
fn parse_generated(path: &RelPath, text: &str) -> Option<Arc<Block>> {
    type Parsed = (Arc<str>, Option<Arc<Block>>);
    static LAST: LazyLock<Memo<RelPath, Parsed>> = LazyLock::new(Memo::default);
    if let Some((_, body)) = LAST.get(path).filter(|(last, _)| **last == *text) {
        return body;
    }
    let body = hcl::parse(path, text).ok().map(Arc::new);
    LAST.insert(path.clone(), (text.into(), body.clone()));
    body
}

/// The local that an included `source` starts with, as in `"${local.base}?ref=v1"`.
fn shared_base(scope: &FileScope<'_>, source: &Expr) -> Option<SharedBase> {
    let Form::Template(pieces) = &source.form else {
        return None;
    };
    let first = pieces.iter().find(|piece| piece.text() != Some(""))?;
    let name = first
        .source()
        .trim()
        .strip_prefix("local.")
        .filter(|name| {
            name.chars()
                .all(|c| c.is_alphanumeric() || "_-".contains(c))
        })?;
    Some(SharedBase {
        include: scope.layer.label.clone(),
        local: name.to_owned(),
        address: Secret::new(evaluate(first, scope).known_text()?),
    })
}

/// Whether the unit is kept from being applied.
fn is_skipped(config: &UnitConfig<'_>) -> bool {
    let is_apply = |action: &Value| {
        matches!(
            action.known_text().as_deref(),
            Some("apply" | "all" | "all_except_output")
        )
    };
    let is_excluded = config.strongest("exclude").is_some_and(|exclude| {
        exclude.get("if").is_some_and(|flag| flag.is_true())
            && exclude
                .get("actions")
                .is_some_and(|actions| actions.items().iter().any(is_apply))
    });
    is_excluded || config.strongest("skip").is_some_and(|flag| flag.is_true())
}

/// The folders that the unit or its includes name as dependencies.
pub fn dependencies(files: &dyn Files, env: &ProjectEnv, dir: &RelPath) -> Result<Vec<RelPath>> {
    let Some(file) = unit_file(files, dir) else {
        return Ok(Vec::new());
    };
    let reading = UnitReading::new(files, env, dir);
    let mut paths = Vec::new();
    if let Some(config) = UnitConfig::load(&reading, &file)? {
        for scope in config.merged() {
            let body = &scope.layer.body;
            paths.extend(
                body.blocks("dependency")
                    .filter_map(|block| scope.attribute(block, "config_path")),
            );
            for listed in body
                .blocks("dependencies")
                .filter_map(|block| scope.attribute(block, "paths"))
            {
                paths.extend_from_slice(listed.items());
            }
        }
    }
    Ok(paths
        .iter()
        .filter_map(|path| Some(env.path(dir, &path.known_text()?)))
        .collect())
}

/// Finds the state file that a unit with no backend keeps in `.terragrunt-cache`.
pub fn cached_state(files: &dyn Files, unit: &RelPath) -> Option<RelPath> {
    let cached = files
        .walk(&unit.join(".terragrunt-cache"), &|dir| {
            !dir.name().starts_with('.')
        })
        .ok()?;
    cached
        .into_iter()
        .find(|file| file.name() == "terraform.tfstate")
}

/// Works out a unit's state address. A unit runs inside Terragrunt's cache, so a local backend with
/// a relative path has no stable address.
pub fn state(
    env: &ProjectEnv,
    dir: &RelPath,
    backend: Option<BackendConfig>,
    unknown: Option<&str>,
) -> Option<State> {
    let is_local = backend
        .as_ref()
        .is_some_and(|backend| backend.kind.known_text().as_deref() == Some("local"));
    let state = backend.map(|backend| backend.state(dir, "default"));
    if let Some(unknown) = unknown {
        return Some(State::Elsewhere {
            address: format!(
                "{}{unknown}",
                state.map(|state| state.to_string()).unwrap_or_default()
            ),
            certainty: Certainty::Opaque,
        });
    }
    match state? {
        State::Elsewhere { address, certainty } if is_local && address.starts_with('/') => {
            // A state file inside the repository is the same state in every clone.
            let file = env.path(dir, &address);
            let is_in_repository = !env.prefix().join(file.as_str()).is_outside();
            Some(State::Elsewhere {
                address: if is_in_repository {
                    file.to_string()
                } else {
                    address
                },
                certainty,
            })
        }
        state @ State::Elsewhere { certainty, .. }
            if !is_local || certainty != Certainty::Known =>
        {
            Some(state)
        }
        _ => None,
    }
}

pub fn describe(
    inputs: Inputs<'_>,
    dir: &RelPath,
    programs: &dyn Programs,
) -> Result<ToolDescription> {
    let printed = programs.run(&Question {
        program: "terragrunt",
        dir,
        arguments: &["render", "--json", "--non-interactive"],
        variables: Vec::new(),
    })?;
    // Paths in the scratch copy are mapped back to the project.
    let top = inputs.env.git_top.clone().unwrap_or_default();
    let text = printable(&printed).replace(&programs.absolute(&top), &inputs.env.absolute(&top));
    let Ok(rendered) = serde_json::from_str(&text) else {
        return Diagnostic::error("`terragrunt render` printed no description")
            .at(dir)
            .hint("run it there to see why")
            .fail();
    };
    let config = functions::of_json(&rendered);
    let source = config
        .get("terraform")
        .and_then(|terraform| terraform.get("source")?.known_text())
        .unwrap_or_default();
    let code = if !source.is_empty() && is_folder(&source) {
        DescribedCode::Folder(inputs.env.path(dir, &source))
    } else {
        DescribedCode::Source(source)
    };

    let mut unit = TerragruntUnit::default();
    if let Some(Value::Map(blocks)) = config.get("generate") {
        for block in blocks.values() {
            unit.generate_file(dir, block);
        }
    }
    // Terragrunt says nothing of a backend in the code.
    let mut files = Module::read_leniently(inputs.files, dir)?.files;
    if let DescribedCode::Folder(source) = &code {
        files.extend(Module::read_leniently(inputs.files, source)?.files);
    }
    let mut as_run = Module {
        dir: dir.clone(),
        files,
        given: None,
    };
    unit.generate_into(&mut as_run);
    unit.set_backend(dir, config.get("remote_state"));
    let nowhere = State::Elsewhere {
        address: "no backend".to_owned(),
        certainty: Certainty::Known,
    };
    let backend = unit.backend_with(&as_run);
    Ok(ToolDescription {
        tool: "Terragrunt",
        workspace: None,
        code,
        state: state(inputs.env, dir, backend, None).or(Some(nowhere)),
    })
}
