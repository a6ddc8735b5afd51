//! Rules about loose pins in Terraform roots and Terragrunt units.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::Subject;
use crate::interface::Module;
use crate::model::requirement::Constrained::Provider;
use crate::model::requirement::Requirement;
use crate::model::rule::{Finding, Rule};
use crate::model::text::{count, list};
use crate::model::{Diagnostic, Error, Files, RelPath, Result};
use crate::policy;
use crate::stacks::terraform::providers::{self, LOCK_FILE};
use crate::stacks::terraform::{self, Folder, Selector, short_name};
use crate::sys::repo;

/// Every folder of the project's own Terraform code, roots and modules alike.
fn own_folders(subject: &Subject<'_>) -> Result<Vec<RelPath>> {
    let mut folders = terraform::folders(
        subject.survey.files,
        &subject.project.atmos.component_dirs(),
    )?;
    let ignored = crate::syntax::glob::Glob::all(&subject.project.settings.ignore)?;
    folders.retain(|dir| {
        !subject.survey.families.is_vendored(dir)
            && !crate::syntax::glob::any_match(&ignored, dir.as_str())
    });
    Ok(folders)
}

pub fn modules(subject: &Subject<'_>) -> Result<Vec<Finding>> {
    let stacks = &subject.survey.stacks;
    let mut findings: Vec<Finding> = stacks
        .instances
        .iter()
        .filter_map(|instance| {
            instance.obstacle().map(|obstacle| {
                obstacle
                    .rule
                    .finds(obstacle.diagnostic.clone())
                    .on(instance)
            })
        })
        .collect();
    let lint = |dir: &RelPath| {
        let is_root = stacks.roots.contains(dir);
        let calls = Folder::read(subject.survey.files, dir)
            .map(|folder| folder.calls)
            .unwrap_or_default();
        let found = calls.into_iter().filter_map(move |call| {
            let finding = match (&call.selector, call.obstacle()) {
                (Selector::Branch(branch), _) => {
                    let problem = Diagnostic::error(format!(
                        "module `{}` follows the branch `{branch}`",
                        call.name
                    ))
                    .at(call.site.location());
                    Rule::BranchPin.finds(problem.hint(
                        "pin a tag or a commit; if this is a tag, write it as `refs/tags/NAME`",
                    ))
                }
                (Selector::Missing(_), Some(obstacle)) if !is_root => {
                    obstacle.rule.finds(obstacle.diagnostic)
                }
                _ => return None,
            };
            Some(finding.of(short_name(&call.address)))
        });
        found
            .map(|finding| Finding {
                stack: Some(dir.to_string()),
                ..finding
            })
            .collect::<Vec<_>>()
    };
    findings.par_extend(own_folders(subject)?.par_iter().flat_map_iter(lint));

    let shared = || {
        stacks
            .instances
            .iter()
            .filter(|instance| instance.hcl_pin().is_some() && instance.version.is_none())
            .filter_map(|instance| Some((instance.dir()?, instance.stage.as_ref()?, instance)))
    };
    let mut stages: BTreeMap<&RelPath, BTreeSet<_>> = BTreeMap::new();
    shared().for_each(|(dir, stage, _)| _ = stages.entry(dir).or_default().insert(stage));
    findings.extend(shared().filter(|(dir, ..)| stages[dir].len() > 1).map(
        |(dir, _, instance)| {
            let problem = Diagnostic::error(format!(
                "{} share {dir}, so an edit there reaches them all at once",
                list(&stages[dir])
            ));
            Rule::SharedModule
                .finds(problem.hint(format!(
                    "run `vend adopt {}`",
                    policy::spec(instance.component.as_deref().unwrap_or_default(), None)
                )))
                .on(instance)
        },
    ));
    Ok(findings)
}

pub fn providers(subject: &Subject<'_>) -> Result<Vec<Finding>> {
    let (roots, env) = (&subject.survey.stacks.roots, subject.project.env);
    let locks: Vec<RelPath> = roots.iter().map(|root| root.join(LOCK_FILE)).collect();
    let ignored: BTreeSet<RelPath> = repo::ignored(&env.root, &env.variables, &locks)?
        .into_iter()
        .collect();
    let each = roots.par_iter().map(|root| {
        let findings = in_root(subject, root, ignored.contains(&root.join(LOCK_FILE)))
            .unwrap_or_else(|error| {
                error
                    .diagnostics
                    .into_iter()
                    .map(|problem| Rule::Unreadable.finds(problem))
                    .collect()
            });
        findings.into_iter().map(|finding| Finding {
            stack: Some(root.to_string()),
            ..finding
        })
    });
    Ok(each.flatten_iter().collect())
}

fn in_root(subject: &Subject<'_>, root: &RelPath, lock_is_ignored: bool) -> Result<Vec<Finding>> {
    let (module, platforms) = (
        Module::read(subject.survey.files, root)?,
        &subject.project.settings.platforms,
    );
    let Some((first_file, _)) = module.files.first() else {
        return Ok(Vec::new());
    };
    let mut findings = Vec::new();
    let mut found = |rule: Rule, problem: Diagnostic| findings.push(rule.finds(problem));
    if module
        .blocks("terraform")
        .all(|(_, block)| block.attribute("required_version").is_none())
    {
        found(
            Rule::NoRequiredVersion,
            Diagnostic::error(format!("{root} has no `required_version`"))
                .at(first_file)
                .hint("add one to its `terraform` block, such as `~> 1.9`"),
        );
    }
    let (required, locked) = (
        providers::required(&module),
        providers::locked(subject.survey.files, root)?,
    );
    let relock = format!(
        "run `terraform providers lock{}` in {root}, and commit the result",
        platforms
            .iter()
            .map(|platform| format!(" -platform={platform}"))
            .collect::<String>()
    );
    for provider in &required {
        let (address, problem) = (&provider.address, |message: String| {
            Diagnostic::error(message).at(provider.location.clone())
        });
        let written = provider.constraint.as_deref().unwrap_or_default();
        let requirement = Requirement::parse(written, Provider);
        match &requirement {
            None if written.is_empty() => found(
                Rule::UnconstrainedProvider,
                problem(format!("provider {address} has no version constraint"))
                    .hint("give it one in `required_providers`, such as `version = \"~> 5.0\"`"),
            ),
            None => found(
                Rule::UnconstrainedProvider,
                problem(format!(
                    "`{written}` is no constraint that Terraform accepts for {address}"
                ))
                .hint("write one such as `~> 5.0`, without a `v`"),
            ),
            Some(requirement) if !requirement.has_upper_bound() => found(
                Rule::UnboundedProvider,
                problem(format!(
                    "provider {address} has no upper bound in `{written}`"
                ))
                .hint("use `~>`, or add a `<` bound"),
            ),
            Some(_) => {}
        }
        match locked
            .as_ref()
            .map(|locked| locked.iter().find(|locked| locked.address == *address))
        {
            Some(None) => found(
                Rule::ProviderLockStale,
                problem(format!("{LOCK_FILE} lacks {address}")).hint(&relock),
            ),
            Some(Some(locked))
                if requirement
                    .zip(locked.version.number())
                    .is_some_and(|(requirement, number)| !requirement.admits(&number)) =>
            {
                found(
                    Rule::ProviderLockStale,
                    problem(format!(
                        "{address} is locked at {}, outside `{written}`",
                        locked.version
                    ))
                    .hint(format!("delete its block from {LOCK_FILE}, then {relock}")),
                );
            }
            _ => {}
        }
    }
    let Some(first) = required.first() else {
        return Ok(findings);
    };
    if lock_is_ignored {
        found(
            Rule::ProviderLockIgnored,
            Diagnostic::error(format!("git ignores the {LOCK_FILE} of {root}"))
                .at(first.location.clone())
                .hint("take it out of .gitignore, and commit it"),
        );
    }
    if locked.is_none() {
        found(
            Rule::ProviderLockMissing,
            Diagnostic::error(format!("{root} uses providers, but has no {LOCK_FILE}"))
                .at(first.location.clone())
                .hint(&relock),
        );
    }
    for locked in locked
        .iter()
        .flatten()
        .filter(|locked| locked.platforms < platforms.len())
    {
        let message = format!(
            "{} has hashes for {}, and vend.yaml lists {}",
            locked.address,
            count(locked.platforms, "platform"),
            platforms.len()
        );
        found(
            Rule::ProviderLockPlatforms,
            Diagnostic::error(message)
                .at(locked.location.clone())
                .hint(&relock),
        );
    }
    Ok(findings)
}

/// A provider upgrade should land alone, so that its plan shows only what the provider changes.
pub fn mixed_upgrades(subject: &Subject<'_>, base: &dyn Files) -> Result<Vec<Finding>> {
    let now = subject.survey.files;
    let mut upgrades = Vec::new();
    for root in subject.survey.stacks.roots.iter().filter(|root| {
        base.digest(&root.join(LOCK_FILE)).ok() != now.digest(&root.join(LOCK_FILE)).ok()
    }) {
        let [old, new] = [base, now].map(|files| {
            providers::locked(files, root)
                .ok()
                .flatten()
                .unwrap_or_default()
        });
        upgrades.extend(
            new.into_iter()
                .filter(|new| {
                    old.iter()
                        .any(|old| old.address == new.address && old.version != new.version)
                })
                .map(|new| (root, new)),
        );
    }
    if upgrades.is_empty() {
        return Ok(Vec::new());
    }
    // All that a folder says, apart from its `terraform` and `provider` blocks.
    let substance = |files: &dyn Files, dir: &RelPath| {
        Module::read_leniently(files, dir).map(|module| {
            module.outline(&|block| !matches!(block.kind.as_str(), "terraform" | "provider"))
        })
    };
    let edited = Error::collect(
        own_folders(subject)?
            .into_iter()
            .map(|dir| Ok((substance(base, &dir)? != substance(now, &dir)?).then_some(dir))),
    )?;
    let edited: Vec<RelPath> = edited.into_iter().flatten().collect();
    let findings = upgrades
        .into_iter()
        .filter(|_| !edited.is_empty())
        .map(|(root, locked)| {
            let problem = Diagnostic::error(format!(
                "{} moves to {} along with other edits",
                locked.address, locked.version
            ))
            .at(locked.location)
            .detail(format!("also edited: {}", list(&edited)));
            Finding {
                stack: Some(root.to_string()),
                ..Rule::MixedProviderUpgrade
                    .finds(problem.hint("put the provider upgrade in a change of its own"))
            }
        });
    Ok(findings.collect())
}
