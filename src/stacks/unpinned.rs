//! The code that stacks run without a pin. An edit to such code reaches every stage in one commit, so only the
//! order of the applies can keep it in lockstep.

use std::collections::{BTreeMap, BTreeSet};

use super::{Inputs, RootStack, Stacks};
use crate::interface::load_tree;
use crate::model::settings::StageNames;
use crate::model::{ComponentId, InstanceId, InstanceKind, PipelineName, RelPath, Result, Stage};
use crate::stacks::terraform::is_given_file;

/// The `type` of an instance in a receipt for unpinned code.
pub const KIND: &str = "code";

/// The instance name of a root that serves several stages.
const ROOT: &str = "root";

/// The id under which the receipts for a stack's unpinned code are kept.
pub fn id(stack: &str, name: &str) -> InstanceId {
    InstanceId {
        stack: stack.into(),
        kind: InstanceKind::new(KIND),
        name: name.into(),
    }
}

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
    /// Whether the code has its own apply, as an Atmos component does. Otherwise its stack is
    /// applied as a whole.
    pub is_applied_alone: bool,
    /// The var files, if the code is a root that serves several stages.
    pub var_files: Option<VarFiles>,
}

/// The var files of a root that serves several stages.
#[derive(Clone, Debug)]
pub struct VarFiles {
    /// The files that every stack of the root gets.
    pub common: BTreeSet<RelPath>,
    /// The files that only some of the root's stacks get.
    own: BTreeSet<RelPath>,
}

impl UnpinnedCode {
    /// Whether a file holds one stage's own values, such as `env/prod.tfvars` or `config/prod.yaml` in a root.
    /// A change to such a file waits for no other stage.
    pub fn is_own_value(&self, file: &RelPath, stages: &StageNames) -> bool {
        let Some(VarFiles { common, own }) = &self.var_files else {
            return false;
        };
        let is_data = [".yaml", ".yml", ".json", ".hcl"]
            .iter()
            .any(|ending| file.name().ends_with(ending))
            && !file.name().contains(".tf.");
        let names_a_stage = file
            .seen_from(&self.dir)
            .as_str()
            .split(['/', '.', '-', '_'])
            .any(|word| stages.recognise(word).is_some());
        own.contains(file)
            || (!common.contains(file)
                && (is_given_file(file) || is_data)
                && names_a_stage
                && !file.name().contains(".auto."))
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
                id: id(&instance.id.stack, &instance.id.name),
                is_applied_alone: instance.is_applied_alone(),
                component: component.clone(),
                stage: stage.clone(),
                pipeline: instance.pipeline.clone(),
                dir: dir.clone(),
                var_files: None,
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
            let (common, own) = of_root
                .iter()
                .flat_map(|stack| &stack.var_files)
                .cloned()
                .partition(|file| is_common(&file));
            let var_files = VarFiles { common, own };
            let uses = of_root
                .iter()
                .filter_map(|stack| used_by(stack, ROOT, &stack.dir));
            found.extend(uses.map(|code| UnpinnedCode {
                var_files: Some(var_files.clone()),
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
    found.extend(reached_indirectly(inputs, &found)?);
    Ok(found)
}

/// The uses of a folder that one stage calls directly, in the stages that reach it only through another module.
/// If dev calls `web`, `web` calls `net` and prod calls `net`, then prod must wait for dev.
fn reached_indirectly(inputs: Inputs<'_>, direct: &[UnpinnedCode]) -> Result<Vec<UnpinnedCode>> {
    let modules = || {
        direct
            .iter()
            .filter(|code| code.var_files.is_none() && !code.is_applied_alone)
    };
    let components: BTreeMap<&RelPath, &ComponentId> =
        modules().map(|code| (&code.dir, &code.component)).collect();
    let in_pipelines: BTreeSet<_> = modules().map(|code| (&code.dir, &code.pipeline)).collect();
    let called_in: BTreeSet<_> = modules()
        .map(|code| (&code.dir, &code.stage, &code.pipeline))
        .collect();
    let mut trees = BTreeMap::new();
    for dir in components.keys() {
        trees.insert(
            *dir,
            load_tree(inputs.files, [(*dir).clone()], &|_, _, _| true)?,
        );
    }
    let mut found = BTreeMap::new();
    for code in modules() {
        for (dir, component) in trees[&code.dir]
            .iter()
            .filter_map(|module| components.get_key_value(&module.dir))
        {
            if in_pipelines.contains(&(*dir, &code.pipeline))
                && !called_in.contains(&(*dir, &code.stage, &code.pipeline))
            {
                let id = id(&code.id.stack, dir.as_str());
                found.insert(
                    id.clone(),
                    UnpinnedCode {
                        id,
                        component: (*component).clone(),
                        dir: (*dir).clone(),
                        ..code.clone()
                    },
                );
            }
        }
    }
    Ok(found.into_values().collect())
}

fn used_by(stack: &RootStack, name: &str, dir: &RelPath) -> Option<UnpinnedCode> {
    Some(UnpinnedCode {
        id: id(&stack.name, name),
        is_applied_alone: false,
        component: ComponentId::new(&dir.to_string()),
        stage: stack.stage.clone()?,
        pipeline: stack.pipeline.clone(),
        dir: dir.clone(),
        var_files: None,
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
