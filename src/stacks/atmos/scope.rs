//! One instance's merged configuration, looked up key by key, with late templates and tags
//! evaluated on demand.

use std::cell::RefCell;
use std::sync::Arc;

use super::config::list_strategy;
use super::inherit::{Ancestry, InheritedBases};
use super::outline::AskedVariables;
use super::tracks;
use crate::model::backend::Certainty;
use crate::model::{Diagnostic, InstanceId, InstanceKind, RelPath, Result};
use crate::stacks::Inputs;
use crate::syntax::template::{self, MissingKey, Template, TemplateError};
use crate::syntax::yaml::edit::inline;
use crate::syntax::yaml::{Layers, ListStrategy, Node};

pub const TERRAFORM: &str = "terraform";
/// The types whose instances inherit `metadata.component`.
const BUILT_IN: [&str; 6] = [
    "terraform",
    "helmfile",
    "packer",
    "ansible",
    "kubernetes",
    "helm",
];

/// The keys that templates can read, besides those that only Atmos can fill in.
const READABLE: [&str; 19] = [
    "vars",
    "settings",
    "env",
    "metadata",
    "locals",
    "source",
    "providers",
    "dependencies",
    "backend",
    "backend_type",
    "component",
    "atmos_component",
    "component_type",
    "stack",
    "atmos_stack",
    "atmos_stack_file",
    "atmos_manifest",
    "workspace",
    "overrides",
];

const ONLY_IN_ATMOS: [&str; 6] = [
    "version",
    "component_info",
    "deps",
    "imports",
    "inheritance",
    "atmos_cli_config",
];

/// A value as text, with how certain it is. If the value could not be evaluated, the text is the
/// expression as written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueText {
    pub text: String,
    pub certainty: Certainty,
}

impl ValueText {
    pub fn exact(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            certainty: Certainty::Known,
        }
    }

    pub fn opaque(text: String) -> Self {
        let follows = [".component", ".metadata", ".source", "!version", ".version"]
            .iter()
            .any(|word| text.contains(word));
        Self {
            text,
            certainty: if follows {
                Certainty::FollowsFolder
            } else {
                Certainty::Opaque
            },
        }
    }

    pub fn known(&self) -> Option<&str> {
        (self.certainty == Certainty::Known).then_some(&self.text)
    }

    pub fn map(self, change: impl FnOnce(String) -> String) -> Self {
        Self {
            text: change(self.text),
            ..self
        }
    }

    fn node(&self) -> Node {
        let node = Node::from(self.text.as_str());
        node.computed(
            node.value().clone(),
            self.known().is_none().then_some("!unevaluated"),
        )
    }
}

pub fn manifest_id(path: &str) -> &str {
    path.strip_suffix(".yaml")
        .or_else(|| path.strip_suffix(".yml"))
        .unwrap_or(path)
}

pub fn not_a_map(node: &Node, what: &str) -> Diagnostic {
    match node.tag() {
        Some(tag) => node
            .error(format!(
                "{what} comes from `{tag}`, which vend cannot evaluate"
            ))
            .hint("write it in YAML, or include a local YAML file"),
        None => node
            .error(format!("{what} must be a map"))
            .hint("write `key: value` lines, indented below it"),
    }
}

/// A view of one instance within its merged stack.
///
/// Atmos merges every section of every instance up front. A scope merges only the key that is asked
/// for, and evaluates its templates on demand, which is why vend can read large projects quickly.
pub struct Scope<'a> {
    pub inputs: Inputs<'a>,
    pub root: &'a Node,
    pub kind: &'a Arc<str>,
    pub name: &'a Arc<str>,
    pub own: &'a Node,
    /// The stack's name. This field and `workspace` are filled in once they are known, because
    /// templates may read them.
    pub stack: Option<ValueText>,
    pub workspace: Option<ValueText>,
    /// Whether to also collect the settings that make up the state address. Only adoption and its
    /// checks need those.
    pub is_probing: bool,
    pub lineage: InheritedBases<'a>,
    stack_path: &'a RelPath,
    lists: ListStrategy,
    asked: &'a RefCell<AskedVariables>,
}

impl<'a> Scope<'a> {
    pub fn new(
        inputs: Inputs<'a>,
        stack_path: &'a RelPath,
        root: &'a Node,
        kind: &'a Arc<str>,
        name: &'a Arc<str>,
        own: &'a Node,
        asked: &'a RefCell<AskedVariables>,
    ) -> Result<Self> {
        for (part, what) in [
            (Some(own), "an instance"),
            (own.get("metadata"), "`metadata`"),
        ] {
            if let Some(part) = part.filter(|part| part.as_map().is_none() && !part.is_null()) {
                return not_a_map(part, what).fail();
            }
        }
        let siblings = root.at(&["components", kind]).unwrap_or(own);
        let ancestry = Ancestry {
            siblings,
            files: inputs.files,
            component_base: &|| inputs.atmos.component_base(kind),
        };
        let mut scope = Self {
            inputs,
            root,
            kind,
            name,
            own,
            stack: None,
            workspace: None,
            is_probing: false,
            stack_path,
            lineage: ancestry.of(name, own)?,
            lists: inputs.atmos.lists,
            asked,
        };
        if let Some(strategy) = scope.get(&["settings", "list_merge_strategy"])
            && strategy.tag().is_none()
        {
            scope.lists = list_strategy(&strategy)?;
        }
        Ok(scope)
    }

    /// Returns the scope that the instance would have if `own` replaced its own settings.
    pub fn with_own<'o>(&self, own: &'o Node) -> Result<Scope<'o>>
    where
        'a: 'o,
    {
        Scope::new(
            self.inputs,
            self.stack_path,
            self.root,
            self.kind,
            self.name,
            own,
            self.asked,
        )
    }

    pub fn is_terraform(&self) -> bool {
        **self.kind == *TERRAFORM
    }

    pub fn tracked(&self, name: &str) -> Option<tracks::TrackerEntry> {
        tracks::TrackerEntry::find(self.inputs, self.root, name.trim())
    }

    pub fn has_workdir(&self) -> bool {
        self.get(&["provision", "workdir", "enabled"])
            .is_some_and(|flag| flag.as_bool() == Some(true))
    }

    /// Builds the instance's id. A stack whose name cannot be evaluated is named after its file.
    pub fn id(&self, stack: &ValueText) -> InstanceId {
        InstanceId {
            stack: stack.known().unwrap_or(self.manifest_id()).into(),
            kind: InstanceKind::new(self.kind),
            name: self.name.clone(),
        }
    }

    pub fn manifest_id(&self) -> &'a str {
        manifest_id(
            self.inputs
                .atmos
                .stacks_dir
                .as_ref()
                .and_then(|dir| self.stack_path.below(dir))
                .unwrap_or(self.stack_path.as_str()),
        )
    }

    /// The merged value at `path`, which starts with a section.
    pub fn get(&self, path: &[&str]) -> Option<Node> {
        let (section, rest) = path.split_first()?;
        if *section == "vars" {
            self.asked.borrow_mut().add(rest.first().copied());
        }
        let config = self.inputs.atmos;
        let top = Some(self.root);
        let of_type = self.root.get(self.kind);
        let overrides = self.own.get("overrides");
        let (top, of_type, inherits, overrides) = match *section {
            "metadata" => (
                top,
                None,
                config.inherit_metadata && BUILT_IN.contains(&&**self.kind),
                None,
            ),
            "backend" => (None, of_type, true, None),
            "source" => (None, of_type, config.inherit_source, None),
            "locals" => (None, None, true, None),
            _ => (top, of_type, true, overrides),
        };
        let bases = if inherits {
            self.lineage.bases.as_slice()
        } else {
            &[]
        };
        let bases = bases.iter().map(|(_, base)| *base);
        let holders = top
            .into_iter()
            .chain(of_type)
            .chain(bases)
            .chain([self.own])
            .chain(overrides);
        let beneath = config.env.as_ref().filter(|_| *section == "env");
        Layers::new(
            beneath
                .into_iter()
                .chain(holders.filter_map(|holder| holder.get(section))),
            self.lists,
        )
        .get(rest)
        .filter(|node| !node.is_null() && node.tag() != Some("!unset"))
    }

    /// Returns the name from which Atmos makes the default state key. An inherited
    /// `metadata.component` does not count for this.
    pub fn declared(&self) -> Node {
        let own = self
            .own
            .at(&["metadata", "component"])
            .filter(|pin| pin.as_str() != Some(""));
        own.cloned()
            .unwrap_or_else(|| self.lineage.legacy_root.unwrap_or(self.name).into())
    }

    pub fn folder(&self) -> Node {
        self.get(&["metadata", "component"])
            .filter(|pin| pin.as_str() != Some(""))
            .unwrap_or_else(|| self.declared())
    }

    /// Finds the instance's `backend_type`. As in Atmos, only the last base is consulted, even if
    /// that base sets no type.
    pub fn backend_type(&self) -> Option<&'a Node> {
        let holders = [
            Some(self.own),
            self.lineage.bases.last().map(|(_, base)| *base),
            self.root.get(self.kind),
        ];
        holders.into_iter().flatten().find_map(|holder| {
            holder
                .at(&["backend_type"])
                .filter(|kind| kind.as_str() != Some(""))
        })
    }

    /// Evaluates a value, including the templates and YAML functions that Atmos evaluates after the
    /// merge.
    pub fn text(&self, node: &Node) -> ValueText {
        let Some(written) = node.as_str() else {
            return ValueText::opaque(inline(node));
        };
        if node.tag() == Some("!literal") {
            return ValueText::exact(written);
        }
        if written.contains(template::NO_VALUE) {
            return ValueText::opaque(written.to_owned());
        }
        let rendered = self.render_late(ValueText::exact(written));
        let from_environment = |arguments: &str| {
            let (name, default) = arguments
                .trim()
                .split_once(' ')
                .map_or((arguments.trim(), None), |(name, default)| {
                    (name, Some(default.trim().trim_matches('"')))
                });
            self.inputs
                .env
                .variables
                .get(name)
                .or(default)
                .map(ValueText::exact)
        };
        match (node.tag(), rendered.known()) {
            (None, _) => rendered,
            (Some("!template"), Some(text)) => ValueText::exact(text.trim_matches('"')),
            (Some("!version"), Some(name)) if self.tracked(name).is_some() => self
                .tracked(name)
                .map_or(rendered.clone(), |entry| self.text(&entry.locked)),
            (Some("!env"), Some(arguments)) if from_environment(arguments).is_some() => {
                from_environment(arguments).unwrap_or(rendered)
            }
            (Some(tag), _) => ValueText::opaque(
                format!("{tag} {}", rendered.text)
                    .trim_start_matches("!unevaluated ")
                    .to_owned(),
            ),
        }
    }

    pub fn render_late(&self, mut value: ValueText) -> ValueText {
        let settings = &self.inputs.atmos.templates;
        for _ in 0..settings.evaluations {
            let source = match &settings.delimiters {
                _ if !settings.enabled || value.known().is_none() => break,
                Some((left, right)) if value.text.contains(left) => {
                    template::with_default_delimiters(&value.text, left, right)
                }
                None if template::has_actions(&value.text) => value.text.clone(),
                _ => break,
            };
            // Without Sprig a function is gomplate's, which has many of the same names.
            let lacks_functions = !settings.has_sprig
                && Template::parse(&source).is_ok_and(|template| template.uses_sprig());
            value = match self.render(&source, MissingKey::Ignore) {
                Ok(rendered) if !lacks_functions => rendered,
                _ => ValueText::opaque(value.text),
            };
        }
        value
    }

    /// Renders a template for this instance. Only the sections that the template reads are merged.
    pub fn render(&self, source: &str, missing: MissingKey) -> Result<ValueText, TemplateError> {
        let template = Template::parse(source)?;
        let mut data = Node::empty_map();
        let mut unknowns = Vec::new();
        for chain in template.fields() {
            let everything = READABLE.map(|key| vec![key]);
            for path in if chain.is_empty() {
                &everything[..]
            } else {
                std::slice::from_ref(&chain)
            } {
                match self.readable(path) {
                    Some(value) if value.any(&|node| node.tag().is_some()) => {
                        unknowns.push(inline(&value));
                    }
                    Some(value) => data = data.with(path, value),
                    None if ONLY_IN_ATMOS.contains(&path[0]) => unknowns.push(path.join(".")),
                    None if path.len() > 1 && data.get(path[0]).is_none() => {
                        data = data.with(&path[..1], Node::empty_map());
                    }
                    None => {}
                }
            }
        }
        if !unknowns.is_empty() {
            return Ok(ValueText::opaque(format!(
                "{source} with {}",
                unknowns.join(", ")
            )));
        }
        let text = template.render(&data, missing)?;
        // Atmos may know a value that vend does not.
        Ok(if text.contains(template::NO_VALUE) {
            ValueText::opaque(source.to_owned())
        } else {
            ValueText::exact(text)
        })
    }

    fn readable(&self, path: &[&str]) -> Option<Node> {
        match path {
            ["version", name] => Some(self.tracked(name)?.locked.as_str()?.into()),
            ["component"] => Some(self.declared()),
            ["atmos_component"] => Some((&**self.name).into()),
            ["component_type"] => Some((&**self.kind).into()),
            ["stack" | "atmos_stack"] => self.stack.as_ref().map(ValueText::node),
            ["atmos_stack_file" | "atmos_manifest"] => Some(self.manifest_id().into()),
            ["workspace"] => self.workspace.as_ref().map(ValueText::node),
            ["backend_type"] => self.backend_type().cloned(),
            ["backend", rest @ ..] => {
                self.get(&[&["backend", self.backend_type()?.as_str()?], rest].concat())
            }
            ["env", name] => self
                .get(path)
                .or_else(|| self.inputs.env.variables.get(name).map(Node::from)),
            _ => self.get(path),
        }
    }
}
