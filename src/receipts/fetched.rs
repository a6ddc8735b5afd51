//! Reads which commit of a remote module `terraform init` really fetched.

use serde::Deserialize;

use crate::model::address::version_in;
use crate::model::version::is_commit_like;
use crate::model::{Environment, Files, RelPath};
use crate::stacks::Instance;

/// Terraform's `modules/modules.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    modules: Vec<InstalledModule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InstalledModule {
    key: String,
    source: String,
    /// The version, if the module came from a registry.
    version: Option<String>,
}

/// Returns the commit that a root's `.terraform` folder holds for an instance, or `None` unless the
/// folder shows that git fetched the instance's version. The lock is not used instead, because the
/// tag may have moved since it was locked.
pub fn commit(
    files: &dyn Files,
    variables: &Environment,
    root: &std::path::Path,
    instance: &Instance,
) -> Option<String> {
    instance.module_address()?;
    let data = instance
        .stack_path()
        .under(root)
        .join(variables.get("TF_DATA_DIR").unwrap_or(".terraform"));
    let modules = RelPath::between(root, &data).join("modules");
    let manifest: Manifest =
        serde_json::from_str(&files.text(&modules.join("modules.json")).ok()??).ok()?;
    let installed = manifest
        .modules
        .into_iter()
        .find(|module| *module.key == *instance.id.name)?;
    let version = installed
        .version
        .or_else(|| version_in(&installed.source))?;
    let head = files
        .text(&modules.join(&installed.key).join(".git/HEAD"))
        .ok()??;
    let is_pinned_version = version.trim_start_matches('v')
        == instance.version.as_ref()?.as_str().trim_start_matches('v');
    (is_pinned_version && is_commit_like(head.trim())).then(|| head.trim().to_owned())
}
