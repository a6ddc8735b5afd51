//! A gate that is a shell command.

use super::Scratch;
use crate::model::settings::{Gate, SETTINGS_FILE};
use crate::model::{Diagnostic, Observer, RelPath, Result};
use crate::sys::platform;
use crate::sys::process::{self, ExitStatus, Timeout, last_lines};

/// Names and versions reach the command only through its environment, so nothing in them can become
/// shell code.
pub fn run(
    gate: &Gate,
    scratch: &Scratch,
    variables: &[(&str, String)],
    observer: &dyn Observer,
) -> Result<()> {
    let mut command = platform::shell(&gate.run);
    command
        .current_dir(scratch.path())
        .envs(variables.iter().cloned());
    let output = observer.during(&format!("Running the gate `{}`", gate.run), || {
        process::run(
            &mut command,
            b"",
            Timeout::Total(gate.timeout.0.unsigned_abs()),
        )
    })?;
    let how = match output.exit {
        ExitStatus::Code(0) => return Ok(()),
        ExitStatus::Code(code) => format!("failed with exit code {code}"),
        ExitStatus::Signalled => "was killed".to_owned(),
        ExitStatus::TimedOut => format!("timed out after {:#}", gate.timeout.0),
    };
    Diagnostic::error(format!("the gate `{}` {how}", gate.run))
        .at(&RelPath::new(SETTINGS_FILE))
        .details(last_lines(
            &format!("{}\n{}", output.text(), output.errors()),
            20,
        ))
        .hint("fix what it found, and run this again")
        .fail()
}
