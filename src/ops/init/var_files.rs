//! Finds the var files of roots that serve several stages.

use std::collections::{BTreeMap, BTreeSet};

use super::stages::{self, StageEvidence};
use crate::interface::Module;
use crate::model::settings::RootSettings;
use crate::model::{RelPath, Result};
use crate::project::Snapshot;
use crate::stacks::terraform::is_given_file;
use crate::syntax::hcl;

/// What the var files of a project show.
pub struct VarFileEvidence {
    pub stages: StageEvidence,
    /// An entry for each root whose var files lie outside its folder, where vend does not look by itself.
    pub roots: Vec<RootSettings>,
}

fn stem(file: &RelPath) -> RelPath {
    RelPath::new(
        file.as_str()
            .trim_end_matches(".json")
            .trim_end_matches(".tfvars")
            .trim_end_matches(".tfbackend"),
    )
}

/// `of_roots` is what the folders of the roots show. A root that is named for a stage serves only that stage.
pub fn find(snapshot: &Snapshot<'_>, of_roots: &StageEvidence) -> Result<VarFileEvidence> {
    let mut files = snapshot
        .files
        .walk(&RelPath::root(), &|dir| !dir.name().starts_with('.'))?;
    files.retain(is_given_file);
    let evidence = stages::find(&files.iter().map(stem).collect());

    // Each set of files that differ only in their stage, by its path with `{stage}` in that place.
    let mut sets: BTreeMap<RelPath, Vec<&RelPath>> = BTreeMap::new();
    for file in files
        .iter()
        .filter(|file| file.parent().is_root() || !snapshot.stacks.roots.contains(&file.parent()))
    {
        if let Some(pattern) = evidence.pattern_of(&stem(file)) {
            let ending = &file.as_str()[stem(file).as_str().len()..];
            sets.entry(RelPath::new(&format!("{pattern}{ending}")))
                .or_default()
                .push(file);
        }
    }
    sets.retain(|_, files| files.len() > 1);

    let mut roots = Vec::new();
    for stack in snapshot.stacks.root_stacks.iter().filter(|stack| {
        of_roots.most_specific(&stack.dir).is_none() && stack.listed_as == stack.dir.to_string()
    }) {
        let dir = &stack.dir;
        let mut beside = sets
            .iter()
            .filter(|(pattern, _)| pattern.is_within(&dir.parent()) && !pattern.is_within(dir))
            .peekable();
        let names_a_stage = |file: &RelPath| {
            file.is_within(dir) && !stages::named_in(&stem(&file.seen_from(dir))).is_empty()
        };
        // A root with a stage's var file in its own folder does not borrow those of its neighbours.
        let mut var_files = files.iter().filter(|file| file.name().contains(".tfvars"));
        if beside.peek().is_none() || var_files.any(names_a_stage) {
            continue;
        }
        let module = Module::read_leniently(snapshot.files, dir)?;
        let declared: BTreeSet<&str> = module
            .blocks("variable")
            .map(|(_, variable)| variable.label())
            .collect();
        let own =
            beside.filter(|(_, files)| files.iter().all(|file| is_for(snapshot, file, &declared)));
        let var_files: Vec<String> = own
            .map(|(pattern, _)| pattern.seen_from(dir).to_string())
            .collect();
        if !var_files.is_empty() {
            roots.push(RootSettings {
                stacks: vec![dir.to_string()],
                stages: Vec::new(),
                var_files,
                backend_config: Vec::new(),
                workspace: None,
            });
        }
    }
    Ok(VarFileEvidence {
        stages: evidence,
        roots,
    })
}

/// A var file belongs to a root that declares most of the variables that it sets.
fn is_for(snapshot: &Snapshot<'_>, file: &RelPath, declared: &BTreeSet<&str>) -> bool {
    let Ok(Some(body)) = hcl::read(snapshot.files, file) else {
        return false;
    };
    let own = body
        .attributes
        .iter()
        .filter(|(name, _)| declared.contains(name.as_str()));
    own.count() * 2 > body.attributes.len()
}
