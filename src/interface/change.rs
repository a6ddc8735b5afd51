//! The differences between two versions' interfaces, and the least bump that is honest about them.

use serde::Serialize;

use super::Surface;
use crate::model::Version;
use crate::model::requirement::{Constrained, Requirement};

/// Which part of a version number a change calls for.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Bump {
    #[default]
    Patch,
    Minor,
    Major,
}

impl Bump {
    /// The most that the step between two numbers owns up to. Before 1.0.0 each place counts for
    /// one more.
    pub fn claimed(from: &Version, to: &Version) -> Option<Self> {
        let (from, to) = from
            .number()
            .zip(to.number())
            .filter(|(from, to)| from.pre.is_empty() && to.compare(from).is_gt())?;
        let place = (0..3).find(|place| from.part(*place) != to.part(*place))?;
        let is_before_one = to.part(0) == 0;
        Some(match place - usize::from(is_before_one) {
            0 => Self::Major,
            1 => Self::Minor,
            _ => Self::Patch,
        })
    }
}

/// The ways in which two interfaces can differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DifferenceKind {
    InputRemoved,
    InputRequired,
    DefaultChanged,
    TypeTightened,
    ValidationAdded,
    OutputRemoved,
    OutputRetyped,
    ResourceRemoved,
    RequirementRaised,
    InputOptional,
    TypeLoosened,
    OutputAdded,
    ResourceMoved,
}

/// One change to an input, output, resource or requirement.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub bump: Bump,
    pub kind: DifferenceKind,
    pub name: String,
    pub message: String,
    /// What it means for the stacks that call the module.
    pub effects: Vec<String>,
}

fn differs(kind: DifferenceKind, name: &str, message: String) -> Difference {
    let bump = match kind {
        DifferenceKind::ResourceMoved => Bump::Patch,
        DifferenceKind::InputOptional
        | DifferenceKind::TypeLoosened
        | DifferenceKind::OutputAdded => Bump::Minor,
        _ => Bump::Major,
    };
    Difference {
        bump,
        kind,
        name: name.to_owned(),
        message,
        effects: Vec::new(),
    }
}

/// The worst first.
pub fn compare(old: &Surface, new: &Surface) -> Vec<Difference> {
    let mut found = [
        inputs(old, new),
        outputs(old, new),
        resources(old, new),
        requirements(old, new),
    ]
    .concat();
    found.sort_by_key(|difference| std::cmp::Reverse(difference.bump));
    found
}

fn inputs(old: &Surface, new: &Surface) -> Vec<Difference> {
    let mut found: Vec<_> = old
        .inputs
        .keys()
        .filter(|name| !new.inputs.contains_key(*name))
        .map(|name| {
            differs(
                DifferenceKind::InputRemoved,
                name,
                format!("input `{name}` is removed"),
            )
        })
        .collect();
    for (name, input) in &new.inputs {
        let mut note =
            |kind, what: &str| found.push(differs(kind, name, format!("input `{name}` {what}")));
        let Some(was) = old.inputs.get(name) else {
            if input.default.is_some() {
                note(DifferenceKind::InputOptional, "is new, and optional");
            } else {
                note(DifferenceKind::InputRequired, "is new, and required");
            }
            continue;
        };
        match (&was.default, &input.default) {
            (Some(_), None) => note(DifferenceKind::InputRequired, "is now required"),
            (None, Some(_)) => note(DifferenceKind::InputOptional, "is now optional"),
            // Values are left out, since a default can be a secret.
            (was, is) if was != is => note(DifferenceKind::DefaultChanged, "has another default"),
            _ => {}
        }
        if !input.kind.accepts(&was.kind) || (was.nullable && !input.nullable) {
            note(DifferenceKind::TypeTightened, "has a tighter type");
        } else if input.kind != was.kind || was.nullable != input.nullable {
            note(DifferenceKind::TypeLoosened, "has a looser type");
        }
        if !input.conditions.is_subset(&was.conditions) {
            note(
                DifferenceKind::ValidationAdded,
                "has a new or changed validation",
            );
        }
    }
    found
}

fn outputs(old: &Surface, new: &Surface) -> Vec<Difference> {
    let changed = old.outputs.iter().filter_map(|(name, was)| {
        let (kind, what) = match new.outputs.get(name) {
            None => (DifferenceKind::OutputRemoved, "is removed".to_owned()),
            Some(is) if is.sensitive && !was.sensitive => {
                (DifferenceKind::OutputRetyped, "is now sensitive".to_owned())
            }
            Some(is) => was
                .shape
                .as_ref()
                .zip(is.shape.as_ref())
                .filter(|(was, is)| was != is)
                .map(|(was, is)| {
                    (
                        DifferenceKind::OutputRetyped,
                        format!("is a {is}, and was a {was}"),
                    )
                })?,
        };
        Some(differs(kind, name, format!("output `{name}` {what}")))
    });
    changed
        .chain(
            new.outputs
                .keys()
                .filter(|name| !old.outputs.contains_key(*name))
                .map(|name| {
                    differs(
                        DifferenceKind::OutputAdded,
                        name,
                        format!("output `{name}` is new"),
                    )
                }),
        )
        .collect()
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

fn resources(old: &Surface, new: &Surface) -> Vec<Difference> {
    let is_in =
        |address: &str, outer: &str| address == outer || address.starts_with(&format!("{outer}."));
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
    let is_touched = |address: &str| {
        let fresh = new.moved.difference(&old.moved).map(|(from, _)| from);
        fresh
            .chain(&new.removed)
            .any(|from| is_in(&unkeyed(from), address))
    };
    let lost: Vec<(&String, &str)> = old
        .resources
        .iter()
        .filter_map(|(address, keyed)| match new.resources.get(address) {
            Some(is_keyed) => (is_keyed != keyed && !is_touched(address))
                .then_some((address, "gains or loses `for_each`")),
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
        .collect();
    let lost = lost.into_iter().map(|(address, what)| {
        let how = if new.destroyed.iter().any(|outer| is_in(address, outer)) {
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
    lost.chain(new.moved.difference(&old.moved).map(|(from, to)| {
        differs(
            DifferenceKind::ResourceMoved,
            from,
            format!("{from} moves to {to}"),
        )
    }))
    .collect()
}

fn requirements(old: &Surface, new: &Surface) -> Vec<Difference> {
    let raised = new.requirements.iter().filter_map(|(name, is)| {
        let was = old
            .requirements
            .get(name)
            .map(String::as_str)
            .or((name == "Terraform").then_some(">= 0"))?;
        let major = Requirement::parse(was, Constrained::Module)?
            .major_lost_in(&Requirement::parse(is, Constrained::Module)?)?;
        Some(differs(
            DifferenceKind::RequirementRaised,
            name,
            format!("{name} must be `{is}`, which shuts out version {major}"),
        ))
    });
    raised.collect()
}

/// The `moved` blocks that undo those which `new` has and `old` lacks.
pub fn reverse_moves(old: &Surface, new: &Surface) -> Vec<(String, String)> {
    let is_undone =
        |(from, to): &&(String, String)| old.moved.contains(&(to.clone(), from.clone()));
    new.moved
        .difference(&old.moved)
        .filter(|block| !is_undone(block))
        .map(|(from, to)| (to.clone(), from.clone()))
        .collect()
}
