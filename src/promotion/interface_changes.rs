//! What a move means for the module's interface. This only informs, so code that cannot be read
//! stops nothing.

use std::collections::BTreeMap;

use super::Direction;
use crate::fetch::{Fetcher, Network};
use crate::interface::change::{Bump, reverse_moves};
use crate::interface::{Comparison, Surface, moved};
use crate::model::{Diagnostic, Files, RelPath, Result, Version};
use crate::project::Project;
use crate::stacks::{self, Instance, Repin};
use crate::vendoring::version_files;

/// One comparison for each pair of versions that instances move between.
pub fn interface_changes(
    project: &Project<'_>,
    files: &dyn Files,
    repins: &[Repin<'_>],
    direction: Direction,
    notices: &mut Vec<Diagnostic>,
) -> Result<Vec<Comparison>> {
    // A rollback must not wait for a network.
    let offline = Fetcher::new(project.env, project.observer, Network::Offline);
    let fetcher = match direction {
        Direction::Promote => project.fetcher(),
        Direction::Rollback => &offline,
    };
    let mut groups: BTreeMap<(&Version, &Version), Vec<&Repin<'_>>> = BTreeMap::new();
    for repin in repins {
        if let Some(from) = &repin.instance.version {
            groups
                .entry((from, &repin.version))
                .or_default()
                .push(repin);
        }
    }

    let mut comparisons = Vec::new();
    for ((from, to), group) in groups {
        let Repin { instance, dir, .. } = group[0];
        let old = surface(fetcher, files, instance, from, instance.dir());
        let new = surface(fetcher, files, instance, to, dir.as_ref());
        let (Some(old), Some(new)) = (old, new) else {
            notices.push(Diagnostic::note(format!(
                "the interfaces of {from} and {to} were not compared: one of them cannot be read \
                 here"
            )));
            continue;
        };
        let instances: Vec<&Instance> = group.iter().map(|repin| repin.instance).collect();
        let mut comparison = Comparison::new(from.as_str(), &old, to.as_str(), &new);
        comparison.add_effects(&stacks::inputs_set(project.inputs(files), &instances)?);
        notices.extend(understated(from, to, comparison.bump));
        if direction == Direction::Rollback {
            notices.extend(crossed_moves(from, &old, to, &new));
        }
        comparisons.push(comparison);
    }
    Ok(comparisons)
}

/// A version's interface, from its folder or else from its source.
fn surface(
    fetcher: &Fetcher<'_>,
    files: &dyn Files,
    instance: &Instance,
    version: &Version,
    dir: Option<&RelPath>,
) -> Option<Surface> {
    let code = match dir {
        Some(dir) => version_files::of_folder(files, dir).ok()?,
        None => version_files::of_remote(fetcher, instance, version).ok()??,
    };
    if code.0.is_empty() {
        return None;
    }
    Surface::read(&code, &RelPath::root()).ok()
}

fn understated(from: &Version, to: &Version, actual: Bump) -> Option<Diagnostic> {
    let claimed = Bump::claimed(from, to).filter(|claimed| *claimed < actual)?;
    Some(
        Diagnostic::warning(format!(
            "{to} is numbered as a {claimed} release, but its changes are {actual}"
        ))
        .hint("read the changes; `--plan` shows what they do"),
    )
}

fn crossed_moves(
    from: &Version,
    newer: &Surface,
    to: &Version,
    older: &Surface,
) -> Option<Diagnostic> {
    let blocks: String = reverse_moves(older, newer)
        .iter()
        .map(|(from, to)| moved::block(from, to))
        .collect();
    if blocks.is_empty() {
        return None;
    }
    let message = format!(
        "going back from {from} crosses a `moved` block: once that was applied, {to} would \
         destroy and recreate the resource"
    );
    Some(
        Diagnostic::warning(message)
            .details(blocks.lines())
            .hint(format!(
                "before you apply, add these blocks to {to} in a file of your own, or run \
                 `terraform state mv`"
            )),
    )
}
