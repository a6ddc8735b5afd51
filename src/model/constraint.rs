//! Version ranges as Atmos reads them, in the dialect of Masterminds/semver.
//!
//! The semver crate reads Cargo's dialect, in which `1.2.3` also admits 1.9.0 and `!=`, `~>` and
//! `||` are errors.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::Version;
use super::number::Number;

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

/// Longer spellings come first.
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
    /// Holds only the parts before any wildcard.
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

    /// The range that a manifest's `version` means, unless it is one literal version.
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
    /// Exact tags, or a prefix and `*`.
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

    /// The admitted tags of one series, oldest first. Of equal numbers the longer tag counts as
    /// newer.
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
}
