//! `status`: where every component stands, and what to run next.

use rayon::prelude::*;

use crate::model::{ComponentId, Diagnostic, Result, Stage};
use crate::policy::standing::Standing;
use crate::project::{Component, Project};
use crate::stacks::Instance;

/// All that `status` shows.
pub struct Status {
    /// The columns: the ordered stages, then the others.
    pub stages: Vec<Stage>,
    pub components: Vec<Standing>,
    pub instances: Vec<Instance>,
    pub problems: Vec<Diagnostic>,
}

/// A broken manifest, lock or history is reported, and the rest still shows.
pub fn run(project: &Project<'_>, name: Option<&str>) -> Result<Status> {
    let snapshot = project.snapshot_despite_damage()?;
    let only = name.map(|name| snapshot.find_component(name)).transpose()?;
    let shown: Vec<&ComponentId> = match &only {
        Some(only) => vec![only],
        None => snapshot.component_ids().collect(),
    };
    let shown = shown
        .into_iter()
        .map(|id| snapshot.component_as_seen(id))
        .collect::<Result<Vec<Component<'_>>>>()?;
    let components = shown.par_iter().map(Component::standing).collect();

    let mut instances = snapshot.stacks.instances;
    if let Some(only) = &only {
        instances.retain(|instance| instance.is_of(only));
    }
    Ok(Status {
        stages: project.pipeline.arrange(
            instances
                .iter()
                .filter_map(|instance| instance.stage.as_ref()),
        ),
        components,
        instances,
        problems: [snapshot.damage, snapshot.stacks.problems].concat(),
    })
}
