//! Terraform's registry protocols: a module's version becomes another source, and modules and
//! providers list theirs.

use serde::Deserialize;
use serde_json::Value;

use super::cli_settings::CliSettings;
use super::redirect::{absolute, fetch_location};
use super::{Catalogue, Fetched, Fetcher, Request, SourceKind, credentials};
use crate::model::settings::Retry;
use crate::model::source::{Origin, RegistryModule};
use crate::model::{Diagnostic, Result, Source, Version};
use crate::sys::http::{self, Response};

const MODULES: &str = "modules.v1";

pub fn recognise(source: &Source) -> Option<&dyn SourceKind> {
    match &source.origin {
        Origin::Registry(module) => Some(module),
        _ => None,
    }
}

impl SourceKind for RegistryModule {
    fn fetch(&self, fetcher: &Fetcher<'_>, request: &Request<'_>) -> Result<Fetched> {
        fetch(fetcher, self, request)
    }

    fn tag<'s>(&self, source: &'s Source) -> Option<&'s str> {
        match &source.origin {
            Origin::Registry(module) => module.version.as_deref(),
            _ => None,
        }
    }

    fn catalogue(&self) -> Option<&dyn Catalogue> {
        Some(self)
    }
}

impl Catalogue for RegistryModule {
    fn name(&self) -> String {
        format!("tfr://{}/{}", self.host, self.path)
    }

    fn versions(&self, fetcher: &Fetcher<'_>) -> Result<Vec<Version>> {
        let path = format!("{}/versions", self.path);
        let response = get(
            fetcher,
            self.host_for(fetcher),
            MODULES,
            &path,
            &Retry::default(),
        )?;
        listed(&response, "/modules/0/versions")
    }
}

fn fetch(fetcher: &Fetcher<'_>, module: &RegistryModule, request: &Request<'_>) -> Result<Fetched> {
    let Some(version) = &module.version else {
        return Diagnostic::error(format!("{} names no version", request.source))
            .hint("add `?version={{.Version}}`")
            .fail();
    };
    let host = module.host_for(fetcher);
    let name = format!("tfr://{host}/{}?version={version}", module.path);
    let noted = match request.settled() {
        Some(_) => fetcher.cache.note(&name),
        None => fetcher.remembered(&name, &request.want),
    };
    if let Some(fetched) =
        noted.and_then(|location| fetch_location(fetcher, &location, request).ok())
    {
        return Ok(fetched);
    }
    fetcher.require_network(&name)?;
    let download = |version: &str| {
        get(
            fetcher,
            host,
            MODULES,
            &format!("{}/{version}/download", module.path),
            &request.retry,
        )
    };
    let response = download(version.trim_start_matches('v')).or_else(|error| {
        match listed_as(fetcher, module, version) {
            Some(listed) => download(listed.as_str()),
            None => Err(error),
        }
    })?;
    let in_body = response
        .json::<Value>()
        .ok()
        .and_then(|reply| Some(reply["location"].as_str()?.to_owned()));
    let Some(location) = response
        .header("x-terraform-get")
        .map(str::to_owned)
        .or(in_body)
    else {
        return Diagnostic::error(format!("the registry does not say where {name} is"))
            .hint("check the module's address")
            .fail();
    };
    let location = absolute(&response.url, &location);
    // The displayed form has no credentials or signature.
    fetcher
        .cache
        .keep_note(&name, &Source::parse(&location)?.to_string())?;
    fetch_location(fetcher, &location, request)
}

impl RegistryModule {
    /// Terraform and OpenTofu each have a registry of their own for an address without a host.
    fn host_for(&self, fetcher: &Fetcher<'_>) -> &str {
        if self.has_host {
            &self.host
        } else {
            fetcher.default_registry
        }
    }
}

/// The spelling under which the registry lists a version. Terraform accepts `3.4` for 3.4.0, and
/// `3.5.0` for 3.5.0+b1.
fn listed_as(fetcher: &Fetcher<'_>, module: &RegistryModule, written: &str) -> Option<Version> {
    let wanted = Version::new(written).number()?;
    let is_same = |listed: &Version| {
        listed.as_str() != written.trim_start_matches('v')
            && listed.number().is_some_and(|number| {
                (0..3).all(|place| number.part(place) == wanted.part(place))
                    && number.pre == wanted.pre
            })
    };
    module.versions(fetcher).ok()?.into_iter().find(is_same)
}

pub fn provider_versions(fetcher: &Fetcher<'_>, address: &str) -> Result<Vec<Version>> {
    let (host, name) = address
        .split_once('/')
        .filter(|(_, rest)| rest.contains('/'))
        .unwrap_or((fetcher.default_registry, address));
    listed(
        &get(
            fetcher,
            host,
            "providers.v1",
            &format!("{name}/versions"),
            &Retry::default(),
        )?,
        "/versions",
    )
}

fn listed(response: &Response, pointer: &str) -> Result<Vec<Version>> {
    #[derive(Deserialize)]
    struct ListedVersion {
        version: String,
    }
    Ok(response
        .list::<ListedVersion>(pointer)?
        .iter()
        .map(|entry| Version::new(&entry.version))
        .collect())
}

fn get(
    fetcher: &Fetcher<'_>,
    host: &str,
    service: &str,
    path: &str,
    retry: &Retry,
) -> Result<Response> {
    let environment = &fetcher.env.variables;
    let settings = CliSettings::read(environment);
    for path in &settings.unreadable {
        let warning = Diagnostic::warning(format!(
            "{} cannot be read, so its registry tokens are not used",
            path.display()
        ));
        fetcher
            .observer
            .notice(warning.hint("`terraform version` shows what is wrong with it"));
    }
    let token = credentials::for_modules(environment, &settings, host);
    let base = match settings.service(host, service) {
        Some(base) => base,
        None => {
            let response = fetcher
                .http
                .send_to(
                    host,
                    "/.well-known/terraform.json",
                    |request| request.authorized(token.clone()),
                    retry,
                )?
                .success()?;
            let services: Value = response.json()?;
            let no_registry = || {
                Diagnostic::error(format!("{host} does not offer `{service}`"))
                    .hint("check the module's address")
            };
            absolute(
                &response.url,
                services[service].as_str().ok_or_else(no_registry)?,
            )
        }
    };
    let url = http::parse_url(&format!("{}/{path}", base.trim_end_matches('/')))?;
    fetcher
        .http
        .send(&http::Request::get(url).authorized(token), retry)?
        .success()
}
