//! Serves the listeners that a keeper has opened on its job's loopback, for as long as the job's sandbox lasts.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use futures_util::future::BoxFuture;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::DropGuard;

use super::{
    outbound::Outbound,
    proxy,
    sockets::owner,
    traffic::{Admission, Traffic, relay},
};
use crate::{
    config::{Environment, ecosystems},
    model::{HostPattern, Withheld},
};

/// After a want of descriptors.
const PAUSE: Duration = Duration::from_millis(50);

pub struct Gateway {
    traffic: Arc<Traffic>,
    proxy: SocketAddr,
    _open: DropGuard,
}

impl Gateway {
    /// The first listener is the proxy's, and each other stands for its port on this machine. With `is_shared`, other
    /// users can connect to them.
    pub fn open(
        listeners: Vec<std::net::TcpListener>,
        is_shared: bool,
        outbound: Arc<Outbound>,
        judge: impl Fn(HostPattern, bool) -> BoxFuture<'static, Admission> + Send + Sync + 'static,
    ) -> Result<Option<Self>> {
        let Some(proxy) = listeners.first().map(|it| it.local_addr()).transpose()? else { return Ok(None) };
        let (traffic, _open) = Traffic::new(Box::new(judge), outbound);
        for listener in listeners {
            listener.set_nonblocking(true)?;
            let (address, listener) = (listener.local_addr()?, TcpListener::from_std(listener)?);
            traffic.spawn(accept(listener, address, address == proxy, is_shared, traffic.clone()));
        }
        Ok(Some(Self { _open, traffic, proxy }))
    }

    /// Points a job's programs at the proxy.
    pub fn announce(&self, environment: &mut Environment) {
        let url = format!("http://{}", self.proxy);
        for (name, value) in
            [("http_proxy", &*url), ("https_proxy", &url), ("no_proxy", "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8")]
        {
            environment.set(name, value);
            environment.set(&name.to_uppercase(), value);
        }
        for (name, text) in ecosystems().flat_map(|it| &it.proxy) {
            let text = text.replace("{url}", &url).replace("{host}", &self.proxy.ip().to_string());
            environment.append(name, &text.replace("{port}", &self.proxy.port().to_string()));
        }
    }

    pub async fn take_refusals(&self, waits: bool) -> Vec<Withheld> {
        self.traffic.take_refusals(waits).await
    }
}

async fn accept(listener: TcpListener, address: SocketAddr, is_proxy: bool, is_shared: bool, traffic: Arc<Traffic>) {
    loop {
        let Ok((client, peer)) = listener.accept().await else {
            tokio::time::sleep(PAUSE).await;
            continue;
        };
        // The proxy would lend another user the login to the user's own.
        if is_shared && owner((peer.port(), address.port())) != Some(rustix::process::geteuid().as_raw()) {
            continue;
        }
        let _ = client.set_nodelay(true);
        if is_proxy {
            traffic.spawn(proxy::serve(client, traffic.clone()))
        } else {
            traffic.spawn(forward(client, address))
        }
    }
}

/// A client that tried the other kind of address first would, by hand, have been refused and gone on to this one.
async fn forward(client: TcpStream, address: SocketAddr) {
    let places = [address.ip(), IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
    match TcpStream::connect(&places.map(|place| SocketAddr::new(place, address.port()))[..]).await {
        Ok(server) if server.set_nodelay(true).is_ok() => relay(client, server).await,
        // The nearest thing to a refusal that is left.
        _ => drop(client.set_zero_linger()),
    }
}
