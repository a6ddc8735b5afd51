//! Changes to the modules that a module calls.

use super::{Bump, Difference, DifferenceKind, differs};
use crate::interface::surface::{NestedModule, Surface};
use crate::model::RelPath;
use crate::model::address::identity;

pub(super) fn compare(old: &Surface, new: &Surface) -> Vec<Difference> {
    let mut found = Vec::new();
    for (address, is) in &new.modules {
        match old.modules.get(address) {
            Some(was) if was.differs_from(is) => found.push(module_changed(address, was, is)),
            None if !old.resources.contains_key(address) => {
                found.push(differs(
                    DifferenceKind::ModuleAdded,
                    address,
                    format!("{address} is new, and calls {}", is.call.label()),
                ));
            }
            _ => {}
        }
    }
    found
}

/// By the two modules' own interfaces, else by their numbers, else as the worst that it could be.
fn module_changed(address: &str, was: &NestedModule, is: &NestedModule) -> Difference {
    let message = match (&was.copy, &is.copy) {
        (Some(old), Some(new)) if was.call.label() == is.call.label() => {
            let name = |copy: &RelPath| {
                copy.segments()
                    .skip_while(|name| *name != ".vend")
                    .nth(2)
                    .unwrap_or(copy.name())
                    .to_owned()
            };
            format!(
                "{address} calls {} as before, and goes from {} to {}",
                is.call.label(),
                name(old),
                name(new)
            )
        }
        _ => format!(
            "{address} goes from {} to {}",
            was.call.label(),
            is.call.label()
        ),
    };
    let changed = |message| differs(DifferenceKind::ModuleChanged, address, message);
    if let (Some(old), Some(new)) = (&was.surface, &is.surface) {
        let nested = super::compare(old, new);
        return Difference {
            bump: nested.first().map_or(Bump::Patch, |worst| worst.bump),
            nested,
            ..changed(message)
        };
    }
    let unread = |how: &str| Difference {
        is_unread: true,
        ..changed(format!("{message}; it was not read, so {how}"))
    };
    let is_same_module = identity(&was.call.source) == identity(&is.call.source);
    let pins = was.call.pin().zip(is.call.pin());
    match pins.and_then(|(from, to)| Bump::claimed(&from, &to)) {
        Some(bump) if is_same_module => Difference {
            bump,
            ..unread("its numbers decide")
        },
        _ => unread("it may break anything"),
    }
}
