//! OCI images and module packages.

use std::collections::BTreeMap;

use serde::Deserialize;
use url::Url;

use super::archive::{ArchiveFormat, Compression, Unpacked};
use super::select::select;
use super::{Catalogue, Fetched, Fetcher, Request, Shape, SourceKind, credentials};
use crate::manifest::lock::Revision;
use crate::model::secret::{Login, Secret};
use crate::model::settings::Retry;
use crate::model::source::{Image, Origin};
use crate::model::{Diagnostic, Digest, Result, Source, Version};
use crate::sys::http::{self, Response};

const ACCEPT: &str = "application/vnd.oci.image.manifest.v1+json, \
                      application/vnd.oci.image.index.v1+json, \
                      application/vnd.docker.distribution.manifest.v2+json, \
                      application/vnd.docker.distribution.manifest.list.v2+json";
const MAX_PAGES: usize = 1000;

/// An image's layers, or an index of images.
#[derive(Deserialize)]
struct ImageManifest {
    #[serde(default)]
    layers: Vec<Descriptor>,
    /// The images of an index. Empty for a single image.
    #[serde(default)]
    manifests: Vec<Descriptor>,
}

impl ImageManifest {
    fn is_empty(&self) -> bool {
        self.layers.is_empty() && self.manifests.is_empty()
    }
}

/// A manifest's pointer to a layer or to another manifest.
#[derive(Deserialize)]
struct Descriptor {
    digest: Digest,
    #[serde(default, rename = "mediaType")]
    media_type: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    #[serde(default)]
    platform: serde_json::Value,
}

pub fn recognise(source: &Source) -> Option<&dyn SourceKind> {
    match &source.origin {
        Origin::Oci(image) => Some(image),
        _ => None,
    }
}

impl SourceKind for Image {
    fn fetch(&self, fetcher: &Fetcher<'_>, request: &Request<'_>) -> Result<Fetched> {
        fetch(fetcher, self, request)
    }

    fn tag<'s>(&self, source: &'s Source) -> Option<&'s str> {
        match &source.origin {
            Origin::Oci(image) => Some(&image.reference),
            _ => None,
        }
    }

    fn catalogue(&self) -> Option<&dyn Catalogue> {
        Some(self)
    }
}

impl Catalogue for Image {
    fn name(&self) -> String {
        format!("oci://{}/{}", self.registry, self.repository)
    }

    fn versions(&self, fetcher: &Fetcher<'_>) -> Result<Vec<Version>> {
        tags(fetcher, self)
    }
}

fn fetch(fetcher: &Fetcher<'_>, image: &Image, request: &Request<'_>) -> Result<Fetched> {
    let mut registry = Registry {
        fetcher,
        image,
        retry: request.retry,
        authorization: None,
    };
    let name = format!(
        "oci://{}/{}:{}",
        image.registry, image.repository, image.reference
    );
    let locked = match request.want.locked() {
        Some(Revision::Digest(digest)) => Some(*digest),
        _ => None,
    };
    let known = match image.reference.parse().ok() {
        Some(digest) => Some(digest),
        None if request.settled().is_some() => {
            locked.filter(|digest| fetcher.cache.blob(digest).is_some())
        }
        None => fetcher
            .remembered(&name, &request.want)
            .and_then(|note| note.parse().ok()),
    };
    let current = known.map_or_else(|| registry.resolve(&name), Ok);
    let digest = match locked {
        Some(locked) if request.is_release || request.settled().is_some() => locked,
        _ => current.clone()?,
    };
    let unpacked = registry.unpack(&digest, &name)?;
    // Atmos unpacks an OCI mixin whole, whatever its filename.
    let shape = if matches!(request.shape, Shape::File(_)) {
        Shape::Folder
    } else {
        request.shape
    };
    let fetched = select(
        &unpacked,
        &Request {
            shape,
            ..request.clone()
        },
    )?
    .into_fetched(fetcher, Revision::Digest(digest));
    Ok(Fetched {
        moved_to: current
            .ok()
            .filter(|current| *current != digest && request.is_release)
            .map(Revision::Digest),
        ..fetched
    })
}

fn tags(fetcher: &Fetcher<'_>, image: &Image) -> Result<Vec<Version>> {
    let mut registry = Registry {
        fetcher,
        image,
        retry: Retry::default(),
        authorization: None,
    };
    let mut tags = Vec::new();
    let mut path = "tags/list".to_owned();
    for _ in 0..MAX_PAGES {
        let response = registry.get(&path)?;
        tags.extend(response.list::<Version>("/tags")?);
        let Some(next) = response.next_page() else {
            return Ok(tags);
        };
        path = format!("tags/list?{}", next.query().unwrap_or_default());
    }
    Diagnostic::error(format!(
        "the tags of oci://{}/{} go on past {MAX_PAGES} pages",
        image.registry, image.repository
    ))
    .hint("name the version that you want")
    .fail()
}

fn verify(bytes: &[u8], digest: &Digest, name: &str) -> Result<()> {
    if Digest::of(bytes) == *digest {
        return Ok(());
    }
    Diagnostic::error(format!("{name} does not match its digest"))
        .hint("try again; if the error remains, tell the registry's owner")
        .fail()
}

/// Talks to one repository of a registry, and keeps the token that it is given.
struct Registry<'a> {
    fetcher: &'a Fetcher<'a>,
    image: &'a Image,
    retry: Retry,
    authorization: Option<Secret>,
}

impl Registry<'_> {
    fn resolve(&mut self, name: &str) -> Result<Digest> {
        self.fetcher.require_network(name)?;
        let fetcher = self.fetcher;
        let response = fetcher.observer.during(&format!("Fetching {name}"), || {
            self.get(&format!("manifests/{}", self.image.reference))
        })?;
        // The header is optional, and may use another algorithm.
        if let Some(stated) = response
            .header("docker-content-digest")
            .and_then(|text| text.parse().ok())
        {
            verify(&response.body, &stated, name)?;
        }
        if response.json::<ImageManifest>()?.is_empty() {
            return Diagnostic::error(format!("{name} is not an image, or has no layers"))
                .hint("try again; if the error remains, check the image's address")
                .fail();
        }
        let digest = fetcher.cache.keep_blob(&response.body)?;
        fetcher.cache.keep_note(name, &digest.to_string())?;
        Ok(digest)
    }

    /// Unpacks all layers of an image. For an index of images, this takes the linux/amd64 image.
    fn unpack(&mut self, digest: &Digest, name: &str) -> Result<Unpacked> {
        let mut manifest = self.manifest(digest)?;
        let is_usual = |entry: &&Descriptor| {
            entry.platform["os"] == "linux" && entry.platform["architecture"] == "amd64"
        };
        if let Some(entry) = manifest
            .manifests
            .iter()
            .find(is_usual)
            .or(manifest.manifests.first())
        {
            manifest = self.manifest(&entry.digest.clone())?;
        }
        // An OpenTofu module package is its one zip layer. Any other layer is about that package.
        let is_package = |layer: &Descriptor| layer.media_type == "archive/zip";
        if manifest.layers.iter().any(is_package) {
            manifest.layers.retain(is_package);
        }
        let mut unpacked = Unpacked::default();
        for layer in &manifest.layers {
            let bytes = self.content("blobs", &layer.digest)?;
            let title = layer
                .annotations
                .get("org.opencontainers.image.title")
                .map_or("", String::as_str);
            let format =
                ArchiveFormat::sniff(&bytes).unwrap_or(ArchiveFormat::Single(Compression::None));
            unpacked.unpack(&bytes, format, title, name)?;
        }
        Ok(unpacked)
    }

    fn manifest(&mut self, digest: &Digest) -> Result<ImageManifest> {
        serde_json::from_slice(&self.content("manifests", digest)?).map_err(|error| {
            Diagnostic::error(format!("the OCI manifest {digest} is not valid: {error}"))
                .hint("check the image's address")
                .into()
        })
    }

    fn content(&mut self, kind: &str, digest: &Digest) -> Result<Vec<u8>> {
        if let Some(bytes) = self.fetcher.cache.blob(digest) {
            return Ok(bytes);
        }
        let name = format!(
            "oci://{}/{}@{digest}",
            self.image.registry, self.image.repository
        );
        self.fetcher.require_network(&name)?;
        let bytes = self.get(&format!("{kind}/{digest}"))?.body;
        verify(&bytes, digest, &name)?;
        self.fetcher.cache.keep_blob(&bytes)?;
        Ok(bytes)
    }

    fn get(&mut self, path: &str) -> Result<Response> {
        let mut response = self.send(path)?;
        if response.status != 401 {
            return response.success();
        }
        let challenge = response
            .header("www-authenticate")
            .unwrap_or_default()
            .to_owned();
        let login = self.image.login.clone().or_else(|| {
            credentials::for_registry(
                &self.fetcher.env.variables,
                &self.image.registry,
                &self.image.repository,
            )
        });
        // Stale credentials must not bar a public image, so try without them too.
        for login in login.iter().map(Some).chain([None]) {
            if let Some(authorization) = self.answer(&response.url, &challenge, login)? {
                self.authorization = Some(authorization);
                response = self.send(path)?;
                if !matches!(response.status, 401 | 403) {
                    break;
                }
            }
        }
        response.success()
    }

    fn is_docker_hub(&self) -> bool {
        credentials::DOCKER_HUB.contains(&self.image.registry.as_str())
    }

    /// The host to ask, and the repository's name there.
    fn place(&self) -> (&str, String) {
        let name = &self.image.repository;
        if !self.is_docker_hub() {
            return (&self.image.registry, name.clone());
        }
        (
            "registry-1.docker.io",
            if name.contains('/') {
                name.clone()
            } else {
                format!("library/{name}")
            },
        )
    }

    fn send(&self, path: &str) -> Result<Response> {
        let (host, repository) = self.place();
        let prepare = |request: http::Request| {
            request
                .header("accept", ACCEPT)
                .authorized(self.authorization.clone())
        };
        self.fetcher.http.send_to(
            host,
            &format!("/v2/{repository}/{path}"),
            prepare,
            &self.retry,
        )
    }

    fn answer(
        &self,
        asked_by: &Url,
        challenge: &str,
        login: Option<&Login>,
    ) -> Result<Option<Secret>> {
        let parameter = |name: &str| {
            challenge
                .split_once(&format!("{name}=\""))?
                .1
                .split('"')
                .next()
        };
        let own = self.is_docker_hub()
            || asked_by.authority() == self.image.registry.trim_end_matches(":443");
        let login = if own { login } else { None };
        let realm = match parameter("realm") {
            Some(realm) if challenge.to_lowercase().starts_with("bearer") => realm,
            _ => return Ok(login.map(http::basic)),
        };
        let mut url = http::parse_url(realm)?;
        let usual_scope = format!("repository:{}:pull", self.place().1);
        let mut fields = vec![("scope", parameter("scope").unwrap_or(&usual_scope))];
        fields.extend(parameter("service").map(|service| ("service", service)));
        let is_safe = url.scheme() == "https" || url.origin() == asked_by.origin();
        let request = match if is_safe { login } else { None } {
            Some(login) if login.user.expose() == credentials::TOKEN_USER => {
                fields.extend([
                    ("grant_type", "refresh_token"),
                    ("refresh_token", login.password.expose()),
                    ("client_id", "vend"),
                ]);
                http::Request::post_form(url, &fields)
            }
            login => {
                url.query_pairs_mut().extend_pairs(fields);
                http::Request::get(url).authorized(login.map(http::basic))
            }
        };
        let response = self.fetcher.http.send(&request, &self.retry)?;
        let reply: serde_json::Value = response.json().unwrap_or_default();
        Ok(reply["token"]
            .as_str()
            .or(reply["access_token"].as_str())
            .map(http::bearer))
    }
}
