//! One call of a module: its source, and the text that picks its version.

use std::ops::Range;

use super::pin::HclPin;
use crate::interface::Module;
use crate::model::address::{identity, query_value, short_name};
use crate::model::constraint::{Constrained, Requirement};
use crate::model::secret::{
    Secret, has_credentials, percent_decode, without_logins, without_secrets,
};
use crate::model::source::{Origin, RegistryModule, registry_module};
use crate::model::version::{is_commit_like, without_tag_prefix};
use crate::model::{
    ComponentId, Diagnostic, Files, RelPath, Result, Site, Source, Version, family,
};
use crate::stacks::instance::RemoteModule;
use crate::stacks::{FloatingCall, Obstacle, ObstacleKind};
use crate::syntax::hcl::Expr;
use crate::syntax::hcl::evaluate::{Scope, evaluate};
use crate::syntax::hcl::value::Text;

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
pub enum CallVersion {
    Local(RelPath),
    /// A tag, a commit, a digest or an exact version.
    Exact(Version),
    Branch(String),
    Range(String),
    Computed {
        written: String,
        /// The version that the expression evaluates to, if that is known.
        value: Option<Version>,
    },
    /// A unit's source says one version, and its `values` another.
    Twofold {
        in_source: String,
        in_values: String,
    },
    /// The call has no version. The text is the syntax that would add one, for use in a hint.
    Missing(&'static str),
    /// An archive or a bucket, which has no version apart from its address.
    Address,
}

/// A `module` block, or a Terragrunt unit's source.
#[derive(Clone, Debug)]
pub struct Call {
    pub name: String,
    /// The source without its pin, spelled the same for SSH and HTTPS.
    pub address: String,
    /// The file that contains the `source` attribute.
    pub file: RelPath,
    pub selector: CallVersion,
    pub site: Site,
    /// Whether the call runs. This is false with `count = 0`, and for a Terragrunt unit that is
    /// skipped.
    pub enabled: bool,
    pub(super) pin: HclPin,

    /// The position of the `source` value in its file.
    pub source: Span,
    /// The position of the `version` value in its file.
    pub version_attribute: Option<Span>,
}

/// Some bytes of a file.
#[derive(Clone, Debug)]
pub struct Span {
    pub file: RelPath,
    pub bytes: Range<usize>,
}

/// An attribute, and what it evaluates to.
pub struct EvaluatedAttribute<'a> {
    pub expr: &'a Expr,
    pub text: Text,
}

impl<'a> EvaluatedAttribute<'a> {
    pub fn new(expr: &'a Expr, scope: &dyn Scope) -> Self {
        Self {
            expr,
            text: evaluate(expr, scope).to_text(),
        }
    }

    /// Returns the attribute's file and line, without a byte range to edit.
    fn place(&self) -> Site {
        Site {
            file: self.expr.file.path.clone(),
            line: self.expr.line,
            span: None,
        }
    }

    /// Returns the place where a part of the value is written, if that part comes from one literal.
    fn site(&self, part: Range<usize>) -> Option<Site> {
        self.text.part(part).site().cloned()
    }

    /// Like `site`, where fixed text may stand before the literal, as the `v` does in `v${local.version}`.
    /// The literal must hold the whole number, so `${local.major}.${local.minor}` has no site.
    fn site_after_prefix(&self, part: Range<usize>) -> Option<(String, Site)> {
        let mut pieces = self.text.part(part);
        let last = Text(vec![pieces.0.pop()?]);
        let prefix = pieces.to_string();
        let holds_the_number = || {
            let whole = Version::new(&format!("{prefix}{last}")).number();
            let own = Version::new(&last.to_string()).number();
            whole.zip(own).is_some_and(|(whole, own)| {
                own.series.is_empty() && whole.parts == own.parts && whole.suffix == own.suffix
            })
        };
        let site = last.site()?.clone();
        (prefix.is_empty() || (pieces.is_known() && holds_the_number())).then_some((prefix, site))
    }

    fn span(&self) -> Span {
        Span {
            file: self.expr.file.path.clone(),
            bytes: self.expr.span.clone(),
        }
    }
}

/// Reads the calls of a module, with its override files applied.
pub fn in_module(files: &dyn Files, module: &Module) -> Result<Vec<Call>> {
    let scope = module.scope();
    let mut calls = Vec::new();
    for block in module.merged("module") {
        let written = |name| {
            block
                .attribute(name)
                .filter(|expr| expr.source() != "null")
                .map(|expr| EvaluatedAttribute::new(expr, &scope))
        };
        let Some(source) = written("source") else {
            continue;
        };
        let mut call = Call::new(block.label(), &source);
        let path = source.text.to_string();
        if source.text.is_known() && is_relative(&path) {
            call.by_folder(&source, module.dir.join(&path));
        } else {
            call.by_address(files, &source, written("version").as_ref())?;
        }
        let is_none = |name, nothing: &[&str]| {
            block
                .attribute(name)
                .is_some_and(|times| nothing.contains(&times.canonical().as_str()))
        };
        // OpenTofu has `lifecycle { enabled = false }`.
        let mut switches = block
            .blocks("lifecycle")
            .filter_map(|lifecycle| lifecycle.attribute("enabled"));
        call.enabled = !switches.any(|enabled| enabled.source() == "false")
            && !is_none("count", &["0"])
            && !is_none("for_each", &["{}", "[]", "toset([])"]);

        calls.push(call);
    }
    scope.budget.require_left(&module.dir)?;
    Ok(calls)
}

pub fn is_relative(source: &str) -> bool {
    matches!(source.split('/').next(), Some("." | ".."))
}

fn is_exact(constraint: &str) -> bool {
    Requirement::parse(constraint, Constrained::Module)
        .is_some_and(|requirement| requirement.is_exact())
}

/// Guesses from its name whether a git ref is a branch, such as `main` or `release/1.x`. The real
/// answer would need the network.
pub fn is_branch(name: &str) -> bool {
    let is_named_so = BRANCH_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
        || name.ends_with(".x");
    is_named_so
        || (!name.contains(|c: char| c.is_ascii_digit())
            && without_tag_prefix(name) == name
            && !is_commit_like(name))
}

impl Call {
    /// Creates a call whose version has not been read yet.
    pub(super) fn new(name: &str, source: &EvaluatedAttribute<'_>) -> Self {
        let mut address = identity(&source.text.to_string());
        if short_name(&address).contains(['$', '(', '}']) {
            address = format!("{address}/{name}");
        }
        Self {
            name: name.to_owned(),
            file: source.expr.file.path.clone(),
            address,
            selector: CallVersion::Address,
            site: source.place(),
            enabled: true,
            pin: HclPin::default(),

            source: source.span(),
            version_attribute: None,
        }
    }

    /// Sets the pin of a local call. The pin is the folder's name, or only the version within the
    /// name if the name is built from several pieces.
    pub(super) fn by_folder(&mut self, source: &EvaluatedAttribute<'_>, dir: RelPath) {
        let whole = source.text.to_string();
        let at = whole.rfind(dir.name()).unwrap_or(0);
        let version = family::by_name(&dir).and_then(|(_, version)| {
            Some((whole.rfind(version.as_str())?, version.as_str().len()))
        });
        let site = source
            .site(at..at + dir.name().len())
            .or_else(|| version.and_then(|(at, length)| source.site(at..at + length)));
        self.site = site.unwrap_or(source.place());
        self.selector = CallVersion::Local(dir);
    }

    pub(super) fn by_address(
        &mut self,
        files: &dyn Files,
        source: &EvaluatedAttribute<'_>,
        version: Option<&EvaluatedAttribute<'_>>,
    ) -> Result<()> {
        self.version_attribute = version.map(EvaluatedAttribute::span);
        let text = source.text.to_string();
        let (package, subdir) = text.split_once("//").unwrap_or((&text, ""));
        let has_protocol = text.contains("::") || text.contains("://");
        let (Some(module), false) = (registry_module(package, None), has_protocol) else {
            return self.by_query(files, source);
        };
        self.address = registry_address(&module, subdir);
        let host = if module.has_host {
            module.host.as_str()
        } else {
            ""
        };
        self.pin.module.source = Some(Secret::new(format!(
            "tfr://{host}/{}//{subdir}?version=0",
            module.path
        )));
        self.by_attribute(version);
        Ok(())
    }

    /// Takes the version of a `tfr://` source from the `version` attribute beside it.
    pub(super) fn by_version_beside(
        &mut self,
        source: &EvaluatedAttribute<'_>,
        version: &EvaluatedAttribute<'_>,
    ) {
        self.pin.module.source = Some(Secret::new(format!("{}?version=0", source.text)));
        self.by_attribute(Some(version));
    }

    fn by_attribute(&mut self, version: Option<&EvaluatedAttribute<'_>>) {
        let Some(version) = version else {
            self.selector = CallVersion::Missing("add `version = \"X.Y.Z\"`");
            return;
        };
        let text = version.text.to_string();
        let bare = text.trim_start_matches(['=', ' ']).trim_end();
        let at = text.find(bare).unwrap_or(0);
        self.site = version.place();
        self.selector = match version.site(at..at + bare.len()) {
            _ if version.text.is_known() && !is_exact(&text) => CallVersion::Range(text.clone()),
            Some(site) => {
                self.site = site;
                CallVersion::Exact(Version::new(bare))
            }
            None => CallVersion::Computed {
                written: version.expr.source().to_owned(),
                value: version.text.is_known().then(|| Version::new(bare)),
            },
        };
    }

    fn by_query(&mut self, files: &dyn Files, source: &EvaluatedAttribute<'_>) -> Result<()> {
        let text = source.text.to_string();
        let is_known = source.text.is_known();
        let parsed = if is_known {
            Source::parse(&text).ok()
        } else {
            None
        };
        if let Some(Source {
            origin: Origin::Registry(module),
            subdir,
            ..
        }) = &parsed
        {
            self.address = registry_address(module, subdir.as_str());
        }
        self.pin.module.source = is_known.then(|| Secret::new(&text));
        self.pin.has_hidden_secret = source.expr.text().is_none() && has_credentials(&text);
        self.pin.module.may_be_local = !is_known
            && !["::", "://", "git@", "?ref="]
                .iter()
                .any(|mark| text.contains(mark));
        let found = version_keys(&text)
            .iter()
            .find_map(|key| Some((*key, query_value(&text, key)?)))
            .filter(|(_, span)| !span.is_empty());
        let Some((key, span)) = found else {
            self.selector = match parsed.map(|source| source.origin) {
                _ if !is_known => CallVersion::Computed {
                    written: without_logins(source.expr.source().trim_matches('"')),
                    value: None,
                },
                Some(Origin::Git { .. }) => CallVersion::Missing("add `?ref=TAG` to the source"),
                Some(Origin::Oci(_)) => CallVersion::Missing("add `?tag=TAG` to the source"),
                Some(Origin::Registry(_)) => {
                    CallVersion::Missing("add `?version=X.Y.Z` to the source")
                }
                _ => CallVersion::Address,
            };
            return Ok(());
        };
        let Some((prefix, site)) = source.site_after_prefix(span.clone()) else {
            let written = source.expr.source().trim_matches('"');
            self.selector = CallVersion::Computed {
                written: without_logins(
                    query_value(written, key).map_or(written, |span| &written[span]),
                ),
                value: source
                    .text
                    .part(span.clone())
                    .is_known()
                    .then(|| percent_decode(&text[span]))
                    .filter(|value| !is_branch(value))
                    .map(|value| Version::new(&value)),
            };
            return Ok(());
        };
        let value = percent_decode(&text[span]);
        self.site = site;
        self.pin.prefix = prefix;
        self.pin.is_in_query = true;
        self.selector = match key {
            "version" if !is_exact(&value) => CallVersion::Range(value.clone()),
            "ref" | "tag" if is_branch(&value) => CallVersion::Branch(value.clone()),
            _ => CallVersion::Exact(Version::new(&value)),
        };
        if key == "digest" || (key == "ref" && Version::new(&value).is_revision()) {
            self.pin.module.revision = Some(value);
            let document = &source.expr.file;
            if document.path == self.site.file {
                self.read_comment(&document.text);
            } else {
                self.read_comment(&files.text(&self.site.file)?.unwrap_or_default());
            }
        }
        Ok(())
    }

    /// Reads the version of a commit or digest pin from the comment after it, as in `ref=3f2a…" #
    /// v1.2.0`.
    fn read_comment(&mut self, text: &str) {
        let Some(start) = self
            .site
            .span
            .as_ref()
            .and_then(|span| Some(span.end + text[span.end..].lines().next()?.find('"')? + 1))
        else {
            return;
        };
        let rest = text[start..].lines().next().unwrap_or_default();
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
            self.selector = CallVersion::Exact(Version::new(tag));
            self.pin.comment = Some(start + at..start + at + tag.len());
        } else if !self.site.file.name().ends_with(".json") {
            let code = comment.map_or(rest, |(at, _)| &rest[..at]);
            let end = start + code.trim_end().len();
            self.pin.comment = Some(end..end);
        }
    }

    pub fn version(&self) -> Option<&Version> {
        match &self.selector {
            CallVersion::Exact(version) => Some(version),
            CallVersion::Computed { value, .. } => value.as_ref(),
            _ => None,
        }
    }

    pub fn remote_module(&self) -> &RemoteModule {
        &self.pin.module
    }

    /// Returns the address and the pin, which together decide the code that the call runs.
    /// Credentials are removed.
    pub fn address_and_pin(&self) -> String {
        let pin = match &self.selector {
            CallVersion::Exact(version) => version.as_str(),
            CallVersion::Branch(text) | CallVersion::Range(text) => text,
            CallVersion::Computed { written, .. } => written,
            CallVersion::Twofold {
                in_source,
                in_values,
            } => &format!("{in_source} {in_values}"),
            CallVersion::Local(_) | CallVersion::Missing(_) | CallVersion::Address => "",
        };
        without_secrets(format!("{} {pin}", self.address).trim_end())
    }

    /// Describes the call if it has no version or follows a branch, and returns `None` if it names
    /// one version.
    pub fn floating(&self) -> Option<FloatingCall> {
        let diagnostic = match &self.selector {
            CallVersion::Branch(branch) => Diagnostic::error(format!(
                "module `{}` follows the branch `{branch}`",
                self.name
            ))
            .at(self.site.location())
            .hint("pin a tag or a commit; if this is a tag, write it as `refs/tags/NAME`"),
            CallVersion::Missing(_) => self.obstacle()?.diagnostic,
            _ => return None,
        };
        Some(FloatingCall {
            name: self.name.clone(),
            component: ComponentId::new(short_name(&self.address)),
            written: self.address_and_pin(),
            follows_branch: matches!(self.selector, CallVersion::Branch(_)),
            diagnostic,
        })
    }

    /// Why this pin cannot be moved, with the edit that fixes it.
    pub fn obstacle(&self) -> Option<Obstacle> {
        let name = &self.name;
        let (kind, message, hint) = match &self.selector {
            CallVersion::Range(range) => (
                ObstacleKind::Range,
                format!("module `{name}` is pinned to the range `{range}`"),
                "write the exact version that it runs",
            ),
            CallVersion::Computed { written, .. } => (
                ObstacleKind::Computed,
                format!("module `{name}` takes its version from `{written}`"),
                "write the version there as literal text",
            ),
            CallVersion::Twofold {
                in_source,
                in_values,
            } => (
                ObstacleKind::MixedVersions,
                format!(
                    "unit `{name}` has {in_source} in its source, and {in_values} in its `values`"
                ),
                "give both the same version, or rename the value if it is the version of \
                 something else",
            ),
            CallVersion::Missing(edit) => (
                ObstacleKind::NoVersion,
                format!("module `{name}` has no version"),
                *edit,
            ),
            CallVersion::Local(_)
            | CallVersion::Exact(_)
            | CallVersion::Branch(_)
            | CallVersion::Address => {
                return None;
            }
        };
        Some(Obstacle {
            kind,
            written: Some(self.address_and_pin()),
            diagnostic: Diagnostic::error(message)
                .at(self.site.location())
                .hint(hint),
        })
    }
}

/// Returns the query keys that can hold the version for this kind of address, in order of
/// precedence.
fn version_keys(address: &str) -> &'static [&'static str] {
    if address.starts_with("tfr://") {
        &["version"]
    } else if address.starts_with("oci://") {
        &["digest", "tag"]
    } else if address.starts_with("hg::") {
        &["rev"]
    } else {
        &["ref"]
    }
}

fn registry_address(module: &RegistryModule, subdir: &str) -> String {
    format!(
        "registry:{}",
        identity(&format!("tfr://{}/{}//{subdir}", module.host, module.path))
    )
}
