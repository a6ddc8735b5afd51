//! What a failed git command says, sorted by what can be done about it. Git has no exit codes for
//! this.

use crate::model::secret::without_logins;
use crate::sys::process::last_lines;

const TRANSIENT: [&str; 12] = [
    "timed out",
    "too slow",
    "couldn't connect",
    "failed to connect",
    "connection re",
    "early eof",
    "unexpected disconnect",
    "empty reply",
    "transfer closed",
    "temporary failure",
    "error: 5",
    "error: 429",
];

const DENIED: [&str; 6] = [
    "authentication failed",
    "could not read username",
    "could not read password",
    "permission denied",
    "error: 403",
    "host key verification",
];

const DAMAGED: [&str; 9] = [
    "corrupt",
    "bad object",
    "bad config",
    "not a git repository",
    "bad shallow",
    "invalid shallow",
    "index file",
    "packfile",
    "cannot lock ref",
];

const LACKING: [&str; 4] = [
    "couldn't find remote ref",
    "not our ref",
    "unadvertised object",
    "did not send all necessary",
];

/// Git's stderr, without credentials.
pub struct Complaint(String);

impl Complaint {
    pub fn new(stderr: &str) -> Self {
        Self(without_logins(&stderr.replace('\r', "\n")))
    }

    fn mentions(&self, signs: &[&str]) -> bool {
        let said = self.0.to_lowercase();
        signs.iter().any(|sign| said.contains(sign))
    }

    pub fn is_denial(&self) -> bool {
        self.mentions(&DENIED)
    }

    /// Forges answer "not found" for a repository that the credentials may not see.
    pub fn may_be_denial(&self) -> bool {
        self.is_denial() || self.mentions(&["not found"])
    }

    /// The remote answered, but lacks or withholds what was asked for.
    pub fn is_lack(&self) -> bool {
        self.mentions(&LACKING)
    }

    pub fn may_pass(&self) -> bool {
        self.mentions(&TRANSIENT) && !self.is_lack()
    }

    pub fn is_local_damage(&self) -> bool {
        self.0.lines().any(|line| {
            !line.starts_with("remote:") && DAMAGED.iter().any(|sign| line.contains(sign))
        })
    }

    /// The last lines, without those that show progress.
    pub fn gist(&self) -> Vec<String> {
        let lines: Vec<&str> = self
            .0
            .lines()
            .filter(|line| !line.contains("objects:") && !line.contains("deltas:"))
            .collect();
        last_lines(&lines.join("\n"), 4)
    }
}
