//! The providers that a root uses, and what its lock file holds.

use indexmap::IndexMap;

use crate::interface::{Module, ModuleCall, Program, load_tree};
use crate::model::constraint::{Constrained, Requirement};
use crate::model::{Files, Location, RelPath, Result, Version};
use crate::syntax::hcl::{self, Expr};

pub const LOCK_FILE: &str = crate::model::generated::PROVIDER_LOCK;
const PUBLIC_HOSTS: [&str; 2] = ["registry.terraform.io/", "registry.opentofu.org/"];

pub struct Provider {
    /// The provider's `namespace/type`, preceded by the host unless that is the public registry.
    pub address: String,
    pub constraint: Option<String>,
    /// Whether the source names a host explicitly, so that Terraform and OpenTofu use the same
    /// registry.
    pub has_host: bool,
    pub location: Location,
}

impl Provider {
    /// Whether the provider has a valid constraint that excludes `version`.
    pub fn rules_out(&self, version: &Version) -> bool {
        let requirement = self
            .constraint
            .as_deref()
            .and_then(|text| Requirement::parse(text, Constrained::Provider));
        requirement
            .zip(version.number())
            .is_some_and(|(requirement, number)| !requirement.admits(&number))
    }
}

/// A provider's entry in a lock file.
pub struct Locked {
    pub address: String,
    pub version: Version,
    /// Terraform or OpenTofu, if the provider is locked from that program's public registry.
    pub locked_by: Option<Program>,
    /// The number of platforms that are locked, counted by the `h1:` hashes.
    pub platforms: usize,
    pub location: Location,
}

pub fn address(source: &str) -> String {
    let source = source.to_lowercase();
    let short = PUBLIC_HOSTS
        .iter()
        .find_map(|host| source.strip_prefix(host))
        .unwrap_or(&source);
    if short.contains('/') {
        short.to_owned()
    } else {
        format!("hashicorp/{short}")
    }
}

/// Lists the providers that a module declares, and those that its resources imply.
pub fn required(module: &Module) -> Vec<Provider> {
    let mut by_name: IndexMap<&str, Provider> = IndexMap::new();
    for (file, terraform) in module.blocks("terraform") {
        for (name, entry) in terraform
            .blocks("required_providers")
            .flat_map(|block| &block.attributes)
        {
            let version = entry.get("version").or(entry.text().map(|_| entry));
            let location =
                Location::line(file, version.or(entry.get("source")).unwrap_or(entry).line);
            by_name.insert(
                name,
                Provider {
                    address: address(entry.get("source").and_then(Expr::text).unwrap_or(name)),
                    has_host: entry
                        .get("source")
                        .and_then(Expr::text)
                        .is_some_and(|source| source.matches('/').count() == 2),
                    constraint: version.and_then(Expr::text).map(str::to_owned),
                    location,
                },
            );
        }
    }
    for (file, block) in ["provider", "resource", "data"]
        .into_iter()
        .flat_map(|kind| module.blocks(kind))
    {
        let named = block.attribute("provider").map(|provider| {
            provider
                .source()
                .trim_matches('"')
                .split('.')
                .next()
                .unwrap_or_default()
        });
        let name = named.unwrap_or_else(|| {
            if block.kind == "provider" {
                block.label()
            } else {
                block.label().split('_').next().unwrap_or_default()
            }
        });
        let provider = by_name.entry(name).or_insert_with(|| Provider {
            address: address(name),
            constraint: None,
            has_host: false,
            location: Location::line(file, block.line),
        });
        if block.kind == "provider" && provider.constraint.is_none() {
            provider.constraint = block.text("version").map(str::to_owned);
        }
    }
    by_name
        .into_iter()
        .filter(|(name, provider)| {
            *name != "terraform" && !provider.address.starts_with("terraform.io/builtin/")
        })
        .map(|(_, provider)| provider)
        .collect()
}

/// Reads a root's provider lock file, or returns `None` if there is none.
pub fn locked(files: &dyn Files, dir: &RelPath) -> Result<Option<Vec<Locked>>> {
    let path = dir.join(LOCK_FILE);
    let Some(text) = files.text(&path)? else {
        return Ok(None);
    };
    let lock = hcl::parse(&path, &text)?;
    let providers = lock.blocks("provider").filter_map(|block| {
        let hashes = block
            .attribute("hashes")
            .map_or(&[][..], Expr::items)
            .iter()
            .filter_map(Expr::text);
        let version = block.attribute("version")?;
        let platforms = hashes.filter(|hash| hash.starts_with("h1:")).count();
        Some(Locked {
            address: address(block.label()),
            locked_by: [Program::Terraform, Program::OpenTofu]
                .into_iter()
                .find(|program| block.label().starts_with(program.registry())),
            version: Version::new(version.text()?),
            platforms,
            location: Location::line(&path, version.line),
        })
    });
    Ok(Some(providers.collect()))
}

/// Whether the lock file in `dir` has a provider at a version that the module in `new_dir` rules out.
/// A lock file that does not parse is Terraform's to report.
pub fn is_stale_for(
    files: &dyn Files,
    dir: &RelPath,
    new_files: &dyn Files,
    new_dir: &RelPath,
) -> Result<bool> {
    let locked = locked(files, dir).ok().flatten().unwrap_or_default();
    let module = Module::read_leniently(new_files, new_dir)?;
    let children = required_by_children(new_files, &module, &|_| false)?;
    Ok(required(&module).iter().chain(&children).any(|provider| {
        locked
            .iter()
            .any(|locked| locked.address == provider.address && provider.rules_out(&locked.version))
    }))
}

pub fn program_that_locked(files: &dyn Files, dir: &RelPath) -> Option<Program> {
    locked(files, dir)
        .ok()??
        .iter()
        .find_map(|locked| locked.locked_by)
}

/// Lists the providers of the local modules that a module calls, at any depth. `is_remote`
/// identifies vendored copies of remote modules, which are skipped just as remote modules are.
pub fn required_by_children(
    files: &dyn Files,
    module: &Module,
    is_remote: &dyn Fn(&RelPath) -> bool,
) -> Result<Vec<Provider>> {
    let calls = module.calls();
    let children = calls.iter().filter_map(ModuleCall::folder).cloned();
    let mut found = Vec::new();
    for child in load_tree(files, children, &|_, _, callee| !is_remote(callee))? {
        found.extend(required(&Module::read_leniently(files, &child.dir)?));
    }
    Ok(found)
}
