//! What stands before every route: who may ask, from which page, and how much.

use std::{net::IpAddr, path::Path, time::Duration};

use axum::{
    body::{Body, to_bytes},
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header, uri::Authority},
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};

use super::{HEALTH_PROBE, access, reply::Refusal};
use crate::{Error, Service, secret, service::Role, settings::Http};

/// For a request's head, and again for its body.
pub const REQUEST_PATIENCE: Duration = Duration::from_secs(10);
const MOST_BODY_BYTES: usize = 64 << 10;
/// Slows guessing down.
const WRONG_SECRET_PAUSE: Duration = Duration::from_millis(250);
const SAFE_HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Only hashes are compared, so the time that this takes tells nothing of a secret.
type Hash = [u8; 32];

pub struct Guard {
    token: Option<Hash>,
    password: Option<Hash>,
    /// The settings name no secret, so reading needs none.
    admits_guests: bool,
    /// Of `Http::url`.
    public: Option<Authority>,
}

impl Guard {
    pub fn new(settings: &Http) -> Result<Self, Error> {
        let read =
            |path: Option<&Path>, what| path.map(|path| secret::read(path, what).map(hash)).transpose();
        let public = settings.url.as_ref().map(|url| {
            let parsed =
                url.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
            let refusal = || {
                Error::new(
                    format!("`{url}` is no URL for the page"),
                    "write it as https://monitor.example.org",
                )
            };
            parsed.and_then(|url| url.into_parts().authority).ok_or_else(refusal)
        });
        let guard = Self {
            token: read(settings.token_file.as_deref(), "token")?,
            password: read(settings.password_file.as_deref(), "password")?,
            admits_guests: !settings.has_secret(),
            public: public.transpose()?,
        };
        if guard.admits_guests && !settings.listen.ip().to_canonical().is_loopback() {
            return Err(Error::new(
                format!("other machines can reach {}, so it needs a token or a password", settings.listen),
                "give --token-file or --password-file, or listen on 127.0.0.1 and come through `ssh -L`",
            ));
        }
        Ok(guard)
    }

    /// Lets in those who have the token that the monitor has made.
    pub fn knowing(self, service: &Service) -> Self {
        Self { token: service.own_token().map(hash).or(self.token), ..self }
    }

    /// Stops DNS rebinding: another site can point its name at this machine, and its page would count as ours. With a
    /// secret, that
    /// gains it nothing.
    fn check_host(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let Some(host) = text(headers, "host").filter(|_| self.admits_guests) else { return Ok(()) };
        let is_ours = host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || name.eq_ignore_ascii_case("localhost")
                || self.public.as_ref().is_some_and(|public| public.host().eq_ignore_ascii_case(name))
        });
        let refusal = "this server does not go by that name; use localhost, or give it its URL with --url";
        is_ours.then_some(()).ok_or_else(|| Refusal(StatusCode::FORBIDDEN, refusal.to_owned()))
    }

    /// Browsers say which page a request is from. Another one may only lead here by a link.
    fn check_origin(&self, request: &Request) -> Result<(), Refusal> {
        let header = |name| text(request.headers(), name);
        let is_ours = |origin: &str| {
            let origin = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
            let mut own = header("host").into_iter().chain(self.public.as_ref().map(Authority::as_str));
            origin.is_some_and(|origin| own.any(|own| own.eq_ignore_ascii_case(origin)))
        };
        let is_link = request.method() == Method::GET && header("sec-fetch-dest") == Some("document");
        let is_foreign = header("origin").is_some_and(|origin| !is_ours(origin))
            || (matches!(header("sec-fetch-site"), Some("cross-site" | "same-site")) && !is_link);
        let refusal = || {
            Refusal(StatusCode::FORBIDDEN, "a page from another origin may not use this server".to_owned())
        };
        (!is_foreign).then_some(()).ok_or_else(refusal)
    }

    fn knows(&self, authorization: &str) -> bool {
        let Some((scheme, value)) =
            authorization.split_once(' ').map(|(scheme, value)| (scheme, value.trim()))
        else {
            return false;
        };
        let is_basic = scheme.eq_ignore_ascii_case("basic");
        let login = STANDARD.decode(value).ok().filter(|_| is_basic).unwrap_or_default();
        let password = login.splitn(2, |&byte| byte == b':').nth(1).map(hash);
        // UFM's clients send a token as `Basic TOKEN`.
        let token = (is_basic || scheme.eq_ignore_ascii_case("bearer")).then(|| hash(value));
        (token.is_some() && token == self.token)
            || (password.is_some() && [self.password, self.token].contains(&password))
    }

    async fn role(&self, authorization: Option<&str>) -> Result<Role, Refusal> {
        if authorization.is_some_and(|value| self.knows(value)) {
            return Ok(Role::Admin);
        }
        // UFM's clients always send some password, and the monitor's own token is too long to guess.
        if self.admits_guests {
            return Ok(Role::Guest);
        }
        sleep(if authorization.is_some() { WRONG_SECRET_PAUSE } else { Duration::ZERO }).await;
        Err(Refusal(StatusCode::UNAUTHORIZED, "this needs the token or the password".to_owned()))
    }

    async fn check(&self, request: Request, service: &Service) -> Result<(Role, Request), Refusal> {
        let mut role = Role::Guest;
        if request.uri().path() != HEALTH_PROBE {
            self.check_host(request.headers())?;
            self.check_origin(&request)?;
            role = self.role(text(request.headers(), "authorization")).await?;
            role = access::as_asked(role, request.uri());
        }
        let too_large =
            || Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("a body may have {MOST_BODY_BYTES} bytes"));
        if text(request.headers(), "content-length").and_then(|length| length.parse::<u64>().ok())
            > Some(MOST_BODY_BYTES as u64)
        {
            return Err(too_large());
        }
        let (head, body) = request.into_parts();
        let body = timeout(REQUEST_PATIENCE, to_bytes(body, MOST_BODY_BYTES)).await;
        let body =
            body.map_err(|_| Refusal(StatusCode::REQUEST_TIMEOUT, "the body came too slowly".to_owned()))?;
        access::check(&service.for_role(role), &head.method, head.uri.path())?;
        Ok((role, Request::from_parts(head, Body::from(body.map_err(|_| too_large())?))))
    }

    /// `answer` runs the routes for a role.
    pub async fn admit<F: Future<Output = Response>>(
        &self,
        request: Request,
        service: &Service,
        answer: impl FnOnce(Role, Request) -> F,
    ) -> Response {
        // Neither the query nor a header: they may hold a token.
        let step = activity::Step::begin(format_args!("{} {}", request.method(), request.uri().path()));
        let [accept, authorization] =
            ["accept", "authorization"].map(|name| text(request.headers(), name).unwrap_or_default());
        let wants_a_page = accept.contains("text/html");
        // `Basic` opens the browser's dialog, which is of no use where the page itself sends a token.
        let challenge = match self.admits_guests || authorization.starts_with("Bearer ") {
            true => "Bearer realm=\"Beowright\"",
            false => "Basic realm=\"Beowright\", charset=\"UTF-8\"",
        };
        let mut response = match self.check(request, service).await {
            Ok((role, request)) => answer(role, request).await,
            Err(refusal) if refusal.0 == StatusCode::UNAUTHORIZED => {
                let is_locked_out = wants_a_page && !self.admits_guests;
                let body = if is_locked_out { access::locked_page() } else { refusal.into_response() };
                ([(header::WWW_AUTHENTICATE, challenge)], body).into_response()
            }
            Err(refusal) => ([(header::CONNECTION, "close")], refusal).into_response(),
        };
        for (name, value) in SAFE_HEADERS {
            response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
        }
        step.end(response.status());
        response
    }
}

/// A value that is not text reads as one that fits nothing.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

fn hash(secret: impl AsRef<[u8]>) -> Hash {
    Sha256::digest(secret).into()
}
