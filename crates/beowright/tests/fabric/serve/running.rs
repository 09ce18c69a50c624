//! A running `serve`, and a client for it.

use std::{
    collections::BTreeMap,
    fs,
    net::{SocketAddr, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::Mutex,
    time::Duration,
};

use monitor::api::{Alert, Alerts, Event, Events, Overview, Source};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde::de::DeserializeOwned;
use ureq::{
    Agent, Body,
    http::{Request, Response},
};

use crate::harness::{Sim, eventually};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

/// By port: the token that each `serve` has made for itself.
static TOKENS: Mutex<BTreeMap<u16, String>> = Mutex::new(BTreeMap::new());

/// It is signed in wherever `serve` has made its own token.
#[derive(Clone, Copy)]
pub struct Client(pub SocketAddr);

impl Client {
    pub fn sign_in(&self, token: Option<&str>) {
        let mut tokens = TOKENS.lock().unwrap();
        tokens.remove(&self.0.port());
        tokens.extend(token.map(|token| (self.0.port(), token.to_owned())));
    }

    pub fn token(&self) -> Option<String> {
        TOKENS.lock().unwrap().get(&self.0.port()).cloned()
    }

    /// For requests that a proper client would not send.
    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.0).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// `line` is such as `GET /metrics`.
    pub fn ask(&self, line: &str, headers: &[&str], body: &str) -> Answer {
        let signature = self.token().map(|token| format!("Authorization: Bearer {token}"));
        self.ask_as_guest(line, &[headers, signature.as_deref().as_slice()].concat(), body)
    }

    /// With no headers but these.
    pub fn ask_as_guest(&self, line: &str, headers: &[&str], body: &str) -> Answer {
        let (head, mut body) =
            self.send(line, headers, body).unwrap_or_else(|error| panic!("{line}: {error}")).into_parts();
        let body = body.with_config().limit(u64::MAX).read_to_string().unwrap();
        Answer { status: head.status.as_u16(), head: format!("{} {:?}", head.status, head.headers), body }
    }

    /// Returns once the head of the answer has come.
    pub fn send(&self, line: &str, headers: &[&str], body: &str) -> Result<Response<Body>, ureq::Error> {
        let (method, path) = line.split_once(' ').unwrap();
        let mut request = Request::builder().method(method).uri(format!("http://{}{path}", self.0));
        for (name, value) in headers.iter().map(|header| header.split_once(": ").unwrap()) {
            request = request.header(name, value);
        }
        let config = Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
        let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
        if method == "POST" { agent.run(request.body(body)?) } else { agent.run(request.body(())?) }
    }

    #[track_caller]
    pub fn get<T: DeserializeOwned>(&self, route: &str) -> T {
        let Answer { status, body, .. } = self.ask(&format!("GET /api/v1{route}"), &[], "");
        assert_eq!(status, 200, "{route}: {body}");
        serde_json::from_str(&body).unwrap_or_else(|error| panic!("{route}: {error}: {body}"))
    }

    pub fn post(&self, route: &str, body: &str) -> Answer {
        self.ask(&format!("POST /api/v1{route}"), &["Content-Type: application/json"], body)
    }

    pub fn metrics(&self) -> String {
        self.ask("GET /metrics", &[], "").body
    }

    pub fn source(&self, start: &str) -> Source {
        self.get::<Overview>("/overview")
            .sources
            .into_iter()
            .find(|source| source.name.starts_with(start))
            .unwrap()
    }

    /// Waits until that many have begun and ended.
    pub fn sweeps(&self, count: u64) {
        let before = self.source("fabric:").successes;
        eventually("sweeps", || self.source("fabric:").successes > before + count);
    }

    pub fn alerts(&self) -> Vec<Alert> {
        self.get::<Alerts>("/alerts").alerts
    }

    /// Waits until exactly these kinds fire, and returns them in that order.
    #[track_caller]
    pub fn firing(&self, kinds: &[&str]) -> Vec<Alert> {
        let (mut alerts, mut shown) = (Vec::new(), String::new());
        eventually(&format!("{kinds:?}"), || {
            alerts = self.alerts();
            alerts.sort_by_key(|alert| (kinds.iter().position(|kind| *kind == alert.kind.name()), alert.id));
            let now = format!("{:?}", alerts.iter().map(|alert| &alert.summary).collect::<Vec<_>>());
            if now != std::mem::replace(&mut shown, now.clone()) {
                println!("firing: {now}");
            }
            alerts.iter().map(|alert| alert.kind.name()).eq(kinds.iter().copied())
        });
        alerts
    }

    /// Oldest first.
    pub fn events(&self) -> Vec<Event> {
        self.get::<Events>("/events?limit=10000").events.into_iter().rev().collect()
    }
}

pub struct Serve {
    child: Child,
    log: PathBuf,
    client: Client,
}

impl std::ops::Deref for Serve {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// It finds none of this machine's programs, and no proxy.
pub fn command(sim: &Sim, flags: &str) -> Command {
    let defaults = [("--listen", "127.0.0.1:0"), ("--state", "state"), ("--interval", "0.1")];
    let defaults = defaults
        .iter()
        .filter(|(flag, _)| !flags.contains(flag))
        .map(|(flag, value)| format!(" {flag} {value}"));
    let mut command = sim.command(&format!("serve --fabric-only {flags}{}", String::from_iter(defaults)));
    command.env_clear().env("BEOWRIGHT_SIM", &sim.name).env("PATH", sim.path("bin"));
    command
}

impl Serve {
    /// Returns after its first sweeps.
    pub fn start(sim: &Sim, flags: &str) -> Self {
        let serve = Self::of(command(sim, flags));
        serve.sweeps(1);
        serve
    }

    pub fn of(mut command: Command) -> Self {
        let folder = command.get_current_dir().unwrap();
        let (file, log) = tempfile::NamedTempFile::new_in(folder).unwrap().keep().unwrap();
        let child = command.stderr(file).spawn().unwrap();
        let mut serve = Self { child, log, client: Client(([127, 0, 0, 1], 0).into()) };
        eventually("serve listens", || {
            assert!(serve.child.try_wait().unwrap().is_none(), "{}", serve.log());
            let log = serve.log();
            let address = log.split_once("Serving on ").and_then(|(_, rest)| rest.split_once("/ with"));
            address
                .map(|(url, _)| serve.client.0.set_port(url.rsplit(':').next().unwrap().parse().unwrap()))
                .is_some()
        });
        let log = serve.log();
        let state = log.split_once("its store in ").and_then(|(_, rest)| rest.lines().next()).unwrap();
        // The folder may be in a mount namespace of its own.
        let token =
            fs::read_to_string(Path::new(&format!("/proc/{}/cwd", serve.pid())).join(state).join("token"));
        serve.sign_in(token.as_deref().ok().map(str::trim));
        serve
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn stop(mut self) {
        kill(self.pid(), Signal::SIGTERM).unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }
}

/// By SIGKILL.
impl Drop for Serve {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            println!("{}", self.log());
        }
    }
}
