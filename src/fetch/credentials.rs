//! Which credentials go to which host. Each goes to its own host alone.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use url::Url;

use crate::model::secret::{Login, Secret};
use crate::model::text::printable;
use crate::model::{Environment, RelPath};
use crate::syntax::hcl;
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
    Some(PathBuf::from(environment.get("HOME")?).join(path))
}

fn read_json(path: PathBuf) -> Option<Value> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

/// Docker's login for a registry, else a GitHub token for GitHub's.
pub fn for_registry(environment: &Environment, registry: &str) -> Option<Login> {
    let from_docker = docker(environment, registry);
    if from_docker.is_some() || registry != "ghcr.io" {
        return from_docker;
    }
    let user = environment
        .first_of(&["ATMOS_GITHUB_USERNAME", "GITHUB_ACTOR", "GITHUB_USERNAME"])
        .unwrap_or("x-access-token");
    Some(login(user, environment.first_of(&GITHUB_TOKENS[1..])?))
}

fn docker(environment: &Environment, registry: &str) -> Option<Login> {
    let dir = environment
        .get("DOCKER_CONFIG")
        .map(PathBuf::from)
        .or_else(|| in_home(environment, ".docker"))?;
    let config = read_json(dir.join("config.json"))?;
    let server = if DOCKER_HUB.contains(&registry) {
        "https://index.docker.io/v1/"
    } else {
        registry
    };
    from_docker_helper(&config, server).or_else(|| from_docker_file(&config, server))
}

fn from_docker_helper(config: &Value, server: &str) -> Option<Login> {
    let helper = config["credHelpers"][server]
        .as_str()
        .or(config["credsStore"].as_str())?;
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

/// The blocks of a kind in the CLI configuration of Terraform, and then in OpenTofu's.
fn terraform_settings(environment: &Environment, kind: &str) -> Vec<hcl::Block> {
    let paths = match environment.get("TF_CLI_CONFIG_FILE") {
        Some(path) => vec![Some(PathBuf::from(path))],
        None => vec![
            in_home(environment, ".terraformrc"),
            in_home(environment, ".tofurc"),
            in_tofu_folder(environment, "tofurc"),
        ],
    };
    let configs = paths
        .into_iter()
        .filter_map(|path| hcl::parse(&RelPath::root(), &fs::read_text(&path?).ok()??).ok());
    configs
        .flat_map(|config| config.blocks)
        .filter(|block| block.kind == kind)
        .collect()
}

fn in_tofu_folder(environment: &Environment, name: &str) -> Option<PathBuf> {
    Some(
        PathBuf::from(environment.get("XDG_CONFIG_HOME")?)
            .join("opentofu")
            .join(name),
    )
}

/// The block of a kind for `host` in the CLI configuration.
pub fn terraform_setting(environment: &Environment, kind: &str, host: &str) -> Option<hcl::Block> {
    terraform_settings(environment, kind)
        .into_iter()
        .find(|block| block.label().eq_ignore_ascii_case(host))
}

fn from_login_file(environment: &Environment, host: &str) -> Option<Secret> {
    let paths = [
        in_home(environment, ".terraform.d/credentials.tfrc.json"),
        in_tofu_folder(environment, "credentials.tfrc.json"),
    ];
    paths.into_iter().find_map(|path| {
        read_json(path?)?["credentials"][host]["token"]
            .as_str()
            .map(bearer)
    })
}

/// Asks the `credentials_helper`, which is a program among the plugins.
fn from_terraform_helper(environment: &Environment, host: &str) -> Option<Secret> {
    let helper = terraform_settings(environment, "credentials_helper")
        .into_iter()
        .next()?;
    let name = format!("terraform-credentials-{}", helper.label());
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
    let arguments = helper
        .attribute("args")
        .map_or(&[][..], hcl::Expr::items)
        .iter()
        .filter_map(hcl::Expr::text);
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
pub fn for_modules(environment: &Environment, host: &str) -> Option<Secret> {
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
            terraform_setting(environment, "credentials", host)?
                .text("token")
                .map(bearer)
        })
        .or_else(|| from_login_file(environment, host))
        .or_else(|| from_terraform_helper(environment, host))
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
