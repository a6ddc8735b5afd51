//! Clones, fetches from and pushes to the project's remote.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use git2::Oid;

use super::repo::Repo;
use crate::fetch;
use crate::model::secret::{Login, without_logins};
use crate::model::{Diagnostic, Environment, ProjectEnv, RelPath, Result};
use crate::sys::git::Git;

/// A forge's token as a login for git, with the scheme, host and port that may be given it.
pub type RemoteLogin = (String, Login);

pub struct Remote<'a> {
    repo: &'a Repo,
    pub name: String,
    pub url: String,
    /// The forge's token as a login. If this is None, git uses the user's own credentials.
    pub login: Option<RemoteLogin>,
}

/// What a push did to the remote's ref.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pushed {
    Created,
    Moved,
    /// The remote's ref already pointed at that commit.
    Nothing,
}

fn talk(env: &ProjectEnv, git: Git, arguments: &[&str], url: &str) -> Result<String> {
    let problem = Diagnostic::error(format!(
        "`git {}` failed for {}",
        arguments[0],
        without_logins(url)
    ))
    .hint(
        "check the network and the address, and that the token or your git set-up may read and \
         push there",
    );
    git.config("maintenance.auto", "false")
        .ask(arguments, "", fetch::timeout(env), problem)
}

impl Repo {
    /// Returns the repository's remote, or `None` if it has no remote.
    pub fn remote_if_any(&self) -> Result<Option<Remote<'_>>> {
        let Some(name) = self.remote_name()? else {
            return Ok(None);
        };
        let url = self
            .settings()?
            .get(&format!("remote.{name}.url"))
            .cloned()
            .unwrap_or_default();
        Ok(Some(Remote {
            repo: self,
            name,
            url,
            login: None,
        }))
    }

    pub fn remote(&self) -> Result<Remote<'_>> {
        self.remote_if_any()?.ok_or_else(|| {
            Diagnostic::error("this project has no remote")
                .hint("add one with `git remote add origin URL`")
                .into()
        })
    }

    /// Clones one branch into the empty folder `dir`: the named branch, or else the remote's own
    /// default. The files are byte for byte those of the commit, whatever the user's settings say.
    pub fn clone_into(
        dir: &Path,
        variables: &Environment,
        url: &str,
        branch: Option<&str>,
        login: Option<&RemoteLogin>,
    ) -> Result<Self> {
        let env = ProjectEnv {
            root: dir.to_owned(),
            git_top: Some(RelPath::root()),
            variables: variables.clone(),
        };
        let mut git = Git::new(dir, variables);
        let mut address = url.to_owned();
        if let Some((origin, login)) = login {
            git = git.login(origin, login);
            // Git would prefer a login in the address, such as a runner's job token, which may not push.
            address = without_logins(url);
        }
        let mut arguments = vec![
            "clone",
            "--progress",
            "--single-branch",
            "--no-tags",
            "--config=core.autocrlf=false",
        ];
        arguments.extend(branch.into_iter().flat_map(|branch| ["--branch", branch]));
        arguments.extend(["--", &address, "."]);
        talk(&env, git, &arguments, url)?;
        Ok(Self::at(env))
    }
}

impl Remote<'_> {
    fn talk(&self, arguments: &[&str]) -> Result<String> {
        let mut git = self.repo.git();
        if let Some((origin, login)) = &self.login {
            git = git.login_only(&self.url, origin, login);
        }
        let said = talk(&self.repo.env, git, arguments, &self.url);
        self.repo.forget_refs();
        said
    }

    /// The name under which this clone keeps the remote's copy of a branch.
    pub fn tracking(&self, branch: &str) -> String {
        format!("refs/remotes/{}/{branch}", self.name)
    }

    /// The object that each ref with this prefix stands for, by the rest of its name.
    pub fn list(&self, prefix: &str) -> Result<BTreeMap<String, String>> {
        let text = self.talk(&["ls-remote", "--refs", &self.name, &format!("{prefix}*")])?;
        let refs = text.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs
            .filter_map(|(id, name)| Some((name.strip_prefix(prefix)?.to_owned(), id.to_owned())))
            .collect())
    }

    /// Asks the remote for a branch's newest commit. It waits only briefly, because its callers can
    /// do without the answer.
    pub fn ask_tip(&self, branch: &str) -> Result<Option<Oid>> {
        let problem = Diagnostic::error("the remote did not answer").hint("check the network");
        let text = self.repo.git().ask(
            &[
                "ls-remote",
                "--refs",
                &self.name,
                &format!("refs/heads/{branch}"),
            ],
            "",
            Duration::from_secs(3),
            problem,
        )?;
        Ok(text.split('\t').next().and_then(|id| id.parse().ok()))
    }

    /// Returns the newest commit of the remote's default branch, and fetches that commit if this
    /// clone lacks it. Returns `None` if the remote has no such branch.
    pub fn fetch_default_tip(&self, chosen: Option<&str>) -> Result<Option<Oid>> {
        let default = self.repo.default_branch(chosen)?;
        let branch = default.map(|default| format!("refs/heads/{}", default.name));
        // A job's checkout may have no branch at all, or a local branch that the remote lacks.
        let names = Vec::from_iter(branch.as_deref().into_iter().chain(["HEAD"]));
        let text = self.talk(&[&["ls-remote", &self.name], &names[..]].concat())?;
        let refs = || text.lines().filter_map(|line| line.split_once('\t'));
        let found = names
            .iter()
            .find_map(|name| refs().find(|(_, listed)| listed == name));
        let Some(tip) = found.and_then(|(id, _)| id.parse().ok()) else {
            return Ok(None);
        };
        if self.repo.commit_if_present(tip)?.is_none() {
            self.fetch_commit(tip)?;
        }
        Ok(Some(tip))
    }

    /// Fetches every branch whose name has one of these prefixes. It is no error if there is none.
    pub fn fetch(&self, prefixes: &[&str], options: &[&str]) -> Result<()> {
        let refspecs: Vec<String> = prefixes
            .iter()
            .map(|prefix| format!("+refs/heads/{prefix}*:{}*", self.tracking(prefix)))
            .collect();
        let mut arguments = vec![
            "fetch",
            "--progress",
            "--no-tags",
            "--no-prune",
            "--no-filter",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
        ];
        arguments.extend(options);
        arguments.push(&self.name);
        arguments.extend(refspecs.iter().map(String::as_str));
        self.talk(&arguments).map(drop)
    }

    /// Fetches one commit and its history, and moves no ref.
    pub fn fetch_commit(&self, commit: Oid) -> Result<()> {
        let options = [
            "--progress",
            "--no-tags",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
        ];
        self.talk(&[&["fetch"], &options[..], &[&self.name, &commit.to_string()]].concat())
            .map(drop)
    }

    /// A branch's newest commit as of the last fetch.
    pub fn tip(&self, branch: &str) -> Result<Option<Oid>> {
        self.repo.tip(&self.tracking(branch))
    }

    /// The fetched branches whose names start with `prefix`.
    pub fn fetched(&self, prefix: &str) -> Result<BTreeMap<String, Oid>> {
        let start = self.tracking("").len();
        Ok(self
            .repo
            .tips(&self.tracking(prefix))?
            .into_iter()
            .map(|(name, tip)| (name[start..].to_owned(), tip))
            .collect())
    }

    /// Pushes one ref, and no tag or submodule beside it.
    pub fn push(&self, refspec: &str, options: &[&str]) -> Result<Pushed> {
        let always = [
            "push",
            "--progress",
            "--porcelain",
            "--no-follow-tags",
            "--recurse-submodules=no",
        ];
        let report = self.talk(&[&always[..], options, &[&self.name, refspec]].concat())?;
        let has_flag = |flag| report.lines().any(|line| line.starts_with(flag));
        Ok(if has_flag('*') {
            Pushed::Created
        } else if has_flag('=') {
            Pushed::Nothing
        } else {
            Pushed::Moved
        })
    }
}
