//! The web page, whose files are built into the binary.

use std::sync::LazyLock;

use axum::{
    Router,
    extract::{Path, State},
    http::{
        HeaderMap, StatusCode,
        header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH},
    },
    response::{IntoResponse, Response},
    routing::get,
};
use sha2::{Digest, Sha256};

use super::reply::Refusal;
use crate::Service;

/// Only our own files, and no way for a string to become markup but the one that web/views/report.js takes.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types report";

const INDEX: &str = include_str!("../../web/index.html");

macro_rules! embed {
    ($($name:literal,)*) => {
        &[("jobs.css", jobs::render::STYLE), $(($name, include_str!(concat!("../../web/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "app.js",
    "core/api.js",
    "core/cache.js",
    "core/credential.js",
    "core/dom.js",
    "core/format.js",
    "core/live.js",
    "core/redraw.js",
    "core/route.js",
    "core/search.js",
    "core/seen.js",
    "core/theme.js",
    "early.js",
    "icon.svg",
    "map/canvas.js",
    "map/colours.js",
    "map/found.js",
    "map/geometry.js",
    "map/notable.js",
    "map/paint.js",
    "map/panel.js",
    "map/plan.js",
    "map/rings.js",
    "map/rows.js",
    "map/selection.js",
    "map/steps.js",
    "parts/basics.js",
    "parts/cable.js",
    "parts/chart.js",
    "parts/dialog.js",
    "parts/header.js",
    "parts/notices.js",
    "parts/problem.js",
    "parts/shortcuts.js",
    "parts/signing.js",
    "parts/silencing.js",
    "parts/table.js",
    "style/frame.css",
    "style/map.css",
    "style/parts.css",
    "style/report.css",
    "style/theme.css",
    "views/alerts.js",
    "views/all.js",
    "views/events.js",
    "views/findings.js",
    "views/gpus.js",
    "views/jobs.js",
    "views/links.js",
    "views/map.js",
    "views/nodes.js",
    "views/overview.js",
    "views/port.js",
    "views/report.js",
];

/// One for all files, so that a browser never mixes those of two builds.
static TAG: LazyLock<String> = LazyLock::new(|| {
    let start = Sha256::new().chain_update(INDEX).chain_update(POLICY);
    let digest = FILES.iter().fold(start, |digest, (_, text)| digest.chain_update(text)).finalize();
    format!("\"{}\"", digest[..12].iter().map(|byte| format!("{byte:02x}")).collect::<String>())
});

pub fn routes() -> Router<Service> {
    Router::new()
        .route("/", get(async |headers: HeaderMap| send("index.html", INDEX, &headers)))
        .route("/web/report", get(report))
        .route("/web/{*name}", get(file))
}

async fn file(Path(name): Path<String>, headers: HeaderMap) -> Result<Response, Refusal> {
    let found = FILES.iter().find(|(own, _)| *own == name);
    let (_, text) = found.ok_or_else(|| Refusal::not_found("the page has no such file"))?;
    Ok(send(&name, text, &headers))
}

fn send(name: &str, text: &'static str, request: &HeaderMap) -> Response {
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers =
        [(CONTENT_TYPE, kind), (CONTENT_SECURITY_POLICY, POLICY), (CACHE_CONTROL, "no-cache"), (ETAG, &TAG)];
    if request.get(IF_NONE_MATCH).is_some_and(|tag| *tag == *TAG) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, text).into_response()
}

/// The job report without its head. It goes as plain text, since only the page is meant to show it.
async fn report(State(service): State<Service>) -> Result<String, Refusal> {
    let status = service.status();
    let page = status.job_report.as_ref().and_then(|report| report.html.as_deref());
    let article = page.and_then(|page| page.get(page.find("<article")?..page.rfind("</body>")?));
    article.map(str::to_owned).ok_or_else(|| Refusal::not_found("there is no job report yet"))
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::FILES;

    #[test]
    fn every_file_of_the_page_is_built_in() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("web");
        let mut pending = vec![root.clone()];
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else if path.extension().is_some_and(|kind| kind == "js" || kind == "css" || kind == "svg") {
                let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
                assert!(FILES.iter().any(|(own, _)| *own == name), "add {name} to FILES");
            }
        }
    }
}
