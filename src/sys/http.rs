//! Blocking HTTP with timeouts and retries. Credentials never follow a redirect to another host.

use std::io::Read;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::fmt::rfc2822::DateTimeParser;
pub use ureq::http::Method;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use super::retry::{self, AttemptFailure};
use crate::model::secret::{Login, Secret};
use crate::model::settings::Retry;
use crate::model::{Cause, Diagnostic, Error, Observer, Result};

const MAX_REDIRECTS: usize = 10;
pub const MAX_BODY_BYTES: usize = 512 << 20;

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    /// The value of the `Authorization` header.
    pub authorization: Option<Secret>,
    pub headers: Vec<(&'static str, String)>,
    /// The body to post. It is sent as JSON unless a header names another type.
    pub body: Option<String>,
}

impl Request {
    pub fn get(url: Url) -> Self {
        Self {
            method: Method::GET,
            url,
            authorization: None,
            headers: Vec::new(),
            body: None,
        }
    }

    pub fn post_form(url: Url, fields: &[(&str, &str)]) -> Self {
        let body = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        Self {
            method: Method::POST,
            body: Some(body),
            ..Self::get(url)
        }
        .header("content-type", "application/x-www-form-urlencoded")
    }

    pub fn authorized(self, authorization: Option<Secret>) -> Self {
        Self {
            authorization,
            ..self
        }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }
}

pub struct Response {
    /// Where the reply came from, after redirects.
    pub url: Url,
    pub status: u16,
    headers: ureq::http::HeaderMap,
    pub body: Vec<u8>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn success(self) -> Result<Self> {
        if (200..300).contains(&self.status) {
            Ok(self)
        } else {
            Err(self.refusal())
        }
    }

    fn refusal(&self) -> Error {
        let hint = match self.status {
            401 | 403 => "check the credentials for this host",
            404 | 410 => "check the address and version; a private source also needs credentials",
            _ => "try again later",
        };
        Diagnostic::error(format!(
            "{} answered with status {}",
            shown(&self.url),
            self.status
        ))
        .hint(hint)
        .into()
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| self.off_protocol(&error))
    }

    /// Reads the list at a JSON pointer. `null` counts as an empty list, because servers written in
    /// Go send that. A missing key is an error.
    pub fn list<T: serde::de::DeserializeOwned>(&self, pointer: &str) -> Result<Vec<T>> {
        let reply: serde_json::Value = self.json()?;
        let found = reply
            .pointer(pointer)
            .ok_or_else(|| self.off_protocol(&format!("it has no `{pointer}`")))?;
        serde::Deserialize::deserialize(found)
            .map(Option::unwrap_or_default)
            .map_err(|error| self.off_protocol(&error))
    }

    fn off_protocol(&self, why: &dyn std::fmt::Display) -> Error {
        Diagnostic::error(format!(
            "{} did not answer as its protocol says: {why}",
            shown(&self.url)
        ))
        .hint("try again; if the error remains, check the address")
        .into()
    }

    /// The next page, from the `Link` header, if it is on the same host.
    pub fn next_page(&self) -> Option<Url> {
        let link = self
            .header("link")?
            .split(',')
            .find(|link| link.contains("rel=\"next\""))?;
        self.url
            .join(link.split_once('<')?.1.split_once('>')?.0)
            .ok()
            .filter(|next| next.origin() == self.url.origin())
    }

    /// Returns the delay that the server asks for, from `Retry-After` or from the time at which its rate limit resets.
    fn wait(&self) -> Option<Duration> {
        let number = |name| self.header(name)?.trim().parse::<u64>().ok();
        if let Some(seconds) = number("retry-after") {
            return Some(Duration::from_secs(seconds));
        }
        let date = self
            .header("retry-after")
            .and_then(|text| DateTimeParser::new().parse_timestamp(text).ok());
        let until = match date {
            Some(date) => date.as_second().unsigned_abs(),
            None if number("x-ratelimit-remaining") == Some(0) => number("x-ratelimit-reset")?,
            None => return None,
        };
        let now = super::clock::now().as_second().unsigned_abs();
        Some(Duration::from_secs(until.saturating_sub(now)))
    }

    /// Fails if the server is busy, so that the request is tried again.
    fn require_served(&self) -> Result<(), AttemptFailure> {
        let wait = self.wait();
        let is_busy = matches!(self.status, 408 | 429 | 500 | 502..=504)
            || (self.status == 403 && wait.is_some());
        if !is_busy {
            return Ok(());
        }
        let cause = if matches!(self.status, 403 | 429) {
            Cause::RateLimited
        } else {
            Cause::Other
        };
        let asked =
            wait.map(|wait| format!("the server asks for a wait of {} seconds", wait.as_secs()));
        Err(AttemptFailure::Transient {
            error: self
                .refusal()
                .map(|problem| problem.details(asked.clone()).caused_by(cause)),
            wait: wait.unwrap_or_default(),
        })
    }

    pub fn redirect(&self) -> Option<Url> {
        if !matches!(self.status, 301..=303 | 307 | 308) {
            return None;
        }
        self.url.join(self.header("location")?).ok()
    }
}

pub fn basic(login: &Login) -> Secret {
    Secret::new(format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!(
            "{}:{}",
            login.user.expose(),
            login.password.expose()
        ))
    ))
}

pub fn bearer(token: &str) -> Secret {
    Secret::new(format!("Bearer {}", token.trim()))
}

pub fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text).map_err(|error| {
        let shown = crate::model::secret::without_logins(text.split('?').next().unwrap_or(text));
        Diagnostic::error(format!("`{shown}` is not a URL: {error}"))
            .hint("correct the address")
            .into()
    })
}

pub fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

/// A URL without its credentials and query, which may be a signature.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// Sends requests, and connects only when it first must.
pub struct Client<'a> {
    agent: OnceLock<ureq::Agent>,
    timeout: Duration,
    pub observer: &'a dyn Observer,
}

impl<'a> Client<'a> {
    pub fn new(timeout: Duration, observer: &'a dyn Observer) -> Self {
        Self {
            agent: OnceLock::new(),
            timeout,
            observer,
        }
    }

    /// Sends a request, and retries after temporary failures. Any other reply is returned, whatever
    /// its status code.
    pub fn send(&self, request: &Request, retry: &Retry) -> Result<Response> {
        retry::run(retry, self.observer, || self.follow(request.clone()))
    }

    /// Sends a request to a host over HTTPS. A host on this machine may use plain HTTP instead, as
    /// test registries do.
    pub fn send_to(
        &self,
        host: &str,
        path: &str,
        prepare: impl Fn(Request) -> Request,
        retry: &Retry,
    ) -> Result<Response> {
        let secure = prepare(Request::get(parse_url(&format!("https://{host}{path}"))?));
        if !is_loopback(&secure.url) {
            return self.send(&secure, retry);
        }
        self.follow(secure).or_else(|_| {
            self.send(
                &prepare(Request::get(parse_url(&format!("http://{host}{path}"))?)),
                retry,
            )
        })
    }

    fn follow(&self, mut request: Request) -> Result<Response, AttemptFailure> {
        for _ in 0..MAX_REDIRECTS {
            let response = self.exchange(&request)?;
            response.require_served()?;
            let next = match response.redirect() {
                Some(next) if request.body.is_none() => next,
                _ => return Ok(response),
            };
            if request.url.scheme() == "https" && next.scheme() != "https" {
                return Err(Diagnostic::error(format!(
                    "{} redirects to an address without TLS",
                    shown(&request.url)
                ))
                .hint("use an address that stays on HTTPS")
                .into());
            }
            if next.origin() != request.url.origin() {
                request.authorization = None;
            }
            request.url = next;
        }
        Err(
            Diagnostic::error(format!("{} redirects too many times", shown(&request.url)))
                .hint("check the address")
                .into(),
        )
    }

    fn agent(&self) -> &ureq::Agent {
        self.agent.get_or_init(|| {
            #[expect(
                deprecated,
                reason = "the templates bring in ring already, and a second TLS backend would \
                          double the C build"
            )]
            let crypto = Arc::new(rustls::crypto::ring::default_provider());
            let tls = TlsConfig::builder()
                .root_certs(RootCerts::PlatformVerifier)
                .unversioned_rustls_crypto_provider(crypto)
                .build();
            let limit = Some(self.timeout);
            let config = ureq::Agent::config_builder()
                .tls_config(tls)
                .http_status_as_error(false)
                .max_redirects(0)
                .user_agent(concat!("vend/", env!("CARGO_PKG_VERSION")));
            config
                .timeout_resolve(limit)
                .timeout_connect(limit)
                .timeout_send_body(limit)
                .timeout_recv_response(limit)
                .timeout_recv_body(Some(self.timeout * 60))
                .build()
                .into()
        })
    }

    fn exchange(&self, request: &Request) -> Result<Response, AttemptFailure> {
        let url = &request.url;
        let method = &request.method;
        self.observer.trace(&format!("{method} {}", shown(url)));
        let mut builder = ureq::http::Request::builder()
            .method(method)
            .uri(url.as_str());
        for (name, value) in &request.headers {
            builder = builder.header(*name, value);
        }
        if let Some(authorization) = &request.authorization {
            builder = builder.header("authorization", authorization.expose());
        }
        let sent = match &request.body {
            Some(body) => {
                if request
                    .headers
                    .iter()
                    .all(|(name, _)| *name != "content-type")
                {
                    builder = builder.header("content-type", "application/json");
                }
                builder
                    .body(body.as_str())
                    .map(|request| self.agent().run(request))
            }
            None => builder.body(()).map(|request| self.agent().run(request)),
        };
        let (head, body) = match sent {
            Ok(Ok(response)) => response.into_parts(),
            Ok(Err(ureq::Error::Timeout(_))) => {
                return Err(AttemptFailure::transient(timed_out(url, self.timeout)));
            }
            Ok(Err(error)) if may_pass(&error) => {
                return Err(AttemptFailure::transient(unreachable(url, &reason(&error))));
            }
            Ok(Err(error)) => return Err(unreachable(url, &reason(&error)).into()),
            Err(_) => {
                return Err(
                    unreachable(url, "a header holds characters that HTTP does not allow").into(),
                );
            }
        };
        Ok(Response {
            url: url.clone(),
            status: head.status.as_u16(),
            headers: head.headers,
            body: self.read_body(url, body)?,
        })
    }

    /// Reads a response body, and fails if no data arrives for too long. The HTTP client itself can
    /// limit only the total time.
    fn read_body(&self, url: &Url, body: ureq::Body) -> Result<Vec<u8>, AttemptFailure> {
        let (sender, chunks) = mpsc::sync_channel(16);
        let mut reader = body.into_reader();
        std::thread::spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let chunk = reader
                    .read(&mut buffer)
                    .map(|length| buffer[..length].to_vec());
                if sender.send(chunk).is_err() {
                    break;
                }
            }
        });
        let mut body = Vec::new();
        while body.len() <= MAX_BODY_BYTES {
            let reason = match chunks.recv_timeout(self.timeout) {
                Ok(Ok(chunk)) if chunk.is_empty() => return Ok(body),
                Ok(Ok(chunk)) => {
                    body.extend(chunk);
                    continue;
                }
                Ok(Err(error)) => format!("the reply broke off: {error}"),
                Err(_) => return Err(AttemptFailure::transient(timed_out(url, self.timeout))),
            };
            return Err(AttemptFailure::transient(unreachable(url, &reason)));
        }
        Err(Diagnostic::error(format!(
            "{} is larger than the limit of {} MiB",
            shown(url),
            MAX_BODY_BYTES >> 20
        ))
        .hint("vendor a smaller file")
        .into())
    }
}

fn timed_out(url: &Url, timeout: Duration) -> Diagnostic {
    Diagnostic::error(format!(
        "cannot reach {}: timed out after {timeout:?} without an answer",
        shown(url)
    ))
    .hint("check the network and any proxy, or raise VEND_TIMEOUT")
}

fn unreachable(url: &Url, reason: &str) -> Diagnostic {
    Diagnostic::error(format!("cannot reach {}: {reason}", shown(url)))
        .hint("check the address, the network and any proxy")
}

/// Whether an error is worth retrying. A bad certificate or an unknown host is not. An unknown host
/// can be recognised only by the error's text.
fn may_pass(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Io(error) => {
            error.kind() != std::io::ErrorKind::InvalidData && !error.to_string().contains("lookup")
        }
        ureq::Error::Timeout(_) | ureq::Error::ConnectionFailed => true,
        _ => false,
    }
}

fn reason(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Io(cause) => cause.to_string(),
        _ => error.to_string(),
    }
}
