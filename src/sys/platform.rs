//! Everything that needs Unix. A port to another system starts and ends here.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::model::text::printable;

/// The path of an empty file.
pub const NOWHERE: &str = "/dev/null";

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.permissions().mode() & 0o100 != 0
}

/// The mode of a folder that other users cannot enter.
pub fn private_folder() -> std::fs::Permissions {
    PermissionsExt::from_mode(0o700)
}

/// Creates a file that must not exist yet, so never through a link. The umask decides the rest of
/// its mode.
pub fn create_new(path: &Path, executable: bool) -> io::Result<File> {
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(if executable { 0o777 } else { 0o666 })
        .open(path)
}

/// Opens a folder so that it can be locked directly, without leaving a lock file behind.
pub fn open_dir(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Makes the child lead a group of its own, so that its descendants can be ended with it.
pub fn lead_group(command: &mut Command) {
    command.process_group(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Asked,
    /// Sends the signal that Ctrl-C sends. Terraform's providers survive that signal, so Terraform
    /// can still use them to clean up.
    Interrupted,
    Forced,
}

fn pid(process: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(process).ok()?)
}

pub fn end_group(leader: u32, ending: Ending) {
    let signal = match ending {
        Ending::Asked => Signal::TERM,
        Ending::Interrupted => Signal::INT,
        Ending::Forced => Signal::KILL,
    };
    // The only failure is that the group is gone already.
    let _ = pid(leader).map(|leader| kill_process_group(leader, signal));
}

pub fn group_lives(leader: u32) -> bool {
    pid(leader).is_some_and(|leader| test_kill_process_group(leader).is_ok())
}

/// Calls `handler`, on a thread of its own, each time this process is asked to end.
pub fn on_interrupt(handler: fn()) -> io::Result<()> {
    // The thread comes first: a signal that is caught with no one to hear it would be lost.
    let mut signals = Signals::new([0; 0])?;
    let caught = signals.handle();
    std::thread::Builder::new().spawn(move || {
        for _ in signals.forever() {
            handler();
        }
    })?;
    let hangup = (!ignores_hangup()).then_some(SIGHUP);
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
        caught.add_signal(signal)?;
    }
    Ok(())
}

/// Whether the process ignores the hangup signal, as it does under `nohup`. Only Linux exposes this
/// without unsafe code.
fn ignores_hangup() -> bool {
    let status = printable(&std::fs::read("/proc/self/status").unwrap_or_default());
    let mask = status
        .lines()
        .find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & 1 << (SIGHUP - 1) != 0)
}

/// Runs a line that a user wrote for their shell.
pub fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]);
    command
}
