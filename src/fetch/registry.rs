//! Terraform's registry protocols: a module's version becomes another source, and modules and
//! providers list theirs.

use serde::Deserialize;
use serde_json::Value;

use super::redirect::{absolute, fetch_location};
use super::{Catalogue, Fetched, Fetcher, Request, SourceKind, credentials};
use crate::model::settings::Retry;
use crate::model::source::{Origin, PUBLIC_REGISTRY, RegistryModule};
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
        let response = get(fetcher, &self.host, MODULES, &path, &Retry::default())?;
        listed(&response, "/modules/0/versions")
    }
}

fn fetch(fetcher: &Fetcher<'_>, module: &RegistryModule, request: &Request<'_>) -> Result<Fetched> {
    let Some(version) = &module.version else {
        return Diagnostic::error(format!("{} names no version", request.source))
            .hint("add `?version={{.Version}}`")
            .fail();
    };
    let name = format!("tfr://{}/{}?version={version}", module.host, module.path);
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
    let response = get(
        fetcher,
        &module.host,
        MODULES,
        &format!(
            "{}/{}/download",
            module.path,
            version.trim_start_matches('v')
        ),
        &request.retry,
    )?;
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

pub fn provider_versions(fetcher: &Fetcher<'_>, address: &str) -> Result<Vec<Version>> {
    let (host, name) = address
        .split_once('/')
        .filter(|(_, rest)| rest.contains('/'))
        .unwrap_or((PUBLIC_REGISTRY, address));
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
    let token = credentials::for_modules(environment, host);
    let configured = credentials::terraform_setting(environment, "host", host);
    let base = match configured
        .as_ref()
        .and_then(|block| block.attribute("services")?.get(service)?.text())
    {
        Some(base) => base.to_owned(),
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
