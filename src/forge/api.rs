//! One repository's REST address, with its token.

use serde_json::Value;
use url::Url;

use super::{Dialect, dialect};
use crate::model::secret::{Login, Secret, without_logins};
use crate::model::settings::{ForgeKind, Retry, RolloutSettings, SETTINGS_FILE};
use crate::model::text::printable;
use crate::model::{Cause, Diagnostic, Environment, Error, RelPath, Result};
use crate::sys::http::{self, Client, Method, Request, Response};

const MAX_PAGES: usize = 2000;

/// How to read a 404. Forges answer 404 both for a thing that does not exist and for a repository
/// that the token may not see.
#[derive(Clone, Copy, PartialEq)]
enum Absence {
    MeansNoAccess,
    IsAnAnswer,
}

/// Sends requests about one repository.
pub struct Api<'a> {
    pub(super) dialect: &'static dyn Dialect,
    /// The repository's path on the forge, such as `acme/live`.
    pub(super) repository: String,
    address: Url,
    remote: Url,
    token: Secret,
    variable: String,
    client: Client<'a>,
}

fn unset(message: String, hint: &str) -> Error {
    Diagnostic::error(message)
        .at(&RelPath::new(SETTINGS_FILE))
        .hint(hint)
        .into()
}

/// The forge that the settings name, or else the one whose public host the remote is on.
fn dialect_of(remote: &Url, settings: &RolloutSettings) -> Result<&'static dyn Dialect> {
    if let Some(kind) = settings.forge {
        return Ok(dialect(kind));
    }
    let host = web_host(remote.host_str().unwrap_or_default());
    for kind in [ForgeKind::Github, ForgeKind::Gitlab, ForgeKind::Gitea] {
        if dialect(kind).is_public_host(host) {
            return Ok(dialect(kind));
        }
    }
    Err(unset(
        format!(
            "cannot tell which forge {} is on",
            without_logins(remote.as_str())
        ),
        "set `rollout.forge` to github, gitlab or gitea",
    ))
}

/// The forge's web host for a host that only serves SSH, such as `github.com` for `ssh.github.com`.
fn web_host(host: &str) -> &str {
    match host {
        "ssh.github.com" => "github.com",
        "altssh.gitlab.com" => "gitlab.com",
        other => other,
    }
}

/// The part of a remote's path that comes before the repository's name, for a forge that is served
/// from a subpath such as `/git`.
fn path_prefix<'p>(dialect: &dyn Dialect, settings: &RolloutSettings, path: &'p str) -> &'p str {
    if !dialect.has_subgroups() {
        return path.rsplitn(3, '/').nth(2).unwrap_or("");
    }
    let api = settings.api.as_deref().and_then(|api| Url::parse(api).ok());
    let prefix = api
        .as_ref()
        .and_then(|api| api.path().rsplit_once("/api/"))
        .map_or("", |(prefix, _)| prefix.trim_matches('/'));
    if path.starts_with(&format!("{prefix}/")) {
        &path[..prefix.len()]
    } else {
        ""
    }
}

impl<'a> Api<'a> {
    pub fn new(
        remote: &str,
        settings: &RolloutSettings,
        environment: &Environment,
        client: Client<'a>,
    ) -> Result<Self> {
        let as_url = if remote.contains("://") {
            remote.to_owned()
        } else {
            format!("ssh://{}", remote.replacen(':', "/", 1))
        };
        let remote = http::parse_url(&as_url)?;
        let host = web_host(remote.host_str().unwrap_or_default());
        let dialect = dialect_of(&remote, settings)?;
        let web = if remote.scheme().starts_with("http") {
            remote.origin().ascii_serialization()
        } else {
            format!("https://{host}")
        };
        let path = remote.path().trim_matches('/').trim_end_matches(".git");
        let prefix = if remote.scheme().starts_with("http") {
            path_prefix(dialect, settings, path)
        } else {
            ""
        };
        let repository = path[prefix.len()..].trim_start_matches('/').to_owned();
        let base = dialect.api_base(format!("{web}/{prefix}").trim_end_matches('/'));
        let base = settings
            .api
            .as_deref()
            .unwrap_or(&base)
            .trim_end_matches('/');
        let address =
            http::parse_url(&format!("{base}/{}/", dialect.repository_path(&repository)))?;
        if !is_private(&address) {
            return Err(unset(
                format!("{} has no TLS to protect the token", http::shown(&address)),
                "set `rollout.api` to an https address",
            ));
        }
        let variable = settings
            .token_env
            .as_deref()
            .unwrap_or(dialect.token_variable())
            .to_owned();
        let token = environment
            .get(&variable)
            .map(str::trim)
            .filter(|token| !token.is_empty())
            .ok_or_else(|| {
                Diagnostic::error(format!("{variable} is not set"))
                    .hint(
                        "set it to a token that may push branches, open pull requests and read \
                         statuses",
                    )
                    .hint("`rollout.token_env` in vend.yaml names another variable")
            })?;
        Ok(Self {
            dialect,
            repository,
            address,
            remote,
            token: Secret::new(token.to_owned()),
            variable,
            client,
        })
    }

    /// The token as a git login, together with the forge's origin. Git may send the login to that
    /// origin only.
    pub fn git_login(&self) -> Option<(String, Login)> {
        let api = self.address.host_str()?;
        let git = self.remote.host_str()?;
        let login = Login {
            user: Secret::new("oauth2".to_owned()),
            password: self.token.clone(),
        };
        (self.remote.scheme().starts_with("http")
            && is_private(&self.remote)
            && (api == git || api.strip_prefix("api.") == Some(git)))
        .then(|| (self.remote.origin().ascii_serialization(), login))
    }

    fn send(&self, request: Request, absence: Absence) -> Result<Response> {
        let request = request.authorized(Some(http::bearer(self.token.expose())));
        let request = self
            .dialect
            .headers()
            .iter()
            .fold(request, |request, (name, value)| {
                request.header(name, value)
            });
        let send = |request: &Request| {
            self.client
                .send(request, &Retry::default())
                .map_err(|error| {
                    if error.has_cause(Cause::RateLimited) {
                        rate_limited()
                    } else {
                        error
                    }
                })
        };
        let mut response = send(&request)?;
        // A repository that was renamed says where it is now.
        if let Some(url) = response
            .redirect()
            .filter(|url| url.origin() == request.url.origin())
        {
            response = send(&Request {
                url,
                ..request.clone()
            })?;
        }
        if response.status == 403
            && printable(&response.body)
                .to_lowercase()
                .contains("rate limit")
        {
            return Err(rate_limited());
        }
        if matches!(response.status, 401 | 403)
            || (response.status == 404 && absence == Absence::MeansNoAccess)
        {
            let act = if request.body.is_some() {
                "open pull requests in"
            } else {
                "read"
            };
            return Diagnostic::error(format!(
                "the token in {} may not {act} {}",
                self.variable, self.repository
            ))
            .detail(format!(
                "{} answered with status {}",
                http::shown(&request.url),
                response.status
            ))
            .hint(
                "give it write access to the code and its pull requests, and read access to \
                 statuses and checks",
            )
            .caused_by(Cause::Forbidden)
            .fail();
        }
        Ok(response)
    }

    fn url(&self, path: &str) -> Result<Url> {
        http::parse_url(&format!("{}{path}", self.address))
    }

    /// Reads one resource from the API. Returns JSON null if the resource does not exist.
    pub(super) fn get(&self, path: &str) -> Result<Value> {
        let response = self.send(Request::get(self.url(path)?), Absence::IsAnAnswer)?;
        if response.status == 404 {
            Ok(Value::Null)
        } else {
            response.success()?.json()
        }
    }

    /// Sends a request that changes something. If the forge finds the request invalid, its reply is
    /// returned rather than an error.
    pub(super) fn write(&self, method: Method, path: &str, body: &Value) -> Result<Response> {
        let request = Request {
            method,
            body: Some(body.to_string()),
            ..Request::get(self.url(path)?)
        };
        let response = self.send(request, Absence::MeansNoAccess)?;
        if matches!(response.status, 400 | 409 | 422) {
            Ok(response)
        } else {
            response.success()
        }
    }

    pub(super) fn warn(&self, warning: Diagnostic) {
        self.client.observer.notice(warning);
    }

    pub(super) fn rejection(&self, response: &Response) -> Error {
        let said: String = printable(&response.body)
            .replace(self.token.expose(), "***")
            .chars()
            .take(400)
            .collect();
        Diagnostic::error("the forge did not accept the pull request")
            .detail(said)
            .hint("fix what the forge reports, and run this again; the branch is kept")
            .into()
    }

    /// Reads all pages of a list, which each reply has at the JSON `pointer`. Paging headers can be
    /// absent, so only an empty page ends the list.
    pub(super) fn list(
        &self,
        path: &str,
        query: &[(&str, &str)],
        pointer: &str,
    ) -> Result<Vec<Value>> {
        let mut entries: Vec<Value> = Vec::new();
        // A list ends with an empty page, which does not count towards the limit.
        for page in 1..=MAX_PAGES + 1 {
            let mut url = self.url(path)?;
            url.query_pairs_mut()
                .extend_pairs(query)
                .extend_pairs([self.dialect.page_size(), ("page", &page.to_string())]);
            let found = self
                .send(Request::get(url), Absence::MeansNoAccess)?
                .success()?
                .list(pointer)?;
            // A server that ignores `page` repeats itself.
            if entries.ends_with(&found) {
                return Ok(entries);
            }
            entries.extend(found);
        }
        Diagnostic::error(format!(
            "the forge's list of {path} goes on past {MAX_PAGES} pages"
        ))
        .hint("check that `rollout.api` is the forge's address")
        .fail()
    }
}

fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || http::is_loopback(url)
}

/// The error for a rate limit. It makes the command exit with "waiting" rather than "failed", since
/// a later run will get through.
fn rate_limited() -> Error {
    Diagnostic::error("the forge is limiting the rate of requests")
        .hint("nothing is wrong with the token; run this again in a few minutes")
        .caused_by(Cause::Waiting)
        .into()
}
