//! A component as the command line names it.

use super::{Result, Version};

/// `COMPONENT` or `COMPONENT@VERSION`, with neither looked up yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub name: String,
    pub version: Option<String>,
}

impl Spec {
    pub fn parse(text: &str) -> Self {
        let (name, written) = match text.rsplit_once('@') {
            // The `@` of `git@host:path` starts no version.
            Some((name, version)) if !version.contains(':') || version.starts_with("sha256:") => {
                (name, Some(version))
            }
            _ => (text, None),
        };
        Self {
            name: name.trim_end_matches('/').to_owned(),
            version: written.map(str::to_owned),
        }
    }

    pub fn parse_all<'a>(texts: impl IntoIterator<Item = &'a String>) -> Vec<Self> {
        texts.into_iter().map(|text| Self::parse(text)).collect()
    }

    pub fn new(component: &super::ComponentId, version: Option<&Version>) -> Self {
        Self {
            name: component.to_string(),
            version: version.map(Version::to_string),
        }
    }

    pub fn checked_version(&self) -> Result<Option<Version>> {
        self.version.as_deref().map(Version::checked).transpose()
    }
}
