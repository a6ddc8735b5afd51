//! Finds the differences between two versions' interfaces, and the smallest version bump that each
//! difference calls for.

use serde::Serialize;

use super::surface::{Instances, NestedModule, Surface};
use crate::model::Version;
use crate::model::address::identity;
use crate::model::constraint::{Constrained, Requirement};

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
    /// The number that follows `version` with a change of this size. None unless `version` is like `1.2.3`.
    pub fn after(self, version: &Version) -> Option<Version> {
        let number = version
            .number()
            .filter(|number| number.parts.len() == 3 && number.suffix.is_empty())?;
        let [major, minor, patch] = [0, 1, 2].map(|place| number.part(place));
        let next = match (self, major) {
            (Self::Major, 1..) => format!("{}.0.0", major.checked_add(1)?),
            (Self::Major, 0) | (Self::Minor, 1..) => format!("{major}.{}.0", minor.checked_add(1)?),
            (Self::Minor, 0) | (Self::Patch, _) => {
                format!("{major}.{minor}.{}", patch.checked_add(1)?)
            }
        };
        Some(Version::new(&format!(
            "{}{}",
            number.series,
            Version::new(&next).with_v(version.has_v())
        )))
    }
    /// The bump that the step from one version number to another claims to be. Before 1.0.0 each
    /// place counts as the next larger bump, so 0.1.0 to 0.2.0 claims a major change.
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
    ProviderAliasAdded,
    ProviderBlockAdded,
    ProviderBlockRemoved,
    ProviderAliasRemoved,
    ModuleChanged,
    ModuleAdded,
    InputOptional,
    InputDeprecated,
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
    /// A line for each stack that this change affects, such as "still sets the removed input".
    pub effects: Vec<String>,
    /// For a nested module, the changes to its own interface.
    pub nested: Vec<Difference>,
    /// Set for a nested module whose interface could not be read.
    #[serde(skip)]
    pub is_unread: bool,
}

fn differs(kind: DifferenceKind, name: &str, message: String) -> Difference {
    let bump = match kind {
        DifferenceKind::ResourceMoved | DifferenceKind::ModuleAdded => Bump::Patch,
        DifferenceKind::InputOptional
        | DifferenceKind::InputDeprecated
        | DifferenceKind::TypeLoosened
        | DifferenceKind::ProviderAliasRemoved
        | DifferenceKind::OutputAdded => Bump::Minor,
        _ => Bump::Major,
    };
    Difference {
        bump,
        kind,
        name: name.to_owned(),
        message,
        effects: Vec::new(),
        nested: Vec::new(),
        is_unread: false,
    }
}

/// All differences between two interfaces, with the most serious first.
pub fn compare(old: &Surface, new: &Surface) -> Vec<Difference> {
    let mut found = [
        inputs(old, new),
        outputs(old, new),
        resource_differences(old, new),
        requirements(old, new),
        providers(old, new),
        module_differences(old, new),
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
        if input.is_deprecated && !was.is_deprecated {
            note(DifferenceKind::InputDeprecated, "is now deprecated");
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
            format!("{name} must be `{is}`, which excludes version {major}"),
        ))
    });
    raised.collect()
}

fn providers(old: &Surface, new: &Surface) -> Vec<Difference> {
    use DifferenceKind::{
        ProviderAliasAdded, ProviderAliasRemoved, ProviderBlockAdded, ProviderBlockRemoved,
    };
    let mut found = Vec::new();
    for (kind, has, lacks, what) in [
        (
            ProviderAliasAdded,
            &new.aliases,
            &old.aliases,
            "is a new alias, which every caller must pass",
        ),
        (
            ProviderAliasRemoved,
            &old.aliases,
            &new.aliases,
            "no longer has to be passed",
        ),
        (
            ProviderBlockAdded,
            &new.providers,
            &old.providers,
            "has a new `provider` block, which replaces the caller's and rules out `count`, \
             `for_each` and `depends_on`",
        ),
        (
            ProviderBlockRemoved,
            &old.providers,
            &new.providers,
            "loses its `provider` block, so callers must configure it",
        ),
    ] {
        found.extend(
            has.difference(lacks)
                .map(|name| differs(kind, name, format!("provider `{name}` {what}"))),
        );
    }
    found
}

fn module_differences(old: &Surface, new: &Surface) -> Vec<Difference> {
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

/// The difference for a nested module that has changed. The bump comes from comparing the module's
/// two interfaces. If those cannot be read it comes from the version numbers, and without numbers
/// it is major.
fn module_changed(address: &str, was: &NestedModule, is: &NestedModule) -> Difference {
    let message = match (&was.copy, &is.copy) {
        (Some(old), Some(new)) if was.call.label() == is.call.label() => {
            if old.revision == new.revision {
                format!(
                    "{address} calls {} as before, and a module below it has changed",
                    is.call.label()
                )
            } else {
                format!(
                    "{address} calls {} as before, and goes from {} to {}",
                    is.call.label(),
                    old.revision,
                    new.revision
                )
            }
        }
        _ => format!(
            "{address} goes from {} to {}",
            was.call.label(),
            is.call.label()
        ),
    };
    let changed = |message| differs(DifferenceKind::ModuleChanged, address, message);
    if let (Some(old), Some(new)) = (&was.surface, &is.surface) {
        let nested = compare(old, new);
        return Difference {
            bump: nested.first().map_or(Bump::Patch, |worst| worst.bump),
            nested,
            ..changed(message)
        };
    }
    let unread = |how: &str| Difference {
        is_unread: true,
        ..changed(format!("{message}; that module was not read, so {how}"))
    };
    let is_same_module = identity(&was.call.source) == identity(&is.call.source);
    let pins = was.call.pin().zip(is.call.pin());
    match pins.and_then(|(from, to)| Bump::claimed(&from, &to)) {
        Some(bump) if is_same_module => Difference {
            bump,
            ..unread("its version numbers decide")
        },
        _ => unread("it may break anything"),
    }
}

fn resource_differences(old: &Surface, new: &Surface) -> Vec<Difference> {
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
            "despite its `moved` blocks"
        } else if new.destroyed.iter().any(|outer| is_in(address, outer)) {
            "and Terraform destroys it, since its `removed` block lacks `destroy = false`"
        } else if new.resources.contains_key(address) {
            "with no `moved` or `removed` block"
        } else {
            "with no `moved` or `removed` block, so Terraform destroys it unless the caller moves it"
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

/// The resource addresses of the old version that the new version would destroy, each with the
/// reason.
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

/// Whether a new `moved` or `removed` block refers to an address, or to something inside that
/// address.
fn is_touched(old: &Surface, new: &Surface, address: &str) -> bool {
    let moved = new.moved.difference(&old.moved).map(|(from, _)| from);
    moved
        .chain(&new.removed)
        .any(|from| is_in(&unkeyed(from), address))
}

pub(super) fn is_in(address: &str, outer: &str) -> bool {
    address == outer || address.starts_with(&format!("{outer}."))
}

/// An address without its instance keys.
pub fn unkeyed(address: &str) -> String {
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
