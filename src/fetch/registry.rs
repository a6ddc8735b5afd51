//! Terraform's module registry protocol, which turns a version into another source.

use serde_json::Value;
use url::Url;

use super::{Fetched, Fetcher, Request, credentials};
use crate::model::retry::Retry;
use crate::model::source::{Module, Origin};
use crate::model::{Diagnostic, Result, Source, Version};
use crate::sys::http::{self, Response};

pub fn fetch(fetcher: &Fetcher<'_>, module: &Module, request: &Request<'_>) -> Result<Fetched> {
    let Some(version) = &module.version else {
        return Diagnostic::error(format!("{} names no version", request.source))
            .hint("add `?version={{.Version}}`")
            .fail();
    };
    let name = format!("tfr://{}/{}?version={version}", module.host, module.path);
    let noted =
        fetcher.cache.note(&name).filter(|_| request.settled().is_some() || fetcher.trusts_cache(&request.want));
    if let Some(fetched) = noted.and_then(|location| fetch_location(fetcher, &location, request).ok()) {
        return Ok(fetched);
    }
    fetcher.online(&name)?;
    let response = get(fetcher, module, &format!("{}/download", version.trim_start_matches('v')), &request.retry)?;
    let in_body = response.json::<Value>().ok().and_then(|reply| Some(reply["location"].as_str()?.to_owned()));
    let Some(location) = response.header("x-terraform-get").map(str::to_owned).or(in_body) else {
        return Diagnostic::error(format!("the registry does not say where {name} is"))
            .hint("check the module's address")
            .fail();
    };
    let location = absolute(&response.url, &location);
    // The displayed form has no credentials or signature.
    fetcher.cache.keep_note(&name, &Source::parse(&location)?.to_string())?;
    fetch_location(fetcher, &location, request)
}

pub fn absolute(base: &Url, location: &str) -> String {
    let relative = ["/", "./", "../"].iter().any(|start| location.starts_with(start));
    base.join(location).ok().filter(|_| relative).map_or_else(|| location.to_owned(), String::from)
}

/// Fetches the source that a server pointed to. A server may not point at this machine's files.
pub fn fetch_location(fetcher: &Fetcher<'_>, location: &str, request: &Request<'_>) -> Result<Fetched> {
    let mut source = Source::parse(location)?;
    let allowed = match &source.origin {
        Origin::Git { remote, .. } => !super::git::is_local(&remote.url),
        Origin::Http(download) => super::archive::Format::of(&download.url).is_some() || download.archive.is_some(),
        Origin::Oci(_) => true,
        Origin::Registry(_) | Origin::Local(_) => false,
    };
    if !allowed || (request.source.is_pointed_to && matches!(request.source.origin, Origin::Http(_))) {
        return Diagnostic::error(format!(
            "{} points to {source}, which is no remote repository or archive",
            request.source
        ))
        .hint("tell the server's owner")
        .fail();
    }
    source.subdir = source.subdir.join(request.source.subdir.as_str());
    source.is_pointed_to = true;
    fetcher.fetch(&Request { source: &source, ..request.clone() })
}

pub fn versions(fetcher: &Fetcher<'_>, module: &Module) -> Result<Vec<Version>> {
    let reply: Value = get(fetcher, module, "versions", &Retry::default())?.json()?;
    let listed = reply["modules"][0]["versions"].as_array().into_iter().flatten();
    Ok(listed.filter_map(|entry| entry["version"].as_str()).map(Version::new).collect())
}

fn get(fetcher: &Fetcher<'_>, module: &Module, path: &str, retry: &Retry) -> Result<Response> {
    let environment = &fetcher.surroundings.environment;
    let token = credentials::for_modules(environment, &module.host);
    let configured = credentials::terraform_setting(environment, "host", &module.host);
    let base = match configured.as_ref().and_then(|host| host.attribute("services")?.get("modules.v1")?.text()) {
        Some(base) => base.to_owned(),
        None => {
            let response = fetcher
                .http
                .send_to(
                    &module.host,
                    "/.well-known/terraform.json",
                    |request| request.authorized(token.clone()),
                    retry,
                )?
                .success()?;
            let services: Value = response.json()?;
            let no_registry = || {
                Diagnostic::error(format!("{} is no module registry", module.host)).hint("check the module's address")
            };
            absolute(&response.url, services["modules.v1"].as_str().ok_or_else(no_registry)?)
        }
    };
    let url = http::parse_url(&format!("{}/{}/{path}", base.trim_end_matches('/'), module.path))?;
    fetcher.http.send(&http::Request::get(url).authorized(token), retry)?.success()
}
