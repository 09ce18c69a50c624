//! `[monitor]` and `[alerts]`.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::Path,
};

use crate::{
    Alerts, Monitor, SecretFile, Tls, Url,
    fault::{Fault, Faults},
    field::{Field, Table},
    layout::{ERRORS_PER_HOUR, SWEEP_SECONDS},
    values::{self, Word},
};

const PROMETHEUS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9090);
const ADAPTER: Word = Word { what: "an adapter", punctuation: "_-.:", max_length: 70 };
const STORE_MIB: std::ops::RangeInclusive<u64> = 16..=1 << 20;

pub fn monitor(root: &Table, file: &Path) -> Result<Monitor, Faults> {
    let empty = toml_edit::Table::new();
    let table = root.optional("monitor", Field::table)?.unwrap_or(Table::root(&empty));
    let listen = table.located("listen", |field| address(field, Monitor::USUAL_ADDRESS))?;
    let prometheus = table.optional("prometheus_listen", |field| address(field, PROMETHEUS))?;
    let has_prometheus = table.optional("prometheus", Field::flag)? == Some(true);
    let adapters = table.optional("adapters", Field::texts)?.unwrap_or_default();
    let monitor = Monitor {
        listen: listen.as_ref().map_or(Monitor::USUAL_ADDRESS, |(address, _)| *address),
        interval_seconds: table.optional("interval_seconds", |field| field.number(&SWEEP_SECONDS))?,
        max_store_bytes: table.optional("max_store_size", |field| values::size(field, STORE_MIB))?,
        token_file: secret_file(&table, "token_file", file)?,
        password_file: secret_file(&table, "password_file", file)?,
        tls: tls(&table, file)?,
        url: table.optional("url", |field| url(field, "https://head.example.org:9315"))?,
        adapters: adapters.iter().map(|name| ADAPTER.check(name)).collect::<Result<_, _>>()?,
        m_key_file: secret_file(&table, "m_key_file", file)?,
        prometheus: has_prometheus.then(|| prometheus.unwrap_or(PROMETHEUS)),
    };
    let place = listen.map_or(table.span, |(_, span)| span);
    if !monitor.listen.ip().is_loopback() && monitor.token_file.is_none() && monitor.password_file.is_none() {
        let message = format!("others can reach {}, and nothing would keep them out", monitor.listen);
        return Err(Fault::new(&place, message, "add a `token_file` or a `password_file`").into());
    }
    if monitor.prometheus.is_some_and(|address| address.port() == monitor.listen.port()) {
        let message = format!("Prometheus has the port {} too", monitor.listen.port());
        return Err(Fault::new(&place, message, "change `listen` or `prometheus_listen`").into());
    }
    Ok(monitor)
}

pub fn alerts(root: &Table, file: &Path) -> Result<Alerts, Faults> {
    let Some(table) = root.optional("alerts", Field::table)? else { return Ok(Alerts::default()) };
    let limit = |key| table.optional(key, |field| field.number(&ERRORS_PER_HOUR));
    Ok(Alerts {
        symbol_errors_per_hour: limit("symbol_errors_per_hour")?,
        link_errors_per_hour: limit("link_errors_per_hour")?,
        flaps_per_hour: limit("flaps_per_hour")?,
        unusual_ports: table.optional("unusual_ports", Field::flag)?,
        slack_webhook_file: secret_file(&table, "slack_webhook_file", file)?,
        webhook_file: secret_file(&table, "webhook_file", file)?,
        alertmanager: table.optional("alertmanager", |field| url(field, "http://10.0.0.1:9093"))?,
        mail: table.optional("mail", |field| super::mail::recipients(root, field))?.unwrap_or_default(),
        drain: table.optional("drain", Field::flag)? == Some(true),
    })
}

/// An address alone has the usual port.
fn address(field: &Field, usual: SocketAddr) -> Result<SocketAddr, Fault> {
    let text = field.text()?;
    let written = text.value.replacen("localhost", "127.0.0.1", 1);
    let parsed = written.parse().or_else(|_| written.parse().map(|ip| SocketAddr::new(ip, usual.port())));
    parsed.ok().filter(|address: &SocketAddr| address.port() >= 1024).ok_or_else(|| {
        let port = usual.port();
        text.malformed(
            format!("{} is no address to listen on", text.quoted()),
            format!(
                "write an IP address and a port from 1024 on: \"{usual}\", or \"0.0.0.0:{port}\" for all"
            ),
        )
    })
}

fn secret_file(table: &Table, key: &'static str, file: &Path) -> Result<Option<SecretFile>, Fault> {
    table.optional(key, |field| {
        let text = field.text()?;
        if text.value.is_empty() || text.value.contains("://") {
            let help = "put the secret in a file that only root can read, and name that file here";
            return Err(Fault::new(&text.span, format!("`{key}` must be the path of a file"), help));
        }
        Ok(SecretFile {
            key,
            path: values::local_path(&text, file)?,
            is_relative: !text.value.starts_with('/'),
        })
    })
}

fn tls(table: &Table, file: &Path) -> Result<Option<Tls>, Fault> {
    match (secret_file(table, "tls_certificate_file", file)?, secret_file(table, "tls_key_file", file)?) {
        (Some(certificate_file), Some(key_file)) => Ok(Some(Tls { certificate_file, key_file })),
        (None, None) => Ok(None),
        _ => Err(Fault::new(
            &table.span,
            "TLS needs both `tls_certificate_file` and `tls_key_file`",
            "add the other; one file that holds both may be named twice",
        )),
    }
}

fn url(field: &Field, example: &str) -> Result<Url, Fault> {
    let text = field.text()?;
    if text.value.contains('@') {
        let help = "remove them; no secret belongs in this file";
        return Err(Fault::new(&text.span, "this URL holds a user or a password", help));
    }
    let parse = |scheme: &'static str| {
        let rest = text.value.strip_prefix(scheme)?.strip_prefix("://")?.trim_end_matches('/');
        let rest = rest.strip_suffix("/api/v2/alerts").unwrap_or(rest);
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let only =
            |part: &str, more: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c));
        (!host.is_empty() && only(host, ".-_:[]") && only(path, "/.-_~")).then(|| Url {
            scheme,
            host: host.to_owned(),
            path: path.to_owned(),
        })
    };
    ["http", "https"].into_iter().find_map(parse).ok_or_else(|| {
        text.malformed(format!("{} is not a URL", text.quoted()), format!("write it as in \"{example}\""))
    })
}
