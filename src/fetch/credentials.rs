//! Finds the credentials for git hosts, OCI registries, module registries and plain HTTP. A
//! credential is only ever sent to its own host.

use super::cli_settings::CliSettings;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use url::Url;

use crate::model::Environment;
use crate::model::secret::{Login, Secret};
use crate::model::text::printable;
use crate::sys::fs;
use crate::sys::http::{basic, bearer};
use crate::sys::process::{self, Timeout};

const GITHUB_TOKENS: [&str; 3] = [
    "ATMOS_PRO_GITHUB_TOKEN",
    "ATMOS_GITHUB_TOKEN",
    "GITHUB_TOKEN",
];

const GITHUB_DOWNLOAD_HOSTS: [&str; 3] = [
    "raw.githubusercontent.com",
    "api.github.com",
    "uploads.github.com",
];

pub const DOCKER_HUB: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];
/// The user name with which Docker marks a password as a refresh token.
pub const TOKEN_USER: &str = "<token>";

const HELPER_TIMEOUT: Timeout = Timeout::Total(Duration::from_secs(30));

fn login(user: &str, password: &str) -> Login {
    Login {
        user: Secret::new(user),
        password: Secret::new(password),
    }
}

/// The token that Atmos would give git for an HTTPS origin.
pub fn for_git(environment: &Environment, origin: &str) -> Option<Login> {
    let (forge, user, variables): (_, _, &[&str]) = match origin {
        "https://github.com" => ("GITHUB", "x-access-token", &GITHUB_TOKENS),
        "https://gitlab.com" => ("GITLAB", "oauth2", &["ATMOS_GITLAB_TOKEN", "GITLAB_TOKEN"]),
        "https://bitbucket.org" => (
            "BITBUCKET",
            environment
                .get("BITBUCKET_USERNAME")
                .unwrap_or("x-token-auth"),
            &["ATMOS_BITBUCKET_TOKEN", "BITBUCKET_TOKEN"],
        ),
        _ => return None,
    };
    if environment.get(&format!("ATMOS_INJECT_{forge}_TOKEN")) == Some("false") {
        return None;
    }
    Some(login(user, environment.first_of(variables)?))
}

pub fn for_download(environment: &Environment, url: &Url) -> Option<Secret> {
    let is_github = url.scheme() == "https"
        && url.port().is_none()
        && GITHUB_DOWNLOAD_HOSTS.contains(&url.host_str()?);
    match environment.first_of(&GITHUB_TOKENS) {
        Some(token) if is_github => Some(bearer(token)),
        _ => netrc(environment, url).as_ref().map(basic),
    }
}

/// The login in `~/.netrc` for a URL's host. A `default` entry would go to any host, so it is
/// passed over.
fn netrc(environment: &Environment, url: &Url) -> Option<Login> {
    let path = environment
        .get("NETRC")
        .map(PathBuf::from)
        .or_else(|| in_home(environment, ".netrc"))?;
    let text = fs::read_text(&path).ok()??;
    let mut words = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(str::split_whitespace);
    let mut entries: Vec<BTreeMap<&str, &str>> = Vec::new();
    while let Some(key) = words.next()
        && key != "default"
    {
        if key == "machine" {
            entries.push(BTreeMap::new());
        }
        entries.last_mut()?.insert(key, words.next()?);
    }
    let entry = [url.authority(), url.host_str()?]
        .iter()
        .find_map(|host| entries.iter().find(|entry| entry["machine"] == *host))?;
    Some(login(entry.get("login")?, entry.get("password")?))
}

fn in_home(environment: &Environment, path: &str) -> Option<PathBuf> {
    environment.path_below("HOME", path)
}

fn read_json(path: PathBuf) -> Option<Value> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

/// OpenTofu's login for a repository, else Docker's or Podman's for its registry, else a GitHub token for GitHub's.
pub fn for_registry(environment: &Environment, registry: &str, repository: &str) -> Option<Login> {
    let stored = from_tofu_settings(environment, registry, repository)
        .or_else(|| docker(environment, registry));
    if stored.is_some() || registry != "ghcr.io" {
        return stored;
    }
    let user = environment
        .first_of(&["ATMOS_GITHUB_USERNAME", "GITHUB_ACTOR", "GITHUB_USERNAME"])
        .unwrap_or("x-access-token");
    Some(login(user, environment.first_of(&GITHUB_TOKENS[1..])?))
}

/// The login from the `oci_credentials` block whose label matches the longest part of the
/// repository's path.
fn from_tofu_settings(
    environment: &Environment,
    registry: &str,
    repository: &str,
) -> Option<Login> {
    let settings = CliSettings::read(environment);
    let address = format!("{registry}/{repository}/");
    let fitting = settings
        .blocks("oci_credentials")
        .filter(|(label, _)| address.starts_with(&format!("{label}/")));
    let (_, block) = fitting.min_by_key(|(label, _)| std::cmp::Reverse(label.len()))?;
    if let Some(helper) = block["docker_credentials_helper"].as_str() {
        return from_docker_helper(helper, registry);
    }
    match block["refresh_token"].as_str() {
        Some(token) => Some(login(TOKEN_USER, token)),
        None => Some(login(
            block["username"].as_str()?,
            block["password"].as_str()?,
        )),
    }
}

fn docker(environment: &Environment, registry: &str) -> Option<Login> {
    let below = |variable, path| environment.path_below(variable, path);
    let files = [
        below("DOCKER_CONFIG", "config.json")
            .or_else(|| in_home(environment, ".docker/config.json")),
        below("XDG_RUNTIME_DIR", "containers/auth.json"),
        below("XDG_CONFIG_HOME", "containers/auth.json")
            .or_else(|| in_home(environment, ".config/containers/auth.json")),
    ];
    let server = if DOCKER_HUB.contains(&registry) {
        "https://index.docker.io/v1/"
    } else {
        registry
    };
    files
        .into_iter()
        .flatten()
        .filter_map(read_json)
        .find_map(|config| {
            let helper = config["credHelpers"][server]
                .as_str()
                .or(config["credsStore"].as_str());
            helper
                .and_then(|helper| from_docker_helper(helper, server))
                .or_else(|| from_docker_file(&config, server))
        })
}

fn from_docker_helper(helper: &str, server: &str) -> Option<Login> {
    let mut command = Command::new(format!("docker-credential-{helper}"));
    let output = process::run(command.arg("get"), server.as_bytes(), HELPER_TIMEOUT).ok()?;
    let reply: Value = serde_json::from_slice(&output.stdout).ok()?;
    Some(login(
        reply["Username"].as_str()?,
        reply["Secret"].as_str()?,
    ))
}

fn from_docker_file(config: &Value, server: &str) -> Option<Login> {
    fn host(key: &str) -> Option<&str> {
        key.rsplit("://").next()?.split('/').next()
    }
    let (_, entry) = config["auths"]
        .as_object()?
        .iter()
        .find(|(key, _)| host(key) == host(server))?;
    if let Some(token) = entry["identitytoken"].as_str()
        && !token.is_empty()
    {
        return Some(login(TOKEN_USER, token));
    }
    let Some(pair) = entry["auth"].as_str() else {
        return Some(login(
            entry["username"].as_str()?,
            entry["password"].as_str()?,
        ));
    };
    let pair = printable(&BASE64_STANDARD.decode(pair).ok()?);
    let (user, password) = pair.split_once(':')?;
    Some(login(user, password))
}

/// Asks the `credentials_helper`, which is a program among the plugins.
fn from_terraform_helper(
    environment: &Environment,
    settings: &CliSettings,
    host: &str,
) -> Option<Secret> {
    let (label, helper) = settings.blocks("credentials_helper").next()?;
    let name = format!("terraform-credentials-{label}");
    let dir = in_home(environment, ".terraform.d/plugins")?;
    let for_platform = std::fs::read_dir(&dir)
        .ok()?
        .flatten()
        .map(|entry| entry.path());
    let mut candidates = [dir]
        .into_iter()
        .chain(for_platform)
        .flat_map(|dir| std::fs::read_dir(dir).into_iter().flatten().flatten());
    let is_helper = |file: &str| file == name || file.starts_with(&format!("{name}_v"));
    let program = candidates
        .find(|entry| entry.file_name().to_str().is_some_and(is_helper))?
        .path();
    let arguments = helper["args"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let output = process::run(
        Command::new(program).args(arguments).args(["get", host]),
        b"",
        HELPER_TIMEOUT,
    )
    .ok()?;
    serde_json::from_slice::<Value>(&output.stdout).ok()?["token"]
        .as_str()
        .map(bearer)
}

/// The token that Terraform would send to a module registry.
pub fn for_modules(
    environment: &Environment,
    settings: &CliSettings,
    host: &str,
) -> Option<Secret> {
    let names_host = |name: &str| {
        name.strip_prefix("TF_TOKEN_").is_some_and(|rest| {
            rest.replace("__", "-")
                .replace('_', ".")
                .eq_ignore_ascii_case(host)
        })
    };
    let from_variable = environment
        .iter()
        .find(|(name, _)| names_host(name))
        .map(|(_, token)| bearer(token));
    from_variable
        .or_else(|| {
            settings.for_host("credentials", host)?["token"]
                .as_str()
                .map(bearer)
        })
        .or_else(|| from_terraform_helper(environment, settings, host))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_offered_to_its_own_host_alone() {
        let environment: Environment = [("GITHUB_TOKEN".to_owned(), "t".to_owned())]
            .into_iter()
            .collect();
        assert_eq!(
            for_git(&environment, "https://github.com"),
            Some(login("x-access-token", "t"))
        );
        for origin in [
            "http://github.com",
            "https://github.com.example",
            "https://github.com:8443",
            "https://gitlab.com",
        ] {
            assert_eq!(for_git(&environment, origin), None, "{origin}");
        }
        let download = |url: &str| for_download(&environment, &Url::parse(url).unwrap());
        assert_eq!(
            download("https://raw.githubusercontent.com/a"),
            Some(bearer("t"))
        );
        assert_eq!(
            download("https://example.com/raw.githubusercontent.com"),
            None
        );
    }
}
