//! What a guest may ask for, and how to sign in. What the answers hold is up to `service::reading`.

use axum::{
    Json,
    extract::State,
    http::{Method, StatusCode, Uri, header::CONTENT_SECURITY_POLICY},
    response::{Html, IntoResponse, Response},
};

use super::{METRICS, reply::Refusal, ufm};
use crate::{
    Service,
    api::Access,
    secret::{LINK_FILE, TOKEN_FILE},
    service::Role,
};

/// It cannot load the page's styles, which need the secret too. It holds no text from outside.
const LOCKED_PAGE: &str = include_str!("../../web/locked.html");
const LOCKED_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// A Prometheus that shows its data to all users has the secret, and asks for no more than a guest gets.
pub fn as_asked(role: Role, uri: &Uri) -> Role {
    let mut parameters = uri.query().unwrap_or_default().split('&');
    if uri.path() == METRICS && parameters.any(|pair| pair == "view=guest") { Role::Guest } else { role }
}

/// Refuses a guest the routes that hold only private data, since an empty list would look like an empty cluster.
pub fn check(service: &Service, method: &Method, path: &str) -> Result<(), Refusal> {
    if service.role() == Role::Admin {
        return Ok(());
    }
    let privacy = service.known_privacy().unwrap_or_default();
    let only_reads = method.is_safe() || ufm::is_route(path);
    let mut route = path.trim_start_matches("/api/v1").trim_start_matches("/web").split('/').skip(1);
    let why = match route.next() {
        _ if !only_reads => "a change needs the token",
        Some("jobs") if privacy.jobs || privacy.nodes => "Slurm does not show its whole queue to everyone",
        Some("nodes" | "silences") if privacy.nodes => "Slurm does not show its nodes to everyone",
        Some("report") if service.withholds_report() => "Slurm does not show its job history to everyone",
        _ => return Ok(()),
    };
    let token = service.settings().state.join(TOKEN_FILE);
    let next = format!("sign in, or send the token in {} as `Authorization: Bearer TOKEN`", token.display());
    Err(Refusal(StatusCode::UNAUTHORIZED, format!("{why}; {next}")))
}

/// For a question about one job, on a route that guests may read.
pub fn check_queue(service: &Service) -> Result<(), Refusal> {
    check(service, &Method::GET, "/api/v1/jobs")
}

pub async fn describe(State(service): State<Service>) -> Json<Access> {
    let privacy = service.known_privacy().unwrap_or_default();
    let link_file = service.own_token().map(|_| service.settings().state.join(LINK_FILE));
    Json(Access {
        signed_in: service.role() == Role::Admin,
        is_partial: privacy.jobs || privacy.nodes || privacy.events,
        link_file: link_file.map(|path| path.display().to_string()),
    })
}

/// What a browser shows when its dialog for the password is closed.
pub fn locked_page() -> Response {
    (StatusCode::UNAUTHORIZED, [(CONTENT_SECURITY_POLICY, LOCKED_POLICY)], Html(LOCKED_PAGE)).into_response()
}
