//! The commands. Each reads the project, decides in memory and commits one change set.

pub mod adopt;
mod behind;
pub mod check;
pub mod ci;
pub mod consumers;
pub mod diff;
mod folders;
mod gates;
pub mod history;
pub mod init;
pub mod moves;
pub mod outdated;
mod past;
pub mod plan;
mod project;
pub mod promote_all;
mod proof;
pub mod prune;
pub mod pull;
pub mod reject;
pub mod release;
mod remotes;
pub mod report;
mod review;
pub mod rollout;
pub mod status;
mod survey;
pub mod update;
pub mod verify;

pub use project::Project;

use crate::model::{Diagnostic, Result, Version};

/// `COMPONENT` or `COMPONENT@VERSION`.
#[derive(Clone, Debug)]
pub struct Spec {
    pub component: String,
    pub version: Option<String>,
}

impl Spec {
    /// `flag` is the value of `--version`, which means the same as `@VERSION`.
    pub fn new(text: &str, flag: Option<&str>) -> Result<Self> {
        let (component, written) = text
            .rsplit_once('@')
            .filter(|(_, rest)| !rest.contains(':') || rest.starts_with("sha256:"))
            .map_or((text, None), |(component, version)| {
                (component, Some(version))
            });
        if let Some((written, flag)) = written.zip(flag).filter(|(written, flag)| written != flag) {
            return Diagnostic::error(format!("two versions are given: `{written}` and `{flag}`"))
                .hint("give one")
                .caused_by(crate::model::Cause::Usage)
                .fail();
        }
        Ok(Self {
            component: component.trim_end_matches('/').to_owned(),
            version: written.or(flag).map(str::to_owned),
        })
    }

    pub fn all<'a>(
        texts: impl Iterator<Item = &'a String>,
        flag: Option<&str>,
    ) -> Result<Vec<Self>> {
        texts.map(|text| Self::new(text, flag)).collect()
    }

    pub fn checked_version(&self) -> Result<Option<Version>> {
        self.version.as_deref().map(Version::checked).transpose()
    }
}
