//! Turns an Atmos instance's merged configuration into an [`Instance`], with its code, its stage
//! and its state address.

use std::sync::Arc;

use super::pin::{AtmosPin, SourcePin};
use super::scope::Scope;
use super::value_pin::ValuePin;
use super::{Atmos, backend, generate, naming};
use crate::model::{
    Cause, ComponentId, Diagnostic, InstanceId, Location, PipelineName, RelPath, Result, Site,
    Stage, Version, family,
};
use crate::stacks::Backend;
use crate::stacks::instance::{Code, Instance, Pin};
use crate::stacks::stages::{Membership, StageClues};
use crate::syntax::yaml::Node;

/// Reads the instances of one stack file, and notes what cannot be worked out.
pub struct InstanceReader<'a> {
    pub stack_path: &'a RelPath,
    pub membership: &'a Membership<'a>,
    pub problems: &'a mut Vec<Diagnostic>,
}

impl InstanceReader<'_> {
    pub fn read(&mut self, mut scope: Scope<'_>) -> Result<Instance> {
        let stack = naming::stack_name(&scope)?;
        scope.stack = Some(stack.clone());
        if scope.is_terraform() {
            scope.workspace = Some(naming::workspace(&scope, &stack)?);
        }
        if stack.known().is_none() {
            let message = format!(
                "the stack's name cannot be worked out from `{}`",
                stack.text
            );
            self.problems.push(
                Diagnostic::error(message)
                    .at(self.stack_path)
                    .hint("give the variables that name the stack literal values"),
            );
        }
        if let Some(ignored) = scope.get(&["settings", "workspace_key_prefix"])
            && !has_own_prefix(&scope)
        {
            let message = "Atmos never reads `settings.workspace_key_prefix`, so it does not \
                           protect the state";
            self.problems
                .push(Diagnostic::warning(message).or_at(ignored.location()).hint(
                    "`metadata.name` or the backend's own prefix does protect it; `vend adopt` \
                     writes that prefix",
                ));
        }

        let mut instance = self.pinned(&scope, scope.id(&stack));
        instance.stage = self.stage(&scope, &instance.id);
        instance.pipeline = self
            .membership
            .pipeline(self.stack_path, declared_pipeline(&scope)?);
        instance.workspace = scope
            .workspace
            .as_ref()
            .and_then(|workspace| workspace.known())
            .map(str::to_owned);
        if scope.is_terraform() {
            let generated = generate::state(&scope);
            instance.backend = if generated.is_some() {
                Backend::OfStack
            } else if scope.inputs.atmos.terraform.writes_backend && scope.backend_type().is_some()
            {
                Backend::Written
            } else {
                Backend::OfFolder {
                    local: backend::local_state(&scope),
                }
            };
            instance.state = Some(generated.unwrap_or(backend::state(&scope)?.0));
        }
        Ok(instance)
    }

    /// Builds the instance with its code and the pin that selects that code.
    fn pinned(&mut self, scope: &Scope<'_>, id: InstanceId) -> Instance {
        let folder = scope.text(&scope.folder());
        let base = scope.inputs.atmos.component_base(scope.kind);
        let dir = base.join(&folder.text);
        // A version folder picks the code, whatever `source` says.
        let source_pin = match SourcePin::find(scope) {
            Some(pin) if family::by_name(&dir).is_none() => Some(pin),
            _ => None,
        };
        let (form, node) = match &source_pin {
            Some(pin) => (pin.form.clone(), Some(pin.node.clone())),
            None => (
                AtmosPin::MetadataComponent,
                scope.get(&["metadata", "component"]),
            ),
        };
        let value = node
            .as_ref()
            .map_or_else(|| folder.clone(), |node| scope.text(node));
        let site = node.as_ref().and_then(|node| site_of(node, &value.text));

        let mut component = None;
        let mut version = None;
        let code = if let Some(unknown) = [&value, &folder]
            .into_iter()
            .find(|text| text.known().is_none())
        {
            let place = site
                .as_ref()
                .map_or_else(|| Location::from(self.stack_path), Site::location);
            self.problems.push(
                Diagnostic::error(format!(
                    "cannot work out what {id} runs from `{}`",
                    unknown.text
                ))
                .at(place)
                .hint("write the folder or version as literal text"),
            );
            Code::Unknown {
                expression: unknown.text.clone(),
            }
        } else if let Some(pin) = source_pin {
            if pin.is_number() {
                self.problems.push(unquoted_version(&pin.node, &value.text));
            }
            version = Some(pin.version(&value.text));
            component = Some(ComponentId::new(&folder.text));
            Code::Remote {
                address: pin.address,
                folder: Some(folder.text),
            }
        } else {
            Code::Folder {
                base,
                dir,
                family: None,
            }
        };
        let form = form.shared();
        let mut pin = Pin {
            stack_path: self.stack_path.clone(),
            site,
            form: form.clone(),
        };
        if pin.site.as_ref().is_some_and(|site| site.span.is_none())
            && let Some((node, version)) =
                node.zip(version.clone().or_else(|| version_of_folder(&code)))
            && let Some(found) = ValuePin::find(scope, &node, &form, &value.text, version.as_str())
        {
            pin.site = Some(found.site.clone());
            pin.form = Arc::new(found);
        }
        Instance {
            enabled: is_enabled(scope),
            runs_from_copy: scope.has_workdir(),
            component,
            version,
            ..Instance::new(&Atmos, id, self.stack_path, code, vec![pin])
        }
    }

    fn stage(&mut self, scope: &Scope<'_>, id: &InstanceId) -> Option<Stage> {
        let declared = scope
            .get(&["vars", "stage"])
            .map(|node| (scope.text(&node), node));
        if let Some((text, node)) = &declared
            && text.known().is_none()
            && !self.membership.is_listed(&id.stack, self.stack_path)
        {
            let problem = node.error(format!("cannot work out the stage from `{}`", text.text));
            self.problems.push(
                problem.hint(
                    "write it as literal text, or list the stack under its stage in vend.yaml",
                ),
            );
            return None;
        }
        let declared = declared
            .as_ref()
            .and_then(|(text, _)| text.known())
            .map(str::trim)
            .filter(|name| !name.is_empty());
        let environment = match declared {
            Some(_) => None,
            None => scope
                .get(&["vars", "environment"])
                .map(|node| scope.text(&node).text),
        };
        let clues = StageClues {
            stack: &id.stack,
            stack_path: self.stack_path,
            declared,
            environment: environment.as_deref(),
            top: scope.inputs.atmos.stacks_dir.as_ref()?,
            path: scope.manifest_id(),
        };
        self.membership.stage(&clues).unwrap_or_else(|problem| {
            self.problems.push(problem);
            None
        })
    }
}

fn version_of_folder(code: &Code) -> Option<Version> {
    let Code::Folder { dir, .. } = code else {
        return None;
    };
    Some(family::by_name(dir)?.1)
}

/// Reads the stack's pipeline from the value that the `pipeline` setting names, such as
/// `vars.tenant`.
fn declared_pipeline(scope: &Scope<'_>) -> Result<Option<PipelineName>> {
    let Some(key) = scope.inputs.declared.pipeline else {
        return Ok(None);
    };
    let Some(node) = scope.get(&key.split('.').collect::<Vec<_>>()) else {
        return Ok(None);
    };
    match scope.text(&node).known() {
        Some(name) => Ok((!name.is_empty()).then(|| PipelineName::new(name))),
        None => node
            .error(format!("cannot work out the pipeline from `{key}`"))
            .hint("write it as literal text")
            .fail(),
    }
}

fn has_own_prefix(scope: &Scope<'_>) -> bool {
    let keys: [&[&str]; 4] = [
        &["metadata", "name"],
        &["backend", "s3", "workspace_key_prefix"],
        &["backend", "gcs", "prefix"],
        &["backend", "azurerm", "key"],
    ];
    keys.iter().any(|path| scope.get(path).is_some())
}

fn unquoted_version(node: &Node, version: &str) -> Diagnostic {
    Diagnostic::warning(format!(
        "Atmos ignores the number {version} as a version, and runs the source's default branch"
    ))
    .or_at(node.location())
    .hint(format!("put it in quotes: `version: \"{version}\"`"))
    .caused_by(Cause::IgnoredVersion)
}

/// Whether the instance runs anything. Atmos skips an instance with `metadata.enabled: false`, and
/// will not apply a locked one. By convention, an instance with `vars.enabled: false` creates
/// nothing.
fn is_enabled(scope: &Scope<'_>) -> bool {
    let is = |path: &[&str], value: &str| {
        scope.get(path).is_some_and(|flag| {
            scope
                .text(&flag)
                .known()
                .is_some_and(|text| text.eq_ignore_ascii_case(value))
        })
    };
    !(is(&["metadata", "enabled"], "false")
        || is(&["vars", "enabled"], "false")
        || is(&["metadata", "locked"], "true"))
}

/// Returns the place where a value is written. The place can be edited only if the written text
/// equals the evaluated value, which is not so for a template.
fn site_of(node: &Node, evaluated: &str) -> Option<Site> {
    let mut site = node.site()?;
    if node.as_str() != Some(evaluated) {
        site.span = None;
    }
    Some(site)
}
