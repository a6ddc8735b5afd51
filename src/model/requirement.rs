//! Version constraints in Terraform's dialect, which differs from Atmos's and, a little, between
//! modules and providers.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::Version;
use super::constraint::semantic;
use super::number::Number;

/// What a constraint is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constrained {
    Module,
    Provider,
}

const OPERATORS: [&str; 8] = ["~>", ">=", "<=", "!=", ">", "<", "=", ""];

/// A constraint such as `~> 3.4, != 3.4.1`.
#[derive(Clone, Debug)]
pub struct Requirement {
    constrained: Constrained,
    terms: Vec<(&'static str, Number)>,
}

impl Requirement {
    pub fn parse(text: &str, constrained: Constrained) -> Option<Self> {
        let term = |text: &str| {
            let (operator, rest) = OPERATORS.into_iter().find_map(|operator| {
                Some((operator, text.trim().strip_prefix(operator)?.trim()))
            })?;
            if constrained == Constrained::Provider && rest.starts_with('v') {
                return None;
            }
            Some((operator, semantic(rest)?))
        };
        Some(Self {
            constrained,
            terms: text.split(',').map(term).collect::<Option<_>>()?,
        })
    }

    pub fn is_exact(&self) -> bool {
        matches!(self.terms.as_slice(), [("" | "=", _)])
    }

    /// The one version that it names in full, which saves asking for a list.
    pub fn only_version(&self) -> Option<String> {
        let [("" | "=", number)] = self.terms.as_slice() else {
            return None;
        };
        let [major, minor, patch] = number.parts.as_slice() else {
            return None;
        };
        (number.suffix.is_empty() && number.build.is_empty())
            .then(|| format!("{major}.{minor}.{patch}"))
    }

    /// The version that Terraform would pick.
    pub fn newest_of<'v>(&self, versions: &'v [Version]) -> Option<&'v Version> {
        let numbered = versions
            .iter()
            .filter_map(|version| Some((semantic(version.as_str())?, version)));
        let (_, newest) = numbered
            .filter(|(number, _)| self.admits(number))
            .max_by(|a, b| a.0.compare(&b.0))?;
        Some(newest)
    }

    /// How many leading parts `~>` holds still. For a module, `~> 3` holds none.
    fn held(&self, bound: &Number) -> usize {
        (bound.parts.len() - 1).max(usize::from(self.constrained == Constrained::Provider))
    }

    pub fn has_upper_bound(&self) -> bool {
        self.terms.iter().any(|(operator, bound)| {
            matches!(*operator, "" | "=" | "<" | "<=")
                || (*operator == "~>" && self.held(bound) > 0)
        })
    }

    /// A major version of which this admits something, and `other` nothing.
    pub fn major_lost_in(&self, other: &Self) -> Option<u64> {
        let bounds = self
            .terms
            .iter()
            .chain(&other.terms)
            .map(|(_, bound)| [0, 1, 2].map(|place| bound.part(place)));
        // Between two neighbouring bounds a constraint says the same, so these stand for all
        // versions.
        let probes: Vec<[u64; 3]> = bounds
            .chain([[0, 0, 0]])
            .flat_map(|[a, b, c]| {
                [
                    [a, b, c],
                    [a, b, c.saturating_add(1)],
                    [a, 0, 0],
                    [a.saturating_add(1), 0, 0],
                ]
            })
            .collect();
        let has = |requirement: &Self, major: u64| {
            probes
                .iter()
                .filter(|probe| probe[0] == major)
                .any(|probe| {
                    requirement.admits(&Number {
                        parts: probe.to_vec(),
                        ..Number::default()
                    })
                })
        };
        probes
            .iter()
            .map(|probe| probe[0])
            .filter(|major| has(self, *major) && !has(other, *major))
            .min()
    }

    pub fn admits(&self, number: &Number) -> bool {
        let names_it = |operator: &str| {
            operator.is_empty() || (operator == "=" && self.constrained == Constrained::Provider)
        };
        let holds = |(operator, bound): &(&str, Number)| match (*operator, number.compare(bound)) {
            ("~>", order) => {
                order != Less
                    && (0..self.held(bound)).all(|index| number.part(index) == bound.part(index))
            }
            (operator, Equal) => matches!(operator, "" | "=" | ">=" | "<="),
            (operator, Greater) => matches!(operator, ">" | ">=" | "!="),
            (operator, Less) => matches!(operator, "<" | "<=" | "!="),
        };
        self.terms.iter().all(holds)
            && (number.pre.is_empty() || self.terms.iter().any(|(operator, _)| names_it(operator)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_constraint_picks_what_terraform_picks() {
        let available = ["3.0.0", "3.4.0", "3.4.2", "3.9.0", "3.10.0-rc.1", "4.0.0"];
        for (text, module, provider) in [
            ("~> 3.4", "3.9.0", "3.9.0"),
            ("~> 3.4.0", "3.4.2", "3.4.2"),
            ("~> 3", "4.0.0", "3.9.0"),
            ("3.4", "3.4.0", "3.4.0"),
            ("v3.4.0", "3.4.0", "invalid"),
            ("< 4.0.0", "3.9.0", "3.9.0"),
            ("3.10.0-rc.1", "3.10.0-rc.1", "3.10.0-rc.1"),
            ("= 3.10.0-rc.1", "none", "3.10.0-rc.1"),
            ("~> 3.10.0-rc.1", "none", "none"),
            (">= 3.10.0-rc.1, < 4.0.0", "none", "none"),
        ] {
            let newest = |requirement: Requirement| {
                available
                    .into_iter()
                    .rfind(|version| requirement.admits(&semantic(version).unwrap()))
                    .unwrap_or("none")
            };
            let picks = [Constrained::Module, Constrained::Provider]
                .map(|constrained| Requirement::parse(text, constrained).map_or("invalid", newest));
            assert_eq!(picks, [module, provider], "{text}");
        }
    }
}
