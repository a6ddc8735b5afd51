//! Everything that needs Unix. A port to another system starts and ends here.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group};

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.permissions().mode() & 0o100 != 0
}

/// Creates a file that must not exist yet, so never through a link. The umask decides the rest of its mode.
pub fn create_new(path: &Path, executable: bool) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(if executable { 0o777 } else { 0o666 }).open(path)
}

/// A handle to lock a folder by, which leaves no lock file behind.
pub fn open_dir(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Makes the child lead a group of its own, so that its descendants can be ended with it.
pub fn lead_group(command: &mut Command) {
    command.process_group(0);
}

/// Asks a group to end, or with `force` ends it.
pub fn end_group(leader: u32, force: bool) {
    if let Some(pid) = i32::try_from(leader).ok().and_then(Pid::from_raw) {
        // The only failure is that the group is gone already.
        let _ = kill_process_group(pid, if force { Signal::KILL } else { Signal::TERM });
    }
}
