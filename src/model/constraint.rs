//! Version constraints in two dialects: Atmos's, which is that of Masterminds/semver, and Terraform's.
//!
//! The semver crate reads Cargo's dialect, in which `1.2.3` also admits 1.9.0 and `!=`, `~>` and
//! `||` are errors.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::Version;
use super::version::Number;

/// How a term compares a version with its bound.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Exact,
    Not,
    Above,
    AtLeast,
    Below,
    AtMost,
    Tilde,
    Caret,
}

/// The operators' spellings. Longer ones come first, so that `>=` matches before `>`.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::Not),
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("~>", Operator::Tilde),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("=", Operator::Exact),
];

/// One comparison, such as `>=1.2`.
#[derive(Clone, Debug)]
struct Term {
    operator: Operator,
    /// The version to compare with. For `1.2.x`, it has only the parts before the wildcard.
    bound: Number,
}

impl Term {
    fn parse(operator: Operator, text: &str) -> Option<Self> {
        let is_wildcard = |part: &str| matches!(part, "x" | "X" | "*");
        let text = text.strip_prefix('v').unwrap_or(text);
        let fixed: Vec<&str> = text
            .split('.')
            .take_while(|part| !is_wildcard(part))
            .collect();
        let bound = match fixed.as_slice() {
            [] => Number::default(),
            _ => semantic(&fixed.join("."))?,
        };
        Some(Self { operator, bound })
    }

    fn admits(&self, number: &Number) -> bool {
        let given = self.bound.parts.len();
        let shares =
            |width: usize| (0..width).all(|index| number.part(index) == self.bound.part(index));
        let order = number.compare(&self.bound);
        let same = if given < 3 {
            shares(given)
        } else {
            order == Equal
        };
        match self.operator {
            Operator::Exact => same,
            Operator::Not => !same,
            Operator::Above => order == Greater && !same,
            Operator::AtLeast => order != Less,
            Operator::Below => order == Less,
            Operator::AtMost => order == Less || same,
            Operator::Tilde => order != Less && shares(given.min(2)),
            Operator::Caret => {
                let first_nonzero = self.bound.parts.iter().position(|part| *part != 0);
                order != Less && shares(first_nonzero.map_or(given, |index| index + 1))
            }
        }
    }
}

/// A version that Masterminds/semver accepts.
pub fn semantic(text: &str) -> Option<Number> {
    let number = Number::parse(text)?;
    let is_spelled_so = !text.contains(['_', '/', 'T', ':']) || !number.suffix.is_empty();
    let has_valid_suffix = number.suffix.is_empty()
        || (number.pre.as_str() == number.suffix && text.contains(&format!("-{}", number.suffix)));
    (number.series.is_empty() && number.parts.len() <= 3 && is_spelled_so && has_valid_suffix)
        .then_some(number)
}

/// A range such as `>=1.2 <2 || 3.x`.
#[derive(Clone, Debug)]
pub struct Range {
    text: String,
    alternatives: Vec<Vec<Term>>,
}

impl Range {
    pub fn parse(text: &str) -> Option<Self> {
        let alternatives = text.split("||").map(parse_terms).collect::<Option<_>>()?;
        Some(Self {
            text: text.to_owned(),
            alternatives,
        })
    }

    /// Parses a manifest's `version` as a range. None if it is one literal version.
    pub fn unless_literal(text: &str) -> Option<Self> {
        if semantic(text).is_some() {
            return None;
        }
        Self::parse(text)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn admits(&self, number: &Number) -> bool {
        self.alternatives.iter().any(|terms| {
            let prereleases = terms.iter().any(|term| !term.bound.pre.is_empty());
            (prereleases || number.pre.is_empty()) && terms.iter().all(|term| term.admits(number))
        })
    }
}

fn parse_terms(text: &str) -> Option<Vec<Term>> {
    let mut words = text
        .split([' ', '\t', ','])
        .filter(|word| !word.is_empty())
        .peekable();
    let mut terms = Vec::new();
    while let Some(word) = words.next() {
        if words.next_if_eq(&"-").is_some() {
            terms.extend([
                Term::parse(Operator::AtLeast, word)?,
                Term::parse(Operator::AtMost, words.next()?)?,
            ]);
            continue;
        }
        let spelled = OPERATORS
            .iter()
            .find_map(|(sign, operator)| Some((*operator, word.strip_prefix(sign)?)));
        let (operator, rest) = spelled.unwrap_or((Operator::Exact, word));
        terms.push(Term::parse(
            operator,
            if rest.is_empty() { words.next()? } else { rest },
        )?);
    }
    (!terms.is_empty()).then_some(terms)
}

/// A manifest's `constraints`: which published versions a source may take.
#[derive(Clone, Debug, Default)]
pub struct Constraints {
    pub range: Option<Range>,
    /// The versions to leave out. Each is an exact tag, or a prefix followed by `*`.
    pub excluded: Vec<String>,
    pub no_prereleases: bool,
}

impl Constraints {
    pub fn admits(&self, version: &Version) -> bool {
        let text = version.as_str();
        let excluded = self.excluded.iter().any(|rule| {
            rule.strip_suffix('*')
                .map_or(rule == text, |prefix| text.starts_with(prefix))
        });
        // A tag is its publisher's text, and becomes part of paths and addresses.
        !excluded
            && Version::checked(text).is_ok()
            && version.number().is_some_and(|number| {
                (number.pre.is_empty() || !self.no_prereleases)
                    && self
                        .range
                        .as_ref()
                        .is_none_or(|range| range.admits(&number))
            })
    }

    /// The tags of one series that the constraints allow, oldest first. Of two tags with equal
    /// numbers, such as `1.2` and `1.2.0`, the longer counts as newer.
    pub fn admitted(&self, tags: &[Version], series: &str) -> Vec<Version> {
        let numbered = tags
            .iter()
            .filter(|tag| self.admits(tag))
            .filter_map(|tag| Some((tag.number()?, tag)));
        let mut numbered: Vec<_> = numbered
            .filter(|(number, _)| number.series == series)
            .collect();
        numbered.sort_by(|a, b| {
            a.0.order(&b.0)
                .then(a.1.as_str().len().cmp(&b.1.as_str().len()))
        });
        numbered.into_iter().map(|(_, tag)| tag.clone()).collect()
    }
}

/// What a constraint is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constrained {
    Module,
    Provider,
}

const REQUIREMENT_OPERATORS: [&str; 8] = ["~>", ">=", "<=", "!=", ">", "<", "=", ""];

/// A constraint such as `~> 3.4, != 3.4.1`.
#[derive(Clone, Debug)]
pub struct Requirement {
    constrained: Constrained,
    terms: Vec<(&'static str, Number)>,
}

impl Requirement {
    pub fn parse(text: &str, constrained: Constrained) -> Option<Self> {
        let term = |text: &str| {
            let (operator, rest) = REQUIREMENT_OPERATORS.into_iter().find_map(|operator| {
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

    /// The single version that the constraint allows, if it names one in full. There is then no
    /// need to ask the registry for a list.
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

    /// How many leading parts of the version `~>` keeps fixed. For example, `~> 3.4` fixes one
    /// part. For a module, `~> 3` fixes none.
    fn held(&self, bound: &Number) -> usize {
        (bound.parts.len() - 1).max(usize::from(self.constrained == Constrained::Provider))
    }

    pub fn has_upper_bound(&self) -> bool {
        self.terms.iter().any(|(operator, bound)| {
            matches!(*operator, "" | "=" | "<" | "<=")
                || (*operator == "~>" && self.held(bound) > 0)
        })
    }

    /// A major version that this constraint allows, and that `other` excludes entirely.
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
    fn ranges_admit_what_masterminds_admits() {
        let available = [
            "0.2.3",
            "0.3.0",
            "1.2.0",
            "1.2.3",
            "1.3.0-rc1",
            "1.4.9",
            "1.9.0",
            "2.0.0",
        ];
        for (range, expected) in [
            ("^1.2.3", "1.2.3 1.4.9 1.9.0"),
            ("^0.2.1", "0.2.3"),
            ("~> 1.2", "1.2.0 1.2.3"),
            ("~1", "1.2.0 1.2.3 1.4.9 1.9.0"),
            ("1.2.x", "1.2.0 1.2.3"),
            ("=1.2.3", "1.2.3"),
            (">=1.2 <2, !=1.2.3", "1.2.0 1.4.9 1.9.0"),
            ("1.2 - 1.4", "1.2.0 1.2.3 1.4.9"),
            (">1", "2.0.0"),
            ("<0.3 || >=v2", "0.2.3 2.0.0"),
            (">=1.3.0-0 <1.5", "1.3.0-rc1 1.4.9"),
        ] {
            let parsed = Range::unless_literal(range).unwrap();
            let admitted: Vec<_> = available
                .into_iter()
                .filter(|text| parsed.admits(&semantic(text).unwrap()))
                .collect();
            assert_eq!(admitted.join(" "), expected, "{range}");
        }
    }

    #[test]
    fn versions_and_names_are_literal() {
        for text in [
            "1.2",
            "v1",
            "main",
            "",
            "1.2.3-rc.1",
            "a1b2c3d",
            "release/1.x",
        ] {
            assert!(Range::unless_literal(text).is_none(), "{text}");
        }
    }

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
