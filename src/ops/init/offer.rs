//! What a repository has gained since its `vend.yaml` was written.

use std::collections::BTreeSet;

use serde::Serialize;

use super::proposal::{Proposal, quoted, stage_text};
use crate::model::stage::StageNames;
use crate::model::{Result, Stage};
use crate::project::Snapshot;
use crate::stacks::{Declarations, Inputs, Stacks};

/// What would give a stage to stacks that have none of `vend.yaml`'s.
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
    /// A stack that the settings place, or ignore, is never offered another place.
    pub fn of(snapshot: &Snapshot<'_>) -> Result<Self> {
        let settings = &snapshot.project.settings;
        let listed = StageNames::of(&settings.stages);
        let Proposal {
            stages: mut new_stages,
            layout: mut new_layout,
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

/// The stacks that are in a listed stage with `inputs`, and in none today.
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
