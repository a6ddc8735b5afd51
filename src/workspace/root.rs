//! Finds the project that a folder belongs to.

use std::path::Path;

use crate::manifest::lock::LOCK_FILE;
use crate::model::settings::SETTINGS_FILE;
use crate::model::{Environment, ProjectEnv, RelPath, Result};
use crate::stacks::atmos::{Config, discover};
use crate::sys::disk::Disk;
use crate::sys::fs::AtPath;

pub fn locate(dir: &Path, environment: Environment) -> Result<ProjectEnv> {
    let dir = dir.canonicalize().at("enter", dir)?;
    std::fs::read_dir(&dir).at("enter", &dir)?;
    let top = crate::sys::git::top(&dir);
    let at = |root: &Path| ProjectEnv {
        root: root.to_path_buf(),
        git_top: top.as_ref().map(|top| RelPath::between(root, top)),
        variables: environment.clone(),
    };
    let nearest = |test: &dyn Fn(&Path) -> bool| {
        dir.ancestors()
            .take_while(|dir| top.as_ref().is_none_or(|top| dir.starts_with(top)))
            .find(|dir| test(dir))
    };
    let holding =
        |names: &[&str]| nearest(&|dir| names.iter().any(|name| dir.join(name).is_file()));

    // An atmos.yaml that points above its own folder, as one in `config/` does, marks no root.
    let governs = |dir: &Path| {
        let disk = Disk::new(dir);
        let root = RelPath::root();
        discover::config_in(&disk, &root).is_some_and(|file| {
            Config::load(&disk, &at(dir), &[file]).map_or(true, |config| !config.base.is_outside())
        })
    };
    let marked = [holding(&[SETTINGS_FILE, LOCK_FILE]), nearest(&governs)]
        .into_iter()
        .flatten()
        .max_by_key(|dir| dir.components().count());
    let root = marked
        .or_else(|| holding(&["vendor.yaml", "vendor.yml"]))
        .or_else(|| {
            nearest(&|dir| {
                dir.join("stacks").is_dir() && (top.is_some() || dir.join("components").is_dir())
            })
        });
    Ok(at(root.or(top.as_deref()).unwrap_or(&dir)))
}
