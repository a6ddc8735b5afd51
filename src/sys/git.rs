//! Runs the installed git, so that the user's SSH, proxy and credential set-up apply.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::process::{self, Output, Timeout};
use crate::model::secret::{Login, without_logins};
use crate::model::{Diagnostic, Environment, RelPath, Result};
use crate::sys::process::ExitStatus;

/// The variables that git sets for its hooks. They are removed, because they would point a child
/// git at the wrong repository.
const INHERITED: [&str; 9] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
    "GIT_QUARANTINE_PATH",
];

/// The oldest supported git, which is the first that reads settings from the environment.
const OLDEST: (u32, u32) = (2, 31);
const LOCAL_TIMEOUT: Duration = Duration::from_secs(120);

/// One git command being set up.
pub struct Git {
    command: Command,
    settings: usize,
}

impl Git {
    pub fn new(dir: &Path, environment: &Environment) -> Self {
        let mut command = Command::new("git");
        command
            .current_dir(dir)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GCM_INTERACTIVE", "never")
            .env("LC_ALL", "C");
        // Sends SSH's questions to a program that declines, without overriding the user's SSH
        // command.
        command
            .env("SSH_ASKPASS", "false")
            .env("SSH_ASKPASS_REQUIRE", "force");
        for name in INHERITED {
            command.env_remove(name);
        }
        Self {
            command,
            settings: environment
                .get("GIT_CONFIG_COUNT")
                .and_then(|count| count.parse().ok())
                .unwrap_or(0),
        }
    }

    /// Adds a git setting that overrides the user's. The setting is passed in the environment,
    /// where other users of the machine cannot read it.
    pub fn config(mut self, key: &str, value: &str) -> Self {
        self.command
            .env(format!("GIT_CONFIG_KEY_{}", self.settings), key)
            .env(format!("GIT_CONFIG_VALUE_{}", self.settings), value);
        self.settings += 1;
        self.command
            .env("GIT_CONFIG_COUNT", self.settings.to_string());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Offers `login` to `origin` (scheme, host and port) alone, and keeps other helpers from
    /// storing it.
    pub fn login(self, origin: &str, login: &Login) -> Self {
        let key = format!("credential.{origin}.helper");
        let helper = concat!(
            r#"!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "#,
            r#""$VEND_GIT_USER" "$VEND_GIT_PASSWORD"; }; f"#,
        );
        self.config(&key, "")
            .config(&key, helper)
            .env("VEND_GIT_USER", login.user.expose())
            .env("VEND_GIT_PASSWORD", login.password.expose())
    }

    /// Like [`Self::login`], but also disables the job token that a CI runner has put into the
    /// repository's URL or headers. Git would otherwise prefer that token.
    pub fn login_only(mut self, url: &str, origin: &str, login: &Login) -> Self {
        let bare = without_logins(url);
        if bare != url {
            self = self.config(&format!("url.{bare}.insteadOf"), url);
        }
        self.config(&format!("http.{origin}/.extraheader"), "")
            .login(origin, login)
    }

    pub fn run(mut self, arguments: &[&str], input: &[u8], timeout: Timeout) -> Result<Output> {
        let output = process::run(self.command.args(arguments), input, timeout)?;
        if !output.succeeded() {
            require_space(&output)?;
        }
        if !output.succeeded() && self.settings > 0 {
            require_recent()?;
        }
        Ok(output)
    }

    /// Runs a git command that may use the network, and returns its output.
    pub fn ask(
        self,
        arguments: &[&str],
        input: &str,
        silence: Duration,
        problem: Diagnostic,
    ) -> Result<String> {
        self.run(arguments, input.as_bytes(), Timeout::Silence(silence))?
            .or_fail(problem)
    }

    /// Runs a command that needs no network.
    pub fn local(self, arguments: &[&str], input: &[u8]) -> Result<Output> {
        let output = self.run(arguments, input, Timeout::Total(LOCAL_TIMEOUT))?;
        if output.exit == ExitStatus::TimedOut {
            let message = format!(
                "`git {}` timed out after {} seconds",
                arguments.first().unwrap_or(&""),
                LOCAL_TIMEOUT.as_secs()
            );
            return Diagnostic::error(message)
                .hint(
                    "run that command by hand to see what it waits for, such as a hook or a \
                     signing key",
                )
                .fail();
        }
        Ok(output)
    }
}

/// Fails with a clear message if the disk is full. Git reports that as a failed fetch or write,
/// which would send the user to check the network.
fn require_space(output: &Output) -> Result<()> {
    let errors = without_logins(&output.errors());
    let is_about_space = |line: &&str| {
        !line.starts_with("remote:")
            && ["No space left on device", "Disk quota exceeded"]
                .iter()
                .any(|words| line.contains(words))
    };
    match errors.lines().find(is_about_space) {
        Some(line) => Diagnostic::error("git cannot write, because the disk is full")
            .detail(line)
            .hint(
                "free some disk space, or point VEND_CACHE_DIR at another disk, and run the \
                 command again",
            )
            .fail(),
        None => Ok(()),
    }
}

/// What vend must know of how the user has set git up.
pub struct UserConfig {
    /// The configuration files that apply only inside the project's repository, through `includeIf
    /// "gitdir:…"`.
    pub conditional_includes: Vec<String>,
    /// Whether there is any `insteadOf` rule.
    pub rewrites_urls: bool,
}

impl UserConfig {
    pub fn read(dir: &Path, environment: &Environment) -> Self {
        let inside = list_settings(Git::new(dir, environment));
        Self {
            conditional_includes: conditional_includes(&inside, dir, environment),
            rewrites_urls: inside.contains(".insteadof\0"),
        }
    }
}

/// Lists the scope, file and name of each git setting, separated by zero bytes.
fn list_settings(git: Git) -> String {
    let arguments = [
        "config",
        "--list",
        "--name-only",
        "--show-scope",
        "--show-origin",
        "--null",
    ];
    git.local(&arguments, b"")
        .map(|output| output.text())
        .unwrap_or_default()
}

fn conditional_includes(inside: &str, dir: &Path, environment: &Environment) -> Vec<String> {
    if !inside.contains("\0includeif.") {
        return Vec::new();
    }
    let outside = list_settings(Git::new(dir, environment).env("GIT_DIR", "/dev/null"));
    let mut files = Vec::new();
    for entry in inside.split('\0').collect::<Vec<_>>().chunks(3) {
        if let ["global" | "system", origin, _] = entry
            && outside.split('\0').all(|known| known != *origin)
        {
            files.extend(origin.strip_prefix("file:").map(str::to_owned));
        }
    }
    files.dedup();
    files
}

/// Fails if git is too old. This runs only after another git command has failed, which saves a
/// process on every successful run.
fn require_recent() -> Result<()> {
    let said = process::run(
        Command::new("git").arg("--version"),
        b"",
        Timeout::Total(LOCAL_TIMEOUT),
    )?
    .text();
    let mut numbers = said
        .split([' ', '.'])
        .filter_map(|word| word.trim().parse().ok());
    match numbers.next().zip(numbers.next()) {
        Some(found) if found < OLDEST => Diagnostic::error(format!("{} is too old", said.trim()))
            .hint(format!("install git {}.{} or newer", OLDEST.0, OLDEST.1))
            .fail(),
        _ => Ok(()),
    }
}

impl Output {
    /// Returns git's output without the final newline. If git failed, returns `problem` with git's
    /// last lines of output added.
    pub fn or_fail(self, problem: Diagnostic) -> Result<String> {
        if self.succeeded() {
            return Ok(self.text().trim_end_matches('\n').to_owned());
        }
        problem
            .details(process::last_lines(&without_logins(&self.errors()), 5))
            .fail()
    }
}

/// The top of the work tree that holds `dir`.
pub fn top(dir: &Path) -> Option<PathBuf> {
    dir.ancestors()
        .find(|dir| dir.join(".git").is_file() || dir.join(".git/HEAD").is_file())
        .map(Path::to_path_buf)
}

/// Turns off libgit2's hash check on every object that it reads. Git does not do that check, and it
/// takes a tenth of the time of reading history. Zlib's checksum still detects damage, and vendored
/// files are hashed separately.
pub fn read_as_git_does() {
    git2::opts::strict_hash_verification(false);
}

/// The files and folders below `dir` that git ignores, each named from `dir`. If the repository ignores `dir`
/// itself, only the `.gitignore` files inside `dir` count. Outside a repository nothing is ignored.
pub fn ignored_below(dir: &Path, variables: &Environment) -> Result<Vec<RelPath>> {
    if top(dir).is_none() {
        return Ok(Vec::new());
    }
    let mut git = Git::new(dir, variables);
    let mut arguments = vec!["ls-files", "-z", "--others", "--ignored", "--directory"];
    if Git::new(dir, variables)
        .local(&["check-ignore", "--quiet", "."], b"")?
        .succeeded()
    {
        git = git
            .env("GIT_WORK_TREE", dir)
            .env("GIT_INDEX_FILE", dir.join(".no-index"));
        arguments.push("--exclude-per-directory=.gitignore");
    } else {
        arguments.push("--exclude-standard");
    }
    let problem = Diagnostic::error(format!(
        "cannot tell which files git ignores in {}",
        dir.display()
    ))
    .hint("run `git status` there to see why");
    let listed = git.local(&arguments, b"")?.or_fail(problem)?;
    Ok(listed
        .split_terminator('\0')
        .map(RelPath::new)
        .filter(|path| !path.is_root())
        .collect())
}
