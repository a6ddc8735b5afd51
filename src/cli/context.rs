//! What every command is run with.

use std::path::PathBuf;

use super::console::Console;
use crate::fetch::Network;
use crate::model::{Environment, Result};
use crate::project::Project;
use crate::workspace::{self, Intent};

/// Where vend was started, and where its output goes.
pub struct Context {
    pub console: Console,
    pub dir: PathBuf,
    pub environment: Environment,
}

impl Context {
    /// Opens the project around the starting folder for as long as `work` takes.
    pub fn in_project<T>(
        &self,
        intent: Intent,
        network: Network,
        work: impl FnOnce(&mut Project<'_>) -> Result<T>,
    ) -> Result<T> {
        let env = workspace::locate(&self.dir, self.environment.clone())?;
        work(&mut Project::open(&env, &self.console, intent, network)?)
    }
}
