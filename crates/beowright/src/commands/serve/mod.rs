//! `serve`: the cluster file and this machine say what to watch, and the flags override them.

mod site;
mod subnets;

use std::{
    env,
    io::{self, IsTerminal},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    path::{Path, PathBuf},
};

use connection::Error;
use fabric::NameMap;
use monitor::{
    Monitor, Settings,
    http::Server,
    secret,
    settings::{Address, Target, TargetKind, Tls},
};
use protocol::Problem;
use serde_json::json;

use super::{Done, bad_input};
use crate::{
    cli::{Global, Serve},
    output::{self, Ending},
};

pub fn serve(global: &Global, asked: &Serve) -> Done {
    let (mut settings, feeds) = site::site(global, asked)?;
    obey(asked, &mut settings)?;
    if settings.subnets.is_empty() && feeds.slurm.is_none() && feeds.health.is_none() && feeds.gpus.is_none()
    {
        return Err(Error::Usage(Problem::new(
            "there is nothing to watch: no InfiniBand adapter, no Slurm and no cluster file",
            "name a cluster file with -f or a saved topology with --from, or try \
             `beowright lab up --fabric fat-tree` and --sim",
        )));
    }
    let server = Server::bind(&settings.http).map_err(bad_input)?;
    let (url, state) = (server.url(), settings.state.clone());
    if settings.http.tls.is_none() && !settings.http.listen.ip().is_loopback() {
        output::warn("without --tls-certificate, the token or password crosses the network in the clear");
    }
    let page = settings.http.url.clone().unwrap_or_else(|| url.clone());
    let monitor = Monitor::start(settings, feeds, Box::new(output::tell)).map_err(bad_input)?;
    let token = monitor.service().own_token();
    let invitation = token.map(|token| invitation(&page, token, &state));
    let announce = || {
        if global.json {
            let token_file = token.map(|_| state.join(secret::TOKEN_FILE).display().to_string());
            let state = state.display().to_string();
            output::print_json(&json!({ "url": url, "state": state, "token_file": token_file }));
        }
        output::tell(&format!("Serving on {url}/ with its store in {}", state.display()));
        invitation.iter().for_each(|line| output::tell(line));
        tell_systemd();
    };
    server
        .run(monitor.service().clone(), announce)
        .map_err(|error| Error::failed(format!("cannot serve: {error}")))?;
    Ok(Ending::Fine)
}

/// Writes the link that signs a browser in. Others may read a log, so only a terminal is shown the link itself.
fn invitation(page: &str, token: &str, state: &Path) -> String {
    let (link, file) =
        (format!("{}/#token={token}", page.trim_end_matches('/')), state.join(secret::LINK_FILE));
    match secret::write(&file, &link) {
        _ if io::stderr().is_terminal() => format!("To sign in, open {link}"),
        Ok(()) => format!("To sign in, open the link in {}", file.display()),
        Err(error) => format!("cannot write the link for signing in to {}: {error}", file.display()),
    }
}

fn obey(asked: &Serve, settings: &mut Settings) -> Result<(), Error> {
    let Serve { fabrics, access, alerts, .. } = asked;
    settings.interval = asked.interval.unwrap_or(settings.interval);
    settings.max_store_bytes = asked.max_store_size.unwrap_or(settings.max_store_bytes);
    settings.subnets = subnets::chosen(fabrics, settings)?;
    let declared_names =
        settings.cluster.as_ref().and_then(|cluster| cluster.infiniband.node_name_map.as_ref());
    if let Some(path) =
        fabrics.node_name_map.as_ref().or(declared_names).filter(|_| !settings.subnets.is_empty())
    {
        settings.names = NameMap::read(path).map_err(bad_input)?;
    }

    let http = &mut settings.http;
    http.listen = asked.listen.unwrap_or(http.listen);
    http.token_file = access.token_file.clone().or(http.token_file.take());
    http.password_file = access.password_file.clone().or(http.password_file.take());
    http.url = access.url.clone().or(http.url.take());
    let tls = access.tls_certificate.clone().zip(access.tls_key.clone());
    http.tls = tls.map(|(certificate_file, key_file)| Tls { certificate_file, key_file }).or(http.tls.take());

    let own = &mut settings.alerts;
    own.symbol_errors_per_hour = alerts.symbol_errors_per_hour.unwrap_or(own.symbol_errors_per_hour);
    own.drain |= alerts.drain;
    let addresses = [
        (TargetKind::Slack, alerts.slack_webhook_file.clone().map(Address::File)),
        (TargetKind::Webhook, alerts.webhook_file.clone().map(Address::File)),
        (TargetKind::Alertmanager, alerts.alertmanager.clone().map(Address::Url)),
    ];
    for (kind, address) in addresses.into_iter().filter_map(|(kind, address)| Some((kind, address?))) {
        // The message about a missing file would show the secret.
        if matches!(&address, Address::File(path) if path.to_string_lossy().contains("://")) {
            return Err(Error::Usage(Problem::new(
                "a webhook's URL is a secret, and no argument",
                "write it in a file, and name that",
            )));
        }
        own.targets.retain(|target| target.kind != kind);
        own.targets.push(Target { kind, address });
    }
    Ok(())
}

/// Not the installed service's folder, which belongs to its own user.
fn state_folder(asked: &Serve) -> Result<PathBuf, Error> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_root = nix::unistd::geteuid().is_root().then(|| "/var/lib/beowright-serve".into());
    let of_user = || {
        Some(
            variable("XDG_STATE_HOME")
                .or_else(|| Some(variable("HOME")?.join(".local/state")))?
                .join("beowright"),
        )
    };
    let folder = asked.state.clone().or_else(|| variable("STATE_DIRECTORY")).or(of_root).or_else(of_user);
    folder.ok_or_else(|| {
        Error::Usage(Problem::new("there is no home folder for the store", "name a folder with --state"))
    })
}

/// For a unit of `Type=notify`.
fn tell_systemd() {
    let Ok(name) = env::var("NOTIFY_SOCKET") else { return };
    let address = name
        .strip_prefix('@')
        .map_or_else(|| SocketAddr::from_pathname(&name), SocketAddr::from_abstract_name);
    if let Err(error) =
        address.and_then(|address| UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address))
    {
        output::warn(&format!("cannot tell systemd that the service is ready: {error}"));
    }
}
