//! What a move means for the module's interface. This only informs, so code that cannot be read
//! stops nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::Mover;
use crate::fetch::Network;
use crate::interface::change::reverse_moves;
use crate::interface::{Comparison, Surface, moved};
use crate::manifest::lock::Lock;
use crate::model::{Diagnostic, Files, RelPath, Result, Version};
use crate::policy::Direction;
use crate::policy::destination::understated;
use crate::project::Snapshot;
use crate::stacks::{CallerInputs, Instance, Repin};
use crate::vendoring::compare::{self, VersionCode};

/// One comparison for each pair of versions that instances move between.
pub fn interface_changes(
    mover: &Mover<'_>,
    (files, lock): (&dyn Files, &Lock),
    repins: &[Repin<'_>],
    callers: &CallerInputs<'_>,
    notices: &mut Vec<Diagnostic>,
) -> Result<Vec<Comparison>> {
    let Mover {
        snapshot,
        direction,
        ..
    } = *mover;
    let project = snapshot.project;
    let mut groups: BTreeMap<(&Version, &Version), Vec<&Repin<'_>>> = BTreeMap::new();
    for repin in repins {
        if let Some(from) = &repin.instance.version {
            groups
                .entry((from, &repin.version))
                .or_default()
                .push(repin);
        }
    }

    // A move by hand uses no network for what only informs.
    let fetcher = project.fetcher().quietly(if mover.options.is_proposed() {
        Network::Impatient
    } else {
        Network::Offline
    });
    let mut comparisons = Vec::new();
    for ((from, to), group) in groups {
        let Repin { instance, dir, .. } = group[0];
        let old = code(
            snapshot,
            (snapshot.files, &snapshot.lock),
            instance,
            from,
            instance.dir(),
        );
        let new = code(snapshot, (files, lock), instance, to, dir.as_ref());
        let (Some(mut old), Some(mut new), Some(component)) = (old, new, &instance.component)
        else {
            let message = format!(
                "the interfaces of {from} and {to} were not compared: one of them cannot be read \
                 here"
            );
            notices.push(match direction {
                Direction::Promote => Diagnostic::note(message),
                Direction::Rollback => Diagnostic::warning(message).hint(
                    "if the newer one has `moved` blocks, going back destroys what they moved: \
                     read the plan",
                ),
            });
            continue;
        };
        let instances: Vec<&Instance> = group.iter().map(|repin| repin.instance).collect();
        let mut comparison = compare::versions(
            snapshot,
            &fetcher,
            component,
            old.named(from.as_str()),
            new.named(to.as_str()),
        );
        if !comparison.changes.is_empty() {
            comparison.add_effects(&callers.inputs_set_by(&instances)?);
        }
        notices.extend(understated(from, to, comparison.bump));
        if direction == Direction::Rollback {
            comparison.notes.clear();
            let modules: BTreeSet<Option<String>> = instances
                .iter()
                .map(|instance| instance.module_address())
                .collect();
            for module in modules {
                notices.extend(crossed_moves(
                    from,
                    &old.surface,
                    to,
                    &new.surface,
                    module.as_deref(),
                ));
            }
        }
        comparisons.push(comparison);
    }
    Ok(comparisons)
}

/// A version's code, from its folder or else from its source.
fn code(
    snapshot: &Snapshot<'_>,
    (files, lock): (&dyn Files, &Lock),
    instance: &Instance,
    version: &Version,
    dir: Option<&RelPath>,
) -> Option<VersionCode> {
    let code = match dir {
        Some(dir) if files.is_dir(dir) => VersionCode::in_project(files, lock, dir),
        Some(_) => VersionCode::of(snapshot, instance.component.as_ref()?, version),
        None => {
            let fetched =
                compare::of_remote(snapshot.project.fetcher(), instance, version).ok()??;
            VersionCode::in_folder(&fetched, &RelPath::root())
        }
    };
    code.ok().filter(|code| !code.files.0.is_empty())
}

/// `module` is what a root calls it, where it is not the root itself.
fn crossed_moves(
    from: &Version,
    newer: &Surface,
    to: &Version,
    older: &Surface,
    module: Option<&str>,
) -> Option<Diagnostic> {
    let prefix = module
        .map(|module| format!("{module}."))
        .unwrap_or_default();
    let blocks: String = reverse_moves(older, newer)
        .iter()
        .map(|(from, to)| moved::block(&format!("{prefix}{from}"), &format!("{prefix}{to}")))
        .collect();
    if blocks.is_empty() {
        return None;
    }
    let message = format!(
        "going back from {from} crosses a `moved` block: once that was applied, {to} would \
         destroy and recreate the resource"
    );
    let place = match module {
        Some(module) => format!(
            "to each root that has `{module}`, with the key if that has `count` or `for_each`"
        ),
        None => format!("to {to} in a file of your own"),
    };
    Some(
        Diagnostic::warning(message)
            .details(blocks.lines())
            .hint(format!(
                "before you apply, add these blocks {place}, or run `terraform state mv`"
            )),
    )
}
