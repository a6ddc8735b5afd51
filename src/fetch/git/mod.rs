//! Git sources: one shallow fetch of trees for all of a remote's refs, then one of just the wanted
//! blobs.

mod complaint;
mod refs;
mod remote;
mod signature;
mod store;
mod tree;

use std::collections::BTreeSet;

use git2::Oid;
use rayon::prelude::*;
use refs::Resolved;
use remote::Blobs;
use tree::{CommitTree, Lacking, Submodule};

use self::remote::CachedRemote;
use super::select::{SelectedFiles, select};
use super::{Catalogue, Endpoint, Fetched, Fetcher, Request, Shape, SourceKind};
use crate::manifest::lock::Revision;
use crate::model::retry::Retry;
use crate::model::source::{GitRemote, Origin};
use crate::model::{Diagnostic, Result, Source, Version};

pub use remote::is_local;

/// Each round fetches what the last one found missing: a link's target, then its file, a submodule,
/// and so on.
const MAX_ROUNDS: usize = 50;

/// Where a repository that holds one module keeps it, if not at its top.
const ONLY_MODULE: &str = "src";

pub fn recognise(source: &Source) -> Option<&dyn SourceKind> {
    match &source.origin {
        Origin::Git { remote, .. } => Some(remote),
        _ => None,
    }
}

impl SourceKind for GitRemote {
    fn fetch(&self, fetcher: &Fetcher<'_>, request: &Request<'_>) -> Result<Fetched> {
        fetch(fetcher, self, &[request]).swap_remove(0)
    }

    fn endpoint(&self, _: &Source) -> Endpoint {
        Endpoint {
            address: self.url.clone(),
            login: self.login.clone(),
            key: self.ssh_key.clone(),
        }
    }

    fn fetch_all(&self, fetcher: &Fetcher<'_>, requests: &[&Request<'_>]) -> Vec<Result<Fetched>> {
        fetch(fetcher, self, requests)
    }

    fn tag<'s>(&self, source: &'s Source) -> Option<&'s str> {
        match &source.origin {
            Origin::Git { reference, .. } => reference.as_deref(),
            _ => None,
        }
    }

    fn catalogue(&self) -> Option<&dyn Catalogue> {
        Some(self)
    }
}

impl Catalogue for GitRemote {
    fn name(&self) -> String {
        self.url.clone()
    }

    fn versions(&self, fetcher: &Fetcher<'_>) -> Result<Vec<Version>> {
        let advertised =
            CachedRemote::new(fetcher, self, Retry::default(), Blobs::OnDemand)?.advertised()?;
        let tags = advertised
            .keys()
            .filter_map(|name| name.strip_prefix("refs/tags/"));
        Ok(tags.map(Version::new).collect())
    }
}

/// Gives one result for each request.
fn fetch(
    fetcher: &Fetcher<'_>,
    address: &GitRemote,
    requests: &[&Request<'_>],
) -> Vec<Result<Fetched>> {
    match fetch_repairing(fetcher, address, requests) {
        Ok(results) => results,
        Err(error) => vec![Err(error); requests.len()],
    }
}

/// A damaged cache, or a server that will not send single blobs, gets further tries from nothing.
fn fetch_repairing(
    fetcher: &Fetcher<'_>,
    address: &GitRemote,
    requests: &[&Request<'_>],
) -> Result<Vec<Result<Fetched>>> {
    let mut retries = requests.iter().map(|request| request.retry);
    let retry = retries
        .find(|retry| *retry != Retry::default())
        .unwrap_or_default();
    let mut blobs = blobs_worth_bringing(requests);
    let mut further_tries = [Blobs::OnDemand, Blobs::All].into_iter();
    loop {
        let remote = CachedRemote::new(fetcher, address, retry, blobs)?;
        let results = read_all(&remote, requests);
        let has_failed = !results
            .as_ref()
            .is_ok_and(|results| results.iter().all(Result::is_ok));
        if !fetcher.is_online() || !remote.is_unusable(has_failed) {
            return results;
        }
        remote.discard()?;
        match further_tries.next() {
            Some(next) => blobs = next,
            None => return results,
        }
    }
}

/// A second fetch for the wanted blobs pays only where they are a small part of the repository.
fn blobs_worth_bringing(requests: &[&Request<'_>]) -> Blobs {
    let all_want = |subdir: &str| {
        let wants = |request: &&Request<'_>| {
            request.shape == Shape::Folder && request.source.subdir.as_str() == subdir
        };
        requests.iter().all(wants)
    };
    if all_want("") && requests.iter().all(|request| request.filter.is_empty()) {
        Blobs::All
    } else if all_want(ONLY_MODULE) {
        Blobs::Small
    } else {
        Blobs::OnDemand
    }
}

fn read_all(remote: &CachedRemote<'_>, requests: &[&Request<'_>]) -> Result<Vec<Result<Fetched>>> {
    // What is locked was verified when it was first taken.
    let verified = |(resolved, request): (Result<Resolved>, &&Request<'_>)| {
        resolved.and_then(|resolved| {
            if request.want.locked().is_some() {
                Ok(resolved)
            } else {
                signature::verify(remote, request.source, resolved.commit).map(|()| resolved)
            }
        })
    };
    let resolved: Vec<Result<Resolved>> = refs::resolve(remote, requests)?
        .into_iter()
        .zip(requests)
        .map(verified)
        .collect();
    let mut submodules: Vec<(Submodule, CachedRemote<'_>)> = Vec::new();
    let mut results: Vec<Option<Result<Fetched>>> = resolved
        .iter()
        .map(|resolved| resolved.clone().err().map(Err))
        .collect();
    for _ in 0..MAX_ROUNDS {
        let pending: Vec<(usize, &Resolved)> = resolved
            .iter()
            .enumerate()
            .filter(|(index, _)| results[*index].is_none())
            .filter_map(|(index, resolved)| Some((index, resolved.as_ref().ok()?)))
            .collect();
        if pending.is_empty() {
            return Ok(results.into_iter().flatten().collect());
        }
        // One repository handle for each thread's share, since opening one costs more than reading
        // a module.
        let shares =
            pending.par_chunks(pending.len().div_ceil(rayon::current_num_threads()).max(8));
        let attempts: Vec<Result<Vec<_>>> = shares
            .map(|share| {
                let repository = remote.open()?;
                let read = |(index, resolved): &(usize, &Resolved)| {
                    let tree = CommitTree::new(remote, &repository, resolved.commit, &submodules);
                    let selection = select(&tree, requests[*index]);
                    let published = refs::published(&repository, requests[*index], resolved.commit);
                    (*index, selection, published, tree.into_lacking())
                };
                Ok(share.iter().map(read).collect())
            })
            .collect();
        let mut needs = Lacking::default();
        for (index, selection, published, lacking) in attempts
            .into_iter()
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
        {
            if lacking.is_empty()
                && let Ok(resolved) = &resolved[index]
            {
                let revision = |commit: Oid| Revision::Commit(commit.to_string());
                let finish = |selection: SelectedFiles| Fetched {
                    moved_to: resolved.moved_to.map(revision),
                    published,
                    ..selection.into_fetched(remote.fetcher, revision(resolved.commit))
                };
                results[index] = Some(selection.map(finish));
            }
            needs.blobs.extend(lacking.blobs);
            needs.submodules.extend(lacking.submodules);
        }
        supply(remote, &mut submodules, needs)?;
    }
    Diagnostic::error(format!(
        "links or submodules in {} nest without end",
        remote.url()
    ))
    .hint("exclude them")
    .fail()
}

fn supply<'a>(
    main: &CachedRemote<'a>,
    submodules: &mut Vec<(Submodule, CachedRemote<'a>)>,
    needs: Lacking,
) -> Result<()> {
    let urls: BTreeSet<&String> = needs.blobs.iter().map(|(url, _)| url).collect();
    for url in urls {
        let remote = submodules
            .iter()
            .map(|(_, remote)| remote)
            .find(|remote| remote.url() == url)
            .unwrap_or(main);
        remote.fetch_blobs(
            needs
                .blobs
                .iter()
                .filter(|(from, _)| from == url)
                .map(|(_, blob)| *blob),
        )?;
    }
    for submodule in needs.submodules {
        let source = Source::parse(&format!("git::{}?ref={}", submodule.url, submodule.commit))?;
        let Origin::Git {
            remote: address, ..
        } = &source.origin
        else {
            continue;
        };
        let remote = main.for_submodule(address)?;
        refs::resolve(&remote, &[&Request::whole(&source, super::Want::Latest)])?.swap_remove(0)?;
        submodules.push((submodule, remote));
    }
    Ok(())
}
