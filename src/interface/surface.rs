//! The interface of a module: everything that its callers and their states depend on.

use std::collections::{BTreeMap, BTreeSet};

use super::module::is_terraform_file;
use super::tree::load_tree;
use super::{Module, ModuleCall};
use crate::model::generated::{is_generated, is_rollback_file};
use crate::model::{Digest, Files, RelPath, Result};
use crate::syntax::hcl::{Block, Expr, Form};

const MAX_NESTING: usize = 6;

/// A `variable` block.
pub struct Input {
    pub kind: Type,
    pub default: Option<String>,
    pub nullable: bool,
    pub conditions: BTreeSet<String>,
    pub is_deprecated: bool,
    pub is_sensitive: bool,
}

/// An `output` block.
pub struct OutputValue {
    /// The kind of the output's value, such as a list, if the expression alone tells it.
    pub shape: Option<String>,
    pub sensitive: bool,
}

/// How many instances a resource or a call has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Instances {
    One,
    /// The block has `count = 1`.
    CountOfOne,
    /// A `count` that is 0 or 1, as a switch.
    Switched,
    Counted,
    ForEach,
}

impl Instances {
    fn of(block: &Block) -> Self {
        let Some(count) = block.attribute("count") else {
            return if block.attribute("for_each").is_some() {
                Self::ForEach
            } else {
                Self::One
            };
        };
        let is_bit = |expr: &Expr| matches!(expr.canonical().as_str(), "0" | "1");
        match &count.form {
            _ if count.canonical() == "1" => Self::CountOfOne,
            Form::Choice(parts) if parts.len() == 3 && parts[1..].iter().all(is_bit) => {
                Self::Switched
            }
            _ => Self::Counted,
        }
    }
}

/// A call of a module that has a version of its own.
pub struct NestedModule {
    pub call: ModuleCall,
    /// Set if the version has a copy of the module.
    pub copy: Option<CopiedModule>,
    /// The nested module's own interface. None until it has been read.
    pub surface: Option<Surface>,
}

/// What a version's copy of a remote module holds.
pub struct CopiedModule {
    /// The release or commit that the call stood for when it was copied.
    pub revision: String,
    /// A digest of the module and of the modules that it calls.
    digest: Digest,
}

/// A version as its authors wrote it, before its calls were pointed at copies.
pub struct Published<'a> {
    pub files: &'a dyn Files,
    /// The release or commit of each copy, by the copy's folder.
    pub revisions: BTreeMap<RelPath, String>,
}

impl Published<'_> {
    fn copy_at(&self, as_run: &dyn Files, dir: &RelPath) -> Option<CopiedModule> {
        let revision = dir
            .with_ancestors()
            .find_map(|outer| self.revisions.get(&outer))?
            .clone();
        let mut digests = String::new();
        for module in load_tree(as_run, [dir.clone()], &|_, _, _| true).ok()? {
            for file in self
                .files
                .walk(&module.dir, &|_| false)
                .ok()?
                .iter()
                .filter(|file| is_terraform_file(file))
            {
                digests += &self.files.digest(file).ok()??.hex();
            }
        }
        Some(CopiedModule {
            revision,
            digest: Digest::of(digests),
        })
    }
}

#[derive(Clone, Copy)]
struct Reading<'a> {
    files: &'a dyn Files,
    published: Option<&'a Published<'a>>,
    depth: usize,
}

impl Reading<'_> {
    /// The same reading, one module deeper. None once the limit on nesting is reached.
    fn deeper(self) -> Option<Self> {
        (self.depth < MAX_NESTING).then_some(Self {
            depth: self.depth + 1,
            ..self
        })
    }
}

impl NestedModule {
    pub fn differs_from(&self, other: &Self) -> bool {
        let has_other_copy = self
            .copy
            .as_ref()
            .zip(other.copy.as_ref())
            .is_some_and(|(own, theirs)| own.digest != theirs.digest);
        has_other_copy || self.call.label() != other.call.label()
    }
}

/// A module's interface: its inputs, outputs, resource addresses, `moved` and `removed` blocks, and
/// provider requirements. The local modules that it calls are folded in, under their `module.NAME`
/// prefixes.
#[derive(Default)]
pub struct Surface {
    pub inputs: BTreeMap<String, Input>,
    /// The inputs that the folder's own var files set, which count where the folder runs as a root.
    pub preset: BTreeSet<String>,
    pub outputs: BTreeMap<String, OutputValue>,
    /// A digest of what each `resource` block says, by its address.
    pub bodies: BTreeMap<String, Digest>,
    /// Resources and module calls by address.
    pub resources: BTreeMap<String, Instances>,
    pub modules: BTreeMap<String, NestedModule>,
    /// The module's `provider` blocks, such as `aws` and `aws.east`.
    pub providers: BTreeSet<String>,
    /// The provider configurations that callers must pass.
    pub aliases: BTreeSet<String>,
    pub moved: BTreeSet<(String, String)>,
    /// The addresses that `removed` blocks take out of the state without destroying them.
    pub removed: BTreeSet<String>,
    /// The addresses in `removed` blocks that lack `destroy = false`, which Terraform destroys.
    pub destroyed: BTreeSet<String>,
    /// The constraint on Terraform itself and on each provider.
    pub requirements: BTreeMap<String, String>,
}

fn is_true(block: &Block, name: &str) -> Option<bool> {
    block
        .attribute(name)
        .map(|value| value.canonical() == "true")
}

fn address(block: &Block, name: &str) -> Option<String> {
    block.attribute(name).map(|value| {
        value
            .text()
            .unwrap_or(value.source())
            .split_whitespace()
            .collect()
    })
}

impl Surface {
    /// Whether the `old` version declares an input that this version does not.
    pub fn drops_an_input_of(&self, old: &Self) -> bool {
        old.inputs
            .keys()
            .any(|name| !self.inputs.contains_key(name))
    }

    pub fn read(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        Self::read_nested(
            Reading {
                files,
                published: None,
                depth: 0,
            },
            dir,
        )
    }

    /// Reads the interface of a version that has copies of the modules that it calls.
    pub fn read_with_copies(
        files: &dyn Files,
        published: &Published<'_>,
        dir: &RelPath,
    ) -> Result<Self> {
        Self::read_nested(
            Reading {
                files,
                published: Some(published),
                depth: 0,
            },
            dir,
        )
    }

    fn read_nested(reading: Reading<'_>, dir: &RelPath) -> Result<Self> {
        let module = Module::read(reading.files, dir)?;
        let mut surface = Self::default();
        for block in &module.merged("variable") {
            let conditions = block
                .blocks("validation")
                .filter_map(|validation| validation.attribute("condition"))
                .map(Expr::canonical)
                .collect();
            let kind = block.attribute("type").map_or(Type::Any, Type::parse);
            let default = block.attribute("default").map(Expr::canonical);
            surface.inputs.insert(
                block.label().to_owned(),
                Input {
                    kind,
                    default,
                    nullable: is_true(block, "nullable") != Some(false),
                    conditions,
                    is_deprecated: block.attribute("deprecated").is_some(),
                    is_sensitive: is_true(block, "sensitive") == Some(true),
                },
            );
        }
        for block in &module.merged("output") {
            let shape = block
                .attribute("value")
                .and_then(|value| surface.shape(value));
            surface.outputs.insert(
                block.label().to_owned(),
                OutputValue {
                    shape,
                    sensitive: is_true(block, "sensitive") == Some(true),
                },
            );
        }
        for (_, terraform) in module.blocks("terraform") {
            let providers = terraform
                .blocks("required_providers")
                .flat_map(|block| &block.attributes)
                .map(|(name, entry)| {
                    (
                        format!("provider {name}"),
                        entry.get("version").unwrap_or(entry).text(),
                    )
                });
            let all = providers.chain(
                terraform
                    .text("required_version")
                    .map(|text| ("Terraform".to_owned(), Some(text))),
            );
            surface.requirements.extend(
                all.map(|(name, constraint)| (name, constraint.unwrap_or(">= 0").to_owned())),
            );
        }
        for (_, terraform) in module.blocks("terraform") {
            let entries = terraform
                .blocks("required_providers")
                .flat_map(|block| &block.attributes);
            let aliases = entries
                .filter_map(|(_, entry)| entry.get("configuration_aliases"))
                .flat_map(Expr::items);
            surface
                .aliases
                .extend(aliases.map(|alias| alias.text().unwrap_or(alias.source()).to_owned()));
        }
        for file in reading.files.walk(dir, &|_| false)?.iter().filter(|file| {
            file.name().contains(".auto.tfvars") || file.name().starts_with("terraform.tfvars")
        }) {
            let values = crate::syntax::hcl::read(reading.files, file).ok().flatten();
            surface.preset.extend(
                values
                    .iter()
                    .flat_map(|body| &body.attributes)
                    .map(|(name, _)| name.clone()),
            );
        }
        surface.add_resources(reading, &module, "");
        Ok(surface)
    }

    fn add_resources(&mut self, reading: Reading<'_>, module: &Module, prefix: &str) {
        let full = |address: String| format!("{prefix}{address}");
        self.moved.extend(
            module
                .blocks("moved")
                .filter(|(file, _)| !is_rollback_file(file.name()))
                .filter_map(|(_, block)| {
                    Some((full(address(block, "from")?), full(address(block, "to")?)))
                }),
        );
        for (_, block) in module.blocks("removed") {
            let is_kept = block
                .blocks("lifecycle")
                .any(|lifecycle| is_true(lifecycle, "destroy") == Some(false));
            let addresses = if is_kept {
                &mut self.removed
            } else {
                &mut self.destroyed
            };
            addresses.extend(address(block, "from").map(full));
        }
        for block in &module.merged("resource") {
            let address = full(block.labels.join("."));
            self.bodies
                .insert(address.clone(), Digest::of(block.canonical()));
            self.resources.insert(address, Instances::of(block));
        }
        for (_, provider) in module
            .blocks("provider")
            .filter(|(file, _)| !is_generated(file.name()))
        {
            let alias = provider
                .text("alias")
                .map(|alias| format!(".{alias}"))
                .unwrap_or_default();
            self.providers
                .insert(full(format!("{}{alias}", provider.label())));
        }
        for block in &module.merged("module") {
            self.resources.insert(
                full(format!("module.{}", block.label())),
                Instances::of(block),
            );
        }
        self.add_calls(reading, module, prefix);
    }

    /// Adds the calls of a module. A local module's resources count as part of its caller, whether
    /// or not the version has a copy of that module.
    fn add_calls(&mut self, reading: Reading<'_>, module: &Module, prefix: &str) {
        let Reading {
            files, published, ..
        } = reading;
        let as_run = module.calls();
        let as_written = published
            .and_then(|published| Module::read_leniently(published.files, &module.dir).ok());
        for call in as_written.map_or_else(|| as_run.clone(), |module| module.calls()) {
            let address = format!("{prefix}module.{}", call.name);
            let runs = as_run
                .iter()
                .find(|run| run.name == call.name)
                .and_then(ModuleCall::folder);
            let inner = runs.zip(reading.deeper());
            if call.folder().is_none() {
                let surface = inner
                    .filter(|(dir, _)| files.is_dir(dir))
                    .and_then(|(dir, deeper)| Self::read_nested(deeper, dir).ok());
                let copy = published
                    .zip(runs)
                    .and_then(|(published, dir)| published.copy_at(files, dir));
                self.modules.insert(
                    address,
                    NestedModule {
                        call,
                        copy,
                        surface,
                    },
                );
            } else if let Some((dir, deeper)) = inner
                && let Ok(inner) = Module::read_leniently(files, dir)
            {
                self.add_resources(deeper, &inner, &format!("{address}."));
            }
        }
    }

    fn shape(&self, value: &Expr) -> Option<String> {
        let source = value.source().trim();
        let shape = match &value.form {
            Form::Text(_) | Form::Template(_) => "string",
            Form::List(_) => "list",
            Form::Object(_) => "map",
            Form::Word(word) if word == "true" || word == "false" => "bool",
            Form::Word(word) => word.parse::<f64>().ok().map(|_| "number")?,
            Form::Call(function, _) => match function.as_str() {
                "join" | "format" | "tostring" | "jsonencode" | "lower" | "upper" | "replace" => {
                    "string"
                }
                "concat" | "flatten" | "tolist" | "keys" | "values" | "compact" | "split"
                | "sort" | "distinct" => "list",
                "merge" | "tomap" | "zipmap" => "map",
                "toset" => "set",
                "length" | "tonumber" => "number",
                _ => return None,
            },
            Form::Loop(_) if source.starts_with('[') => "list",
            _ if source.starts_with('{') && source.ends_with('}') => "map",
            _ if source.contains(' ') => return None,
            _ if source.contains("[*]") || source.contains(".*.") => "list",
            Form::Path(..)
                if !source.starts_with("var.")
                    && !source.starts_with("module.")
                    && (source.ends_with(".id") || source.ends_with(".arn")) =>
            {
                "string"
            }
            _ => self
                .inputs
                .get(source.strip_prefix("var.")?)?
                .kind
                .shape()?,
        };
        Some(shape.to_owned())
    }
}

/// A variable's `type`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Any,
    Primitive(String),
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(BTreeMap<String, Attribute>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attribute {
    kind: Type,
    /// The default of an optional attribute. None for a required attribute.
    default: Option<String>,
}

impl Type {
    pub fn parse(expr: &Expr) -> Self {
        let named = |name: &str, argument: Option<&Expr>| {
            let element = || Box::new(argument.map_or(Self::Any, Self::parse));
            match (name, argument) {
                ("string" | "number" | "bool", _) => Self::Primitive(name.to_owned()),
                ("list", _) => Self::List(element()),
                ("set", _) => Self::Set(element()),
                ("map", _) => Self::Map(element()),
                ("tuple", Some(items)) => {
                    Self::Tuple(items.items().iter().map(Self::parse).collect())
                }
                ("object", Some(fields)) => Self::Object(
                    fields
                        .entries()
                        .iter()
                        .map(|(name, field)| (name.clone(), Attribute::parse(field)))
                        .collect(),
                ),
                _ => Self::Any,
            }
        };
        match &expr.form {
            // JSON, and Terraform before 0.12, write a type as a string.
            Form::Text(text) => crate::syntax::hcl::expression(text)
                .filter(|inner| inner.text().is_none())
                .map_or(Self::Any, |inner| Self::parse(&inner)),
            Form::Word(name) => named(name, None),
            Form::Call(name, arguments) => named(name, arguments.first()),
            _ => Self::Any,
        }
    }

    /// Whether every value of `old` is still accepted, and still means the same.
    pub fn accepts(&self, old: &Self) -> bool {
        match (self, old) {
            (Self::Any, _) => true,
            (Self::Primitive(new), Self::Primitive(old)) => new == old || new == "string",
            (Self::List(new), Self::List(old) | Self::Set(old))
            | (Self::Set(new), Self::Set(old))
            | (Self::Map(new), Self::Map(old)) => new.accepts(old),
            (Self::List(new), Self::Tuple(old)) => old.iter().all(|old| new.accepts(old)),
            (Self::Map(new), Self::Object(old)) => old.values().all(|old| new.accepts(&old.kind)),
            (Self::Tuple(new), Self::Tuple(old)) => {
                new.len() == old.len() && new.iter().zip(old).all(|(new, old)| new.accepts(old))
            }
            (Self::Object(new), Self::Object(old)) => {
                let keeps = |(name, old): (&String, &Attribute)| {
                    new.get(name).is_some_and(|new| {
                        new.kind.accepts(&old.kind)
                            && (old.default.is_none() || new.default == old.default)
                    })
                };
                old.iter().all(keeps)
                    && new
                        .iter()
                        .all(|(name, new)| new.default.is_some() || old.contains_key(name))
            }
            _ => false,
        }
    }

    /// The broad kind of value, for comparing outputs.
    pub fn shape(&self) -> Option<&str> {
        match self {
            Self::Any => None,
            Self::Primitive(name) => Some(name),
            Self::List(_) | Self::Tuple(_) => Some("list"),
            Self::Set(_) => Some("set"),
            Self::Map(_) | Self::Object(_) => Some("map"),
        }
    }
}

impl Attribute {
    fn parse(expr: &Expr) -> Self {
        match &expr.form {
            Form::Call(name, arguments) if name == "optional" => Self {
                kind: arguments.first().map_or(Type::Any, Type::parse),
                default: Some(
                    arguments
                        .get(1)
                        .map_or_else(|| "null".to_owned(), Expr::canonical),
                ),
            },
            _ => Self {
                kind: Type::parse(expr),
                default: None,
            },
        }
    }
}
