//! Fetches the files of git, HTTP, OCI, registry and local sources into memory.
//!
//! A [`Fetcher`] takes a [`Request`], which names a source and says which revision and which files
//! are wanted, and returns the files as [`Fetched`]. Each kind of source is a file that implements
//! [`SourceKind`], and a line in [`KINDS`].
//!
//! Every source's files pass through `select`, which applies the filters and the limits, and
//! refuses unsafe names. Nothing here writes to the project, and credentials never reach the cache
//! or a message.

mod archive;
pub mod cache;
mod cli_settings;
mod credentials;
mod git;
mod http;
mod imports;
mod local;
mod oci;
mod redirect;
mod registry;
mod request;
mod select;

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use rayon::prelude::*;

use self::cache::Cache;
use crate::model::observer::{Deaf, Tally};
use crate::model::secret::{Login, Secret};
use crate::model::settings::{Retry, Signers};
use crate::model::source::PUBLIC_REGISTRY;
use crate::model::{Diagnostic, Observer, ProjectEnv, Result, Source, Version};
use crate::sys::git::UserConfig;
use crate::sys::http::Client;

pub use self::imports::Imports;
pub use self::request::{Fetched, Request, Shape, Want};

/// How many remotes are asked at the same time. Fetches mostly wait for the network, so this is
/// larger than the number of cores.
const PARALLEL_REMOTES: usize = 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const IMPATIENT_TIMEOUT: Duration = Duration::from_secs(3);

/// Gives a source's kind, if the source is of that kind.
type Recognise = fn(&Source) -> Option<&dyn SourceKind>;

const KINDS: &[Recognise] = &[
    git::recognise,
    http::recognise,
    local::recognise,
    oci::recognise,
    registry::recognise,
];

/// All that differs between git, HTTP and the other kinds of source.
trait SourceKind: Sync {
    fn fetch(&self, fetcher: &Fetcher<'_>, request: &Request<'_>) -> Result<Fetched>;

    /// The place that a source is fetched from. Requests with the same endpoint are passed to
    /// `fetch_all` together.
    fn endpoint(&self, source: &Source) -> Endpoint {
        Endpoint::at(source.to_string())
    }

    /// Fetches several requests from one endpoint, with one result for each. A kind of source
    /// overrides this if it can share work between the requests.
    fn fetch_all(&self, fetcher: &Fetcher<'_>, requests: &[&Request<'_>]) -> Vec<Result<Fetched>> {
        requests
            .iter()
            .map(|request| fetcher.fetch(request))
            .collect()
    }

    /// The tag or version that an address names, for a kind that has them.
    fn tag<'s>(&self, _source: &'s Source) -> Option<&'s str> {
        None
    }

    /// Where the source's versions are published, for a kind that can list them.
    fn catalogue(&self) -> Option<&dyn Catalogue> {
        None
    }
}

/// A place that lists the published versions of a source.
trait Catalogue: Sync {
    /// The catalogue's name in messages. Catalogues with the same name are asked only once.
    fn name(&self) -> String;

    fn versions(&self, fetcher: &Fetcher<'_>) -> Result<Vec<Version>>;

    /// The commit of each tag. Only git has them.
    fn commits(&self, _fetcher: &Fetcher<'_>) -> Result<BTreeMap<Version, String>> {
        Ok(BTreeMap::new())
    }
}

/// A place to fetch from, with the credentials that open it.
#[derive(PartialEq, Eq, Hash)]
struct Endpoint {
    address: String,
    login: Option<Login>,
    key: Option<Secret>,
}

impl Endpoint {
    fn at(address: String) -> Self {
        Self {
            address,
            login: None,
            key: None,
        }
    }
}

fn kind_of(source: &Source) -> Result<&dyn SourceKind> {
    if let Some(kind) = KINDS.iter().find_map(|recognise| recognise(source)) {
        return Ok(kind);
    }
    Diagnostic::error(format!(
        "cannot use source `{source}`: `{}` sources are not supported",
        source.origin.protocol()
    ))
    .hint("use a git, HTTP, OCI, registry or local source")
    .fail()
}

/// Fails for a source that no kind can fetch.
pub fn require_supported(source: &Source) -> Result<()> {
    kind_of(source)?;
    Ok(())
}

/// The tag or version that a source names.
pub fn tag_in(source: &Source) -> Option<&str> {
    kind_of(source).ok()?.tag(source)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Online,
    /// Online, but without retries. After the first remote that stays silent, no other remote is
    /// asked.
    Impatient,
    Offline,
}

/// How long a remote may stay silent.
pub fn timeout(env: &ProjectEnv) -> Duration {
    chosen_timeout(env).unwrap_or(DEFAULT_TIMEOUT)
}

fn chosen_timeout(env: &ProjectEnv) -> Option<Duration> {
    let seconds: u32 = env
        .variables
        .get("VEND_TIMEOUT")?
        .trim_end_matches('s')
        .parse()
        .ok()?;
    (seconds > 0).then(|| Duration::from_secs(seconds.into()))
}

/// Fetches sources of any kind, through the cache. One fetcher serves one command.
pub struct Fetcher<'a> {
    cache: Cache<'a>,
    env: &'a ProjectEnv,
    observer: &'a dyn Observer,
    network: Network,
    has_given_up: AtomicBool,
    timeout: Duration,
    http: Client<'a>,
    /// The user's git settings that apply in the project's folder, such as those from `includeIf`.
    /// Git would not see them in the cache's folder.
    git_config: OnceLock<UserConfig>,
    /// The git sources whose tags must be signed.
    pub signers: Vec<Signers>,
    /// The registry for an address without a host.
    pub default_registry: &'static str,
}

impl<'a> Fetcher<'a> {
    pub fn new(env: &'a ProjectEnv, observer: &'a dyn Observer, network: Network) -> Self {
        let usual = if network == Network::Impatient {
            IMPATIENT_TIMEOUT
        } else {
            DEFAULT_TIMEOUT
        };
        let timeout = chosen_timeout(env).unwrap_or(usual);
        Self {
            cache: Cache::new(&env.variables, observer),
            env,
            observer,
            network,
            has_given_up: false.into(),
            timeout,
            http: Client::new(timeout, observer),
            git_config: OnceLock::new(),
            signers: Vec::new(),
            default_registry: PUBLIC_REGISTRY,
        }
    }

    /// A fetcher for optional information, such as a changelog. It prints nothing, and uses the
    /// network only as far as `network` allows.
    pub fn quietly(&self, network: Network) -> Self {
        let network = if self.is_online() {
            network
        } else {
            Network::Offline
        };
        Self {
            default_registry: self.default_registry,
            ..Self::new(self.env, &Deaf, network)
        }
    }

    pub fn cache(&self) -> &Cache<'a> {
        &self.cache
    }

    pub fn fetch(&self, request: &Request<'_>) -> Result<Fetched> {
        let start = Instant::now();
        let fetched = kind_of(request.source)?.fetch(self, &self.adapted(request));
        if self.network == Network::Impatient && fetched.is_err() && start.elapsed() >= self.timeout
        {
            self.has_given_up.store(true, Ordering::Relaxed);
        }
        fetched
    }

    fn adapted<'r>(&self, request: &Request<'r>) -> Request<'r> {
        let mut request = request.clone();
        if self.network == Network::Impatient {
            request.retry = Retry {
                max_attempts: 1,
                ..request.retry
            };
        }
        request
    }

    /// Fetches from each endpoint once, and from the endpoints side by side. Results are in the
    /// order of the requests.
    pub fn fetch_all(&self, requests: &[Request<'_>]) -> Vec<Result<Fetched>> {
        let requests: Vec<Request<'_>> = requests
            .iter()
            .map(|request| self.adapted(request))
            .collect();
        let mut results: Vec<(usize, Result<Fetched>)> = Vec::new();
        let mut batches: IndexMap<Endpoint, (&dyn SourceKind, Vec<usize>)> = IndexMap::new();
        for (index, request) in requests.iter().enumerate() {
            match kind_of(request.source) {
                Ok(kind) => {
                    let endpoint = kind.endpoint(request.source);
                    let (_, indices) = batches.entry(endpoint).or_insert((kind, Vec::new()));
                    indices.push(index);
                }
                Err(error) => results.push((index, Err(error))),
            }
        }

        let batches: Vec<_> = batches.into_values().collect();
        let tally = Tally::new(self.observer, "Fetching sources", batches.len());
        let fetched = side_by_side(&batches, |(kind, indices)| {
            let batch: Vec<&Request<'_>> = indices.iter().map(|index| &requests[*index]).collect();
            tally.one(kind.fetch_all(self, &batch))
        });
        for ((_, indices), fetched) in batches.into_iter().zip(fetched) {
            results.extend(indices.into_iter().zip(fetched));
        }
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// The published versions of each source, asking each remote once. None where a source has no
    /// list.
    pub fn versions(&self, sources: &[&Source]) -> Vec<Result<Option<Vec<Version>>>> {
        self.listed(sources, &|catalogue| catalogue.versions(self))
    }

    /// Like `versions`, with the commit of each tag of a git source.
    pub fn tagged_commits(
        &self,
        sources: &[&Source],
    ) -> Vec<Result<Option<BTreeMap<Version, String>>>> {
        self.listed(sources, &|catalogue| catalogue.commits(self))
    }

    fn listed<T: Clone + Send>(
        &self,
        sources: &[&Source],
        list: &(dyn Fn(&dyn Catalogue) -> Result<T> + Sync),
    ) -> Vec<Result<Option<T>>> {
        let catalogues: Vec<Option<&dyn Catalogue>> = sources
            .iter()
            .map(|source| kind_of(source).ok()?.catalogue())
            .collect();
        let distinct: IndexMap<String, &dyn Catalogue> = catalogues
            .iter()
            .flatten()
            .map(|catalogue| (catalogue.name(), *catalogue))
            .collect();
        let distinct: Vec<_> = distinct.into_iter().collect();
        let lists = side_by_side(&distinct, |(name, catalogue)| {
            self.require_network(name)?;
            self.observer
                .during(&format!("Listing the versions of {name}"), || {
                    list(*catalogue)
                })
        });
        let by_name: IndexMap<&String, _> =
            distinct.iter().map(|(name, _)| name).zip(lists).collect();
        catalogues
            .into_iter()
            .map(|catalogue| {
                catalogue
                    .map(|catalogue| by_name[&catalogue.name()].clone())
                    .transpose()
            })
            .collect()
    }

    /// The commit or digest that each source has now. Each remote is tried once, and the cache never
    /// answers in its place.
    pub fn current_revisions(&self, sources: &[&Source]) -> Vec<Result<String>> {
        if let Err(offline) = self.require_asking() {
            return vec![Err(offline); sources.len()];
        }
        let request = |source| Request {
            shape: Shape::Presence,
            retry: Retry::once(),
            ..Request::whole(source, Want::Latest)
        };
        let answers = self.fetch_all(&Vec::from_iter(sources.iter().copied().map(request)));
        answers
            .into_iter()
            .map(|fetched| Ok(fetched?.revision.to_string()))
            .collect()
    }

    /// Fails if no remote may be asked.
    pub fn require_asking(&self) -> Result<()> {
        if self.is_online() {
            return Ok(());
        }
        Diagnostic::error("this command is offline")
            .hint("run it without `--offline`")
            .fail()
    }

    /// Lists a provider's published versions. `address` is `namespace/type`, with a host in front
    /// unless the provider is in the public registry.
    pub fn provider_versions(&self, address: &str) -> Result<Vec<Version>> {
        self.observer
            .during(&format!("Listing the versions of {address}"), || {
                registry::provider_versions(self, address)
            })
    }

    pub fn is_online(&self) -> bool {
        self.network != Network::Offline && !self.has_given_up.load(Ordering::Relaxed)
    }

    /// Fails when `what` is needed but the network may not be used.
    fn require_network(&self, what: &str) -> Result<()> {
        if self.is_online() {
            return Ok(());
        }
        Diagnostic::error(format!(
            "{what} is not in the cache, and this command is offline"
        ))
        .hint("run `vend pull` once with the network")
        .fail()
    }

    /// Whether the revision that the cache last saw for a name may be used without asking the
    /// remote.
    fn trusts_cache(&self, want: &Want) -> bool {
        *want == Want::Cached || !self.is_online()
    }

    /// The revision that the cache last saw for a name, if that may be used without asking the
    /// remote.
    fn remembered(&self, name: &str, want: &Want) -> Option<String> {
        if self.trusts_cache(want) {
            self.cache.note(name)
        } else {
            None
        }
    }
}

fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let threads = items.len().min(PARALLEL_REMOTES);
    if threads > 1
        && let Ok(pool) = rayon::ThreadPoolBuilder::new().num_threads(threads).build()
    {
        return pool.install(|| items.par_iter().with_max_len(1).map(&work).collect());
    }
    items.iter().map(work).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_kind_is_refused_without_its_credentials() {
        for text in [
            "s3::https://me:hush@host/a?aws_access_key_secret=hush",
            "git::ext::sh -c x://",
        ] {
            let refusal = require_supported(&Source::parse(text).unwrap()).unwrap_err();
            assert!(
                refusal.message().contains("sources are not supported"),
                "{text}"
            );
            assert!(!refusal.message().contains("hush"), "{text}");
        }
    }
}
