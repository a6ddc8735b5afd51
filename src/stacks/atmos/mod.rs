//! Atmos stacks, resolved as Atmos does for a run, without running anything.

pub mod anchor;
mod backend;
mod config;
pub mod discover;
mod early;
mod evaluate;
mod imports;
mod include;
mod inherit;
mod naming;
mod needs;
mod scope;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use config::Config;
use imports::{EXTENSIONS, Loader};
use scope::Scope;

use super::edit::query_value;
use super::stages::Membership;
use super::{Inputs, Unit};
use crate::model::instance::{Code, Pin, PinForm, TERRAFORM};
use crate::model::secret::Secret;
use crate::model::{
    Diagnostic, Instance, InstanceId, RelPath, Result, Source, Stage, Version, family,
};
use crate::syntax::glob::{self, Glob, any_match};
use crate::syntax::yaml::Node;

pub struct Resolver<'a> {
    inputs: Inputs<'a>,
    membership: &'a Membership,
    loader: Loader<'a>,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(inputs: Inputs<'a>, membership: &'a Membership) -> Self {
        Self {
            inputs,
            membership,
            loader: Loader::new(inputs),
        }
    }

    /// The top-level manifests or, with no configuration, every file that might be one.
    pub fn stack_files(&self) -> Result<Vec<RelPath>> {
        let config = self.inputs.atmos;
        let Some(dir) = &config.stacks_dir else {
            return Ok(Vec::new());
        };
        let with_extensions = |pattern: &String| match RelPath::new(pattern) {
            pattern if pattern.name().contains('.') => vec![dir.join(pattern.as_str())],
            pattern => EXTENSIONS
                .iter()
                .map(|extension| dir.join(&format!("{pattern}{extension}")))
                .collect(),
        };
        let patterns: Vec<RelPath> = config.included.iter().flat_map(with_extensions).collect();
        let excluded = config
            .excluded
            .iter()
            .map(|pattern| Glob::new(dir.join(pattern).as_str()))
            .collect::<Result<Vec<_>>>()?;
        let included = Glob::all(patterns.iter().map(RelPath::as_str))
            .map_err(|error| error.or_at(config.file.as_ref().map(Into::into)))?;
        let mut found: BTreeSet<RelPath> = self
            .inputs
            .files
            .walk(dir, &|dir| !dir.name().starts_with(".terra"))?
            .into_iter()
            .collect();
        found.retain(|path| any_match(&included, path.as_str()));
        for outside in patterns.iter().filter(|pattern| !pattern.is_within(dir)) {
            found.extend(glob::expand(self.inputs.files, outside)?);
        }
        found.retain(|path| {
            !any_match(&excluded, path.as_str())
                && EXTENSIONS
                    .iter()
                    .any(|extension| path.name().ends_with(extension))
        });
        Ok(found.into_iter().collect())
    }

    pub fn unit(&self, home: &RelPath) -> Unit {
        let mut unit = Unit {
            home: home.clone(),
            tentative: self.inputs.atmos.is_guess(),
            ..Unit::default()
        };
        let outcomes = self.visit(home, &mut unit.reads, |scope| {
            self.instance(scope, home, &mut unit.problems)
        });
        for outcome in outcomes {
            match outcome {
                Ok(instance) => unit.instances.push(instance),
                Err(error) => {
                    unit.broken = true;
                    unit.problems
                        .extend(error.or_at(Some(home.into())).diagnostics);
                }
            }
        }
        unit
    }

    /// Calls `each` for every instance of a manifest that is not abstract.
    fn visit<T>(
        &self,
        home: &RelPath,
        reads: &mut BTreeSet<RelPath>,
        mut each: impl FnMut(Scope<'_>) -> Result<T>,
    ) -> Vec<Result<T>> {
        let root = match self.loader.load(home, reads) {
            Ok(root) => root,
            Err(error) => return vec![Err(error)],
        };
        let mut outcomes = Vec::new();
        let components = root.at(&["components"]);
        for section in components
            .into_iter()
            .chain(components.into_iter().flat_map(Node::children))
        {
            if section.as_map().is_none() && !section.is_null() {
                outcomes.push(scope::not_a_map(section, "`components` and each type in it").fail());
            }
        }
        for (kind, siblings) in components.into_iter().flat_map(Node::entries) {
            for (name, own) in siblings
                .entries()
                .filter(|(_, own)| own.str_at(&["metadata", "type"]) != Some("abstract"))
            {
                outcomes.push(
                    Scope::new(self.inputs, home, &root, kind, name, own).and_then(&mut each),
                );
            }
        }
        outcomes
    }

    fn instance(
        &self,
        mut scope: Scope<'_>,
        home: &RelPath,
        problems: &mut Vec<Diagnostic>,
    ) -> Result<Instance> {
        let stack = naming::stack_name(&scope)?;
        scope.stack = Some(stack.clone());
        let is_terraform = &**scope.kind == TERRAFORM;
        if is_terraform {
            scope.workspace = Some(naming::workspace(&scope, &stack)?);
        }
        let stack_name: Arc<str> = stack.known().unwrap_or(scope.manifest_id()).into();
        let id = InstanceId {
            stack: stack_name,
            kind: scope.kind.clone(),
            name: scope.name.clone(),
        };
        if stack.known().is_none() {
            let message = format!(
                "the stack's name cannot be worked out from `{}`",
                stack.text
            );
            problems.push(
                Diagnostic::error(message)
                    .at(home)
                    .hint("give the variables that name the stack literal values"),
            );
        }
        if let Some(ignored) = scope.get(&["settings", "workspace_key_prefix"]) {
            let warning = Diagnostic::warning(
                "Atmos never reads `settings.workspace_key_prefix`, so it does not protect the \
                 state",
            );
            problems.push(
                warning.or_at(ignored.location()).hint(
                    "`metadata.name` or the backend's own prefix does; `vend adopt` writes it",
                ),
            );
        }

        let mut instance = self.pinned(&scope, id, home, problems);
        instance.stage = self.stage(&scope, &instance.id, home, problems);
        instance.workspace = scope
            .workspace
            .as_ref()
            .and_then(|workspace| workspace.known())
            .map(str::to_owned);
        if is_terraform {
            instance.state = Some(backend::state(&scope)?.0);
        }
        Ok(instance)
    }

    /// The instance's code and the pin that picks it.
    fn pinned(
        &self,
        scope: &Scope<'_>,
        id: InstanceId,
        home: &RelPath,
        problems: &mut Vec<Diagnostic>,
    ) -> Instance {
        let folder = scope.text(&scope.folder());
        let base = self.inputs.atmos.component_base(scope.kind);
        let dir = base.join(&folder.text);
        let from_source = source_pin(scope).filter(|_| family::by_name(&dir).is_none());
        let (form, node) = match &from_source {
            Some((form, node, _)) => (form.clone(), Some(node.clone())),
            None => (
                PinForm::MetadataComponent,
                scope.get(&["metadata", "component"]),
            ),
        };
        let value = node
            .as_ref()
            .map(|node| scope.text(node))
            .unwrap_or(folder.clone());
        let mut site = node.as_ref().and_then(Node::site);
        if let Some(site) = site
            .as_mut()
            .filter(|_| node.as_ref().and_then(Node::as_str) != Some(&value.text))
        {
            site.span = None;
        }
        let mut component = None;
        let mut version = None;
        let code = match (
            from_source,
            [&value, &folder]
                .into_iter()
                .find(|text| text.known().is_none()),
        ) {
            (_, Some(unknown)) => {
                let message = format!("cannot work out what {id} runs from `{}`", unknown.text);
                let place = site
                    .as_ref()
                    .map_or_else(|| home.into(), |site| site.location());
                problems.push(
                    Diagnostic::error(message)
                        .at(place)
                        .hint("write the folder or version as literal text"),
                );
                Code::Unknown {
                    expression: unknown.text.clone(),
                }
            }
            (Some((form, _, uri)), None) => {
                let span =
                    query_value(&value.text, "ref").filter(|_| form != PinForm::SourceVersion);
                version = Some(Version::new(
                    span.map_or(&value.text, |span| &value.text[span]),
                ));
                component = Some(folder.text.as_str().into());
                Code::Remote {
                    address: uri,
                    folder: Some(folder.text.clone()),
                }
            }
            (None, None) => Code::Folder {
                base,
                dir,
                family: None,
            },
        };
        Instance {
            id,
            stage: None,
            code,
            component,
            version,
            pins: vec![Pin {
                home: home.clone(),
                form,
                site,
            }],
            workspace: None,
            state: None,
        }
    }

    fn stage(
        &self,
        scope: &Scope<'_>,
        id: &InstanceId,
        home: &RelPath,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<Stage> {
        if let Some(stage) = self.membership.assigned(&id.stack, home) {
            return Some(stage);
        }
        if let Some(node) = scope.get(&["vars", "stage"]) {
            let text = scope.text(&node);
            if text.known().is_none() {
                let problem = node.error(format!("cannot work out the stage from `{}`", text.text));
                problems.push(problem.hint(
                    "write it as literal text, or list the stack under its stage in vend.yaml",
                ));
                return None;
            }
            if !text.text.trim().is_empty() {
                return Some(self.membership.declared(text.text.trim()));
            }
        }
        let environment = scope
            .get(&["vars", "environment"])
            .map(|node| scope.text(&node).text);
        self.membership.mentioned(
            environment
                .as_deref()
                .into_iter()
                .chain(scope.manifest_id().split('/')),
        )
    }
}

/// The pin of an instance that Atmos fetches just in time, and its source without the version.
fn source_pin(scope: &Scope<'_>) -> Option<(PinForm, Node, String)> {
    let source = scope.get(&["source"])?;
    let node = if source.as_map().is_some() {
        source.at(&["uri"])?
    } else {
        &source
    };
    let uri = scope.text(node).text;
    let address = Source::parse(uri.split('?').next()?)
        .map(|source| source.to_string())
        .unwrap_or_default();
    let version = source.at(&["version"]);
    let has_ref = query_value(&uri, "ref").is_some()
        && !(version.is_some() && node.as_str()?.contains(".version"));
    if has_ref {
        let form = PinForm::SourceRef {
            uri: Secret::new(node.as_str()?),
            in_map: source.as_map().is_some(),
        };
        return Some((form, node.clone(), address));
    }
    Some((PinForm::SourceVersion, version?.clone(), address))
}
