//! The differences between two versions' interfaces, and the least bump that is honest about them.

mod modules;
mod resources;

use serde::Serialize;

use super::surface::Surface;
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
    ProviderAliasAdded,
    ProviderBlockAdded,
    ProviderBlockRemoved,
    ProviderAliasRemoved,
    ModuleChanged,
    ModuleAdded,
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

/// The worst first.
pub fn compare(old: &Surface, new: &Surface) -> Vec<Difference> {
    let mut found = [
        inputs(old, new),
        outputs(old, new),
        resources::compare(old, new),
        requirements(old, new),
        providers(old, new),
        modules::compare(old, new),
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
            "need no longer be passed",
        ),
        (
            ProviderBlockAdded,
            &new.providers,
            &old.providers,
            "has a new `provider` block, which replaces the caller's and rules out `count`, `for_each` and `depends_on`",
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
