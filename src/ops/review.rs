//! What a move means for the module's interface. This only informs, so code that cannot be read
//! stops nothing.

use std::collections::BTreeMap;

use super::Project;
use super::diff::{self, Code, Comparison};
use super::moves::Direction;
use crate::fetch::{Fetcher, Network};
use crate::interface::change::{Bump, reverse_moves};
use crate::interface::{Surface, moved};
use crate::model::{Diagnostic, Files, Instance, RelPath, Result, Version};
use crate::stacks::edit::Repin;

pub fn of(
    project: &Project<'_>,
    files: &dyn Files,
    repins: &[Repin<'_>],
    direction: Direction,
    notices: &mut Vec<Diagnostic>,
) -> Result<Vec<Comparison>> {
    // A rollback must not wait for a network.
    let cache = Fetcher::new(project.env, project.observer, Network::Offline);
    let fetcher = if direction == Direction::Rollback {
        &cache
    } else {
        project.fetcher()
    };
    let surface =
        |instance: &Instance, version: &Version, dir: Option<&RelPath>| -> Option<Surface> {
            let code = dir
                .map(|dir| Code::of_folder(files, dir))
                .or_else(|| diff::fetched(fetcher, instance, version))?;
            code.ok().filter(|code| !code.0.is_empty())?.surface().ok()
        };
    let mut groups: BTreeMap<(&Version, &Version), Vec<&Repin<'_>>> = BTreeMap::new();
    for repin in repins {
        repin.instance.version.iter().for_each(|from| {
            groups
                .entry((from, &repin.version))
                .or_default()
                .push(repin)
        });
    }
    let mut comparisons = Vec::new();
    for ((from, to), group) in groups {
        let first = group[0];
        let Some((old, new)) = surface(first.instance, from, first.instance.dir()).zip(surface(
            first.instance,
            to,
            first.dir.as_ref(),
        )) else {
            notices.push(Diagnostic::note(format!(
                "the interfaces of {from} and {to} were not compared: one of them cannot be read \
                 here"
            )));
            continue;
        };
        let mut comparison = Comparison::new(from, &old, to, &new);
        comparison.hold_against(
            project,
            files,
            &group.iter().map(|repin| repin.instance).collect::<Vec<_>>(),
        )?;
        if let Some(claimed) = Bump::claimed(from, to).filter(|claimed| *claimed < comparison.bump)
        {
            let message = format!(
                "{to} is numbered as a {} release, but its changes are {}",
                claimed.name(),
                comparison.bump.name()
            );
            notices.push(
                Diagnostic::warning(message).hint("read the changes; `--plan` shows what they do"),
            );
        }
        let reverse = reverse_moves(&new, &old);
        if direction == Direction::Rollback && !reverse.is_empty() {
            let blocks = reverse.iter().flat_map(|(from, to)| {
                moved::block(from, to)
                    .lines()
                    .map(str::to_owned)
                    .collect::<Vec<_>>()
            });
            let warning = Diagnostic::warning(format!(
                "going back from {from} crosses a `moved` block: once that was applied, {to} \
                 would destroy and recreate the resource"
            ));
            notices.push(warning.details(blocks).hint(format!(
                "before you apply, add these blocks to {to} in a file of your own, or run \
                 `terraform state mv`"
            )));
        }
        comparisons.push(comparison);
    }
    Ok(comparisons)
}
