//! Terraform locks a provider in an empty folder, and only its version and hashes are copied: no
//! other can move.

use std::collections::BTreeMap;

use super::plan;
use crate::gate::Scratch;
use crate::gate::terraform::WorkingDir;
use crate::model::files::MemoryFiles;
use crate::model::{Diagnostic, RelPath, Result, Version};
use crate::project::Project;
use crate::stacks::Repin;
use crate::stacks::terraform::provider_edit;
use crate::stacks::terraform::providers::{self, LOCK_FILE, Locked};
use crate::syntax::hcl;

/// Asks Terraform once for each provider and version.
pub struct Locker<'a> {
    project: &'a Project<'a>,
    known: BTreeMap<(String, Version), hcl::Block>,
}

impl<'a> Locker<'a> {
    pub fn new(project: &'a Project<'a>) -> Self {
        Self {
            project,
            known: BTreeMap::new(),
        }
    }

    /// The entry that is to take the place of `locked`.
    pub fn entry(&mut self, locked: &Locked, version: &Version) -> Result<hcl::Block> {
        let project = self.project;
        if locked.platforms > project.settings.platforms.len().max(1) {
            let message = format!(
                "this lock file has hashes for {} platforms, and some would be lost",
                locked.platforms
            );
            return Diagnostic::error(message)
                .at(locked.location.clone())
                .hint("list them all under `platforms` in vend.yaml")
                .fail();
        }
        let path = &locked.location.file;
        let text = project.files().text(path)?.unwrap_or_default();
        let key = (
            provider_edit::lock_entry(path, &text, &locked.address)?
                .label()
                .to_owned(),
            version.clone(),
        );
        if !self.known.contains_key(&key) {
            self.known
                .insert(key.clone(), lock_alone(project, &key.0, version)?);
        }
        Ok(self.known[&key].clone())
    }
}

/// Gives each repin of a provider its new entry.
pub fn lock_providers(project: &Project<'_>, repins: &mut [Repin<'_>]) -> Result<()> {
    let mut locker = Locker::new(project);
    for repin in repins {
        if let Some(locked) = repin.instance.locked_provider(project.files())? {
            repin.lock_entry = Some(locker.entry(&locked, &repin.version)?);
        }
    }
    Ok(())
}

fn lock_alone(project: &Project<'_>, source: &str, version: &Version) -> Result<hcl::Block> {
    let name = source.rsplit('/').next().unwrap_or(source);
    let providers = serde_json::json!({name: {"source": source, "version": version}});
    let code = serde_json::json!({"terraform": {"required_providers": providers}});
    let scratch = Scratch::of(&MemoryFiles::default())?;
    scratch.write(&RelPath::new("main.tf.json"), code.to_string().as_bytes())?;
    let terraform = plan::terraform(project, plan::DEFAULT_TIMEOUT);
    let text = project.observer.during(&format!("Locking {source}"), || {
        WorkingDir::new(&terraform, &scratch, &RelPath::root())?.lock(&project.settings.platforms)
    })?;
    provider_edit::lock_entry(&RelPath::new(LOCK_FILE), &text, &providers::address(source))
}
