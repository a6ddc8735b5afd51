//! Where an instance's Terraform state lives.

use std::fmt;

use super::RelPath;

/// How much of a value could be worked out. Later variants are worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Known,
    /// Part of the text is an expression that vend cannot evaluate, or is left for `init` to be
    /// given.
    Opaque,
    /// That expression refers to the component's folder or version.
    FollowsFolder,
}

/// A state's address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// A file inside the component's folder, which a change of folder leaves behind.
    InFolder { file: RelPath },
    /// Anywhere else. Unevaluated parts stand in `address` as written.
    Elsewhere {
        address: String,
        certainty: Certainty,
    },
}

impl State {
    pub fn known(&self) -> Option<String> {
        match self {
            Self::Elsewhere { certainty, .. } if *certainty != Certainty::Known => None,
            _ => Some(self.to_string()),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InFolder { file } => file.fmt(f),
            Self::Elsewhere { address, .. } => f.write_str(address),
        }
    }
}
