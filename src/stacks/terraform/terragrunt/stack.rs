//! The units and stacks that a `terragrunt.stack.hcl` generates, and the text that picks the
//! version of each.

use super::config::{FileScope, UnitConfig, UnitReading};
use super::{UnitFootprint, unit_file};
use crate::model::version::is_commit_like;
use crate::model::{Diagnostic, Files, ProjectEnv, RelPath, Result, Site, Version};
use crate::stacks::terraform::call::{Call, CallVersion, EvaluatedAttribute, is_branch};
use crate::syntax::hcl::Block;
use crate::syntax::hcl::value::Value;

pub const STACK_FILE: &str = "terragrunt.stack.hcl";
const MAX_DEPTH: usize = 10;
/// How many units and inner stacks one stack file may generate. Each level of stacks multiplies them.
const MAX_BLOCKS: usize = 10_000;
/// The keys of `values` that are the unit's own version where its source names none.
const VERSION_KEYS: [&str; 3] = ["version", "ref", "module_version"];

/// A unit that a stack file generates, or an inner stack with a remote source.
pub struct StackMember {
    pub call: Call,
    /// The folder in which the member is generated.
    pub dir: RelPath,
    pub is_unit: bool,
}

pub struct StackExpansion<'a> {
    files: &'a dyn Files,
    env: &'a ProjectEnv,
    pub members: Vec<StackMember>,
    pub footprint: UnitFootprint,
    /// The sources that have no ref or follow a branch. A source with no version at all is not among
    /// them, since its member's pin says so.
    pub floating: Vec<Call>,
    /// The stack file that is being expanded, and how many `unit` and `stack` blocks that has reached so far.
    file: &'a RelPath,
    blocks: usize,
}

/// A stack file or a unit in the place where it is generated. Terragrunt copies a template there, and
/// evaluates the copy.
#[derive(Clone)]
struct Placed {
    dir: RelPath,
    /// The prefix for the names of the units inside.
    prefix: String,
    values: Option<Value>,
    /// This folder and the generated ones around it, each with its template.
    copies: Vec<(RelPath, RelPath)>,
}

impl<'a> StackExpansion<'a> {
    pub fn of(files: &'a dyn Files, env: &'a ProjectEnv, file: &'a RelPath) -> Result<Self> {
        let mut expansion = Self {
            files,
            env,
            members: Vec::new(),
            footprint: UnitFootprint::default(),
            floating: Vec::new(),
            file,
            blocks: 0,
        };
        expansion.add_stack(&Placed {
            dir: file.parent(),
            prefix: String::new(),
            values: None,
            copies: Vec::new(),
        })?;
        Ok(expansion)
    }

    fn reading<'p>(&self, placed: &'p Placed) -> UnitReading<'p>
    where
        'a: 'p,
    {
        let mut reading = UnitReading::new(self.files, self.env, &placed.dir);
        reading.values.clone_from(&placed.values);
        reading.copies.clone_from(&placed.copies);
        reading
    }

    fn add_stack(&mut self, stack: &Placed) -> Result<()> {
        let reading = self.reading(stack);
        let file = stack.dir.join(STACK_FILE);
        if stack.copies.len() > MAX_DEPTH {
            return Diagnostic::error(format!("stacks nest more than {MAX_DEPTH} deep"))
                .at(&reading.in_project(&file))
                .hint("check whether one includes itself")
                .fail();
        }
        let Some(config) = UnitConfig::load(&reading, &file)? else {
            return Ok(());
        };
        for scope in config.merged() {
            for block in scope
                .layer
                .body
                .blocks
                .iter()
                .filter(|block| matches!(block.kind.as_str(), "unit" | "stack"))
            {
                self.count_block()?;
                self.add_block(stack, scope, block)?;
            }
        }
        self.note(&config)
    }

    fn count_block(&mut self) -> Result<()> {
        self.blocks += 1;
        if self.blocks <= MAX_BLOCKS {
            return Ok(());
        }
        Diagnostic::error(format!(
            "the stack file generates more than the limit of {MAX_BLOCKS} units and stacks"
        ))
        .at(self.file)
        .hint("split it into several stack files")
        .fail()
    }

    fn note(&mut self, config: &UnitConfig<'_>) -> Result<()> {
        self.footprint.reads.extend(config.reading.reads.take());
        self.footprint.probes.extend(config.reading.probes.take());
        self.footprint
            .missing
            .extend(config.reading.failures.take());
        config.reading.budget.require_left(self.file)
    }

    fn add_block(&mut self, stack: &Placed, scope: FileScope<'_>, block: &Block) -> Result<()> {
        let Some(expr) = block.attribute("source") else {
            return Ok(());
        };
        let source = EvaluatedAttribute::new(expr, &scope);
        let values = scope.attribute(block, "values").unwrap_or(Value::Null);
        let text_of = |name| {
            scope
                .attribute(block, name)
                .and_then(|flag| flag.known_text())
        };
        let folder = if text_of("no_dot_terragrunt_stack").as_deref() == Some("true") {
            ""
        } else {
            ".terragrunt-stack"
        };
        let path = scope.attribute(block, "path").unwrap_or(Value::Null);
        let name = format!("{}{}", stack.prefix, block.label());
        let mut member = Placed {
            dir: stack.dir.join(folder).join(&path.to_text().to_string()),
            prefix: format!("{name}/"),
            values: Some(values.clone()),
            copies: stack.copies.clone(),
        };
        let text = source.text.to_string();
        let mut call = if source.text.is_known() && super::is_folder(&text) {
            let template = self.find_template(scope.config.reading, stack, &text);
            self.note_template(&template, &Call::new(&name, &source));
            member.copies.push((member.dir.clone(), template.clone()));
            if block.kind == "stack" {
                return self.add_stack(&member);
            }
            self.template_call(&template, &member)?
        } else {
            let mut call = Call::new(&name, &source);
            call.by_address(self.files, &source, None)?;
            let of_source = call.clone();
            take_values(&mut call, &values);
            if matches!(of_source.selector, CallVersion::Missing(_))
                && call.selector != of_source.selector
            {
                self.floating.push(of_source);
            }
            Some(call)
        };
        // An `autoinclude` block wins over the unit's own source.
        let overrides = block
            .blocks("autoinclude")
            .flat_map(|include| include.blocks("terraform"));
        if let Some(expr) = overrides
            .filter_map(|terraform| terraform.attribute("source"))
            .last()
        {
            call = Some(super::call_of(
                &self.reading(&member),
                &EvaluatedAttribute::new(expr, &scope),
            )?);
        }
        if let Some(call) = call {
            let call = Call {
                name,
                enabled: text_of("enabled").as_deref() != Some("false"),
                ..call
            };
            if matches!(call.selector, CallVersion::Branch(_)) {
                self.floating.push(call.clone());
            }
            self.members.push(StackMember {
                call,
                dir: member.dir,
                is_unit: block.kind == "unit",
            });
        }
        Ok(())
    }

    /// Finds the local template that a `source` names. In a catalog that uses
    /// `update_source_with_cas`, paths are relative to the catalog's own folder.
    fn find_template(&self, reading: &UnitReading<'_>, stack: &Placed, source: &str) -> RelPath {
        Some(reading.in_project(&self.env.path(&stack.dir, source)))
            .filter(|template| self.files.is_dir(template))
            .unwrap_or_else(|| self.env.path(&reading.in_project(&stack.dir), source))
    }

    fn note_template(&mut self, template: &RelPath, call: &Call) {
        self.footprint.reads.insert(template.clone());
        if !self.files.is_dir(template) {
            let problem = Diagnostic::error(format!(
                "the source of `{}`, {template}, does not exist",
                call.name
            ));
            self.footprint
                .missing
                .push(problem.at(call.site.location()).hint("correct the path"));
        }
    }

    /// Evaluates the `source` of a local unit template with the unit's values.
    fn template_call(&mut self, template: &RelPath, unit: &Placed) -> Result<Option<Call>> {
        let Some(file) = unit_file(self.files, template) else {
            return Ok(None);
        };
        let reading = self.reading(unit);
        let Some(config) = UnitConfig::load(&reading, &unit.dir.join(file.name()))? else {
            return Ok(None);
        };
        let mut call = super::call(&config)?;
        if let Some(call) = &mut call {
            call.pin.is_included = false;
        }
        self.note(&config)?;
        Ok(call)
    }
}

/// Handles a version in a unit's `values`. If the source has the same version, both move together.
/// If the source has none, the value becomes the pin.
fn take_values(call: &mut Call, values: &Value) {
    let Value::Map(entries) = values else { return };
    let literal = |value: &Value| -> Option<(String, Site)> {
        Some((value.known_text()?, value.to_text().site()?.clone()))
    };
    let pinned = match &call.selector {
        CallVersion::Exact(version) => call
            .pin
            .module
            .revision
            .clone()
            .unwrap_or(version.to_string()),
        CallVersion::Branch(name) => name.clone(),
        CallVersion::Missing(_) => {
            if let Some((text, site)) = VERSION_KEYS
                .iter()
                .find_map(|key| literal(entries.get(*key)?))
            {
                call.selector = if is_branch(&text) {
                    CallVersion::Branch(text)
                } else {
                    CallVersion::Exact(Version::new(&text))
                };
                call.site = site;
                // What the unit does with the value is not known here.
                call.pin.module.source = None;
            }
            return;
        }
        _ => return,
    };
    for key in VERSION_KEYS {
        let Some((text, site)) = entries.get(key).and_then(literal) else {
            continue;
        };
        if text == pinned && site != call.site {
            call.pin.companions.push(site);
        } else if text != pinned && (key != "version" || is_alike(&text, &pinned)) {
            call.selector = CallVersion::Twofold {
                in_source: pinned,
                in_values: text,
            };
            call.site = site;
            return;
        }
    }
}

/// Whether a `version` looks like one of the source's, rather than like that of a database or a
/// cluster.
fn is_alike(value: &str, pinned: &str) -> bool {
    let shape = |text: &str| {
        (
            text.split(|c: char| c.is_ascii_digit())
                .next()
                .map(str::to_owned),
            text.matches('.').count().min(2),
        )
    };
    shape(value) == shape(pinned)
        || ["main", "master"].contains(&value)
        || (value.len() == 40 && is_commit_like(value))
}
