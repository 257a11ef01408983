//! Requests to the Hub: who gets the token, what is tried again, and what a refusal means.

use std::thread;
use std::time::Duration;

use emberloom_core::{Error, ErrorKind, Result};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::Hub;
use super::url::Url;

const MOST_REDIRECTS: usize = 10;
const PATIENCE: Duration = Duration::from_secs(60);
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// The length of the Hub's window for rate limits.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub(super) type Response = ureq::http::Response<Body>;

pub(super) enum Failure {
    /// It may pass, perhaps after a wait that the server named.
    Transient(Error, Option<Duration>),
    Lasting(Error),
}

impl Failure {
    /// The connection to `url` broke.
    pub(super) fn broken(url: &Url, cause: impl std::fmt::Display) -> Self {
        Self::Transient(Error::new(ErrorKind::Io, format_args!("cannot get {url}: {cause}")), None)
    }

    fn of_request(url: &Url, cause: ureq::Error) -> Self {
        use ureq::Error::{ConnectionFailed, HostNotFound, Io, Protocol, Timeout};
        match cause {
            Io(_) | Timeout(_) | HostNotFound | ConnectionFailed | Protocol(_) => {
                Self::broken(url, cause)
            }
            _ => Self::Lasting(Self::broken(url, cause).into()),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

impl From<Failure> for Error {
    fn from((Failure::Transient(error, _) | Failure::Lasting(error)): Failure) -> Self {
        error
    }
}

#[derive(Clone)]
pub(super) struct Client {
    agent: Agent,
    endpoint: Url,
    token: Option<String>,
    retries: u32,
}

impl Client {
    pub(super) fn new(hub: &Hub) -> Result<Self> {
        let endpoint = Url::parse(hub.endpoint.trim()).ok_or_else(|| {
            let problem = "it must be a web address that starts with https:// or http://";
            Error::setting("the endpoint", &hub.endpoint, problem)
        })?;
        let config = Agent::config_builder()
            .http_status_as_error(false)
            // `get` follows them, since the token must follow some and not others.
            .max_redirects(0)
            .timeout_connect(Some(PATIENCE / 4))
            .timeout_per_read(Some(PATIENCE))
            .timeout_per_write(Some(PATIENCE))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .user_agent(concat!("emberloom/", env!("CARGO_PKG_VERSION")))
            .build();
        let token = hub.token.read()?;
        Ok(Self { agent: config.new_agent(), endpoint, token, retries: hub.retries })
    }

    /// This client, giving up at the first failure.
    pub(super) fn impatient(&self) -> Self {
        Self { retries: 0, ..self.clone() }
    }

    /// The address of `path` on the endpoint, which may have a path of its own.
    pub(super) fn url(&self, path: &str) -> Result<Url> {
        let root = self.endpoint.uri().path().trim_end_matches('/');
        self.endpoint.follow(&format!("{root}/{path}"))
    }

    /// Repeats `attempt` while it fails in a way that may pass, with ever longer waits.
    pub(super) fn retry<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut backoff = FIRST_WAIT;
        for _ in 0..self.retries {
            match attempt() {
                Err(Failure::Transient(error, asked)) => {
                    let wait = asked.unwrap_or(backoff).min(LONGEST_WAIT);
                    tracing::warn!("{error}; trying again in {wait:?}");
                    thread::sleep(wait);
                    backoff = backoff.saturating_mul(2);
                }
                outcome => return outcome,
            }
        }
        attempt()
    }

    /// Asks for `url` from byte `start` on. Returns where the redirects ended, and the answer.
    pub(super) fn get(&self, url: &Url, start: u64) -> Result<(Url, Response), Failure> {
        let mut at = url.clone();
        for _ in 0..=MOST_REDIRECTS {
            let mut request = self.agent.get(at.uri()).header("accept-encoding", "identity");
            if let Some(token) = self.token.as_ref().filter(|_| at.has_origin_of(&self.endpoint)) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            if start > 0 {
                request = request.header("range", format!("bytes={start}-"));
            }
            let response = request.call().map_err(|cause| Failure::of_request(&at, cause))?;
            match header(&response, "location") {
                _ if response.status().is_success() => return Ok((at, response)),
                Some(location) if response.status().is_redirection() => at = at.follow(location)?,
                _ => return Err(self.refusal(&at, &response)),
            }
        }
        Err(Error::data(format!("{url} redirects more than {MOST_REDIRECTS} times")).into())
    }

    fn refusal(&self, url: &Url, response: &Response) -> Failure {
        let status = response.status();
        let mut answer = format!("{url} answered {status}");
        answer.extend(header(response, "x-error-message").map(|message| format!(": {message}")));
        let access = match self.token {
            Some(_) => "check that the access token is valid and may read it",
            None => "set HF_TOKEN to an access token that may read it",
        };
        let from_hub = url.has_origin_of(&self.endpoint);
        let meaning = match (header(response, "x-error-code"), status.as_u16()) {
            (_, 408 | 429 | 500 | 502..=504) => {
                return Failure::Transient(Error::new(ErrorKind::Io, answer), asked_wait(response));
            }
            (Some("RevisionNotFound"), _) => "it has no such revision".to_owned(),
            (Some("GatedRepo"), _) => format!("it is gated: accept its terms, and {access}"),
            // To a stranger, the Hub does not tell a private repository from a missing one.
            (Some("RepoNotFound"), _) | (None, 401) if from_hub => {
                format!("it does not exist, or it is private: {access}")
            }
            _ => return Error::new(ErrorKind::Io, answer).into(),
        };
        Error::new(ErrorKind::InvalidSetting, format_args!("{meaning} ({answer})")).into()
    }
}

pub(super) fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The seconds in `Retry-After: 5`, or in a 429's `RateLimit: "api";r=0;t=5`.
fn asked_wait(response: &Response) -> Option<Duration> {
    let seconds = header(response, "retry-after").or_else(|| {
        let limit = header(response, "ratelimit").filter(|_| response.status() == 429)?;
        limit.split(';').find_map(|part| part.trim().strip_prefix("t="))
    });
    seconds?.parse().ok().map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_can_name_the_wait() {
        let wait = |status: u16, name: &str, value: &str| {
            let response = ureq::http::Response::builder().status(status).header(name, value);
            asked_wait(&response.body(Body::builder().data("")).unwrap()).map(|wait| wait.as_secs())
        };
        assert_eq!(wait(503, "Retry-After", "7"), Some(7));
        assert_eq!(wait(429, "RateLimit", "\"api\";r=0;t=55"), Some(55));
        assert_eq!(wait(503, "RateLimit", "\"api\";r=499;t=55"), None);
    }
}
