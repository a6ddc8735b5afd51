//! One use of a component in one stack, as every resolver yields it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::family::Family;
use super::rule::Rule;
use super::secret::Secret;
use super::state::State;
use super::{Diagnostic, Location, RelPath, Stage, Version};

pub const TERRAFORM: &str = "terraform";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InstanceId {
    pub stack: Arc<str>,
    /// `terraform`, `helmfile`, `packer` and so on: Atmos lets users add their own.
    #[serde(rename = "type")]
    pub kind: Arc<str>,
    #[serde(rename = "instance")]
    pub name: Arc<str>,
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.name, self.stack)
    }
}

#[derive(Clone, Debug)]
pub struct Instance {
    pub id: InstanceId,
    pub stage: Option<Stage>,
    pub code: Code,
    /// The component and version that `code` stands for.
    pub component: Option<Arc<str>>,
    pub version: Option<Version>,
    /// One for each stack file that defines the instance; nearly always one.
    pub pins: Vec<Pin>,
    pub workspace: Option<String>,
    pub state: Option<State>,
}

impl Instance {
    pub fn is_of(&self, component: &str) -> bool {
        self.component.as_deref() == Some(component)
    }

    /// Where the pin is written, or else the file that would hold it.
    pub fn location(&self) -> Option<Location> {
        let pin = self.pins.first()?;
        Some(
            pin.site
                .as_ref()
                .map_or_else(|| (&pin.home).into(), |site| site.location()),
        )
    }

    /// The folder that holds the instance's code, from the project's root.
    pub fn dir(&self) -> Option<&RelPath> {
        match &self.code {
            Code::Folder { dir, .. } => Some(dir),
            Code::Remote { .. } | Code::Unknown { .. } => None,
        }
    }

    pub fn hcl_pin(&self) -> Option<&HclPin> {
        if let PinForm::Hcl(pin) = &self.pins.first()?.form {
            Some(pin)
        } else {
            None
        }
    }

    pub fn obstacle(&self) -> Option<&Obstacle> {
        self.hcl_pin()?.obstacle.as_ref()
    }

    pub fn family(&self) -> Option<&Family> {
        match &self.code {
            Code::Folder { family, .. } => family.as_deref(),
            Code::Remote { .. } | Code::Unknown { .. } => None,
        }
    }

    /// The folder as Atmos names it, below its type's base path; for a root's module, from the
    /// project's root.
    pub fn folder(&self) -> Option<String> {
        match &self.code {
            Code::Folder { dir, .. } if self.hcl_pin().is_some() => Some(dir.to_string()),
            Code::Folder { base, dir, .. } => Some(dir.seen_from(base).to_string()),
            Code::Remote { folder, .. } => folder.clone(),
            Code::Unknown { .. } => None,
        }
    }
}

/// Where an instance's code comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Code {
    /// A folder of the project. Pins name it relative to `base`.
    Folder {
        base: RelPath,
        dir: RelPath,
        family: Option<Arc<Family>>,
    },
    /// Fetched when it runs, at the version that the pin names.
    Remote {
        address: String,
        folder: Option<String>,
    },
    /// Chosen by an expression that cannot be evaluated here.
    Unknown { expression: String },
}

#[derive(Clone, Debug)]
pub struct Pin {
    /// The stack's own file, where an override would go.
    pub home: RelPath,
    pub form: PinForm,
    /// The text that sets the pin today, if any does.
    pub site: Option<Site>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PinForm {
    /// Atmos's `metadata.component`.
    MetadataComponent,
    /// Atmos's `source.version`.
    SourceVersion,
    /// The `?ref=` in Atmos's `source` or, with `in_map`, in its `source.uri`.
    SourceRef { uri: Secret, in_map: bool },
    /// A module's `source` or `version`, in Terraform or Terragrunt.
    Hcl(Box<HclPin>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HclPin {
    /// The whole source, where it is remote and can be evaluated.
    pub source: Option<Secret>,
    /// The commit or digest, where the pin is one.
    pub revision: Option<String>,
    /// The tag in the comment behind such a pin, or the empty place for one.
    pub comment: Option<Range<usize>>,
    pub obstacle: Option<Obstacle>,
    /// The inputs that the call sets, where they can be told.
    pub inputs: Option<std::collections::BTreeSet<String>>,
}

/// Why a pin cannot be moved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub rule: Rule,
    pub diagnostic: Diagnostic,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub file: RelPath,
    pub line: u32,
    /// The bytes to replace. A computed pin has none.
    pub span: Option<Range<usize>>,
}

impl Site {
    pub fn location(&self) -> Location {
        Location::line(&self.file, self.line)
    }
}
