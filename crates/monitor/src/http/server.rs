//! Takes connections. All requests share one thread of low priority, so no number of clients takes a sweep's processor.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, SocketAddr, TcpListener},
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, middleware};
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
    guard::{self, Guard, REQUEST_PATIENCE},
    priority, routes,
    stall::Impatient,
    tls,
};
use crate::{Error, Service, lock, settings::Http};

/// Below the usual limit of 1024 open files.
const MOST_CONNECTIONS: usize = 768;
const MOST_FROM_ONE_MACHINE: usize = 128;
const MOST_HEAD_BYTES: usize = 32 << 10;

/// It listens, but answers only once it runs.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    guard: Arc<Guard>,
    runtime: Runtime,
}

impl Server {
    pub fn bind(settings: &Http) -> Result<Self, Error> {
        let guard = Arc::new(Guard::new(settings)?);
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
        let router = routes().layer(middleware::from_fn_with_state(guard, guard::admit)).with_state(service);
        let outcome = runtime.block_on(async {
            let (mut terminate, mut interrupt) =
                (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            let listener = tokio::net::TcpListener::from_std(listener)?;
            ready();
            tokio::select! {
                () = accept(listener, tls, router) => {}
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            Ok(())
        });
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    }
}

async fn accept(listener: tokio::net::TcpListener, tls: Option<TlsAcceptor>, router: Router) {
    let seats = Arc::default();
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            // Such as for lack of files.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Some(seat) = Seat::take(&seats, peer.ip().to_canonical()) else { continue };
        let _ = stream.set_nodelay(true);
        let (stream, tls, router) = (Impatient::new(stream), tls.clone(), router.clone());
        tokio::spawn(async move {
            match tls {
                None => converse(stream, peer, router).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(REQUEST_PATIENCE, tls.accept(stream)).await {
                        converse(stream, peer, router).await;
                    }
                }
            }
            drop(seat);
        });
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
    router: Router,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(REQUEST_PATIENCE);
    builder.max_header_size(MOST_HEAD_BYTES).max_buf_size(2 * MOST_HEAD_BYTES);
    // A client that goes away, or is cut off, is no news.
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}

type Seats = Arc<Mutex<HashMap<IpAddr, usize>>>;

/// One of the connections that are allowed.
struct Seat(Seats, IpAddr);

impl Seat {
    fn take(seats: &Seats, peer: IpAddr) -> Option<Self> {
        let mut taken = lock(seats);
        let is_greedy =
            !peer.is_loopback() && taken.get(&peer).is_some_and(|&own| own >= MOST_FROM_ONE_MACHINE);
        if is_greedy || taken.values().sum::<usize>() >= MOST_CONNECTIONS {
            return None;
        }
        *taken.entry(peer).or_default() += 1;
        Some(Self(seats.clone(), peer))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = lock(&self.0);
        let left = taken.remove(&self.1).map_or(0, |own| own - 1);
        taken.extend((left > 0).then_some((self.1, left)));
    }
}
