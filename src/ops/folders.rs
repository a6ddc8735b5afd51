//! What a component's folder holds: vendored files, the user's own, and what tools leave behind.

use std::collections::{BTreeMap, BTreeSet};

use super::Project;
use crate::manifest::lock::Lock;
use crate::model::{Digest, Files, RelPath, Result};
use crate::sys::repo;

/// Whether a file or folder of this name is state, or is written by Terraform or Atmos on each run.
pub fn is_generated(name: &str) -> bool {
    const NAMES: [&str; 7] = [
        ".terraform",
        ".terragrunt-cache",
        ".atmos",
        "backend.tf.json",
        "providers_override.tf.json",
        "terraform_override.tf.json",
        "crash.log",
    ];
    const ENDINGS: [&str; 4] = [
        ".terraform.tfvars.json",
        ".helmfile.vars.yaml",
        ".planfile",
        ".tfplan",
    ];
    NAMES.contains(&name)
        || name.contains(".tfstate")
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The state files in a folder.
pub fn state_files(files: &dyn Files, dir: &RelPath) -> Result<Vec<RelPath>> {
    let mut found = files.walk(dir, &|below| {
        below.seen_from(dir).segments().next() == Some("terraform.tfstate.d")
    })?;
    found.retain(|path| path.name().ends_with(".tfstate"));
    Ok(found)
}

/// The files in `dir` that the user added: not vendored, not generated and not ignored by git.
pub fn own_files(
    project: &Project<'_>,
    files: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
) -> Result<Vec<RelPath>> {
    let is_other_version = |below: &RelPath| {
        lock.targets
            .get(below)
            .is_some_and(|entry| entry.version.is_some())
    };
    let mut found = files.walk(dir, &|below| {
        !is_generated(below.name()) && !is_other_version(below)
    })?;
    found.retain(|path| !is_generated(path.name()) && lock.owner(path).is_none());
    let ignored = repo::ignored(&project.env.root, &project.env.variables, &found)?;
    found.retain(|path| !ignored.contains(path));
    Ok(found)
}

/// The digests that history keeps of a version's folder.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fingerprint {
    pub whole: Option<Digest>,
    pub vendored: Option<Digest>,
}

pub fn fingerprint(
    project: &Project<'_>,
    files: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
) -> Result<Fingerprint> {
    let entry = lock.targets.get(dir);
    let mut digests: BTreeMap<RelPath, Digest> =
        entry.map(|entry| entry.files.clone()).unwrap_or_default();
    for path in own_files(project, files, lock, dir)? {
        digests.extend(
            files
                .digest(&path)?
                .map(|digest| (path.seen_from(dir), digest)),
        );
    }
    Ok(Fingerprint {
        whole: Some(Digest::of_tree(&digests)),
        vendored: entry
            .filter(|entry| entry.version.is_some())
            .map(|entry| entry.digest()),
    })
}

/// What freezing a working folder leaves out: all that is generated or ignored.
pub fn leavings(project: &Project<'_>, files: &dyn Files, dir: &RelPath) -> Result<Vec<RelPath>> {
    let own = own_files(project, files, &Lock::default(), dir)?;
    let mut all = files.walk(dir, &|below| !is_generated(below.name()))?;
    let dirs: BTreeSet<RelPath> = all
        .iter()
        .flat_map(RelPath::ancestors)
        .filter(|below| below.is_within(dir))
        .collect();
    for below in dirs {
        all.extend(
            files
                .list(&below)?
                .iter()
                .filter(|entry| is_generated(&entry.name))
                .map(|entry| below.join(&entry.name)),
        );
    }
    all.retain(|path| !own.contains(path));
    Ok(all)
}
