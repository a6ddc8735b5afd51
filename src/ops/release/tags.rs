//! A module's tags, here and on its remote, and the signing and pushing of a new tag.

use std::collections::BTreeMap;

use super::{Assessment, Request};
use crate::git::Repo;
use crate::interface::change::Bump;
use crate::model::constraint::semantic;
use crate::model::version::sort_by_number;
use crate::model::{Diagnostic, Error, RelPath, Result, Version};
use crate::policy::releases::{self, Published};
use crate::project::Project;
use crate::sys::fs::ScratchDir;

/// The object that each tag stands for, by its name.
type TagObjects = BTreeMap<String, String>;

/// The tag that a release would get, and those before it.
pub struct Tags {
    pub new: String,
    /// The release that the new one follows. That is the newest, unless the new one maintains an older line.
    pub previous: Option<Published>,
    /// An earlier run signed the new tag and did not get to push it. It counts as not there yet.
    pub awaits_push: bool,
    /// The module's earlier releases, oldest first.
    releases: Vec<Published>,
    local: TagObjects,
    /// The tags on the remote. None if the repository has no remote.
    remote: Option<Result<TagObjects>>,
    remote_name: String,
}

impl Tags {
    pub fn read(repo: &Repo, request: &Request) -> Result<Self> {
        let mut local = listing(&repo.run(&[
            "for-each-ref",
            "--format=%(objectname) %(refname)",
            "refs/tags",
        ])?);
        let origin = repo.remote_if_any()?;
        let remote = origin.as_ref().map(|remote| remote.list("refs/tags/"));
        let names: Vec<&String> = local
            .keys()
            .chain(remote.iter().flatten().flat_map(TagObjects::keys))
            .collect();
        let prefix = prefix(request, &names);
        let mut releases = releases_under(&prefix, &names);

        let number = request
            .version
            .as_str()
            .strip_prefix(&prefix)
            .unwrap_or(request.version.as_str());
        let lacks_v = releases
            .last()
            .is_some_and(|last| last.version.as_str().starts_with('v'))
            && !number.starts_with('v');
        let new = Version::checked(&format!(
            "{prefix}{}{number}",
            if lacks_v { "v" } else { "" }
        ))?
        .to_string();

        let is_unpublished = matches!(&remote, Some(Ok(remote)) if !remote.contains_key(&new));
        let awaits_push = request.push && is_unpublished && awaits_push(repo, &new)?;
        if awaits_push {
            local.remove(&new);
            releases.retain(|release| release.tag != new);
        }
        let is_older = |release: &&Published| {
            let numbers = release.version.number().zip(request.version.number());
            numbers.is_some_and(|(own, new)| own.parts < new.parts)
        };
        let others = || releases.iter().filter(|release| release.tag != new);
        let previous = others().rfind(is_older).or(others().next_back()).cloned();
        Ok(Self {
            new,
            previous,
            awaits_push,
            releases,
            local,
            remote,
            remote_name: origin.map(|remote| remote.name).unwrap_or_default(),
        })
    }

    pub fn warnings(&self) -> Vec<Diagnostic> {
        let new = &self.new;
        let mut warnings = Vec::new();
        if self.awaits_push {
            warnings.push(
                Diagnostic::warning(format!("an earlier run signed {new}, but did not push it"))
                    .hint(format!(
                        "vend uses that tag; `git show {new}` has its notes"
                    )),
            );
        }
        if self.previous.is_none() {
            warnings.push(
                Diagnostic::warning(format!(
                    "{new} is the first release under its prefix, so there is nothing to compare \
                     it with"
                ))
                .hint(
                    "if there are earlier releases, pass their prefix as `--tag-prefix`, or \
                     `--tag-prefix ''` for none",
                ),
            );
        }
        warnings
    }

    /// The tag must be free, and its number must follow the previous one.
    pub fn require_next(&self, version: &Version) -> Result<()> {
        let is_on_origin = self
            .remote
            .iter()
            .flatten()
            .any(|remote| remote.contains_key(&self.new));
        if !is_on_origin && !self.local.contains_key(&self.new) {
            return releases::require_successor(version, self.previous.as_ref());
        }
        let hint = if !is_on_origin && matches!(self.remote, Some(Ok(_))) {
            "the remote does not have the tag: push it if it is this release, and otherwise \
             release the next version"
        } else {
            "a tag is never moved: release the next version"
        };
        Diagnostic::error(format!("{} exists already", self.new))
            .hint(hint)
            .fail()
    }

    /// The tag of the previous release, if a newer release exists too. The new one is then made on a maintenance branch.
    pub fn maintained(&self) -> Option<&String> {
        let newest = self
            .releases
            .iter()
            .rfind(|release| release.tag != self.new)?;
        self.previous
            .as_ref()
            .map(|previous| &previous.tag)
            .filter(|tag| **tag != newest.tag)
    }

    /// Says so if the change undoes the last release, and that release was major.
    pub fn reverted_major(
        &self,
        repo: &Repo,
        range: &str,
        dir: &RelPath,
    ) -> Result<Option<String>> {
        let ([.., before, last], None) = (self.releases.as_slice(), self.maintained()) else {
            return Ok(None);
        };
        // A tag that this clone lacks fails another check.
        let are_here = [before, last]
            .iter()
            .all(|release| self.local.contains_key(&release.tag));
        if !are_here || Bump::claimed(&before.version, &last.version) != Some(Bump::Major) {
            return Ok(None);
        }
        let messages = repo.run(&["log", "--format=%B", range, "--", &dir.to_string()])?;
        let released = repo.run(&[
            "rev-list",
            &format!("refs/tags/{}..refs/tags/{}", before.tag, last.tag),
        ])?;
        let is_reverted = released
            .lines()
            .any(|commit| messages.contains(&format!("This reverts commit {commit}")));
        Ok(is_reverted.then(|| format!("it reverts part of the major release {}", last.tag)))
    }

    pub fn why_not_compared(&self) -> Option<&'static str> {
        match self.remote {
            None => Some("there is no remote to compare them with"),
            Some(_) if self.previous.is_none() => Some("there are none"),
            Some(_) => None,
        }
    }

    /// Fails unless this clone and the remote agree on every earlier release's tag.
    pub fn require_intact(&self) -> Result<()> {
        let Some(remote) = self.remote.clone().transpose()? else {
            return Ok(());
        };
        let origin = &self.remote_name;
        let mut problems = Vec::new();
        for Published { tag, .. } in &self.releases {
            problems.push(match (self.local.get(tag), remote.get(tag)) {
                (Some(here), Some(there)) if here == there => continue,
                (Some(_), Some(_)) => {
                    Diagnostic::error(format!("{tag} has moved: this clone and {origin} disagree"))
                        .hint("find out who moved it, and put it back")
                }
                (Some(_), None) => {
                    Diagnostic::error(format!("{tag} is gone from {origin}, or was never pushed"))
                        .hint(format!("run `git push {origin} {tag}`"))
                }
                (None, _) => Diagnostic::error(format!("{tag} is not in this clone"))
                    .hint("run `git fetch --tags`"),
            });
        }
        Error::unless_empty(problems)
    }
}

fn listing(text: &str) -> TagObjects {
    let refs = text.lines().filter_map(|line| line.split_once(['\t', ' ']));
    refs.filter_map(|(id, name)| Some((name.strip_prefix("refs/tags/")?.to_owned(), id.to_owned())))
        .filter(|(name, _)| !name.ends_with("^{}"))
        .collect()
}

/// The prefix for the new tag. It is the one that the user asked for, or else the one in the
/// version, or else a usual prefix that an existing tag has.
fn prefix(request: &Request, tags: &[&String]) -> String {
    let dir = &request.dir;
    let in_version = request
        .version
        .number()
        .map(|number| number.series)
        .filter(|series| !series.is_empty());
    let is_in_use = |prefix: &String| {
        tags.iter().any(|tag| {
            tag.strip_prefix(prefix.as_str())
                .and_then(semantic)
                .is_some()
        })
    };
    let usual = [
        format!("{dir}/"),
        format!("{}/", dir.name()),
        format!("{}-", dir.name()),
    ];
    request
        .prefix
        .clone()
        .or(in_version)
        .or(usual.into_iter().find(is_in_use))
        .unwrap_or_default()
}

/// The tags that are a prefix and a whole version number, oldest first.
fn releases_under(prefix: &str, tags: &[&String]) -> Vec<Published> {
    let is_whole = |text: &&str| {
        semantic(text).is_some_and(|number| number.pre.is_empty() && number.parts.len() == 3)
    };
    let versions: Vec<Version> = tags
        .iter()
        .filter_map(|tag| tag.strip_prefix(prefix))
        .filter(is_whole)
        .map(Version::new)
        .collect();
    sort_by_number(&versions)
        .unwrap_or_default()
        .into_iter()
        .map(|version| Published {
            tag: format!("{prefix}{version}"),
            version,
        })
        .collect()
}

/// The ref that marks a tag as signed but not yet pushed. A tag that was made by hand has no such
/// mark, so vend never pushes it.
fn unpushed_mark(tag: &str) -> String {
    format!("refs/vend/unpushed/{tag}")
}

/// Whether the tag is on this commit, and is the very tag that an earlier run set out to push.
pub(super) fn awaits_push(repo: &Repo, tag: &str) -> Result<bool> {
    let full = format!("refs/tags/{tag}");
    let marked = repo.resolve(&unpushed_mark(tag))?;
    Ok(marked.is_some()
        && marked == repo.resolve(&full)?
        && repo.find_commit(&full)? == repo.head()?)
}

pub fn tag(project: &Project<'_>, release: &Assessment, push: bool) -> Result<()> {
    let repo = project.require_repo("a release")?;
    let full = format!("refs/tags/{}", release.tag);
    let mark = push.then(|| unpushed_mark(&release.tag));
    if !release.awaits_push {
        sign(repo, release, &full, mark.as_deref())?;
    }
    let Some(mark) = mark else { return Ok(()) };
    if let Err(error) = repo.remote()?.push(&format!("{full}:{full}"), &[]) {
        return Err(error.map(|problem| {
            problem.detail(format!("{} is signed, and waits for its push", release.tag))
        }));
    }
    repo.run(&["update-ref", "-d", &mark])?;
    Ok(())
}

/// Signs the tag in a temporary copy of the repository, and creates it here only once it has been
/// verified. So vend never has to delete a tag.
fn sign(repo: &Repo, release: &Assessment, full: &str, mark: Option<&str>) -> Result<()> {
    let scratch = ScratchDir::new()?;
    let copy = scratch.path().to_string_lossy();
    let head = repo.run(&["rev-parse", "HEAD"])?;
    let config = repo.run(&[
        "rev-parse",
        "--path-format=absolute",
        "--git-path",
        "config",
    ])?;
    let top = repo.run(&["rev-parse", "--show-toplevel"])?;
    repo.run(&["clone", "--quiet", "--bare", "--shared", &top, &copy])?;
    let include = format!("include.path={config}");
    let in_copy = |arguments: &[&str], input: &str| {
        let arguments = [&["-c", &include, "--git-dir", &copy], arguments].concat();
        repo.run_with_input(&arguments, input.as_bytes())
            .map_err(|error| error.map(cannot_sign))
    };
    in_copy(
        &[
            "tag",
            "--sign",
            "--cleanup=verbatim",
            "--file=-",
            &release.tag,
            &head,
        ],
        &release.notes(),
    )?;
    in_copy(&["verify-tag", full], "")?;

    let named = format!("{full}:{full}");
    let marked = mark.map(|mark| format!("+{full}:{mark}"));
    let mut fetch = vec![
        "fetch",
        "--quiet",
        "--atomic",
        "--no-tags",
        "--no-write-fetch-head",
        &copy,
        &named,
    ];
    fetch.extend(marked.as_deref());
    repo.run(&fetch)?;
    Ok(())
}

fn cannot_sign(failure: Diagnostic) -> Diagnostic {
    Diagnostic::error("the tag cannot be signed and verified, so it was not made")
        .details(failure.details)
        .hints(failure.hints)
        .hint(
            "git needs `user.signingkey` and, for SSH keys, `gpg.format` and \
             `gpg.ssh.allowedSignersFile`",
        )
}
