//! Pins that the settings declare: a version in a script, a values file or any other text.

use std::ops::Range;
use std::sync::Arc;

use super::declarations::{Pattern, version_pattern};
use super::edits::{PinEditor, Syntax};
use super::instance::{Pin, PinForm, RemoteModule};
use super::plan::{PlanRequest, PlanSetup};
use super::stages::{Membership, StageClues};
use super::unit::{FoundUnits, UnitReader};
use super::{Code, DoubtScope, Inputs, Instance, Obstacle, ObstacleKind, Repin, Tool, Unit};
use crate::model::address::identity;
use crate::model::settings::{DeclaredPin, SETTINGS_FILE};
use crate::model::{
    ComponentId, Diagnostic, InstanceId, InstanceKind, RelPath, Result, Site, Version,
};
use crate::syntax::hcl::evaluate::{NoNames, evaluate};
use crate::syntax::hcl::{self, Block, Expr};
use crate::syntax::yaml::Node;

/// The [`Tool`] for pins that are declared in the settings. vend knows their files, but not what
/// runs them.
pub struct DeclaredPins;

impl Tool for DeclaredPins {
    fn name(&self) -> &'static str {
        "declared"
    }

    fn reader<'a>(&self, inputs: Inputs<'a>) -> Result<Box<dyn UnitReader + 'a>> {
        let membership = Membership::new(inputs)?;
        let each = inputs
            .declared
            .pins
            .iter()
            .map(|pin| Ok((pin, Pattern::new(&pin.file, membership.names())?)));
        Ok(Box::new(PinFiles {
            pins: each.collect::<Result<_>>()?,
            inputs,
            membership,
        }))
    }

    fn applies_instances_alone(&self) -> bool {
        true
    }

    fn can_plan(&self, _: &Instance) -> bool {
        false
    }

    fn plan_setup(&self, _: &PlanRequest<'_>) -> Result<PlanSetup> {
        Diagnostic::error("a declared pin has no plan")
            .hint("give its stage a gate instead")
            .fail()
    }
}

struct PinFiles<'a> {
    inputs: Inputs<'a>,
    membership: Membership<'a>,
    pins: Vec<(&'a DeclaredPin, Pattern)>,
}

fn names(pattern: &Pattern, file: &RelPath) -> bool {
    pattern
        .read(file.as_str())
        .is_some_and(|named| named.is_whole)
}

impl Instance {
    /// Whether the instance comes from an entry of `pins` in the settings.
    pub fn is_declared_pin(&self) -> bool {
        self.is_run_by(&DeclaredPins)
    }
}

impl UnitReader for PinFiles<'_> {
    fn find(&self) -> Result<FoundUnits> {
        let mut found = FoundUnits::default();
        for (pin, pattern) in &self.pins {
            let path = RelPath::new(&pin.file);
            let fixed = path
                .ancestors()
                .take_while(|dir| !dir.as_str().contains(['{', '*']))
                .last()
                .unwrap_or_default();
            let depth = if pin.file.contains("**") {
                usize::MAX
            } else {
                path.segments().count()
            };
            let mut files = self.inputs.files.walk(&fixed, &|dir| {
                dir.segments().count() < depth && !dir.name().starts_with(".terra")
            })?;
            files.retain(|file| names(pattern, file));
            if files.is_empty() {
                let problem = Diagnostic::warning(format!(
                    "no file matches `{}`, so no pin of {} was seen",
                    pin.file, pin.component
                ));
                found.unseen.push(Unit::unseen(
                    &path,
                    DoubtScope::Unlikely,
                    problem
                        .at(&RelPath::new(SETTINGS_FILE))
                        .hint("correct `pins`"),
                ));
            }
            found.stack_paths.extend(files);
        }
        found.stack_paths.sort();
        found.stack_paths.dedup();
        Ok(found)
    }

    fn stack_path_of(&self, file: &RelPath) -> Option<RelPath> {
        self.pins
            .iter()
            .any(|(_, pattern)| names(pattern, file))
            .then(|| file.clone())
    }

    fn read(&self, stack_path: &RelPath) -> Option<Unit> {
        self.stack_path_of(stack_path)
            .filter(|file| self.inputs.files.is_file(file))?;
        let mut unit = Unit {
            stack_path: stack_path.clone(),
            reads: [stack_path.clone()].into(),
            ..Unit::default()
        };
        for (pin, pattern) in self
            .pins
            .iter()
            .filter(|(_, pattern)| names(pattern, stack_path))
        {
            // A past commit is also read with its own entries, which give way to today's.
            let is_past = self.inputs.todays_stages.is_some();
            if is_past
                && unit
                    .instances
                    .iter()
                    .any(|known| *known.id.name == pin.component)
            {
                continue;
            }
            match self.instance(pin, pattern, stack_path) {
                Ok(instance) => unit.instances.extend(instance),
                Err(error) => {
                    unit.doubt = Some(DoubtScope::Anything);
                    unit.problems.extend(error.or_at(Some(stack_path.into())));
                }
            }
        }
        Some(unit)
    }
}

impl PinFiles<'_> {
    /// Reads a declared pin from a file. Returns `None` if the file has no such pin and does not
    /// belong to a known stage.
    fn instance(
        &self,
        pin: &DeclaredPin,
        pattern: &Pattern,
        file: &RelPath,
    ) -> Result<Option<Instance>> {
        let Some(named) = pattern.read(file.as_str()) else {
            return Ok(None);
        };
        let top = RelPath::root();
        let stage = self.membership.stage(&StageClues {
            declared: named.stage,
            ..StageClues::of_path(file.as_str(), file, &top)
        })?;
        let text = self.inputs.files.text(file)?.unwrap_or_default();
        let written = match (&pin.key, &pin.pattern) {
            (Some(key), _) => Vec::from_iter(under_key(file, &text, key)?),
            (None, pattern) => matches_of(file, &text, pattern.as_deref().unwrap_or_default())?,
        };
        if written.is_empty()
            && !stage
                .as_ref()
                .is_some_and(|stage| self.membership.names().0.contains(stage))
        {
            return Ok(None);
        }
        let obstacle = obstacle(pin, file, &written);
        let version = match (written.first(), &obstacle) {
            (Some(first), None) => Some(Version::new(&first.version)),
            _ => None,
        };
        let form = |syntax| {
            Arc::new(TextPin {
                syntax,
                obstacle: obstacle.clone(),
                module: pin.source.as_deref().map(RemoteModule::published_at),
            })
        };
        let mut pins: Vec<Pin> = written
            .into_iter()
            .map(|written| Pin {
                stack_path: file.clone(),
                site: Some(written.site),
                form: form(written.syntax),
            })
            .collect();
        if pins.is_empty() {
            pins.push(Pin {
                stack_path: file.clone(),
                site: None,
                form: form(Syntax::Verbatim),
            });
        }
        let id = InstanceId {
            stack: file.as_str().into(),
            kind: InstanceKind::new("declared"),
            name: pin.component.as_str().into(),
        };
        let code = Code::Remote {
            address: pin.source.as_deref().map(identity).unwrap_or_default(),
            folder: Some(pin.component.clone()),
        };
        Ok(Some(Instance {
            stage,
            pipeline: self.membership.pipeline(file, named.pipeline),
            component: Some(ComponentId::new(&pin.component)),
            version,
            ..Instance::new(&DeclaredPins, id, file, code, pins)
        }))
    }
}

/// A version in a file.
struct WrittenVersion {
    version: String,
    site: Site,
    syntax: Syntax,
}

fn obstacle(pin: &DeclaredPin, file: &RelPath, written: &[WrittenVersion]) -> Option<Obstacle> {
    let component = &pin.component;
    let (kind, problem) = match written {
        [] => (
            ObstacleKind::NoVersion,
            Diagnostic::error(format!("the pin of {component} was not found"))
                .at(file)
                .hint("write it there as literal text, or correct `pins` in vend.yaml"),
        ),
        [first, ..] if first.site.span.is_none() || Version::checked(&first.version).is_err() => (
            ObstacleKind::Computed,
            Diagnostic::error(format!("the pin of {component} is not a literal version"))
                .at(first.site.location())
                .hint(
                    "write it there as literal text, and have `match` in vend.yaml take only the \
                     version",
                ),
        ),
        [first, others @ ..] => {
            let other = others.iter().find(|other| other.version != first.version)?;
            (
                ObstacleKind::MixedVersions,
                Diagnostic::error(format!("{file} pins {component} at several versions"))
                    .at(other.site.location())
                    .hint("give them one version, or narrow `match` in vend.yaml"),
            )
        }
    };
    Some(Obstacle {
        kind,
        diagnostic: problem,
        written: None,
    })
}

/// Finds each match of `pattern` outside comment lines, and strips the quotes from it.
fn matches_of(file: &RelPath, text: &str, pattern: &str) -> Result<Vec<WrittenVersion>> {
    let mut found = Vec::new();
    for group in version_pattern(pattern)?
        .captures_iter(text)
        .filter_map(|found| found.get(1))
    {
        let before = &text[..group.start()];
        let line = before.rsplit('\n').next().unwrap_or_default().trim_start();
        if line.starts_with('#')
            || line.starts_with("//")
            || line.contains(" # ")
            || line.contains(" // ")
        {
            continue;
        }
        let version = group.as_str().trim_matches(['"', '\'']);
        let start = group.start() + group.as_str().find(version).unwrap_or(0);
        let span: Range<usize> = start..start + version.len();
        let site = Site {
            file: file.clone(),
            line: before.matches('\n').count() as u32 + 1,
            span: Some(span),
        };
        found.push(WrittenVersion {
            version: version.to_owned(),
            site,
            syntax: Syntax::Verbatim,
        });
    }
    Ok(found)
}

fn under_key(file: &RelPath, text: &str, key: &str) -> Result<Option<WrittenVersion>> {
    let steps: Vec<&str> = key.split('.').collect();
    if [".hcl", ".tf", ".tofu", ".tfvars"]
        .iter()
        .any(|ending| file.name().ends_with(ending))
    {
        let body = hcl::parse(file, text)?;
        return Ok(in_block(&body, &steps).map(|expr| {
            let value = evaluate(expr, &NoNames).to_text();
            let site = value.site().cloned().unwrap_or(Site {
                file: file.clone(),
                line: expr.line,
                span: None,
            });
            WrittenVersion {
                version: value.to_string(),
                site,
                syntax: Syntax::Verbatim,
            }
        }));
    }
    let lines = text
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    if lines.skip(1).any(|line| line.starts_with("---")) {
        return Diagnostic::error("this file has several documents, and `key` reads one")
            .at(file)
            .hint("declare the pin with `match` instead")
            .fail();
    }
    let root = Node::parse(file, text)?;
    let node = steps.iter().try_fold(&root, |node, step| node.child(step));
    let syntax = if file.name().ends_with(".json") {
        Syntax::JsonString
    } else {
        Syntax::YamlScalar
    };
    Ok(node.and_then(|node| {
        Some(WrittenVersion {
            version: node.as_str()?.to_owned(),
            site: node.site()?,
            syntax,
        })
    }))
}

/// Looks up a path in an HCL block. A nested block is addressed by its type and then its labels, as
/// in `module.vpc.version`.
fn in_block<'b>(block: &'b Block, steps: &[&'b str]) -> Option<&'b Expr> {
    let (first, rest) = steps.split_first()?;
    if let Some(attribute) = block.attribute(first) {
        return rest.iter().try_fold(attribute, |expr, key| expr.get(key));
    }
    block.blocks(first).find_map(|inner| {
        let (labels, rest) = rest.split_at_checked(inner.labels.len())?;
        if inner.labels == labels {
            in_block(inner, rest)
        } else {
            None
        }
    })
}

/// A version that is replaced where it stands.
struct TextPin {
    syntax: Syntax,
    obstacle: Option<Obstacle>,
    module: Option<RemoteModule>,
}

impl PinForm for TextPin {
    fn edit(&self, pin: &Pin, repin: &Repin<'_>, editor: &mut PinEditor<'_>) -> Result<()> {
        if let Some(Site {
            file,
            span: Some(span),
            ..
        }) = &pin.site
        {
            editor.edits.replace(
                file,
                span.clone(),
                repin.instance.spell(&repin.version).to_string(),
                self.syntax,
            );
        }
        Ok(())
    }

    fn obstacle(&self) -> Option<&Obstacle> {
        self.obstacle.as_ref()
    }

    fn remote_module(&self) -> Option<&RemoteModule> {
        self.module.as_ref()
    }
}
