//! Turns each request's ref into a commit that the cache holds, in as few round trips as it can.

use std::collections::{BTreeMap, BTreeSet};

use git2::{Oid, Repository};

use super::remote::Remote;
use crate::fetch::{Network, Request, Want};
use crate::manifest::lock::Revision;
use crate::model::source::Origin;
use crate::model::text::did_you_mean;
use crate::model::version::is_commit_like;
use crate::model::{Diagnostic, Result, Version};

const DEFAULT_BRANCH: &str = "refs/vend/default-branch";

#[derive(Clone, Debug)]
pub struct Resolved {
    pub commit: Oid,
    /// Where a locked tag points now, if it has moved.
    pub moved_to: Option<Oid>,
}

fn name_of<'a>(request: &'a Request<'_>) -> &'a str {
    match &request.source.origin {
        Origin::Git {
            reference: Some(name),
            ..
        } => name,
        _ => "HEAD",
    }
}

/// The refs that a name could mean, the likelier first.
fn candidates(name: &str) -> Vec<String> {
    match name {
        "HEAD" => vec![DEFAULT_BRANCH.to_owned()],
        _ if name.starts_with("refs/") => vec![name.to_owned()],
        _ => vec![format!("refs/tags/{name}"), format!("refs/heads/{name}")],
    }
}

fn refspec(full: &str) -> String {
    format!(
        "{}:{full}",
        if full == DEFAULT_BRANCH { "HEAD" } else { full }
    )
}

fn full_id(name: &str) -> Option<Oid> {
    Oid::from_str(name).ok().filter(|_| name.len() == 40)
}

fn locked(request: &Request<'_>) -> Option<Oid> {
    if let Some(Revision::Commit(commit)) = request.want.locked() {
        full_id(commit)
    } else {
        None
    }
}

fn tip(repository: &Repository, full: &str) -> Option<Oid> {
    Some(
        repository
            .find_reference(full)
            .ok()?
            .peel_to_commit()
            .ok()?
            .id(),
    )
}

fn holds(repository: Option<&Repository>, commit: Oid) -> bool {
    repository.is_some_and(|repository| {
        repository
            .find_commit(commit)
            .is_ok_and(|commit| commit.tree().is_ok())
    })
}

/// Gives one result for each request.
pub fn resolve(remote: &Remote<'_>, requests: &[&Request<'_>]) -> Result<Vec<Result<Resolved>>> {
    let cached = remote.cached()?;
    let from_cache = |request: &Request<'_>| {
        let name = name_of(request);
        let commit = match (&request.want, full_id(name)) {
            (_, Some(commit)) => commit,
            (Want::Locked(_), _) => locked(request)?,
            (want, _) if remote.fetcher.trusts_cache(want) => candidates(name)
                .iter()
                .find_map(|full| tip(cached.as_ref()?, full))
                .or_else(|| expand(remote, name, false).ok()?)?,
            _ => return None,
        };
        holds(cached.as_ref(), commit).then_some(Resolved {
            commit,
            moved_to: None,
        })
    };
    let known: Vec<Option<Resolved>> = requests.iter().map(|request| from_cache(request)).collect();
    let unknown = || {
        requests
            .iter()
            .zip(&known)
            .filter(|(_, known)| known.is_none())
            .map(|(request, _)| *request)
    };
    if remote.fetcher.network == Network::Offline || unknown().next().is_none() {
        let absent = |request: &Request<'_>| {
            remote
                .fetcher
                .require_network(&request.source.to_string())
                .and_then(|()| Err(remote.damaged(&"a commit is missing")))
        };
        return Ok(requests
            .iter()
            .zip(&known)
            .map(|(request, known)| known.clone().map_or_else(|| absent(request), Ok))
            .collect());
    }

    let names: BTreeSet<&str> = unknown()
        .map(name_of)
        .filter(|name| full_id(name).is_none())
        .collect();
    let NamedRefs { refs, advertised } = fetch_named(remote, &names)?;
    let repository = remote.cached()?;
    let choose = |request: &Request<'_>| -> Result<Resolved> {
        let name = name_of(request);
        let current = refs.get(name).and_then(|full| {
            Some((
                tip(repository.as_ref()?, full)?,
                full.starts_with("refs/tags/"),
            ))
        });
        let commit = match (locked(request), current) {
            (Some(_), Some((tip, false))) if request.settled().is_none() => tip,
            (Some(locked), _) => locked,
            (None, Some((tip, _))) => tip,
            (None, None) => full_id(name)
                .map_or_else(|| expand(remote, name, true), |commit| Ok(Some(commit)))?
                .ok_or_else(|| no_such_ref(remote, name, &advertised))?,
        };
        Ok(Resolved {
            commit,
            moved_to: current
                .filter(|(tip, is_tag)| *is_tag && *tip != commit)
                .map(|(tip, _)| tip),
        })
    };
    let resolved: Vec<Result<Resolved>> = requests
        .iter()
        .zip(known)
        .map(|(request, known)| known.map_or_else(|| choose(request), Ok))
        .collect();

    let absent: BTreeSet<Oid> = resolved
        .iter()
        .flatten()
        .map(|resolved| resolved.commit)
        .filter(|commit| !holds(repository.as_ref(), *commit))
        .collect();
    if absent.is_empty() {
        return Ok(resolved);
    }
    match remote.fetch_tips(
        absent
            .iter()
            .map(|commit| format!("{commit}:refs/vend/commits/{commit}")),
    ) {
        Err(refusal) if refusal.lacks_it => remote.fetch_history()?,
        other => other.map_err(|refusal| refusal.error)?,
    }
    let repository = remote.cached()?;
    let present = |resolved: Resolved| {
        if holds(repository.as_ref(), resolved.commit) {
            Ok(resolved)
        } else {
            no_such_commit(remote, &resolved).fail()
        }
    };
    Ok(resolved
        .into_iter()
        .map(|resolved| resolved.and_then(present))
        .collect())
}

struct NamedRefs<'n> {
    /// The full ref for each name that the remote has.
    refs: BTreeMap<&'n str, String>,
    advertised: BTreeMap<String, Oid>,
}

/// Names that look like releases are first tried as tags, which saves listing the remote's refs.
fn fetch_named<'n>(remote: &Remote<'_>, names: &BTreeSet<&'n str>) -> Result<NamedRefs<'n>> {
    let is_plain = |name: &str| name == "HEAD" || name.starts_with("refs/");
    let guesses: BTreeMap<&str, String> = names
        .iter()
        .map(|name| (*name, candidates(name).swap_remove(0)))
        .collect();
    if names.iter().all(|name| {
        is_plain(name) || (Version::new(name).number().is_some() && !is_commit_like(name))
    }) {
        match remote.fetch_tips(guesses.values().map(|full| refspec(full))) {
            Ok(()) => {
                return Ok(NamedRefs {
                    refs: guesses,
                    advertised: BTreeMap::new(),
                });
            }
            Err(refusal) if !refusal.lacks_it => return Err(refusal.error),
            Err(_) => {}
        }
    }
    let advertised = remote.advertised()?;
    let listed = |name: &'n str| {
        Some((
            name,
            candidates(name)
                .into_iter()
                .find(|full| advertised.contains_key(full) || is_plain(name))?,
        ))
    };
    let refs: BTreeMap<&str, String> = names.iter().copied().filter_map(listed).collect();
    remote
        .fetch_tips(refs.values().map(|full| refspec(full)))
        .map_err(|refusal| refusal.error)?;
    Ok(NamedRefs { refs, advertised })
}

/// The commit that an abbreviated id stands for.
fn expand(remote: &Remote<'_>, name: &str, refresh: bool) -> Result<Option<Oid>> {
    let look = |index: Option<Repository>| {
        index.and_then(|index| {
            index
                .find_commit_by_prefix(name)
                .ok()
                .map(|commit| commit.id())
        })
    };
    if !is_commit_like(name) {
        return Ok(None);
    }
    match look(remote.commit_index(false)?) {
        None if refresh => Ok(look(remote.commit_index(true)?)),
        found => Ok(found),
    }
}

fn no_such_ref(remote: &Remote<'_>, name: &str, advertised: &BTreeMap<String, Oid>) -> Diagnostic {
    let short = advertised
        .keys()
        .filter_map(|full| full.splitn(3, '/').nth(2));
    Diagnostic::error(format!(
        "{} has no tag, branch or commit `{name}`",
        remote.url()
    ))
    .hints(did_you_mean(name, short.rev()))
    .hint("`vend outdated` shows the newest published version")
}

fn no_such_commit(remote: &Remote<'_>, resolved: &Resolved) -> Diagnostic {
    Diagnostic::error(format!(
        "{} does not have commit {}",
        remote.url(),
        resolved.commit
    ))
    .details(resolved.moved_to.map(|now| {
        format!("the tag has moved to {now}, which is never installed under the old version")
    }))
    .hint(
        "check the commit; if it was locked, restore the folder from git or ask the source's \
         owner to publish it again",
    )
}
