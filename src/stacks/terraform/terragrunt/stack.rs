//! The units and stacks that a `terragrunt.stack.hcl` generates, and the text that picks the
//! version of each.

use super::config::{FileScope, UnitConfig, UnitReading};
use super::{UnitFootprint, unit_file};
use crate::model::version::is_commit_like;
use crate::model::{Diagnostic, Files, ProjectEnv, RelPath, Result, Site, Version};
use crate::stacks::terraform::call::{
    Call, CallVersion, EvaluatedAttribute, is_branch, is_relative,
};
use crate::syntax::hcl::Block;
use crate::syntax::hcl::value::Value;

pub const STACK_FILE: &str = "terragrunt.stack.hcl";
const MAX_DEPTH: usize = 10;
/// The keys of `values` that are the unit's own version where its source names none.
const VERSION_KEYS: [&str; 3] = ["version", "ref", "module_version"];

/// A unit, or a stack from a remote source.
pub struct StackMember {
    pub call: Call,
    /// Where it is generated.
    pub dir: RelPath,
    pub is_unit: bool,
}

pub struct StackExpansion<'a> {
    files: &'a dyn Files,
    env: &'a ProjectEnv,
    pub members: Vec<StackMember>,
    pub footprint: UnitFootprint,
}

/// A stack file as it is used in one place.
struct StackUse {
    file: RelPath,
    dir: RelPath,
    prefix: String,
    values: Option<Value>,
    depth: usize,
}

impl<'a> StackExpansion<'a> {
    pub fn of(files: &'a dyn Files, env: &'a ProjectEnv, file: &RelPath) -> Result<Self> {
        let mut expansion = Self {
            files,
            env,
            members: Vec::new(),
            footprint: UnitFootprint::default(),
        };
        expansion.add_stack(StackUse {
            file: file.clone(),
            dir: file.parent(),
            prefix: String::new(),
            values: None,
            depth: 0,
        })?;
        Ok(expansion)
    }

    fn add_stack(&mut self, used: StackUse) -> Result<()> {
        if used.depth > MAX_DEPTH {
            return Diagnostic::error(format!("stacks nest more than {MAX_DEPTH} deep"))
                .at(&used.file)
                .hint("check whether one includes itself")
                .fail();
        }
        let own_dir = used.file.parent();
        let mut reading = UnitReading::new(self.files, self.env, &own_dir);
        reading.values.clone_from(&used.values);
        let Some(config) = UnitConfig::load(&reading, &used.file)? else {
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
                self.add_block(&used, scope, block)?;
            }
        }
        self.note(&config);
        Ok(())
    }

    fn note(&mut self, config: &UnitConfig<'_>) {
        self.footprint.reads.extend(config.reading.reads.take());
        self.footprint.probes.extend(config.reading.probes.take());
        self.footprint
            .missing
            .extend(config.reading.failures.take());
    }

    fn add_block(&mut self, used: &StackUse, scope: FileScope<'_>, block: &Block) -> Result<()> {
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
        let dir = used.dir.join(folder).join(&path.to_text().to_string());
        let name = format!("{}{}", used.prefix, block.label());

        let text = source.text.to_string();
        let call = if source.text.is_known()
            && (is_relative(&text)
                || text.starts_with('/')
                || self.files.is_dir(&used.file.parent().join(&text)))
        {
            let template = self.env.path(&used.file.parent(), &text);
            self.footprint.reads.insert(template.clone());
            if !self.files.is_dir(&template) {
                let problem = Diagnostic::error(format!(
                    "the source of `{name}`, {template}, does not exist"
                ));
                self.footprint.missing.push(
                    problem
                        .at(Call::new(&name, &source).site.location())
                        .hint("correct the path"),
                );
            }
            if block.kind == "stack" {
                return self.add_stack(StackUse {
                    file: template.join(STACK_FILE),
                    dir,
                    prefix: format!("{name}/"),
                    values: Some(values),
                    depth: used.depth + 1,
                });
            }
            self.template_call(&template, values)?
        } else {
            let mut call = Call::new(&name, &source);
            call.by_address(self.files, &source, None)?;
            take_values(&mut call, &values);
            Some(call)
        };
        self.members.extend(call.map(|call| StackMember {
            call: Call {
                name,
                enabled: text_of("enabled").as_deref() != Some("false"),
                ..call
            },
            dir,
            is_unit: block.kind == "unit",
        }));
        Ok(())
    }

    /// The source of a local template, as it is with these values.
    fn template_call(&mut self, template: &RelPath, values: Value) -> Result<Option<Call>> {
        let Some(file) = unit_file(self.files, template) else {
            return Ok(None);
        };
        let mut reading = UnitReading::new(self.files, self.env, template);
        reading.values = Some(values);
        let Some(config) = UnitConfig::load(&reading, &file)? else {
            return Ok(None);
        };
        let mut call = super::call(&config)?;
        if let Some(call) = &mut call {
            call.pin.is_included = false;
        }
        self.note(&config);
        Ok(call)
    }
}

/// A version in `values` moves along with the source's, or stands in where the source has none.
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
