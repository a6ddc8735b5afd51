//! The names under which a pipeline may post the status of an apply.

use crate::history::applies::LandedMove;
use crate::model::settings::RolloutSettings;
use crate::model::{PipelineName, RelPath, Result};
use crate::project::Project;
use crate::syntax::yaml::Node;

const OWN_STATUS: &str = "apply/{stack}";
/// The usual names of an apply's commit status, from the most specific to the least.
const USUAL_STATUSES: [&str; 6] = [
    "atmos/apply/{stack}/{instance}",
    "atmos/deploy/{stack}/{instance}",
    "atlantis/apply: {stack}/default",
    "apply ({stack})",
    "apply ({stage})",
    "apply",
];

#[derive(Clone)]
pub struct StatusName {
    pub text: String,
    /// Whether the name identifies the stack, and so proves that the run included that stack.
    pub has_stack: bool,
}

/// A project in `atlantis.yaml`. Atlantis names the project's status after its name, or else after
/// its folder and workspace.
struct AtlantisProject {
    dir: RelPath,
    workspace: String,
    name: Option<String>,
}

pub struct StatusNames<'a> {
    settings: &'a RolloutSettings,
    /// The project's root, seen from the top of the repository.
    prefix: RelPath,
    atlantis: Vec<AtlantisProject>,
}

/// Returns the status names that the settings give for the apply of a move, most specific first.
pub fn configured(settings: &RolloutSettings, landed: &LandedMove) -> Vec<StatusName> {
    let patterns = match settings.status.as_deref() {
        None => std::iter::once(OWN_STATUS).chain(USUAL_STATUSES).collect(),
        Some(chosen) if chosen.contains("{stack}") => vec![chosen, OWN_STATUS],
        Some(chosen) => vec![OWN_STATUS, chosen],
    };
    let filled = |pattern: &str| StatusName {
        has_stack: pattern.contains("{stack}"),
        text: pattern
            .replace("{stage}", landed.stage.as_str())
            .replace(
                "{pipeline}",
                landed.pipeline.as_ref().map_or("", PipelineName::as_str),
            )
            .replace("{component}", landed.component.as_str())
            .replace("{instance}", &landed.id.name)
            .replace("{stack}", &landed.id.stack),
    };
    patterns.into_iter().map(filled).collect()
}

impl<'a> StatusNames<'a> {
    pub fn new(project: &Project<'_>, settings: &'a RolloutSettings) -> Result<Self> {
        let file = project
            .env
            .git_top
            .clone()
            .unwrap_or_default()
            .join("atlantis.yaml");
        let config = project
            .files()
            .text(&file)?
            .map(|text| Node::parse(&file, &text))
            .transpose()?;
        let projects = config
            .as_ref()
            .and_then(|config| config.get("projects"))
            .map_or(&[][..], Node::items);
        let read = |project: &Node| {
            Some(AtlantisProject {
                dir: RelPath::new(project.str_at(&["dir"])?),
                workspace: project
                    .str_at(&["workspace"])
                    .unwrap_or("default")
                    .to_owned(),
                name: project.str_at(&["name"]).map(str::to_owned),
            })
        };
        Ok(Self {
            settings,
            prefix: project.env.prefix(),
            atlantis: projects.iter().filter_map(read).collect(),
        })
    }

    /// Returns every status name that could report the apply of a move, most specific first.
    pub fn of(&self, landed: &LandedMove) -> Vec<StatusName> {
        let own = self.atlantis_project(&landed.id.stack).map(
            |AtlantisProject {
                 dir,
                 workspace,
                 name,
             }| StatusName {
                text: format!(
                    "atlantis/apply: {}",
                    name.clone().unwrap_or(format!("{dir}/{workspace}"))
                ),
                has_stack: true,
            },
        );
        own.into_iter()
            .chain(configured(self.settings, landed))
            .collect()
    }

    /// Finds the Atlantis project of a stack, if exactly one project in the stack's folder fits.
    /// For a stack such as `app:prod`, the project's workspace must be `prod`, or its name must end
    /// in `prod`.
    fn atlantis_project(&self, stack: &str) -> Option<&AtlantisProject> {
        let (dir, run) = stack
            .split_once(':')
            .map_or((stack, None), |(dir, run)| (dir, Some(run)));
        let dir = self.prefix.join(dir);
        let is_for_run = |project: &AtlantisProject, run: &str| {
            let start = project
                .name
                .as_ref()
                .and_then(|name| name.strip_suffix(run));
            project.workspace == run
                || start.is_some_and(|start| !start.ends_with(char::is_alphanumeric))
        };
        let mut fitting = self
            .atlantis
            .iter()
            .filter(|project| project.dir == dir && run.is_none_or(|run| is_for_run(project, run)));
        fitting.next().filter(|_| fitting.next().is_none())
    }
}
