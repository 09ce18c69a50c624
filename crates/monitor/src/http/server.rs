//! Takes connections. All requests share one thread of low priority, so no number of clients takes a sweep's processor.

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    net::{IpAddr, SocketAddr, TcpListener},
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, body::Body, response::Response};
use hyper::{
    Request,
    server::conn::http1,
    service::{Service as _, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    runtime::{self, Runtime},
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use super::{
    guard::{Guard, REQUEST_PATIENCE},
    priority, routes,
    stall::WriteTimeout,
    tls,
};
use crate::{Error, Service, lock, service::Role, settings::Http};

/// Below the usual limit of 1024 open files.
const MOST_CONNECTIONS: usize = 768;
const MOST_FROM_ONE_MACHINE: usize = 128;
const MOST_HEAD_BYTES: usize = 32 << 10;

/// It listens, but answers only once it runs.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    guard: Guard,
    runtime: Runtime,
}

impl Server {
    pub fn bind(settings: &Http) -> Result<Self, Error> {
        let guard = Guard::new(settings)?;
        let tls = settings.tls.as_ref().map(tls::acceptor).transpose()?;
        let refusal = |error: io::Error| {
            let next = match error.kind() {
                io::ErrorKind::AddrInUse => "end what listens there, or choose another port with --listen",
                _ => "choose another address with --listen",
            };
            Error::new(format!("cannot listen on {}: {error}", settings.listen), next)
        };
        let listener = TcpListener::bind(settings.listen).map_err(refusal)?;
        listener.set_nonblocking(true).map_err(refusal)?;
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(2)
            .build()
            .map_err(refusal)?;
        Ok(Self { address: listener.local_addr().map_err(refusal)?, listener, tls, guard, runtime })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Until SIGTERM or SIGINT. `ready` is called once those are caught.
    pub fn run(self, service: Service, ready: impl FnOnce()) -> io::Result<()> {
        let Self { listener, tls, guard, runtime, .. } = self;
        priority::lower_for_this_thread();
        let site = Arc::new(Site::new(guard, service));
        let outcome = runtime.block_on(async {
            let (mut terminate, mut interrupt) =
                (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            let listener = tokio::net::TcpListener::from_std(listener)?;
            ready();
            tokio::select! {
                () = accept(listener, tls, site) => {}
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            Ok(())
        });
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    }
}

/// The routes behind their guard. Each role has its own, whose handlers can read only what that role may.
struct Site {
    guard: Guard,
    service: Service,
    of_admins: TowerToHyperService<Router>,
    of_guests: TowerToHyperService<Router>,
}

impl Site {
    fn new(guard: Guard, service: Service) -> Self {
        let routes = routes();
        let [of_admins, of_guests] = [Role::Admin, Role::Guest]
            .map(|role| TowerToHyperService::new(routes.clone().with_state(service.for_role(role))));
        Self { guard: guard.knowing(&service), service, of_admins, of_guests }
    }

    async fn answer(self: Arc<Self>, request: Request<Body>) -> Result<Response, Infallible> {
        let route = |role, request| {
            let answer = match role {
                Role::Admin => self.of_admins.call(request),
                Role::Guest => self.of_guests.call(request),
            };
            async { answer.await.unwrap_or_else(|never| match never {}) }
        };
        Ok(self.guard.admit(request, &self.service, route).await)
    }
}

async fn accept(listener: tokio::net::TcpListener, tls: Option<TlsAcceptor>, site: Arc<Site>) {
    let open = Arc::default();
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            // Such as for lack of files.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Some(slot) = ConnectionSlot::take(&open, peer.ip().to_canonical()) else { continue };
        let _ = stream.set_nodelay(true);
        let (stream, tls, site) = (WriteTimeout::new(stream), tls.clone(), site.clone());
        tokio::spawn(async move {
            match tls {
                None => serve_connection(stream, peer, site).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(REQUEST_PATIENCE, tls.accept(stream)).await {
                        serve_connection(stream, peer, site).await;
                    }
                }
            }
            drop(slot);
        });
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
    site: Arc<Site>,
) {
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(peer);
        site.clone().answer(request.map(Body::new))
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(REQUEST_PATIENCE);
    builder.max_header_size(MOST_HEAD_BYTES).max_buf_size(2 * MOST_HEAD_BYTES);
    // A client that disconnects or times out is not worth a log line.
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}

type OpenConnections = Arc<Mutex<HashMap<IpAddr, usize>>>;

/// One of the connections that are allowed.
struct ConnectionSlot(OpenConnections, IpAddr);

impl ConnectionSlot {
    fn take(open: &OpenConnections, peer: IpAddr) -> Option<Self> {
        let mut taken = lock(open);
        let is_greedy =
            !peer.is_loopback() && taken.get(&peer).is_some_and(|&own| own >= MOST_FROM_ONE_MACHINE);
        if is_greedy || taken.values().sum::<usize>() >= MOST_CONNECTIONS {
            return None;
        }
        *taken.entry(peer).or_default() += 1;
        Some(Self(open.clone(), peer))
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        let mut taken = lock(&self.0);
        let left = taken.remove(&self.1).map_or(0, |own| own - 1);
        taken.extend((left > 0).then_some((self.1, left)));
    }
}
