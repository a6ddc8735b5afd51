//! What becomes of the resources that a module has in its callers' state.

use super::{Difference, DifferenceKind, differs};
use crate::interface::surface::{Instances, Surface};

pub(super) fn compare(old: &Surface, new: &Surface) -> Vec<Difference> {
    let lost = lost(old, new);
    let is_told = |outer: &String| {
        lost.iter()
            .any(|(address, _)| is_in(address, outer) || is_in(outer, address))
    };
    let destroyed = new
        .destroyed
        .difference(&old.destroyed)
        .filter(|address| !is_told(address));
    let destroyed: Vec<Difference> = destroyed
        .map(|address| {
            differs(
                DifferenceKind::ResourceRemoved,
                address,
                format!("a `removed` block destroys {address}, since it lacks `destroy = false`"),
            )
        })
        .collect();
    let lost = lost.into_iter().map(|(address, what)| {
        let how = if new.resources.contains_key(address) && is_touched(old, new, address) {
            "whatever its `moved` blocks say"
        } else if new.destroyed.iter().any(|outer| is_in(address, outer)) {
            "and Terraform destroys it, since its `removed` block lacks `destroy = false`"
        } else {
            "with no `moved` or `removed` block"
        };
        differs(
            DifferenceKind::ResourceRemoved,
            address,
            format!("{address} {what}, {how}"),
        )
    });
    lost.chain(destroyed)
        .chain(new.moved.difference(&old.moved).map(|(from, to)| {
            differs(
                DifferenceKind::ResourceMoved,
                from,
                format!("{from} moves to {to}"),
            )
        }))
        .collect()
}

/// The old addresses whose resources would be destroyed, each with what happens to it.
fn lost<'s>(old: &'s Surface, new: &Surface) -> Vec<(&'s String, &'static str)> {
    let holds = |surface: &Surface, outer: &str| {
        surface
            .resources
            .keys()
            .any(|inner| inner != outer && is_in(inner, outer))
    };
    // What is inside a remote module cannot be seen, so it is taken on trust.
    let exists = |address: &str| {
        new.resources
            .keys()
            .any(|known| known == address || (is_in(address, known) && !holds(new, known)))
            || new.removed.iter().any(|outer| is_in(address, outer))
    };
    let moves: Vec<(String, String)> = new
        .moved
        .iter()
        .map(|(from, to)| (unkeyed(from), unkeyed(to)))
        .filter(|(from, to)| from != to)
        .collect();
    let onward = |address: &String| {
        let (from, to) = moves
            .iter()
            .filter(|(from, _)| is_in(address, from))
            .max_by_key(|(from, _)| from.len())?;
        Some(format!("{to}{}", &address[from.len()..]))
    };
    old.resources
        .iter()
        .filter_map(|(address, keyed)| match new.resources.get(address) {
            Some(instances) => Some((
                address,
                rekeyed(address, *keyed, *instances, is_touched(old, new, address))?,
            )),
            // A module whose every resource is accounted for loses nothing.
            None if holds(old, address) => None,
            None if moves
                .iter()
                .map(|(from, _)| from)
                .chain(&new.removed)
                .any(|from| from != address && is_in(from, address)) =>
            {
                None
            }
            None => {
                let mut way =
                    std::iter::successors(Some(address.clone()), onward).take(moves.len() + 1);
                (!way.any(|place| exists(&place))).then_some((address, "is renamed or removed"))
            }
        })
        .collect()
}

/// How a change of `count` or `for_each` can destroy instances, if it can. Terraform moves a lone
/// resource to and from its first instance by itself, but no module call.
fn rekeyed(
    address: &str,
    was: Instances,
    is: Instances,
    has_moved_block: bool,
) -> Option<&'static str> {
    let is_call = address.rsplit('.').nth(1) == Some("module");
    match (was, is) {
        _ if was == is => None,
        (Instances::Counted, Instances::One) => {
            Some("loses `count`, and with it every instance but the first")
        }
        _ if has_moved_block => None,
        (Instances::ForEach, _) | (_, Instances::ForEach) => Some("gains or loses `for_each`"),
        (Instances::One, _) | (_, Instances::One) if is_call => Some("gains or loses `count`"),
        (Instances::Switched, Instances::One) => {
            Some("loses `count`, and so can no longer be turned off")
        }
        _ => None,
    }
}

/// Whether a new `moved` or `removed` block speaks of an address.
fn is_touched(old: &Surface, new: &Surface, address: &str) -> bool {
    let moved = new.moved.difference(&old.moved).map(|(from, _)| from);
    moved
        .chain(&new.removed)
        .any(|from| is_in(&unkeyed(from), address))
}

fn is_in(address: &str, outer: &str) -> bool {
    address == outer || address.starts_with(&format!("{outer}."))
}

/// An address without its instance keys.
fn unkeyed(address: &str) -> String {
    address
        .split('[')
        .enumerate()
        .map(|(index, piece)| {
            if index == 0 {
                piece
            } else {
                piece.split_once(']').map_or("", |(_, rest)| rest)
            }
        })
        .collect()
}
