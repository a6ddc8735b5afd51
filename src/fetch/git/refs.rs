//! Turns each request's ref into a commit that the cache holds, in as few round trips as it can.

use std::collections::{BTreeMap, BTreeSet};

use git2::{Oid, Repository};
use jiff::Timestamp;

use super::remote::CachedRemote;
use crate::fetch::{Request, Want};
use crate::manifest::lock::Revision;
use crate::model::source::Origin;
use crate::model::text::did_you_mean;
use crate::model::version::{is_commit_like, without_tag_prefix};
use crate::model::{Cause, Diagnostic, Error, Result, Version};

const DEFAULT_BRANCH: &str = "refs/vend/default-branch";

/// Git compares each named ref with every ref of the remote. Past this many names, one pattern for all tags is faster.
const MAX_NAMED_TAGS: usize = 200;

/// The commit that a request's tag, branch or id resolves to.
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
        _ if name.starts_with("tags/") => {
            vec![format!("refs/{name}"), format!("refs/heads/{name}")]
        }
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
    if name.len() != 40 {
        return None;
    }
    Oid::from_str(name).ok()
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

/// The later of a commit's time and its tag's.
pub fn published(repository: &Repository, request: &Request<'_>, commit: Oid) -> Option<Timestamp> {
    let committed = repository.find_commit(commit).ok()?.time().seconds();
    let tag = repository
        .find_reference(&format!(
            "refs/tags/{}",
            without_tag_prefix(name_of(request))
        ))
        .and_then(|tag| tag.peel_to_tag());
    let tagged = tag
        .ok()
        .and_then(|tag| Some(tag.tagger()?.when().seconds()));
    Timestamp::from_second(committed.max(tagged.unwrap_or(committed))).ok()
}

fn holds(repository: Option<&Repository>, commit: Oid) -> bool {
    repository.is_some_and(|repository| {
        repository
            .find_commit(commit)
            .is_ok_and(|commit| commit.tree().is_ok())
    })
}

/// Resolves the ref of each request to a commit, and fetches the commits that the cache lacks. The
/// results are in the order of the requests.
pub fn resolve(
    remote: &CachedRemote<'_>,
    requests: &[&Request<'_>],
) -> Result<Vec<Result<Resolved>>> {
    let cached = remote.cached()?;
    let known: Vec<Option<Resolved>> = requests
        .iter()
        .map(|request| from_cache(remote, cached.as_ref(), request))
        .collect();
    if !remote.fetcher.is_online() || known.iter().all(Option::is_some) {
        let each = requests.iter().zip(known);
        return Ok(each
            .map(|(request, known)| known.ok_or_else(|| not_cached(remote, request)))
            .collect());
    }

    let mut names = BTreeSet::new();
    for (request, known) in requests.iter().zip(&known) {
        if known.is_none() && full_id(name_of(request)).is_none() {
            names.insert(name_of(request));
        }
    }
    let named = fetch_named(remote, &names)?;
    let repository = remote.cached()?;
    let mut resolved = Vec::new();
    for (request, known) in requests.iter().zip(known) {
        resolved.push(match known {
            Some(known) => Ok(known),
            None => choose(remote, repository.as_ref(), &named, request),
        });
    }
    fetch_absent(remote, repository.as_ref(), resolved)
}

/// The commit of a request that can be answered without asking the remote.
fn from_cache(
    remote: &CachedRemote<'_>,
    cached: Option<&Repository>,
    request: &Request<'_>,
) -> Option<Resolved> {
    let name = name_of(request);
    let commit = match (&request.want, full_id(name)) {
        (_, Some(commit)) => commit,
        (Want::Locked(_), _) => locked(request)?,
        (want, _) if remote.fetcher.trusts_cache(want) => candidates(name)
            .iter()
            .find_map(|full| tip(cached?, full))
            .or_else(|| expand(remote, name, false).ok()?)?,
        _ => return None,
    };
    holds(cached, commit).then_some(Resolved {
        commit,
        moved_to: None,
    })
}

fn not_cached(remote: &CachedRemote<'_>, request: &Request<'_>) -> Error {
    match remote.fetcher.require_network(&request.source.to_string()) {
        Err(offline) => offline,
        Ok(()) => remote.damaged(&"a commit is missing"),
    }
}

/// Chooses the commit for a request after the fetch. A locked tag keeps its locked commit even if
/// the tag has moved, while a branch follows the remote when it is refreshed.
fn choose(
    remote: &CachedRemote<'_>,
    repository: Option<&Repository>,
    named: &NamedRefs<'_>,
    request: &Request<'_>,
) -> Result<Resolved> {
    let name = name_of(request);
    let full = named.refs.get(name);
    let is_tag = full.is_some_and(|full| full.starts_with("refs/tags/"));
    let current = full.and_then(|full| tip(repository?, full));
    let commit = match (locked(request), current, full_id(name)) {
        (Some(_), Some(tip), _) if !is_tag && request.settled().is_none() => tip,
        (Some(commit), ..) | (None, Some(commit), _) | (None, None, Some(commit)) => commit,
        (None, None, None) => expand(remote, name, true)?
            .ok_or_else(|| no_such_ref(remote, name, &named.advertised))?,
    };
    Ok(Resolved {
        commit,
        moved_to: current.filter(|tip| is_tag && *tip != commit),
    })
}

/// Fetches the commits that no ref brought along.
fn fetch_absent(
    remote: &CachedRemote<'_>,
    repository: Option<&Repository>,
    mut resolved: Vec<Result<Resolved>>,
) -> Result<Vec<Result<Resolved>>> {
    let absent: BTreeSet<Oid> = resolved
        .iter()
        .flatten()
        .map(|resolved| resolved.commit)
        .filter(|commit| !holds(repository, *commit))
        .collect();
    if absent.is_empty() {
        return Ok(resolved);
    }
    match remote.fetch_tips(
        absent
            .iter()
            .map(|commit| format!("{commit}:refs/vend/commits/{commit}")),
    ) {
        Ok(()) => {}
        Err(refusal) if refusal.lacks_it => remote.fetch_history()?,
        Err(refusal) => return Err(refusal.error),
    }
    let repository = remote.cached()?;
    for result in &mut resolved {
        if let Ok(found) = result
            && !holds(repository.as_ref(), found.commit)
        {
            *result = no_such_commit(remote, found).fail();
        }
    }
    Ok(resolved)
}

/// What the remote says about the names that requests use.
struct NamedRefs<'n> {
    /// The full ref for each name that the remote has.
    refs: BTreeMap<&'n str, String>,
    advertised: BTreeMap<String, Oid>,
}

/// Fetches the refs with the given names. Names that look like releases are first tried as tags,
/// which saves a round trip to list the remote's refs.
fn fetch_named<'n>(remote: &CachedRemote<'_>, names: &BTreeSet<&'n str>) -> Result<NamedRefs<'n>> {
    let is_plain = |name: &str| name == "HEAD" || name.starts_with("refs/");
    let guesses: BTreeMap<&str, String> = names
        .iter()
        .map(|name| (*name, candidates(name).swap_remove(0)))
        .collect();
    let is_many = names.len() > MAX_NAMED_TAGS;
    if !is_many
        && names.iter().all(|name| {
            is_plain(name) || (Version::new(name).number().is_some() && !is_commit_like(name))
        })
    {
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
    let refspecs: BTreeSet<String> = refs
        .values()
        .map(|full| {
            refspec(if is_many && full.starts_with("refs/tags/") {
                "refs/tags/*"
            } else {
                full
            })
        })
        .collect();
    remote
        .fetch_tips(refspecs)
        .map_err(|refusal| refusal.error)?;
    Ok(NamedRefs { refs, advertised })
}

/// The commit that an abbreviated id stands for.
fn expand(remote: &CachedRemote<'_>, name: &str, refresh: bool) -> Result<Option<Oid>> {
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

fn no_such_ref(
    remote: &CachedRemote<'_>,
    name: &str,
    advertised: &BTreeMap<String, Oid>,
) -> Diagnostic {
    let short = advertised
        .keys()
        .filter_map(|full| full.splitn(3, '/').nth(2));
    Diagnostic::error(format!(
        "{} has no tag, branch or commit `{name}`",
        remote.url()
    ))
    .hints(did_you_mean(name, short.rev()))
    .hint("`vend outdated` shows the newest published version")
    .caused_by(Cause::NotFound)
}

fn no_such_commit(remote: &CachedRemote<'_>, resolved: &Resolved) -> Diagnostic {
    Diagnostic::error(format!(
        "{} does not have commit {}",
        remote.url(),
        resolved.commit
    ))
    .details(resolved.moved_to.map(|now| {
        format!(
            "the tag has moved to {now}, and vend never installs other code under the same version"
        )
    }))
    .hint(
        "check the commit; if it was locked, restore the folder from git or ask the source's \
         owner to publish it again",
    )
}
