//! One call of a module: its source, and the text that picks its version.

use std::collections::BTreeSet;
use std::ops::Range;

use indexmap::IndexMap;

use super::pin::HclPin;
use crate::interface::Module;
use crate::model::address::{identity, query_value, short_name};
use crate::model::requirement::{Constrained, Requirement};
use crate::model::secret::{Secret, without_logins};
use crate::model::source::{Origin, registry_module};
use crate::model::version::is_commit_like;
use crate::model::{Diagnostic, Files, RelPath, Result, Site, Source, Version};
use crate::stacks::{Obstacle, ObstacleKind};
use crate::syntax::hcl::Expr;

const BRANCH_PREFIXES: [&str; 6] = [
    "refs/heads/",
    "feature/",
    "feat/",
    "bugfix/",
    "fix/",
    "hotfix/",
];

/// How a call picks the code that it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Local(RelPath),
    /// A tag, a commit, a digest or an exact version.
    Exact(Version),
    Branch(String),
    Range(String),
    /// As written.
    Computed(String),
    /// With the text that would pin it.
    Missing(&'static str),
    /// An archive or bucket, whose address is all there is to pin.
    Address,
}

/// A `module` block, or a Terragrunt unit's source.
#[derive(Clone, Debug)]
pub struct Call {
    pub name: String,
    /// The source without its pin, spelled the same for SSH and HTTPS.
    pub address: String,
    pub selector: Selector,
    pub site: Site,
    /// False for a call that is made no times, or a unit that is skipped.
    pub enabled: bool,
    pub(super) pin: HclPin,
    /// The names of the inputs that it sets, where they can be told.
    pub(super) inputs: Option<BTreeSet<String>>,
    /// The bytes of the value of its `source`.
    pub source: Span,
    /// The bytes of the value of its `version`.
    pub version_attribute: Option<Span>,
}

/// Some bytes of a file.
#[derive(Clone, Debug)]
pub struct Span {
    pub file: RelPath,
    pub bytes: Range<usize>,
}

/// An attribute, with the file that it stands in.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub file: &'a RelPath,
    pub expr: &'a Expr,
}

impl Written<'_> {
    fn site(&self, within: Option<Range<usize>>) -> Site {
        Site {
            file: self.file.clone(),
            line: self.expr.line,
            span: within.map(|within| {
                self.expr.span.start + within.start..self.expr.span.start + within.end
            }),
        }
    }

    fn span(&self) -> Span {
        Span {
            file: self.file.clone(),
            bytes: self.expr.span.clone(),
        }
    }

    /// What stands between the quotes.
    fn inner(&self) -> Option<&str> {
        self.expr.source.strip_prefix('"')?.strip_suffix('"')
    }
}

/// The calls of a module, with what its override files change.
pub fn in_module(files: &dyn Files, module: &Module) -> Result<Vec<Call>> {
    let mut blocks: Vec<_> = module.blocks("module").collect();
    blocks.sort_by_key(|(file, _)| is_override(file));
    let mut by_name: IndexMap<&str, Attributes<'_>> = IndexMap::new();
    for (file, block) in blocks {
        let written = |name| block.attribute(name).map(|expr| Written { file, expr });
        let merged = by_name.entry(block.label()).or_default();
        merged.source = written("source").or(merged.source);
        merged.version = written("version").or(merged.version);
        for (name, none) in [
            ("count", &["0"][..]),
            ("for_each", &["{}", "[]", "toset([])"]),
        ] {
            if let Some(times) = block.attribute(name) {
                merged.is_disabled = none.contains(&times.canonical().as_str());
            }
        }
        merged
            .names
            .extend(block.attributes.iter().map(|(name, _)| name.clone()));
    }
    let mut calls = Vec::new();
    for (name, attributes) in by_name {
        let Some(source) = attributes.source else {
            continue;
        };
        let call = Call::new(
            files,
            &module.dir,
            name,
            source,
            source.expr.text(),
            attributes.version,
        )?;
        calls.push(Call {
            inputs: Some(attributes.names),
            enabled: !attributes.is_disabled,
            ..call
        });
    }
    Ok(calls)
}

/// What the `module` blocks of one name say together.
#[derive(Default)]
struct Attributes<'a> {
    source: Option<Written<'a>>,
    version: Option<Written<'a>>,
    names: BTreeSet<String>,
    is_disabled: bool,
}

fn is_override(file: &RelPath) -> bool {
    let stem = file.name().split('.').next().unwrap_or_default();
    stem == "override" || stem.ends_with("_override")
}

fn is_exact(constraint: &str) -> bool {
    Requirement::parse(constraint, Constrained::Module)
        .is_some_and(|requirement| requirement.is_exact())
}

/// Whether a ref is a branch cannot be known offline, so this goes by how people name them.
fn is_branch(name: &str) -> bool {
    let is_named_so = BRANCH_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
        || name.ends_with(".x");
    is_named_so
        || (!name.contains(|c: char| c.is_ascii_digit())
            && !name.starts_with("refs/tags/")
            && !is_commit_like(name))
}

impl Call {
    /// `evaluated` is the source with its interpolations filled in, where they could be.
    pub fn new(
        files: &dyn Files,
        dir: &RelPath,
        name: &str,
        source: Written<'_>,
        evaluated: Option<&str>,
        version: Option<Written<'_>>,
    ) -> Result<Self> {
        let written = source.inner().unwrap_or(&source.expr.source);
        let text = evaluated.unwrap_or(written);
        let mut call = Self {
            name: name.to_owned(),
            address: identity(text),
            selector: Selector::Address,
            site: source.site(None),
            enabled: true,
            pin: HclPin::default(),
            inputs: None,
            source: source.span(),
            version_attribute: version.map(|version| version.span()),
        };
        if short_name(&call.address).contains(['$', '(', '}'])
            || (evaluated.is_none() && source.inner().is_none())
        {
            call.address = format!("{}/{name}", call.address);
        }
        let (package, subdir) = text.split_once("//").unwrap_or((text, ""));
        let has_protocol = text.contains("::") || text.contains("://");
        let registry = if text.starts_with('.') || has_protocol {
            None
        } else {
            registry_module(package, None)
        };
        if evaluated.is_some()
            && (text.starts_with("./") || text.starts_with("../") || text == "." || text == "..")
        {
            call.selector = Selector::Local(dir.join(text));
            call.site = source.site(source.inner().map(|inner| 1..inner.len() + 1));
        } else if let Some(module) = registry {
            call.address = format!(
                "registry:{}",
                identity(&format!("tfr://{}/{}//{subdir}", module.host, module.path))
            );
            call.pin.module.source = Some(Secret::new(format!(
                "tfr://{}/{}//{subdir}?version=0",
                module.host, module.path
            )));
            call.by_attribute(version);
        } else {
            call.by_query(files, source, written, evaluated)?;
        }
        Ok(call)
    }

    fn by_attribute(&mut self, version: Option<Written<'_>>) {
        let Some(version) = version else {
            self.selector = Selector::Missing("add `version = \"X.Y.Z\"`");
            return;
        };
        let exact = version.expr.text().filter(|text| is_exact(text));
        let bare = exact.map(|text| text.trim_start_matches(['=', ' ']).trim_end());
        self.site = version.site(
            bare.and_then(|bare| version.expr.source.find(bare).map(|at| at..at + bare.len())),
        );
        self.selector = match (bare, version.expr.text()) {
            (Some(bare), _) => Selector::Exact(Version::new(bare)),
            (None, Some(range)) => Selector::Range(range.to_owned()),
            (None, None) => Selector::Computed(version.expr.source.clone()),
        };
    }

    fn by_query(
        &mut self,
        files: &dyn Files,
        source: Written<'_>,
        written: &str,
        evaluated: Option<&str>,
    ) -> Result<()> {
        let text = evaluated.unwrap_or(written);
        let origin = evaluated
            .and_then(|text| Source::parse(text).ok())
            .map(|source| source.origin);
        if let Some(Origin::Registry(module)) = &origin {
            let subdir = self
                .address
                .split_once("//")
                .map_or("", |(_, subdir)| subdir);
            self.address = format!(
                "registry:{}",
                identity(&format!("tfr://{}/{}//{subdir}", module.host, module.path))
            );
        }
        self.pin.module.source = evaluated.map(Secret::new);
        self.pin.module.may_be_local = evaluated.is_none()
            && !["::", "://", "git@", "?ref="]
                .iter()
                .any(|mark| written.contains(mark));
        let keys: &[&str] = if text.starts_with("tfr://") {
            &["version"]
        } else if text.starts_with("oci://") {
            &["digest", "tag"]
        } else {
            &["ref"]
        };
        let found = keys
            .iter()
            .find_map(|key| Some((*key, query_value(written, key)?)))
            .filter(|(_, span)| !span.is_empty() && source.inner().is_some());
        let Some((key, span)) = found else {
            self.selector = match origin {
                _ if evaluated.is_none()
                    || keys.iter().any(|key| query_value(text, key).is_some()) =>
                {
                    Selector::Computed(without_logins(written))
                }
                Some(Origin::Git { .. }) => Selector::Missing("add `?ref=TAG` to the source"),
                Some(Origin::Oci(_)) => Selector::Missing("add `?tag=TAG` to the source"),
                Some(Origin::Registry(_)) => {
                    Selector::Missing("add `?version=X.Y.Z` to the source")
                }
                _ => Selector::Address,
            };
            return Ok(());
        };
        let value = &written[span.clone()];
        if value.contains("${") {
            self.selector = Selector::Computed(value.to_owned());
            return Ok(());
        }
        self.site = source.site(Some(span.start + 1..span.end + 1));
        self.selector = match key {
            "version" if !is_exact(value) => Selector::Range(value.to_owned()),
            "ref" | "tag" if is_branch(value) => Selector::Branch(value.to_owned()),
            _ => Selector::Exact(Version::new(value)),
        };
        if key == "digest"
            || (key == "ref"
                && is_commit_like(value)
                && (value.len() == 40 || Version::new(value).number().is_none()))
        {
            self.pin.module.revision = Some(value.to_owned());
            self.read_comment(&files.text(source.file)?.unwrap_or_default(), source);
        }
        Ok(())
    }

    /// A commit or digest takes its version from a tag in the comment behind it.
    fn read_comment(&mut self, text: &str, source: Written<'_>) {
        let start = source.expr.span.end;
        let rest = text[source.expr.span.end..]
            .lines()
            .next()
            .unwrap_or_default();
        let comment = rest
            .find('#')
            .or(rest.find("//"))
            .map(|at| (at, &rest[at..]));
        let words = comment.into_iter().flat_map(|(at, comment)| {
            comment
                .split([' ', '\t', '#', '=', ',', '(', ')'])
                .map(|word| word.trim_start_matches('/'))
                .filter_map(move |word| Some((at + comment.find(word)?, word)))
        });
        let tag = words.into_iter().find(|(_, word)| {
            Version::checked(word).is_ok_and(|version| version.number().is_some())
        });
        if let Some((at, tag)) = tag {
            self.selector = Selector::Exact(Version::new(tag));
            self.pin.comment = Some(start + at..start + at + tag.len());
        } else if !source.file.name().ends_with(".json") {
            let code = comment.map_or(rest, |(at, _)| &rest[..at]);
            let end = start + code.trim_end().len();
            self.pin.comment = Some(end..end);
        }
    }

    pub fn version(&self) -> Option<&Version> {
        if let Selector::Exact(version) = &self.selector {
            Some(version)
        } else {
            None
        }
    }

    /// Why this pin cannot be moved, with the edit that fixes it.
    pub fn obstacle(&self) -> Option<Obstacle> {
        let name = &self.name;
        let (kind, message, hint) = match &self.selector {
            Selector::Range(range) => (
                ObstacleKind::Range,
                format!("module `{name}` is pinned to the range `{range}`"),
                "write the exact version that it runs",
            ),
            Selector::Computed(written) => (
                ObstacleKind::Computed,
                format!("module `{name}` takes its version from `{written}`"),
                "write the version there as literal text",
            ),
            Selector::Missing(edit) => (
                ObstacleKind::NoVersion,
                format!("module `{name}` has no version"),
                *edit,
            ),
            Selector::Local(_) | Selector::Exact(_) | Selector::Branch(_) | Selector::Address => {
                return None;
            }
        };
        Some(Obstacle {
            kind,
            diagnostic: Diagnostic::error(message)
                .at(self.site.location())
                .hint(hint),
        })
    }
}
