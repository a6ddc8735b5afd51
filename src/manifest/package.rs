//! One target of one source, as a manifest declares it: templates that render for any version.

use std::time::Duration;

use super::filter::{Algorithm, Filter};
use crate::model::constraint::{Constraints, Range};
use crate::model::family::{self, Family};
use crate::model::settings::{Backoff, Period, Retry};
use crate::model::text::did_you_mean;
use crate::model::{Cause, Diagnostic, Location, RelPath, Result, Severity, Version};
use crate::syntax::template::{self, MissingKey};
use crate::syntax::yaml::{Map, Node};

/// Two made-up versions. Rendering a template with both shows whether, and where, the template uses
/// the version.
const PROBES: [&str; 2] = ["90.91.92", "90.91.93"];

/// Where a package is declared.
#[derive(Clone)]
pub enum Role {
    /// A target in a vendor manifest.
    Vendor {
        target: Node,
        /// The index of the package's source among the sources of its file.
        source_index: usize,
        /// The index of this target among the targets of its source.
        target_index: usize,
    },
    Component,
    Mixin {
        filename: RelPath,
    },
}

/// A source and a target, before a version is put into their templates.
#[derive(Clone)]
pub struct Package {
    pub name: Option<String>,
    pub role: Role,
    pub source: Node,
    pub version: Option<Node>,
    /// The folder that the target and a local source are relative to.
    pub anchor: RelPath,
    pub filter: Filter,
    pub tags: Vec<String>,
    pub constraints: Constraints,
    pub retry: Retry,
    /// Whether the package is pulled only when a command names it.
    pub on_request: bool,
}

impl Package {
    /// Renders both templates once, so that a broken one is reported whatever the command selects.
    pub(super) fn checked(self) -> Result<Self> {
        if let Some(version) = &self.version {
            version.text("`version`")?;
            if self.range().is_some() && self.constraints.range.is_some() {
                return version
                    .error("`version` is a range, and so is `constraints.version`")
                    .hint("keep one of them")
                    .fail();
            }
        }
        self.address(self.sample_version())?;
        self.sample_target()?;
        Ok(self)
    }

    pub fn location(&self) -> Option<Location> {
        self.source.location()
    }

    /// The version as written, which may be a range or empty.
    pub fn written_version(&self) -> &str {
        self.version
            .as_ref()
            .and_then(Node::as_str)
            .unwrap_or("")
            .trim()
    }

    pub fn range(&self) -> Option<Range> {
        if self.is_mixin() {
            return None;
        }
        Range::unless_literal(self.written_version())
    }

    /// The package's constraints, including the range if its `version` is a range.
    pub fn limits(&self) -> Constraints {
        Constraints {
            range: self.range().or(self.constraints.range.clone()),
            ..self.constraints.clone()
        }
    }

    pub fn is_mixin(&self) -> bool {
        matches!(self.role, Role::Mixin { .. })
    }

    /// A version to render the templates with: the manifest's version, or a made-up one if the
    /// manifest has a range.
    pub fn sample_version(&self) -> &str {
        if self.range().is_some() {
            PROBES[0]
        } else {
            self.written_version()
        }
    }

    pub fn sample_target(&self) -> Result<RelPath> {
        self.target(self.sample_version())
    }

    /// The source's address. It may hold credentials.
    pub fn address(&self, version: &str) -> Result<String> {
        let written = self.source.text("a source")?;
        let filename = if let Role::Mixin { filename } = &self.role {
            filename.as_str()
        } else {
            ""
        };
        match self.role {
            Role::Vendor { .. } => self.render(
                &self.source,
                &[
                    ("Component", self.label()),
                    ("Version", version),
                    ("Source", written),
                ],
            ),
            _ if version.is_empty() => Ok(written.to_owned()),
            _ => self.render(
                &self.source,
                &[
                    ("Version", version),
                    ("Uri", written),
                    ("Filename", filename),
                    ("Type", ""),
                    ("Component", self.label()),
                ],
            ),
        }
    }

    pub fn target(&self, version: &str) -> Result<RelPath> {
        let Role::Vendor { target, .. } = &self.role else {
            return Ok(
                match Family::around(&self.anchor, &Version::new(self.written_version())) {
                    Some(family) if !self.is_mixin() => family.folder(&Version::new(version)),
                    _ => self.anchor.clone(),
                },
            );
        };
        let fields = [
            ("Component", self.label()),
            ("Version", version),
            (
                "Source",
                &crate::model::secret::without_logins(self.source.text("a source")?),
            ),
        ];
        let path = self.anchor.join(self.render(target, &fields)?.trim());
        let reserved = path
            .segments()
            .any(|name| name.eq_ignore_ascii_case(".git") || name == ".vend");
        if path.is_root()
            || path.is_outside()
            || reserved
            || path.as_str().contains(char::is_control)
        {
            return target
                .error(format!(
                    "target `{path}` is not a folder inside the project"
                ))
                .hint("vendor into a folder of its own, such as `components/terraform/NAME`")
                .fail();
        }
        Ok(path)
    }

    fn label(&self) -> &str {
        self.name.as_deref().unwrap_or("")
    }

    fn render(&self, node: &Node, fields: &[(&str, &str)]) -> Result<String> {
        let data: Map = fields
            .iter()
            .map(|(name, value)| ((*name).into(), Node::from(*value)))
            .collect();
        template::render(
            node.text("a source or target")?,
            &data.into(),
            MissingKey::Fail,
        )
        .map_err(|error| {
            let names = || fields.iter().map(|(name, _)| *name);
            let slip = error
                .missing_field
                .as_ref()
                .and_then(|field| did_you_mean(field, names()));
            let known = names()
                .map(|name| format!(".{name}"))
                .collect::<Vec<_>>()
                .join(", ");
            error
                .diagnostic()
                .or_at(node.location())
                .hints(slip)
                .hint(format!(
                    "this Go template can use {known} and Sprig's functions"
                ))
                .into()
        })
    }

    pub fn target_follows_version(&self) -> bool {
        self.target(PROBES[0]).ok() != self.target(PROBES[1]).ok()
    }

    pub fn source_follows_version(&self) -> bool {
        self.address(PROBES[0]).ok() != self.address(PROBES[1]).ok()
    }

    /// The family and version of `target`, if it is the version folder of `version`.
    pub fn member(&self, target: &RelPath, version: &str) -> Option<(Family, Version)> {
        let spelled = |text: &str| {
            let version = Version::new(text);
            Some((Family::around(target, &version)?, version))
        };
        if !self.target_follows_version() {
            // A literal target that happens to hold a name such as `main` is no version folder.
            return spelled(version).filter(|(_, version)| version.number().is_some());
        }
        spelled(version)
            .or_else(|| spelled(version.strip_prefix('v')?))
            .or_else(|| family::by_name(target))
    }

    pub fn family(&self) -> Option<Family> {
        Some(
            self.member(&self.sample_target().ok()?, self.sample_version())?
                .0,
        )
    }

    /// The value of `.Version` that gives the folder for `version`. This adds the leading `v` back
    /// if the target's template strips it.
    pub fn version_for(&self, version: &Version) -> String {
        let own = self
            .sample_target()
            .ok()
            .and_then(|target| self.member(&target, self.sample_version()));
        let drops_v = own.is_some_and(|(_, shown)| {
            self.sample_version().strip_prefix('v') == Some(shown.as_str())
        });
        if drops_v && !version.as_str().starts_with('v') {
            format!("v{version}")
        } else {
            version.to_string()
        }
    }
}

/// Warns of unknown keys in a manifest. They are not errors, because Atmos ignores them, but a
/// misspelt filter should not go unnoticed.
pub fn unknown_keys(node: &Node, known: &[&str]) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (key, value) in node.entries() {
        if known.contains(&key.as_ref()) || key.starts_with("x-") {
            continue;
        }
        let warning = value
            .error(format!("unknown key `{key}` is ignored"))
            .with_severity(Severity::Warning);
        warnings.push(match did_you_mean(key, known.iter().copied()) {
            Some(hint) => warning.hint(hint).caused_by(Cause::MisspeltKey),
            None => warning.hint(format!("the keys here are {}", known.join(", "))),
        });
    }
    warnings
}

pub fn required<'a>(node: &'a Node, key: &str, example: &str) -> Result<&'a Node> {
    let found = node
        .at(&[key])
        .filter(|value| value.as_str().is_none_or(|text| !text.trim().is_empty()));
    found.ok_or_else(|| {
        let slip = crate::model::text::nearest(
            key,
            node.entries()
                .map(|(key, _)| &**key)
                .filter(|other| *other != key),
        );
        let hint = slip.map_or_else(
            || format!("add it, such as `{key}: {example}`"),
            |slip| format!("`{slip}` is not a known key; did you mean `{key}`?"),
        );
        node.error(format!("`{key}` is missing")).hint(hint).into()
    })
}

pub fn filter(node: &Node, algorithm: Algorithm) -> Result<Filter> {
    let filter = Filter {
        algorithm,
        include: node.texts("included_paths")?,
        exclude: node.texts("excluded_paths")?,
    };
    filter
        .compile()
        .map_err(|error| error.or_at(node.location()))?;
    Ok(if filter.is_empty() {
        Filter::default()
    } else {
        filter
    })
}

pub fn constraints(source: &Node) -> Result<Constraints> {
    let Some(node) = source.at(&["constraints"]) else {
        return Ok(Constraints::default());
    };
    let range = node.str_at(&["version"]).map(|text| {
        Range::parse(text).ok_or_else(|| {
            node.error(format!("`{text}` is not a version range"))
                .hint("write one such as `^1.2` or `>=1.2 <2`")
        })
    });
    Ok(Constraints {
        range: range.transpose()?,
        excluded: node.texts("excluded_versions")?,
        no_prereleases: node
            .at(&["no_prereleases"])
            .and_then(Node::as_bool)
            .unwrap_or(false),
    })
}

pub fn retry(source: &Node) -> Result<Retry> {
    let default = Retry::default();
    let Some(node) = source.at(&["retry"]) else {
        return Ok(default);
    };
    let invalid = |key: &str, expected: &str| {
        node.get(key)
            .unwrap_or(node)
            .error(format!("`{key}` must be {expected}"))
            .hint("correct it, or leave it out")
    };
    let number = |key: &str| {
        node.str_at(&[key])
            .map(|text| {
                text.parse::<f64>()
                    .ok()
                    .filter(|number| *number >= 0.0)
                    .ok_or_else(|| invalid(key, "a number"))
            })
            .transpose()
    };
    let duration = |key: &str, default: Duration| -> Result<Duration> {
        let Some(text) = node.str_at(&[key]) else {
            return Ok(default);
        };
        Ok(Period::try_from(text.to_owned())
            .map_err(|_| invalid(key, "a duration such as `2s`"))?
            .0
            .unsigned_abs())
    };
    Ok(Retry {
        // Atmos's default is no limit; the time limit keeps that from hanging.
        max_attempts: number("max_attempts")?.map_or(u32::MAX, |count| count as u32),
        initial_delay: duration("initial_delay", default.initial_delay)?,
        max_delay: duration("max_delay", default.max_delay)?,
        max_elapsed: duration(
            "max_elapsed_time",
            if node.get("max_attempts").is_some() {
                default.max_elapsed
            } else {
                default.max_delay
            },
        )?,
        backoff: match node.str_at(&["backoff_strategy"]) {
            None | Some("constant") => Backoff::Constant,
            Some("linear") => Backoff::Linear,
            Some("exponential") => Backoff::Exponential {
                multiplier: number("multiplier")?.unwrap_or(2.0),
            },
            Some(_) => {
                return invalid("backoff_strategy", "constant, linear or exponential").fail();
            }
        },
        jitter: number("random_jitter")?.unwrap_or(0.0).min(1.0),
    })
}
