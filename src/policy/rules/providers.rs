//! Rules about the providers of Terraform roots, and their lock files.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::{Facts, Finding, Rule};
use crate::interface::{Module, Program};
use crate::manifest::lock::Lock;
use crate::model::constraint::{Constrained, Requirement};
use crate::model::files::IgnoreRule;
use crate::model::generated::is_rollback_file;
use crate::model::text::{count, list};
use crate::model::{Diagnostic, Error, Files, RelPath, Result, Severity};
use crate::stacks::Inputs;
use crate::stacks::terraform::Folder;
use crate::stacks::terraform::nested::own_folders;
use crate::stacks::terraform::providers::{self, LOCK_FILE, Locked, Provider};

pub fn in_roots(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let roots = &facts.stacks.roots;
    let locks: Vec<RelPath> = roots.iter().map(|root| root.join(LOCK_FILE)).collect();
    let ignored = facts.git.ignored_by(&locks)?;
    let findings = roots.par_iter().flat_map_iter(|dir| {
        let root = Root {
            dir,
            lock: facts.lock,
            platforms: facts.platforms,
            lock_ignored_by: ignored.get(&dir.join(LOCK_FILE)),
        };
        let findings = match root.check(facts.inputs) {
            Ok(findings) => findings,
            Err(_) if facts.stacks.unreadable_at(dir) => Vec::new(),
            Err(error) => error
                .into_iter()
                .map(|problem| Finding::new(Rule::Unreadable, problem))
                .collect(),
        };
        findings.into_iter().map(|finding| finding.in_folder(dir))
    });
    Ok(findings.collect())
}

/// One root, with what is needed to check its provider lock file.
struct Root<'a> {
    dir: &'a RelPath,
    lock: &'a Lock,
    platforms: &'a [String],
    lock_ignored_by: Option<&'a IgnoreRule>,
}

impl Root<'_> {
    fn check(&self, inputs: Inputs<'_>) -> Result<Vec<Finding>> {
        let dir = self.dir;
        let files = inputs.files;
        let folder = Folder::read(files, inputs.env, dir, inputs.program)?;
        let module = folder.as_run(files)?;
        let mut findings = Vec::new();
        // What a unit's source asks for is the source's own affair.
        let mut own_files = folder.module.files.iter();
        let Some((first_file, _)) = own_files.find(|(file, _)| !is_rollback_file(file.name()))
        else {
            return Ok(findings);
        };
        if module
            .blocks("terraform")
            .all(|(_, block)| block.attribute("required_version").is_none())
        {
            let problem = Diagnostic::error(format!("{dir} has no `required_version`"))
                .at(first_file)
                .hint("add one to its `terraform` block, such as `~> 1.9`");
            findings.push(Finding::new(Rule::NoRequiredVersion, problem));
        }

        let mut required = providers::required(&module);
        findings.extend(required.iter().filter_map(loose_constraint));
        required.extend(providers::required_by_children(files, &module, &|dir| {
            self.lock.is_in_remote_copy(dir)
        })?);
        let locked = providers::locked(files, dir)?;
        let Some(first) = required.first() else {
            return Ok(findings);
        };
        if let Some(IgnoreRule { pattern, place }) = self.lock_ignored_by {
            let problem = Diagnostic::error(format!("git ignores the {LOCK_FILE} of {dir}"))
                .at(first.location.clone())
                .hint(format!("take `{pattern}` out of {place}"))
                .hint(self.lock_again());
            findings.push(Finding::new(Rule::ProviderLockIgnored, problem));
        }
        if let Some(locked) = locked {
            findings.extend(
                required
                    .iter()
                    .filter_map(|provider| self.stale_lock(provider, &locked, folder.program)),
            );
            findings.extend(
                locked
                    .iter()
                    .filter_map(|locked| self.missing_platforms(locked)),
            );
        } else {
            let problem =
                Diagnostic::error(format!("{dir} uses providers, but has no {LOCK_FILE}"))
                    .at(first.location.clone())
                    .hint(self.lock_again());
            findings.push(Finding::new(Rule::ProviderLockMissing, problem));
        }
        Ok(findings)
    }

    fn lock_again(&self) -> String {
        let mut command = vec!["terraform providers lock".to_owned()];
        command.extend(
            self.platforms
                .iter()
                .map(|platform| format!("-platform={platform}")),
        );
        format!(
            "run `{}` in the root, and commit the result",
            command.join(" ")
        )
    }

    fn stale_lock(
        &self,
        provider: &Provider,
        locked: &[Locked],
        program: Option<Program>,
    ) -> Option<Finding> {
        let address = &provider.address;
        let is_for_program = |locked: &&Locked| {
            provider.has_host
                || locked
                    .locked_by
                    .zip(program)
                    .is_none_or(|(locker, runner)| locker == runner)
        };
        let own = locked
            .iter()
            .filter(is_for_program)
            .find(|locked| locked.address == *address);
        let problem = if let Some(locked) = own {
            let written = provider.constraint.as_deref()?;
            if !provider.rules_out(&locked.version) {
                return None;
            }
            Diagnostic::error(format!(
                "{} locks {address} at {}, outside `{written}`",
                self.dir, locked.version
            ))
            .hint(format!(
                "delete its block from {LOCK_FILE}, then {}",
                self.lock_again()
            ))
        } else {
            let host = match program {
                Some(program) if !provider.has_host => format!("{}/", program.registry()),
                _ => String::new(),
            };
            Diagnostic::error(format!(
                "the {LOCK_FILE} of {} lacks {host}{address}",
                self.dir
            ))
            .hint(self.lock_again())
        };
        let finding = Finding::new(
            Rule::ProviderLockStale,
            problem.at(provider.location.clone()),
        );
        Some(Finding {
            value: own.map(|locked| locked.version.to_string()),
            ..finding.named(address)
        })
    }

    fn missing_platforms(&self, locked: &Locked) -> Option<Finding> {
        if locked.platforms >= self.platforms.len() {
            return None;
        }
        let message = format!(
            "{} has hashes for {}, and vend.yaml lists {}",
            locked.address,
            count(locked.platforms, "platform"),
            self.platforms.len()
        );
        Some(
            Finding::new(
                Rule::ProviderLockPlatforms,
                Diagnostic::error(message)
                    .at(locked.location.clone())
                    .hint(self.lock_again()),
            )
            .named(&locked.address),
        )
    }
}

fn loose_constraint(provider: &Provider) -> Option<Finding> {
    let address = &provider.address;
    let written = provider.constraint.as_deref().unwrap_or_default();
    let (rule, problem) = match Requirement::parse(written, Constrained::Provider) {
        Some(requirement) if requirement.has_upper_bound() => return None,
        Some(_) => (
            Rule::UnboundedProvider,
            Diagnostic::error(format!(
                "provider {address} has no upper bound in `{written}`"
            ))
            .hint("use `~>`, or add a `<` bound"),
        ),
        None if written.is_empty() => (
            Rule::UnconstrainedProvider,
            Diagnostic::error(format!("provider {address} has no version constraint"))
                .hint("give it one in `required_providers`, such as `version = \"~> 5.0\"`"),
        ),
        None => (
            Rule::UnconstrainedProvider,
            Diagnostic::error(format!(
                "`{written}` is not a constraint that Terraform accepts for {address}"
            ))
            .hint("write one such as `~> 5.0`, without a `v`"),
        ),
    };
    Some(
        Finding::new(rule, problem.at(provider.location.clone()))
            .named(address)
            .with_value(written),
    )
}

/// Finds provider upgrades that come together with other edits. An upgrade should land alone, so
/// that its plan shows only what the provider changes.
pub fn mixed_upgrades(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(base) = facts.base else {
        return Ok(Vec::new());
    };
    let now = facts.inputs.files;
    let mut upgraded = Vec::new();
    for root in &facts.stacks.roots {
        upgraded.extend(
            upgrades(base.files, now, root)
                .into_iter()
                .map(|locked| (root, locked)),
        );
    }
    if upgraded.is_empty() {
        return Ok(Vec::new());
    }
    let compared = own_folders(facts.inputs, facts.stacks)?
        .into_iter()
        .map(|dir| {
            let is_edited = substance(base.files, &dir)? != substance(now, &dir)?;
            Ok(is_edited.then_some(dir))
        });
    let edited: Vec<RelPath> = Error::collect(compared)?.into_iter().flatten().collect();
    if edited.is_empty() {
        return Ok(Vec::new());
    }

    let mut findings = Vec::new();
    for (root, locked) in upgraded {
        // Only a team that promotes the provider has asked for its upgrades to land alone.
        let mut listed = facts.inputs.declared.providers.iter();
        let severity = if listed.any(|provider| providers::address(provider) == locked.address) {
            Severity::Error
        } else {
            Severity::Warning
        };
        let problem = Diagnostic::new(
            severity,
            format!(
                "{} moves to {} along with other edits",
                locked.address, locked.version
            ),
        )
        .at(locked.location)
        .detail(format!("also edited: {}", list(&edited)))
        .hint("put the provider upgrade in a change of its own");
        findings.push(Finding::new(Rule::MixedProviderUpgrade, problem).in_folder(root));
    }
    Ok(findings)
}

/// The providers of a root that are locked at another version than before.
fn upgrades(base: &dyn Files, now: &dyn Files, root: &RelPath) -> Vec<Locked> {
    let file = root.join(LOCK_FILE);
    if base.digest(&file).ok() == now.digest(&file).ok() {
        return Vec::new();
    }
    let (Ok(Some(old)), Ok(Some(mut new))) =
        (providers::locked(base, root), providers::locked(now, root))
    else {
        return Vec::new();
    };
    new.retain(|new| {
        old.iter()
            .any(|old| old.address == new.address && old.version != new.version)
    });
    new
}

/// A folder's blocks in a normalised form, without its `terraform` and `provider` blocks.
fn substance(files: &dyn Files, dir: &RelPath) -> Result<BTreeSet<String>> {
    let module = Module::read_leniently(files, dir)?;
    Ok(module.outline(&|block| !matches!(block.kind.as_str(), "terraform" | "provider")))
}
