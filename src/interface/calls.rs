//! The `module` blocks of a folder, for following them and for comparing them.

use super::Module;
use crate::model::address::version_in;
use crate::model::constraint::{Constrained, Requirement};
use crate::model::secret::without_secrets;
use crate::model::source::{Origin, registry_module};
use crate::model::version::is_commit_like;
use crate::model::{Location, RelPath, Source, Version};
use crate::syntax::hcl::Expr;
use crate::syntax::hcl::evaluate::evaluate;

/// A `module` block, with what override files change.
#[derive(Clone)]
pub struct ModuleCall {
    pub name: String,
    /// The call's `source`, without credentials.
    pub source: String,
    pub version: Option<String>,
    pub callee: Callee,
    /// The file and line of the call's `source`.
    pub location: Location,
}

/// What a call runs.
#[derive(Clone, PartialEq)]
pub enum Callee {
    /// A local folder, by its path from the project's root.
    Folder(RelPath),
    /// One of a registry's modules, whose `version` picks the release.
    Registered {
        address: String,
        subdir: RelPath,
    },
    Remote(Box<Source>),
    /// The source cannot be evaluated, or is not a valid address.
    Unknown,
}

impl ModuleCall {
    /// The folder that it calls, if it is a local call.
    pub fn folder(&self) -> Option<&RelPath> {
        match &self.callee {
            Callee::Folder(dir) => Some(dir),
            _ => None,
        }
    }

    /// Whether it calls a remote module by a name that is meant to stand for the same code for good:
    /// an exact version, a commit, a digest, a full release number such as `v1.2.3`, or an archive's
    /// address. A tag such as `v1` does not count, since authors move such tags.
    pub fn is_exact(&self) -> bool {
        let is_fixed = |name: &str| {
            let version = Version::new(name);
            version.is_release()
                || version.is_digest()
                || (is_commit_like(name) && (version.number().is_none() || name.len() == 40))
        };
        match &self.callee {
            Callee::Registered { .. } => self
                .version
                .as_deref()
                .and_then(|text| Requirement::parse(text, Constrained::Module))
                .is_some_and(|requirement| requirement.is_exact()),
            Callee::Remote(source) => match &source.origin {
                Origin::Git { reference, .. } => reference.as_deref().is_some_and(is_fixed),
                Origin::Oci(image) => is_fixed(&image.reference),
                _ => true,
            },
            Callee::Folder(_) | Callee::Unknown => false,
        }
    }
    /// The version or the git ref that the call names.
    pub fn pin(&self) -> Option<Version> {
        let written = self.version.clone().or_else(|| version_in(&self.source))?;
        Version::checked(written.trim_start_matches(['=', ' '])).ok()
    }

    /// `acme/vpc/aws 1.2.0`, or an address that holds its version.
    pub fn label(&self) -> String {
        match &self.version {
            Some(version) => format!("{} {version}", self.source),
            None => self.source.clone(),
        }
    }
}

impl Module {
    pub fn calls(&self) -> Vec<ModuleCall> {
        let scope = self.scope();
        let mut calls = Vec::new();
        for block in self.merged("module") {
            let Some(source) = block.attribute("source") else {
                continue;
            };
            let version = block
                .attribute("version")
                .filter(|version| version.source() != "null");
            let value = |expr: &Expr| evaluate(expr, &scope).to_text();
            let address = value(source);
            let constraint = version.map(value);
            let is_known =
                address.is_known() && constraint.as_ref().is_none_or(|text| text.is_known());
            calls.push(ModuleCall {
                name: block.label().to_owned(),
                source: without_secrets(&address.to_string()),
                version: constraint.map(|text| text.to_string()),
                callee: if is_known {
                    callee(&self.dir, &address.to_string())
                } else {
                    Callee::Unknown
                },
                location: Location::line(&source.file.path, source.line),
            });
        }
        calls
    }
}

fn callee(dir: &RelPath, address: &str) -> Callee {
    if matches!(address.split('/').next(), Some("." | "..")) {
        return Callee::Folder(dir.join(address));
    }
    let (package, subdir) = address.split_once("//").unwrap_or((address, ""));
    if !address.contains("::")
        && !address.contains("://")
        && let Some(module) = registry_module(package, None)
    {
        return Callee::Registered {
            address: format!("tfr://{}/{}", module.host, module.path),
            subdir: RelPath::new(subdir),
        };
    }
    match Source::parse(address) {
        Ok(source) if !source.is_local() => Callee::Remote(Box::new(source)),
        _ => Callee::Unknown,
    }
}
