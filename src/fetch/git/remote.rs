//! Runs git against one remote, in that remote's bare repository in the cache.
//!
//! Git has no exit codes for the different failures, so this module tells them apart by their
//! messages.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use git2::{Oid, Repository};

use super::{has_damaged_index, has_damaged_pack, has_dangling_ref, prepare};
use crate::fetch::{Fetcher, credentials};
use crate::model::secret::{Login, without_logins};
use crate::model::settings::Retry;
use crate::model::source::GitRemote;
use crate::model::text::shell_word;
use crate::model::{Diagnostic, Error, Result};
use crate::sys::fs::{self, AtPath, ScratchDir};
use crate::sys::git::{Git, UserConfig};
use crate::sys::lock::{Access, DirLock};
use crate::sys::platform;
use crate::sys::process::{ExitStatus, Timeout, last_lines};
use crate::sys::retry::{self, AttemptFailure};

const SETTINGS: [(&str, &str); 8] = [
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("core.hooksPath", platform::NOWHERE),
    // A damaged cache is noticed and fetched again, so it need not be synced.
    ("core.fsync", "none"),
    ("fetch.unpackLimit", "1"),
    ("fetch.writeCommitGraph", "false"),
    // Claiming commits whose blobs are absent would make the server leave those blobs out.
    ("fetch.negotiationAlgorithm", "noop"),
    ("protocol.ext.allow", "never"),
];

/// The most blobs that one fetch asks for, since git's time grows with the square of that number.
const BLOBS_AT_ONCE: usize = 5000;
const COMMITS: &str = "commits";
const LOCAL_UPLOAD_PACK: &str =
    "git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true upload-pack";

/// Whether a fetch of commits brings their files along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blobs {
    All,
    /// Small files come with the commits, and larger files are fetched on demand.
    Small,
    OnDemand,
}

pub fn is_local(url: &str) -> bool {
    url.starts_with("file://") || url.starts_with(['/', '.']) || !url.contains(':')
}

pub struct CachedRemote<'a> {
    pub fetcher: &'a Fetcher<'a>,
    address: GitRemote,
    dir: PathBuf,
    retry: Retry,
    blobs: Blobs,
    /// The URL after the user's `insteadOf` rules.
    effective_url: OnceLock<String>,
    token_refused: AtomicBool,
    unusable: AtomicBool,
    bad_index: OnceLock<bool>,
}

pub struct GitFailure {
    pub error: Error,
    /// Whether the remote answered, but lacks or withholds what was asked for.
    pub lacks_it: bool,
}

impl<'a> CachedRemote<'a> {
    pub fn new(
        fetcher: &'a Fetcher<'a>,
        address: &GitRemote,
        retry: Retry,
        blobs: Blobs,
    ) -> Result<Self> {
        let mut address = address.clone();
        if is_local(&address.url) && !address.url.starts_with("file://") {
            address.url = fetcher
                .env
                .root
                .join(&address.url)
                .to_string_lossy()
                .into_owned();
        }
        let dir = fetcher.cache.git_dir(&address.url)?;
        Ok(Self {
            fetcher,
            address,
            dir,
            retry,
            blobs,
            effective_url: OnceLock::new(),
            token_refused: false.into(),
            unusable: false.into(),
            bad_index: OnceLock::new(),
        })
    }

    /// A submodule's remote. It shares this one's credentials only on the same host, and may be
    /// local only if this one is.
    pub fn for_submodule(&self, address: &GitRemote) -> Result<Self> {
        if is_local(&address.url) && !is_local(self.effective_url()) {
            return Diagnostic::error(format!(
                "{} has a submodule at the local path {}",
                self.url(),
                address.url
            ))
            .hint("exclude the submodule's folder")
            .fail();
        }
        let same_host =
            origin(&address.url).is_some() && origin(&address.url) == origin(self.url());
        let login = match &address.login {
            None if same_host => self.address.login.clone(),
            own => own.clone(),
        };
        Self::new(
            self.fetcher,
            &GitRemote {
                url: address.url.clone(),
                login,
                ssh_key: self.address.ssh_key.clone(),
            },
            self.retry,
            self.blobs,
        )
    }

    pub fn url(&self) -> &str {
        &self.address.url
    }

    /// Marks the cached repository to be thrown away and fetched again. Returns the error to show
    /// if that does not help.
    pub fn damaged(&self, cause: &dyn std::fmt::Display) -> Error {
        self.unusable.store(true, Ordering::Relaxed);
        Diagnostic::error(format!(
            "cannot read the cached copy of {}: {cause}",
            self.url()
        ))
        .hint("run `vend cache clean`, then pull again with the network")
        .into()
    }

    /// Whether the cached repository must be thrown away. Git reports a damaged pack in many ways,
    /// so the packs are checked after any failure.
    pub fn is_unusable(&self, has_failed: bool) -> bool {
        self.unusable.load(Ordering::Relaxed)
            || (has_failed
                && (has_damaged_pack(&self.dir) || has_damaged_pack(&self.dir.join(COMMITS))))
    }

    pub fn discard(&self) -> Result<()> {
        let _lock = self.lock()?;
        for entry in std::fs::read_dir(&self.dir)
            .at("list", &self.dir)?
            .flatten()
        {
            fs::remove(&entry.path())?;
        }
        Ok(())
    }

    fn lock(&self) -> Result<DirLock> {
        fs::create_dirs(&self.dir)?;
        DirLock::acquire(
            &self.dir,
            Access::Write,
            &format!("the cached copy of {}", self.url()),
            self.fetcher.observer,
        )
    }

    /// The cached repository, if anything was ever fetched.
    pub fn cached(&self) -> Result<Option<Repository>> {
        self.dir
            .join("HEAD")
            .exists()
            .then(|| self.open())
            .transpose()
    }

    pub fn open(&self) -> Result<Repository> {
        if *self.bad_index.get_or_init(|| {
            has_damaged_index(&self.dir) || has_damaged_index(&self.dir.join(COMMITS))
        }) {
            return Err(self.damaged(&"an index is damaged"));
        }
        Repository::open_bare(&self.dir).map_err(|error| self.damaged(&error.message()))
    }

    /// Every branch and tag, with the commit that it leads to.
    pub fn advertised(&self) -> Result<BTreeMap<String, Oid>> {
        let listing = self
            .talk(&self.dir, &["ls-remote", "--heads", "--tags", "origin"], "")
            .map_err(|refusal| refusal.error)?;
        // A peeled tag follows the tag object, and replaces it.
        let refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs
            .filter_map(|(id, name)| {
                Some((
                    name.trim_end_matches("^{}").to_owned(),
                    Oid::from_str(id).ok()?,
                ))
            })
            .collect())
    }

    fn fetch(&self, dir: &Path, options: &[&str], wanted: &str) -> Result<(), GitFailure> {
        if has_dangling_ref(dir) {
            return Err(GitFailure {
                error: self.damaged(&"a commit is missing"),
                lacks_it: false,
            });
        }
        let common = [
            "fetch",
            "--progress",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--no-prune",
            "--stdin",
        ];
        self.talk(dir, &[&common, options, &["origin"]].concat(), wanted)
            .map(drop)
    }

    fn filter(&self) -> &'static str {
        match self.blobs {
            Blobs::All => "--no-filter",
            Blobs::Small => "--filter=blob:limit=128k",
            Blobs::OnDemand => "--filter=blob:none",
        }
    }

    /// Fetches the newest commit of each refspec.
    pub fn fetch_tips(&self, refspecs: impl IntoIterator<Item = String>) -> Result<(), GitFailure> {
        let wanted: String = refspecs
            .into_iter()
            .map(|refspec| format!("+{refspec}\n"))
            .collect();
        if wanted.is_empty() {
            return Ok(());
        }
        self.fetch(&self.dir, &["--depth=1", self.filter()], &wanted)
    }

    /// Fetches all history, for a server that gives no commit by its id.
    pub fn fetch_history(&self) -> Result<()> {
        let everything = "+refs/heads/*:refs/vend/all/heads/*\n+refs/tags/*:refs/vend/all/tags/*\n";
        self.fetch(
            &self.dir,
            &["--depth=2147483647", self.filter()],
            everything,
        )
        .map_err(|refusal| refusal.error)
    }

    /// A repository with every commit and no trees, to look abbreviated ids up in.
    pub fn commit_index(&self, refresh: bool) -> Result<Option<Repository>> {
        let dir = self.dir.join(COMMITS);
        if refresh {
            self.fetch(
                &dir,
                &["--filter=tree:0"],
                "+refs/heads/*:refs/heads/*\n+refs/tags/*:refs/tags/*\n",
            )
            .map_err(|refusal| refusal.error)?;
        }
        Ok(Repository::open_bare(dir).ok())
    }

    pub fn fetch_blobs(&self, blobs: impl Iterator<Item = Oid> + Clone) -> Result<()> {
        let wanted: Vec<String> = blobs.clone().map(|blob| format!("{blob}\n")).collect();
        for some in wanted.chunks(BLOBS_AT_ONCE) {
            self.fetch(&self.dir, &["--filter=blob:none"], &some.concat())
                .map_err(|refusal| {
                    self.unusable.fetch_or(refusal.lacks_it, Ordering::Relaxed);
                    refusal.error
                })?;
        }
        let repository = self.open()?;
        let store = repository
            .odb()
            .map_err(|error| self.damaged(&error.message()))?;
        if blobs.into_iter().all(|blob| store.exists(blob)) {
            Ok(())
        } else {
            Err(self.damaged(&"files are missing after a fetch"))
        }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn git(&self, dir: &Path) -> Git {
        let env = self.fetcher.env;
        let mut git = Git::new(&env.root, &env.variables)
            .env("GIT_DIR", dir)
            .config("remote.origin.url", self.url());
        for file in &self.user_config().conditional_includes {
            git = git.config("include.path", file);
        }
        SETTINGS
            .iter()
            .fold(git, |git, (key, value)| git.config(key, value))
    }

    fn user_config(&self) -> &UserConfig {
        let env = self.fetcher.env;
        self.fetcher
            .git_config
            .get_or_init(|| UserConfig::read(&env.root, &env.variables))
    }

    fn effective_url(&self) -> &str {
        if !self.user_config().rewrites_urls {
            return self.url();
        }
        self.effective_url.get_or_init(|| {
            let asked = self
                .git(&self.dir)
                .local(&["ls-remote", "--get-url", self.url()], b"")
                .ok()
                .filter(|output| output.succeeded());
            asked.map_or_else(
                || self.url().to_owned(),
                |output| output.text().trim().to_owned(),
            )
        })
    }

    /// The credentials to offer, with the origin that they belong to. Those in the address win over
    /// a token.
    fn login(&self) -> Option<(String, Login)> {
        let origin = origin(self.url())?;
        let login = match &self.address.login {
            Some(written) => written.clone(),
            None if self.token_refused.load(Ordering::Relaxed) => return None,
            None => credentials::for_git(&self.fetcher.env.variables, &origin)?,
        };
        Some((origin, login))
    }

    /// Runs a git command that talks to the remote, while holding the lock on the cached
    /// repository.
    fn talk(&self, dir: &Path, arguments: &[&str], input: &str) -> Result<String, GitFailure> {
        let mut lacks_it = false;
        let mut run = || {
            self.fetcher.require_network(self.url())?;
            let _lock = self.lock()?;
            prepare(dir)?;
            let key = self.key_file()?;
            self.fetcher
                .observer
                .during(&format!("Fetching {}", self.url()), || {
                    retry::run(&self.retry, self.fetcher.observer, || {
                        self.attempt(
                            dir,
                            arguments,
                            input,
                            key.as_ref().map(|(file, _)| file.path()),
                            &mut lacks_it,
                        )
                    })
                })
        };
        run().map_err(|error| GitFailure { error, lacks_it })
    }

    fn attempt(
        &self,
        dir: &Path,
        arguments: &[&str],
        input: &str,
        key: Option<&Path>,
        lacks_it: &mut bool,
    ) -> Result<String, AttemptFailure> {
        // A git that was killed leaves this behind, and no other runs here now.
        fs::remove(&dir.join("shallow.lock"))?;
        let mut git = self.git(dir);
        let login = self.login();
        if let Some((origin, login)) = &login {
            git = git.login(origin, login);
        }
        if let Some(key) = key {
            let ssh = self
                .fetcher
                .env
                .variables
                .get("GIT_SSH_COMMAND")
                .unwrap_or("ssh");
            git = git.env(
                "GIT_SSH_COMMAND",
                format!("{ssh} -i {}", shell_word(&key.to_string_lossy())),
            );
        }
        if is_local(self.effective_url()) {
            git = git.config("remote.origin.uploadpack", LOCAL_UPLOAD_PACK);
        }
        self.fetcher
            .observer
            .trace(&format!("git {} ({})", arguments.join(" "), self.url()));
        let output = git.run(
            arguments,
            input.as_bytes(),
            Timeout::Silence(self.fetcher.timeout),
        )?;
        if output.succeeded() {
            return Ok(output.text());
        }

        let said = Complaint::new(&output.errors());
        if login.is_some() && self.address.login.is_none() && said.may_be_denial() {
            // The user's own credential helper may have access that the token lacks.
            self.token_refused.store(true, Ordering::Relaxed);
            return self.attempt(dir, arguments, input, key, lacks_it);
        }
        let problem = |hint: &str| {
            Diagnostic::error(format!("cannot fetch from {}", self.url()))
                .details(said.gist())
                .hint(hint)
        };
        *lacks_it = said.is_lack();
        Err(if output.exit == ExitStatus::TimedOut {
            let silent = problem("check the network, or raise VEND_TIMEOUT").detail(format!(
                "no answer for {} seconds",
                self.fetcher.timeout.as_secs()
            ));
            AttemptFailure::transient(silent)
        } else if output.errors().contains("mismatched algorithms") {
            unsupported_hash(self.url())
        } else if said.is_denial() {
            problem(
                "set up git's credentials or SSH key for this host, or its token variable; vend \
                 never prompts",
            )
            .into()
        } else if said.may_pass() {
            AttemptFailure::transient(problem(
                "check the address and the network; `--offline` uses only the cache",
            ))
        } else {
            self.unusable
                .fetch_or(said.is_local_damage(), Ordering::Relaxed);
            problem("check the address, the network and your access to the repository").into()
        })
    }

    /// Writes the source's SSH key to a file that only this user can read, in a folder that Ctrl-C
    /// removes.
    fn key_file(&self) -> Result<Option<(tempfile::NamedTempFile, ScratchDir)>> {
        let Some(key) = &self.address.ssh_key else {
            return Ok(None);
        };
        let key = BASE64_STANDARD.decode(key.expose()).map_err(|_| {
            Diagnostic::error("`sshkey` is not base64").hint("give the private key itself, encoded")
        })?;
        let dir = ScratchDir::new()?;
        let mut file =
            tempfile::NamedTempFile::new_in(dir.path()).at("create a file in", dir.path())?;
        file.write_all(&key).at("write", file.path())?;
        Ok(Some((file, dir)))
    }
}

fn unsupported_hash(url: impl std::fmt::Display) -> AttemptFailure {
    Diagnostic::error(format!(
        "cannot fetch from {url}: the repository uses SHA-256, and vend reads only SHA-1 \
         repositories"
    ))
    .hint("vendor from an archive of the release, or from a SHA-1 mirror")
    .into()
}

fn origin(url: &str) -> Option<String> {
    url::Url::parse(url)
        .ok()
        .filter(|url| url.scheme().starts_with("http"))
        .map(|url| url.origin().ascii_serialization())
}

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

    /// Whether the failure may be about credentials. That includes "not found", which forges answer
    /// for a repository that the credentials may not see.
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

    /// The last lines of git's stderr, without the progress lines.
    pub fn gist(&self) -> Vec<String> {
        let lines: Vec<&str> = self
            .0
            .lines()
            .filter(|line| !line.contains("objects:") && !line.contains("deltas:"))
            .collect();
        last_lines(&lines.join("\n"), 4)
    }
}
