//! The settings that a project's stacks call for, and their text.

use std::collections::BTreeSet;

use serde::Serialize;

use super::stages::{self, ORDERED, UNORDERED};
use super::{placement, var_files};
use crate::model::settings::{RootSettings, StageNames, StageSettings};
use crate::model::{RelPath, Result, Stage};
use crate::ops::init::stages::StageEvidence;
use crate::project::{Project, Snapshot};
use crate::stacks::{Declarations, Inputs, Instance, Stacks};
use crate::syntax::yaml::edit::spell;

/// The settings that `init` writes to `vend.yaml`.
pub struct Proposal {
    pub stages: Vec<StageSettings>,
    pub layout: Vec<String>,
    pub roots: Vec<RootSettings>,
}

impl Proposal {
    pub fn of(snapshot: &Snapshot<'_>) -> Result<Self> {
        let known = stages::known();
        let instances = &snapshot.stacks.instances;
        let named = |instance: &Instance| known.recognise(instance.stage.as_ref()?.as_str());
        let mut names: BTreeSet<Stage> = instances.iter().filter_map(named).cloned().collect();
        // Where no stack names a stage, `vars.stage` means something else, such as a region.
        let any_names_one = !names.is_empty();
        let is_open = |instance: &&Instance| !any_names_one || instance.stage.is_none();
        let in_files: Vec<&Instance> = instances
            .iter()
            .filter(|instance| !snapshot.stacks.roots.contains(instance.stack_path()))
            .filter(is_open)
            .collect();

        let of_roots = stages::find(&snapshot.stacks.roots);
        let of_files = stages::find(
            &in_files
                .iter()
                .map(|instance| without_ending(instance.stack_path()))
                .collect(),
        );
        let of_var_files = var_files::find(snapshot, &of_roots)?;
        let mut layout = [of_roots.layout.clone(), of_files.layout].concat();
        if !any_names_one && in_files.iter().any(|instance| instance.stage.is_some()) {
            layout.extend(of_files.whole_names);
        }
        layout.dedup();
        names.extend(of_roots.stages.clone());
        names.extend(
            of_var_files
                .stages
                .stages
                .into_iter()
                .filter(|stage| known.0.contains(stage)),
        );

        // Only its name is left to tell the stage of an Atmos stack whose file does not.
        let mut by_name = stages::StageEvidence::default();
        if of_files.stages.is_empty() {
            by_name = stages::find(
                &in_files
                    .iter()
                    .map(|instance| RelPath::new(&instance.id.stack))
                    .collect(),
            );
        }
        names.extend(of_files.stages);
        names.extend(by_name.stages);

        let place = |stage: &Stage| ORDERED.iter().position(|name| *name == stage.as_str());
        let mut stages: Vec<StageSettings> = names
            .iter()
            .map(|name| StageSettings {
                ordered: place(name).is_some(),
                stacks: by_name.globs.remove(name).into_iter().flatten().collect(),
                ..name.as_str().into()
            })
            .collect();
        stages.sort_by_key(|stage| place(&stage.name).unwrap_or(ORDERED.len()));
        Self {
            stages,
            layout,
            roots: of_var_files.roots,
        }
        .corrected(snapshot, &of_roots)
    }

    /// Tries the settings out. It lists the roots that they misplace, and drops the stages that hold no stack.
    fn corrected(mut self, snapshot: &Snapshot<'_>, of_roots: &StageEvidence) -> Result<Self> {
        let resolve = |proposal: &Self| {
            Stacks::resolve(
                proposal.inputs(snapshot.inputs()),
                &snapshot.stacks.families,
            )
        };
        let mut stacks = resolve(&self)?;
        let mut corrections = placement::corrections(&stacks, of_roots);
        if !corrections.is_empty() {
            for stage in &mut self.stages {
                stage
                    .stacks
                    .extend(corrections.remove(&stage.name).into_iter().flatten());
            }
            stacks = resolve(&self)?;
        }
        let in_use: BTreeSet<&Stage> = stacks.placements().filter_map(|(_, stage)| stage).collect();
        // The stacks of a root that cannot be read are not known, and its stage must stay.
        if stacks.open_doubts().next().is_none() {
            self.stages.retain(|stage| in_use.contains(&stage.name));
        }
        if self.stages.iter().all(|stage| !stage.ordered) {
            self.stages.splice(..0, StageSettings::defaults());
        }
        Ok(self)
    }

    /// What resolving the stacks depends on, once these are the only settings.
    pub fn inputs<'a>(&'a self, today: Inputs<'a>) -> Inputs<'a> {
        Inputs {
            stages: &self.stages,
            ignore: &[],
            roots: &self.roots,
            declared: Declarations {
                layout: &self.layout,
                ..Declarations::default()
            },
            ..today
        }
    }

    pub fn text(&self, project: &Project<'_>) -> String {
        let mut lines = vec!["# Settings for vend. Every key is optional.".to_owned()];
        if let (Some(file), Some(top)) = (&project.atmos.file, &project.env.git_top)
            && !file.parent().is_root()
            && (file.is_within(top) || !file.is_outside())
        {
            lines.push(format!(
                "\n# Where Atmos's configuration is.\natmos: {}",
                spell(file.as_str())
            ));
        }
        lines.push(
            "\n# The stages that a version goes through, first to last. Any other stage can be \
             pinned freely.\nstages:"
                .to_owned(),
        );
        lines.extend(self.stages.iter().map(stage_text));
        if !self.layout.is_empty() {
            lines.push(
                "\n# The paths that name a stage. Lockstep holds within each {pipeline}.\nlayout:"
                    .to_owned(),
            );
            lines.extend(
                self.layout
                    .iter()
                    .map(|pattern| format!("  - {}", quoted(pattern))),
            );
        }
        if !self.roots.is_empty() {
            lines.push("\n# The var files of roots that serve several stages.\nroots:".to_owned());
            lines.extend(self.roots.iter().map(|root| {
                let all = |texts: &[String]| {
                    texts
                        .iter()
                        .map(|text| quoted(text))
                        .collect::<Vec<_>>()
                        .join(", ")
                };
                format!(
                    "  - stacks: [{}]\n    var_files: [{}]",
                    all(&root.stacks),
                    all(&root.var_files)
                )
            }));
        }
        lines.push(
            "\n# Each stage takes every version in order. `previous-stage` lets it \
             skip.\nlockstep: every-version\n"
                .to_owned(),
        );
        lines.join("\n")
    }
}

/// The stages that stacks declare and that the settings do not list, apart from plainly unimportant
/// ones such as `sandbox`. These are often production accounts.
pub fn accounts<'s>(stacks: &'s Stacks, stages: &[StageSettings]) -> BTreeSet<&'s Stage> {
    stacks
        .stages()
        .filter(|stage| {
            !UNORDERED.contains(&stage.as_str())
                && stages.iter().all(|listed| listed.name != **stage)
        })
        .collect()
}

pub fn stage_text(stage: &StageSettings) -> String {
    let name = spell(stage.name.as_str());
    if stage.ordered && stage.stacks.is_empty() {
        return format!("  - {name}");
    }
    let mut lines = vec![format!("  - name: {name}")];
    if !stage.stacks.is_empty() {
        let globs: Vec<String> = stage.stacks.iter().map(|glob| quoted(glob)).collect();
        lines.push(format!("    stacks: [{}]", globs.join(", ")));
    }
    if !stage.ordered {
        lines.push(
            "    ordered: false # vend cannot tell this stage's place. Move it into the order, \
             and remove this line."
                .to_owned(),
        );
    }
    lines.join("\n")
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn without_ending(file: &RelPath) -> RelPath {
    file.parent()
        .join(file.name().split('.').next().unwrap_or_default())
}

/// The entries that `init` suggests adding to an existing `vend.yaml`, to place the stacks that are
/// in none of its stages.
#[derive(Default, Serialize)]
pub struct Offer {
    pub stacks: BTreeSet<String>,
    pub stages: Vec<Stage>,
    pub layout: Vec<String>,
    /// The listed stages that no stack is in any more, as after a rename.
    #[serde(skip)]
    pub unused: Vec<Stage>,
    /// The entries as lines of YAML.
    #[serde(skip)]
    pub lines: Vec<String>,
}

impl Offer {
    /// Works out those entries. A stack that the settings already place or ignore is never offered
    /// another stage.
    pub fn of(snapshot: &Snapshot<'_>) -> Result<Self> {
        let settings = &snapshot.project.settings;
        let listed = StageNames::of(&settings.stages);
        let Proposal {
            stages: mut new_stages,
            layout: mut new_layout,
            ..
        } = Proposal::of(snapshot)?;
        new_stages.retain(|stage| listed.recognise(stage.name.as_str()).is_none());
        new_layout.retain(|pattern| !settings.layout.contains(pattern));

        let with_stages = [settings.stages.as_slice(), &new_stages].concat();
        let placed = |patterns: &[String]| {
            let layout = [settings.layout.as_slice(), patterns].concat();
            let inputs = Inputs {
                stages: &with_stages,
                declared: Declarations {
                    layout: &layout,
                    ..settings.declarations()
                },
                ..snapshot.inputs()
            };
            newly_placed(snapshot, inputs)
        };
        let mut offer = Self::default();
        let mut gains = BTreeSet::new();
        if !new_stages.is_empty() {
            gains = placed(&[])?;
        }
        for pattern in new_layout {
            let known = gains.len();
            gains.extend(placed(std::slice::from_ref(&pattern))?);
            if gains.len() > known {
                offer.layout.push(pattern);
            }
        }
        new_stages.retain(|new| gains.iter().any(|(stage, _)| *stage == new.name));

        if !new_stages.is_empty() {
            offer.lines.push("stages:".to_owned());
            offer.lines.extend(new_stages.iter().map(stage_text));
        }
        if !offer.layout.is_empty() {
            offer.lines.push("layout:".to_owned());
            let patterns = offer.layout.iter();
            offer
                .lines
                .extend(patterns.map(|pattern| format!("  - {}", quoted(pattern))));
        }
        let in_use: BTreeSet<&Stage> = snapshot.stacks.stages().collect();
        offer.unused = listed.0;
        offer.unused.retain(|stage| {
            !in_use.contains(stage) && gains.iter().all(|(gained, _)| gained != stage)
        });
        offer.stages = new_stages.into_iter().map(|stage| stage.name).collect();
        offer.stacks = gains.into_iter().map(|(_, stack)| stack).collect();
        Ok(offer)
    }
}

/// The stacks that are in no listed stage today, and that would be in one with `inputs`.
fn newly_placed(snapshot: &Snapshot<'_>, inputs: Inputs<'_>) -> Result<BTreeSet<(Stage, String)>> {
    let settings = &snapshot.project.settings;
    let mut placed = BTreeSet::new();
    for instance in Stacks::resolve(inputs, &snapshot.stacks.families)?.instances {
        let today = snapshot.stacks.get(&instance.id);
        let stage_today = today.and_then(|today| settings.stage(today.stage.as_ref()?));
        if let Some(stage) = instance.stage
            && stage_today.is_none()
            && inputs.stages.iter().any(|listed| listed.name == stage)
        {
            placed.insert((stage, instance.id.stack.to_string()));
        }
    }
    Ok(placed)
}
