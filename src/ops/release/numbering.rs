//! A module's tags, here and on its remote, and whether a new number follows from them.

use std::collections::BTreeMap;

use super::{Repository, Request, tagging};
use crate::interface::change::Bump;
use crate::model::constraint::semantic;
use crate::model::version::sort_by_number;
use crate::model::{Diagnostic, Error, RelPath, Result, Version};

type Listing = BTreeMap<String, String>;

pub struct Tags {
    pub new: String,
    /// The newest release, as its tag and its version.
    pub previous: Option<(String, Version)>,
    /// An earlier run signed the new tag and did not get to push it. It counts as not there yet.
    pub awaits_push: bool,
    releases: Vec<(String, Version)>,
    local: Listing,
    /// None without a remote.
    remote: Option<Result<Listing>>,
}

fn listing(text: &str) -> Listing {
    text.lines()
        .filter_map(|line| line.split_once(['\t', ' ']))
        .filter_map(|(id, name)| Some((name.strip_prefix("refs/tags/")?.to_owned(), id.to_owned())))
        .filter(|(name, _)| !name.ends_with("^{}"))
        .collect()
}

impl Tags {
    pub(super) fn read(repository: &Repository<'_>, request: &Request) -> Result<Self> {
        let mut local = listing(&repository.git(
            &[
                "for-each-ref",
                "--format=%(objectname) %(refname)",
                "refs/tags",
            ],
            "",
        )?);
        let remote = repository
            .git(&["remote", "get-url", "origin"], "")
            .ok()
            .map(|_| {
                repository
                    .git(&["ls-remote", "--tags", "origin"], "")
                    .map(|text| listing(&text))
            });
        let names: Vec<&String> = local
            .keys()
            .chain(remote.iter().flatten().flat_map(Listing::keys))
            .collect();
        let written = request
            .version
            .number()
            .map(|number| number.series)
            .filter(|series| !series.is_empty());
        let usual = [
            format!("{}/", request.dir),
            format!("{}/", request.dir.name()),
            format!("{}-", request.dir.name()),
        ];
        let in_use = || {
            usual.into_iter().find(|prefix| {
                names.iter().any(|name| {
                    name.strip_prefix(prefix.as_str())
                        .and_then(semantic)
                        .is_some()
                })
            })
        };
        let prefix = request
            .prefix
            .clone()
            .or(written)
            .or_else(in_use)
            .unwrap_or_default();
        let by_version: BTreeMap<Version, &String> = names
            .iter()
            .filter_map(|name| {
                Some((
                    name.strip_prefix(&prefix).filter(|rest| {
                        semantic(rest)
                            .is_some_and(|number| number.pre.is_empty() && number.parts.len() == 3)
                    })?,
                    *name,
                ))
            })
            .map(|(rest, name)| (Version::new(rest), name))
            .collect();
        let mut releases: Vec<_> = sort_by_number(by_version.keys())
            .unwrap_or_default()
            .into_iter()
            .map(|version| (by_version[&version].clone(), version))
            .collect();
        let bare = request
            .version
            .as_str()
            .strip_prefix(&prefix)
            .unwrap_or(request.version.as_str());
        let v = if releases
            .last()
            .is_some_and(|(_, last)| last.as_str().starts_with('v'))
            && !bare.starts_with('v')
        {
            "v"
        } else {
            ""
        };
        let new = Version::checked(&format!("{prefix}{v}{bare}"))?.to_string();
        let is_unpublished = matches!(&remote, Some(Ok(remote)) if !remote.contains_key(&new));
        let awaits_push = request.push && is_unpublished && tagging::awaits_push(repository, &new);
        if awaits_push {
            local.remove(&new);
            releases.retain(|(tag, _)| *tag != new);
        }
        let previous = releases.iter().rfind(|(tag, _)| *tag != new).cloned();
        Ok(Self {
            new,
            previous,
            awaits_push,
            releases,
            local,
            remote,
        })
    }

    pub fn is_next(&self, version: &Version) -> Result<()> {
        let is_on_origin = self
            .remote
            .iter()
            .flatten()
            .any(|remote| remote.contains_key(&self.new));
        if is_on_origin || self.local.contains_key(&self.new) {
            let hint = if !is_on_origin && matches!(self.remote, Some(Ok(_))) {
                "origin does not have it: push it if it is this release, and otherwise release the \
                 next version"
            } else {
                "a tag is never moved: release the next version"
            };
            return Diagnostic::error(format!("{} exists already", self.new))
                .hint(hint)
                .fail();
        }
        let Some(number) = version.number().filter(|number| number.parts.len() == 3) else {
            return Diagnostic::error(format!("{version} is not a semantic version"))
                .hint("write it as MAJOR.MINOR.PATCH")
                .fail();
        };
        let Some((tag, last)) = self
            .previous
            .as_ref()
            .and_then(|(tag, last)| Some((tag, last.number()?)))
        else {
            return Ok(());
        };
        let [major, minor, patch] = [0, 1, 2].map(|place| last.part(place));
        let next = [
            [major, minor, patch.saturating_add(1)],
            [major, minor.saturating_add(1), 0],
            [major.saturating_add(1), 0, 0],
        ];
        if next.iter().any(|next| number.parts == next) {
            return Ok(());
        }
        Diagnostic::error(format!("{version} does not follow {tag}"))
            .hint(format!(
                "the next is one of {}",
                next.map(|[a, b, c]| format!("{a}.{b}.{c}")).join(", ")
            ))
            .fail()
    }

    pub fn is_honest(&self, version: &Version, needed: Bump, reasons: Vec<String>) -> Result<()> {
        let claimed = self
            .previous
            .as_ref()
            .and_then(|(_, last)| Bump::claimed(last, version));
        match claimed.filter(|claimed| *claimed < needed) {
            Some(_) => {
                Diagnostic::error(format!("{version} understates a {} change", needed.name()))
                    .details(reasons)
                    .hint("take a higher number; before 1.0.0 a breaking change needs a minor bump")
                    .fail()
            }
            None => Ok(()),
        }
    }

    /// Says so if the change undoes the last release, and that was major.
    pub(super) fn reverted_major(
        &self,
        repository: &Repository<'_>,
        range: &str,
        dir: &RelPath,
    ) -> Option<String> {
        let [.., (before, from), (major, to)] = self.releases.as_slice() else {
            return None;
        };
        let messages = repository
            .git(&["log", "--format=%B", range, "--", &dir.to_string()], "")
            .ok()?;
        let released = repository
            .git(
                &[
                    "rev-list",
                    &format!("refs/tags/{before}..refs/tags/{major}"),
                ],
                "",
            )
            .ok()?;
        let is_reverted = released
            .lines()
            .any(|commit| messages.contains(&format!("This reverts commit {commit}")));
        (is_reverted && Bump::claimed(from, to) == Some(Bump::Major))
            .then(|| format!("it reverts part of the major release {major}"))
    }

    pub fn are_intact(&self) -> Result<()> {
        let Some(remote) = self.remote.clone().transpose()? else {
            return Ok(());
        };
        Error::unless_empty(self.releases.iter().filter_map(|(tag, _)| {
            match (self.local.get(tag), remote.get(tag)) {
                (Some(here), Some(there)) => (here != there).then(|| {
                    Diagnostic::error(format!("{tag} has moved: this clone and origin disagree"))
                        .hint("find out who moved it, and put it back")
                }),
                (Some(_), None) => Some(
                    Diagnostic::error(format!("{tag} is gone from origin, or was never pushed"))
                        .hint(format!("run `git push origin {tag}`")),
                ),
                (None, _) => Some(
                    Diagnostic::error(format!("{tag} is not in this clone"))
                        .hint("run `git fetch --tags`"),
                ),
            }
        }))
    }
}
