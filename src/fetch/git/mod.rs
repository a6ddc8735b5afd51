//! Fetches git sources in two steps: one shallow fetch of the trees for all wanted refs of a
//! remote, and then one fetch of only the wanted files.

mod refs;
mod remote;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use git2::Oid;
use rayon::prelude::*;
use refs::Resolved;
use remote::Blobs;
use sha1::{Digest, Sha1};
use tree::{CommitTree, Lacking, Submodule};

use self::remote::CachedRemote;
use super::select::{SelectedFiles, select};
use super::{Catalogue, Endpoint, Fetched, Fetcher, Request, Shape, SourceKind};
use crate::manifest::lock::Revision;
use crate::model::settings::{Retry, SETTINGS_FILE, Signers};
use crate::model::source::{GitRemote, Origin};
use crate::model::{Diagnostic, RelPath, Result, Source, Version};
use crate::syntax::glob::Glob;
use crate::sys::fs;

pub use remote::is_local;

/// The most rounds of fetching for one source. Each round fetches what the previous round found
/// missing, such as a link's target or a submodule.
const MAX_ROUNDS: usize = 50;

/// The folder in which a repository with a single module usually keeps that module, if the module
/// is not at the top.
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
        Ok(self.commits(fetcher)?.into_keys().collect())
    }

    fn commits(&self, fetcher: &Fetcher<'_>) -> Result<BTreeMap<Version, String>> {
        let advertised =
            CachedRemote::new(fetcher, self, Retry::default(), Blobs::OnDemand)?.advertised()?;
        let tags = advertised
            .iter()
            .filter_map(|(name, commit)| Some((name.strip_prefix("refs/tags/")?, commit)));
        Ok(tags
            .map(|(tag, commit)| (Version::new(tag), commit.to_string()))
            .collect())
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

/// Fetches, and starts again with an empty cache if the cache is damaged or the server refuses to
/// send single files.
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

/// Chooses whether the first fetch should bring the files along. A second fetch for only the wanted
/// files pays off only if those files are a small part of the repository.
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
                verify(remote, request.source, resolved.commit).map(|()| resolved)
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

/// The git configuration of a cached repository. vend writes it itself, because `git init` would
/// cost a process, and could choose a ref or hash format that git2 cannot read.
const CONFIG: &str = "[core]\n\trepositoryformatversion = 1\n\tbare = true\n[remote \
                      \"origin\"]\n\tpromisor = true\n\tpartialclonefilter = blob:none\n";

/// Makes `dir` a bare repository. `HEAD` comes last, and marks it as ready.
pub fn prepare(dir: &Path) -> Result<()> {
    if !dir.join("HEAD").exists() {
        fs::create_dirs(&dir.join("objects/pack"))?;
        fs::create_dirs(&dir.join("refs"))?;
        fs::publish(&dir.join("config"), CONFIG.as_bytes())?;
        fs::publish(&dir.join("HEAD"), b"ref: refs/heads/none\n")?;
    }
    Ok(())
}

/// Whether a pack index fails its checksum. Libgit2 can crash on a damaged index, and indexes are
/// small enough to check before every use.
pub fn has_damaged_index(dir: &Path) -> bool {
    any_fails_its_sum(dir, &["idx"])
}

/// Whether a pack fails its checksum. Packs can be large, so this is checked only after something
/// has failed.
pub fn has_damaged_pack(dir: &Path) -> bool {
    any_fails_its_sum(dir, &["idx", "pack", "rev"])
}

/// Whether a ref points at an object that the cache lacks. Git 2.31 would try to fetch that object
/// in an endless loop.
pub fn has_dangling_ref(dir: &Path) -> bool {
    let Ok(repository) = git2::Repository::open_bare(dir) else {
        return false;
    };
    let refs = repository.references().into_iter().flatten();
    has_damaged_index(dir)
        || refs
            .flatten()
            .any(|reference| reference.peel(git2::ObjectType::Any).is_err())
}

fn any_fails_its_sum(dir: &Path, kinds: &[&str]) -> bool {
    let files = std::fs::read_dir(dir.join("objects/pack"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let chosen = files.filter(|file| {
        kinds
            .iter()
            .any(|kind| file.extension() == Some(kind.as_ref()))
    });
    chosen
        .filter_map(|file| std::fs::read(file).ok())
        .any(|bytes| {
            bytes
                .split_last_chunk::<20>()
                .is_none_or(|(content, sum)| Sha1::digest(content)[..] != sum[..])
        })
}

pub fn verify(remote: &CachedRemote<'_>, source: &Source, commit: Oid) -> Result<()> {
    let Origin::Git { reference, .. } = &source.origin else {
        return Ok(());
    };
    let address = remote.url().rsplit("://").next().unwrap_or_default();
    let address = address.rsplit('@').next().unwrap_or(address).replacen(
        ':',
        "/",
        usize::from(!remote.url().contains("://")),
    );
    for Signers {
        source: pattern,
        allowed_signers,
    } in &remote.fetcher.signers
    {
        let glob = Glob::new(
            pattern
                .rsplit("://")
                .next()
                .unwrap_or(pattern)
                .trim_end_matches(".git"),
        )?;
        if !glob.matches(address.trim_end_matches('/').trim_end_matches(".git")) {
            continue;
        }
        let name = reference
            .as_deref()
            .unwrap_or("HEAD")
            .trim_start_matches("refs/tags/");
        let full = format!("refs/tags/{name}");
        let repository = remote.open()?;
        // Git compares neither the signed name nor the signed commit with what was asked for.
        let tag = repository
            .find_reference(&full)
            .ok()
            .and_then(|found| found.peel_to_tag().ok())
            .filter(|tag| tag.name_bytes() == name.as_bytes() && tag.target_id() == commit);
        let mut git = remote
            .git(remote.dir())
            .config("gpg.minTrustLevel", "fully");
        if let Some(file) = allowed_signers {
            git = git
                .config(
                    "gpg.ssh.allowedSignersFile",
                    &file.under(&remote.fetcher.env.root).to_string_lossy(),
                )
                .config("gpg.openpgp.program", "false")
                .config("gpg.x509.program", "false");
        }
        if tag.is_none() || !git.local(&["verify-tag", &full], b"")?.succeeded() {
            return Diagnostic::error(format!(
                "{source} is not a tag with a valid signature by an allowed signer"
            ))
            .at(&RelPath::new(SETTINGS_FILE))
            .hint("ask the source's owner for a signed tag, or check `signatures`")
            .fail();
        }
    }
    Ok(())
}
