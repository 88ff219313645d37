//! The host's connections on a job's behalf: straight to a server, or through the user's own proxy.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use hyper::{Uri, header::HeaderValue};
use hyper_util::client::{
    legacy::connect::{HttpConnector, proxy::Tunnel},
    proxy::matcher::{Intercept, Matcher},
};
use tokio::net::{TcpStream, lookup_host};
use tower_service::Service;

use crate::config::Environment;

pub struct Outbound(Matcher);

/// Where a request goes.
pub enum Route {
    Direct(Vec<SocketAddr>),
    Chained(Intercept),
}

impl Outbound {
    pub fn new(environment: &Environment) -> Self {
        let value = |name: &str| {
            let value = environment.get(name).or(environment.get(&name.to_uppercase()));
            value.map(|value| value.text().into_owned()).unwrap_or_default()
        };
        let matcher = Matcher::builder().all(value("all_proxy")).http(value("http_proxy")).https(value("https_proxy"));
        Self(matcher.no(value("no_proxy")).build_lossy())
    }

    /// None if `must_be_public`, and the name leads anywhere else. The addresses that were looked at are those used.
    pub async fn route(&self, target: &Uri, name: &str, port: u16, must_be_public: bool) -> Result<Option<Route>> {
        let chained = self.0.intercept(target);
        let addresses = match &chained {
            Some(_) if !must_be_public => Vec::new(),
            // Behind a proxy, the world's names may be known to that alone.
            Some(_) => lookup_host((name, port)).await.map(Vec::from_iter).unwrap_or_default(),
            None => lookup_host((name, port)).await.with_context(|| format!("cannot look up `{name}`"))?.collect(),
        };
        let is_allowed = !must_be_public || addresses.iter().all(|address| is_public(address.ip()));
        Ok(is_allowed.then(|| chained.map_or(Route::Direct(addresses), Route::Chained)))
    }
}

impl Route {
    /// To the server or, for a plain request that is chained, to the user's proxy.
    pub async fn connect(&self, tunnel_to: Option<&Uri>) -> Result<TcpStream> {
        let stream = match self {
            Self::Direct(addresses) => first_to_answer(addresses).await?,
            Self::Chained(proxy) => {
                ensure!(proxy.uri().scheme_str() == Some("http"), "swarm can chain only to an `http://` proxy");
                let (mut connector, place) = (HttpConnector::new(), proxy.uri().clone());
                match tunnel_to {
                    Some(target) => {
                        let tunnel = self.login().into_iter().fold(Tunnel::new(place, connector), Tunnel::with_auth);
                        { tunnel }.call(target.clone()).await.context("your proxy gave no tunnel")?.into_inner()
                    }
                    None => connector.call(place).await.context("cannot reach your proxy")?.into_inner(),
                }
            }
        };
        Ok(stream.set_nodelay(true).map(|()| stream)?)
    }

    pub fn login(&self) -> Option<HeaderValue> {
        if let Self::Chained(proxy) = self { proxy.basic_auth().cloned() } else { None }
    }
}

/// Each gets a short start on the next, so that an address that never answers holds nothing up.
async fn first_to_answer(addresses: &[SocketAddr]) -> Result<TcpStream> {
    ensure!(!addresses.is_empty(), "it has no address");
    let attempts = addresses.iter().zip(0..).map(|(address, turn)| {
        Box::pin(async move {
            if turn > 0 {
                tokio::time::sleep(std::time::Duration::from_millis(250 * turn)).await;
            }
            TcpStream::connect(address).await
        })
    });
    Ok(futures_util::future::select_ok(attempts).await?.0)
}

/// Whether it is in none of the blocks that IANA keeps from the Internet.
fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 0, 0 | 2, _]
                | [192, 168, ..]
                | [198, 18 | 19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
        ),
        IpAddr::V6(address) => match address.segments() {
            // These two stand for an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(IpAddr::V4((u32::from(high) << 16 | u32::from(low)).into()))
            }
            [0x2001, 0..0x200 | 0xdb8, ..] => false,
            [first, ..] => (0x2000..0x3fff).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_internets_addresses_are_public() {
        let is_public = |text: &str| super::is_public(text.parse().unwrap());
        let public = ["1.2.3.4", "100.128.0.1", "172.32.0.1", "2a00::1", "::ffff:1.2.3.4", "64:ff9b::102:304"];
        let others = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.31.0.1 192.168.0.1 198.18.0.1 224.0.0.1 \
                      255.255.255.255 :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001::1";
        assert_eq!(public.map(is_public), [true; 6]);
        assert_eq!(others.split_whitespace().find(|text| is_public(text)), None);
    }
}
