//! The code that stacks run without a pin. An edit to such code reaches every stage in one commit, so only the
//! order of the applies can keep it in lockstep.

use std::collections::BTreeSet;

use super::{Inputs, RootStack, Stacks};
use crate::interface::load_tree;
use crate::model::settings::StageNames;
use crate::model::{ComponentId, InstanceId, InstanceKind, PipelineName, RelPath, Result, Stage};
use crate::stacks::terraform::is_given_file;

/// The `type` of an instance in a receipt for unpinned code.
pub const KIND: &str = "code";

/// The instance name of a root that serves several stages.
const ROOT: &str = "root";

/// One stack's use of a folder that has no version.
///
/// The folder is a shared local module, an Atmos component that was never adopted, the local source of a
/// Terragrunt unit, or a root that serves several stages.
#[derive(Clone)]
pub struct UnpinnedCode {
    pub id: InstanceId,
    pub component: ComponentId,
    pub stage: Stage,
    pub pipeline: Option<PipelineName>,
    pub dir: RelPath,
    /// Set for a root: the var files that all its stacks get.
    pub common_var_files: Option<BTreeSet<RelPath>>,
}

impl UnpinnedCode {
    /// Whether a file holds one stage's own values, such as `env/prod.tfvars` or `config/prod.yaml` in a root.
    /// A change to such a file waits for no other stage.
    pub fn is_own_value(&self, file: &RelPath, stages: &StageNames) -> bool {
        let Some(common) = &self.common_var_files else {
            return false;
        };
        let below = file.seen_from(&self.dir);
        let is_data = [".yaml", ".yml", ".json", ".hcl"]
            .iter()
            .any(|ending| file.name().ends_with(ending))
            && !file.name().contains(".tf.");
        let names_a_stage = below.segments().any(|name| {
            stages
                .recognise(name.split('.').next().unwrap_or(name))
                .is_some()
        });
        let is_loaded_by_itself = below.as_str().trim_end_matches(".json") == "terraform.tfvars";
        !common.contains(file)
            && ((is_given_file(file) && !is_loaded_by_itself) || (is_data && names_a_stage))
    }
}

/// Every use of unpinned code by a stack that is in a stage.
pub fn all(inputs: Inputs<'_>, stacks: &Stacks) -> Result<Vec<UnpinnedCode>> {
    let mut found = Vec::new();
    for instance in stacks
        .instances
        .iter()
        .filter(|instance| instance.enabled && instance.version.is_none())
    {
        if let (Some(dir), Some(component), Some(stage)) =
            (instance.dir(), &instance.component, &instance.stage)
        {
            found.push(UnpinnedCode {
                id: InstanceId {
                    kind: InstanceKind::new(KIND),
                    ..instance.id.clone()
                },
                component: component.clone(),
                stage: stage.clone(),
                pipeline: instance.pipeline.clone(),
                dir: dir.clone(),
                common_var_files: None,
            });
        }
    }
    for of_root in stacks.root_stacks.chunk_by(|a, b| a.dir == b.dir) {
        let stages: BTreeSet<&Stage> = of_root
            .iter()
            .filter_map(|stack| stack.stage.as_ref())
            .collect();
        if stages.len() > 1 {
            let is_common =
                |file: &&RelPath| of_root.iter().all(|stack| stack.var_files.contains(file));
            let common: BTreeSet<RelPath> = of_root[0]
                .var_files
                .iter()
                .filter(is_common)
                .cloned()
                .collect();
            let uses = of_root
                .iter()
                .filter_map(|stack| used_by(stack, ROOT, &stack.dir));
            found.extend(uses.map(|code| UnpinnedCode {
                common_var_files: Some(common.clone()),
                ..code
            }));
        } else if !stages.is_empty() {
            for dir in called_by_own_modules(inputs, stacks, &of_root[0])? {
                found.extend(
                    of_root
                        .iter()
                        .filter_map(|stack| used_by(stack, dir.as_str(), &dir)),
                );
            }
        }
    }
    Ok(found)
}

fn used_by(stack: &RootStack, name: &str, dir: &RelPath) -> Option<UnpinnedCode> {
    Some(UnpinnedCode {
        id: InstanceId {
            stack: stack.name.clone(),
            kind: InstanceKind::new(KIND),
            name: name.into(),
        },
        component: ComponentId::new(&dir.to_string()),
        stage: stack.stage.clone()?,
        pipeline: stack.pipeline.clone(),
        dir: dir.clone(),
        common_var_files: None,
    })
}

/// The shared folders that a stage's root reaches through a module in one of its own subfolders.
fn called_by_own_modules(
    inputs: Inputs<'_>,
    stacks: &Stacks,
    root: &RootStack,
) -> Result<BTreeSet<RelPath>> {
    let own = load_tree(
        inputs.files,
        root.own_modules.iter().cloned(),
        &|_, _, callee| callee.is_within(&root.dir),
    )?;
    let called = own
        .iter()
        .flat_map(|module| module.local_calls())
        .map(|(_, callee)| callee);
    Ok(called
        .filter(|callee| !callee.is_within(&root.dir) && stacks.families.classify(callee).is_none())
        .cloned()
        .collect())
}
