//! Gets sources' files into memory, through the cache. Nothing here writes to the project.

mod archive;
pub mod cache;
mod credentials;
mod git;
mod http;
mod local;
mod oci;
mod registry;
mod select;

use std::collections::BTreeMap;
use std::time::Duration;

use cache::Cache;
use indexmap::IndexMap;
use rayon::prelude::*;

use crate::manifest::filter::Filter;
use crate::manifest::lock::Revision;
use crate::model::retry::Retry;
use crate::model::source::{GitRemote, Origin};
use crate::model::{Content, Diagnostic, Observer, ProjectEnv, RelPath, Result, Source, Version};
use crate::stacks::RemoteFiles;
use crate::sys::http::Client;

/// Remotes that are asked at once. They mostly wait, so this is not the number of cores.
const PARALLEL_REMOTES: usize = 12;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Online,
    Offline,
}

/// Which content of a source to fetch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Want {
    /// What the remote has now.
    Latest,
    /// What the cache last saw, else what the remote has now.
    Cached,
    Locked(Revision),
    /// What a branch has now, but what was locked for a release.
    Refreshed(Revision),
}

impl Want {
    fn locked(&self) -> Option<&Revision> {
        match self {
            Self::Locked(revision) | Self::Refreshed(revision) => Some(revision),
            Self::Latest | Self::Cached => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape<'a> {
    Folder,
    /// One file, to land under this name.
    File(&'a RelPath),
    /// YAML files by their whole path in the source, where the subfolder may be a glob or lack its
    /// extension.
    Manifests,
    /// No files: only that the subfolder is there, and the revision.
    Presence,
}

#[derive(Clone)]
pub struct Request<'a> {
    pub source: &'a Source,
    pub filter: &'a Filter,
    pub shape: Shape<'a>,
    pub want: Want,
    /// Whether the address names a release. Git knows better, and ignores this.
    pub is_release: bool,
    pub retry: Retry,
    /// Folders of the project that a local source must not take in, since they are vendored from
    /// it.
    pub outputs: &'a [RelPath],
}

impl<'a> Request<'a> {
    pub fn whole(source: &'a Source, want: Want) -> Self {
        static EVERYTHING: Filter = Filter {
            algorithm: crate::manifest::filter::Algorithm::Vendor,
            include: Vec::new(),
            exclude: Vec::new(),
        };
        Self {
            source,
            filter: &EVERYTHING,
            shape: Shape::Folder,
            want,
            is_release: false,
            retry: Retry::default(),
            outputs: &[],
        }
    }

    /// The revision to take without asking the remote what it has now.
    fn settled(&self) -> Option<&Revision> {
        if let Want::Locked(revision) = &self.want {
            Some(revision)
        } else {
            None
        }
    }
}

#[derive(Clone)]
pub struct Fetched {
    pub files: BTreeMap<RelPath, Content>,
    pub revision: Revision,
    /// What the remote has now, if that was seen to differ from a locked release.
    pub moved_to: Option<Revision>,
}

pub struct Fetcher<'a> {
    cache: Cache<'a>,
    env: &'a ProjectEnv,
    observer: &'a dyn Observer,
    network: Network,
    timeout: Duration,
    http: Client<'a>,
    pub signers: Vec<crate::model::settings::Signers>,
}

/// How long a remote may stay silent.
pub fn timeout(env: &ProjectEnv) -> Duration {
    let seconds = env
        .variables
        .get("VEND_TIMEOUT")
        .and_then(|text| text.trim_end_matches('s').parse::<u32>().ok());
    seconds
        .filter(|seconds| *seconds > 0)
        .map_or(DEFAULT_TIMEOUT, |seconds| {
            Duration::from_secs(seconds.into())
        })
}

impl<'a> Fetcher<'a> {
    pub fn new(env: &'a ProjectEnv, observer: &'a dyn Observer, network: Network) -> Self {
        let timeout = timeout(env);
        Self {
            cache: Cache::new(&env.variables, observer),
            env,
            observer,
            network,
            timeout,
            http: Client::new(timeout, observer),
            signers: Vec::new(),
        }
    }

    pub fn cache(&self) -> &Cache<'a> {
        &self.cache
    }

    /// Fetches each remote once, and the remotes side by side. Results are in the order of the
    /// requests.
    pub fn fetch_all(&self, requests: &[Request<'_>]) -> Vec<Result<Fetched>> {
        let mut groups: IndexMap<Result<&GitRemote, String>, Vec<usize>> = IndexMap::new();
        for (index, request) in requests.iter().enumerate() {
            let key = match &request.source.origin {
                Origin::Git { remote, .. } => Ok(remote),
                Origin::Http(download) => Err(download.url.clone()),
                _ => Err(request.source.to_string()),
            };
            groups.entry(key).or_default().push(index);
        }
        let groups: Vec<_> = groups.into_iter().collect();
        let results = side_by_side(&groups, |(key, indices)| {
            let requests: Vec<&Request<'_>> =
                indices.iter().map(|index| &requests[*index]).collect();
            match key {
                Ok(remote) => git::fetch(self, remote, &requests),
                Err(_) => requests
                    .into_iter()
                    .map(|request| self.fetch(request))
                    .collect(),
            }
        });
        let mut numbered: Vec<_> = groups
            .iter()
            .flat_map(|(_, indices)| indices)
            .zip(results.into_iter().flatten())
            .collect();
        numbered.sort_by_key(|(index, _)| **index);
        numbered.into_iter().map(|(_, result)| result).collect()
    }

    pub fn fetch(&self, request: &Request<'_>) -> Result<Fetched> {
        match &request.source.origin {
            Origin::Git { remote, .. } => git::fetch(self, remote, &[request]).swap_remove(0),
            Origin::Http(download) => http::fetch(self, download, request),
            Origin::Oci(image) => oci::fetch(self, image, request),
            Origin::Registry(module) => registry::fetch(self, module, request),
            Origin::Local(path) => local::fetch(self, path, request),
        }
    }

    /// The published versions of each source, asking each remote once. None where a source has no
    /// list.
    pub fn versions(&self, sources: &[&Source]) -> Vec<Result<Option<Vec<Version>>>> {
        let key = |source: &Source| match &source.origin {
            Origin::Git { remote, .. } => remote.url.clone(),
            Origin::Oci(image) => format!("oci://{}/{}", image.registry, image.repository),
            Origin::Registry(module) => format!("tfr://{}/{}", module.host, module.path),
            Origin::Http(_) | Origin::Local(_) => String::new(),
        };
        let distinct: IndexMap<String, &Source> = sources
            .iter()
            .map(|source| (key(source), *source))
            .collect();
        let lists = side_by_side(&distinct.iter().collect::<Vec<_>>(), |(name, source)| {
            let ask = |list: &dyn Fn() -> Result<Vec<Version>>| {
                self.online(name)
                    .and_then(|()| {
                        self.observer
                            .during(&format!("Listing the versions of {name}"), list)
                    })
                    .map(Some)
            };
            match &source.origin {
                Origin::Git { remote, .. } => ask(&|| git::tags(self, remote)),
                Origin::Oci(image) => ask(&|| oci::tags(self, image)),
                Origin::Registry(module) => ask(&|| registry::versions(self, module)),
                Origin::Http(_) | Origin::Local(_) => Ok(None),
            }
        });
        sources
            .iter()
            .filter_map(|source| Some(lists[distinct.get_index_of(&key(source))?].clone()))
            .collect()
    }

    /// `address` is `namespace/type`, after its host unless that is the public registry.
    pub fn provider_versions(&self, address: &str) -> Result<Vec<Version>> {
        self.observer
            .during(&format!("Listing the versions of {address}"), || {
                registry::provider_versions(self, address)
            })
    }

    pub fn is_online(&self) -> bool {
        self.network == Network::Online
    }

    /// Fails when `what` is needed but the network may not be used.
    fn online(&self, what: &str) -> Result<()> {
        match self.network {
            Network::Online => Ok(()),
            Network::Offline => Diagnostic::error(format!(
                "{what} is not in the cache, and this command is offline"
            ))
            .hint("run `vend pull` once with the network")
            .fail(),
        }
    }

    /// Whether the cache's memory of a name may stand in for asking the remote.
    fn trusts_cache(&self, want: &Want) -> bool {
        *want == Want::Cached || self.network == Network::Offline
    }
}

fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let pool = (items.len() > 1).then(|| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(items.len().min(PARALLEL_REMOTES))
            .build()
            .ok()
    });
    match pool.flatten() {
        Some(pool) => pool.install(|| items.par_iter().with_max_len(1).map(&work).collect()),
        None => items.iter().map(work).collect(),
    }
}

/// Serves stacks' remote imports.
pub struct Imports<'a> {
    pub fetcher: Fetcher<'a>,
    pub want: Want,
    pub seen: std::sync::Mutex<BTreeMap<String, Result<Fetched>>>,
}

impl RemoteFiles for Imports<'_> {
    fn fetch(&self, source: &Source) -> Result<Vec<(RelPath, Content)>> {
        let mut seen = self
            .seen
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner);
        let request = Request {
            shape: Shape::Manifests,
            ..Request::whole(source, self.want.clone())
        };
        let fetched = seen
            .entry(source.to_string())
            .or_insert_with(|| self.fetcher.fetch(&request))
            .clone();
        Ok(fetched?.files.into_iter().collect())
    }
}
