//! Child processes that never prompt and never hang.

use std::io::{ErrorKind, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::interrupt::{self, GRACE, Patience};
use super::platform::{self, Ending};
use crate::model::text::printable;
use crate::model::{Diagnostic, Environment, Result};

/// How often to check whether a child has ended while something that it started keeps its pipes
/// open.
const POLL: Duration = Duration::from_millis(200);

/// When to stop waiting for a child process.
#[derive(Clone, Copy, Debug)]
pub enum Timeout {
    Total(Duration),
    /// Counted from the child's last output.
    Silence(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Code(i32),
    Signalled,
    TimedOut,
}

pub struct Output {
    pub exit: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.exit == ExitStatus::Code(0)
    }

    pub fn text(&self) -> String {
        printable(&self.stdout)
    }

    pub fn errors(&self) -> String {
        printable(&self.stderr)
    }
}

/// Returns the last non-empty lines of a program's output.
pub fn last_lines(text: &str, most: usize) -> Vec<String> {
    let lines: Vec<&str> = text
        .lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
        .collect();
    lines[lines.len().saturating_sub(most)..]
        .iter()
        .map(|line| (*line).to_owned())
        .collect()
}

pub fn run(command: &mut Command, input: &[u8], timeout: Timeout) -> Result<Output> {
    supervise(command, input, timeout, None)
}

/// Runs a child that needs time to clean up. After an interrupt, this calls `on_interrupt` and
/// waits for the child. After the timeout, the child gets the same time again to finish.
pub fn run_patiently(
    command: &mut Command,
    timeout: Duration,
    on_interrupt: &dyn Fn(),
) -> Result<Output> {
    supervise(command, b"", Timeout::Total(timeout), Some(on_interrupt))
}

fn supervise(
    command: &mut Command,
    input: &[u8],
    timeout: Timeout,
    mut on_interrupt: Option<&dyn Fn()>,
) -> Result<Output> {
    let patience = if on_interrupt.is_some() {
        Patience::Full
    } else {
        Patience::Brief
    };
    command
        .stdin(if input.is_empty() {
            Stdio::null()
        } else {
            Stdio::piped()
        })
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    platform::lead_group(command);
    let mut child = spawn(command, patience)?;
    if let Some(mut stdin) = child.stdin.take() {
        let input = input.to_vec();
        // A child that stops reading says why on stderr.
        thread::spawn(move || drop(stdin.write_all(&input)));
    }
    let (sender, chunks) = mpsc::channel();
    forward(child.stdout.take(), 0, sender.clone());
    forward(child.stderr.take(), 1, sender);

    let (Timeout::Total(limit) | Timeout::Silence(limit)) = timeout;
    let mut since = Instant::now();
    let mut streams = [Vec::new(), Vec::new()];
    while since.elapsed() < limit {
        if let Some(tell) = on_interrupt.take_if(|_| interrupt::is_leaving()) {
            tell();
        }
        match chunks.recv_timeout(POLL) {
            Ok((stream, bytes)) => {
                streams[stream].extend(bytes);
                if matches!(timeout, Timeout::Silence(_)) {
                    since = Instant::now();
                }
            }
            Err(RecvTimeoutError::Timeout) if matches!(child.try_wait(), Ok(None)) => {}
            Err(_) => break,
        }
    }
    let exit = wait(&mut child, limit.saturating_sub(since.elapsed())).unwrap_or_else(|| {
        platform::end_group(child.id(), patience.ending());
        wait(
            &mut child,
            if patience == Patience::Full {
                limit
            } else {
                GRACE
            },
        );
        platform::end_group(child.id(), Ending::Forced);
        wait(&mut child, GRACE);
        ExitStatus::TimedOut
    });
    interrupt::owned().children.remove(&child.id());
    let [stdout, stderr] = streams;
    Ok(Output {
        exit,
        stdout,
        stderr,
    })
}

fn spawn(command: &mut Command, patience: Patience) -> Result<Child> {
    let mut owned = interrupt::owned();
    let child = command.spawn().map_err(|error| {
        let program = command.get_program().display();
        let hint = if error.kind() == ErrorKind::NotFound {
            format!("install {program} and put it on PATH")
        } else {
            "check that it can be run".into()
        };
        Diagnostic::error(format!("cannot run {program}: {error}")).hint(hint)
    })?;
    owned.children.insert(child.id(), patience);
    Ok(child)
}

fn forward(
    pipe: Option<impl Read + Send + 'static>,
    stream: usize,
    sender: Sender<(usize, Vec<u8>)>,
) {
    let Some(mut pipe) = pipe else { return };
    thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            if sender.send((stream, buffer[..length].to_vec())).is_err() {
                break;
            }
        }
    });
}

fn wait(child: &mut Child, limit: Duration) -> Option<ExitStatus> {
    let start = Instant::now();
    loop {
        match child.try_wait() {
            Ok(Some(status)) => {
                return Some(
                    status
                        .code()
                        .map_or(ExitStatus::Signalled, ExitStatus::Code),
                );
            }
            Ok(None) if start.elapsed() < limit => {
                thread::sleep((start.elapsed() / 4).clamp(Duration::from_micros(50), POLL));
            }
            _ => return None,
        }
    }
}

pub fn is_installed(environment: &Environment, program: &str) -> bool {
    std::env::split_paths(environment.get("PATH").unwrap_or_default())
        .any(|dir| dir.join(program).is_file())
}
