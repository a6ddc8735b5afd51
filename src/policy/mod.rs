//! The rules: which version may go where, and when.

mod change;
mod lockstep;
mod order;
mod promote;
mod rollback;
pub mod waves;

pub use change::Change;
pub use lockstep::{Blocked, Lockstep, Runner, Supply};
pub use order::Order;

use crate::history::record::Exception;
use crate::model::text::shell_word;
use crate::model::{Diagnostic, InstanceId, Stage, Version};

/// A move that someone asks for.
#[derive(Clone, Copy)]
pub struct Wish<'a> {
    pub stage: &'a Stage,
    pub version: Option<&'a Version>,
    pub selects: &'a dyn Fn(&InstanceId) -> bool,
    pub hotfix: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub id: InstanceId,
    pub from: Option<Version>,
    pub to: Version,
}

/// The moves that the rules allow for a wish. With none there is nothing to do.
#[derive(Debug, Default)]
pub struct Decision {
    pub moves: Vec<Move>,
    pub exception: Option<Exception>,
    /// The versions that the selected instances still owe afterwards, oldest first.
    pub remaining: Vec<Version>,
    pub notices: Vec<Diagnostic>,
}

pub fn promote_command(component: &str, version: Option<&Version>, stage: &Stage) -> String {
    format!(
        "vend promote {} --to {}",
        spec(component, version),
        shell_word(stage.as_str())
    )
}

pub fn rollback_command(component: &str, version: Option<&Version>, stage: &Stage) -> String {
    let version = version
        .map(|version| format!(" --version {}", shell_word(version.as_str())))
        .unwrap_or_default();
    format!(
        "vend rollback {} --stage {}{version}",
        shell_word(component),
        shell_word(stage.as_str())
    )
}

/// `vpc@1.2.3`, ready for a shell.
pub fn spec(component: &str, version: Option<&Version>) -> String {
    shell_word(&version.map_or_else(
        || component.to_owned(),
        |version| format!("{component}@{version}"),
    ))
}
