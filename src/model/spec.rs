//! A component as the command line names it.

use super::{Cause, Diagnostic, Result, Version};

/// `COMPONENT` or `COMPONENT@VERSION`, with neither looked up yet.
#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    pub version: Option<String>,
}

impl Spec {
    /// `flag` is the value of `--version`, which means the same as `@VERSION`.
    pub fn parse(text: &str, flag: Option<&str>) -> Result<Self> {
        let (name, written) = match text.rsplit_once('@') {
            // The `@` of `git@host:path` starts no version.
            Some((name, version)) if !version.contains(':') || version.starts_with("sha256:") => {
                (name, Some(version))
            }
            _ => (text, None),
        };
        if let (Some(written), Some(flag)) = (written, flag)
            && written != flag
        {
            return Diagnostic::error(format!("two versions are given: `{written}` and `{flag}`"))
                .hint("give one")
                .caused_by(Cause::Usage)
                .fail();
        }
        Ok(Self {
            name: name.trim_end_matches('/').to_owned(),
            version: written.or(flag).map(str::to_owned),
        })
    }

    pub fn parse_all<'a>(
        texts: impl IntoIterator<Item = &'a String>,
        flag: Option<&str>,
    ) -> Result<Vec<Self>> {
        texts
            .into_iter()
            .map(|text| Self::parse(text, flag))
            .collect()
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
