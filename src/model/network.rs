//! Where a job may connect to, and what it was kept from.

use std::{fmt, net::IpAddr, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use url::{Host, Url};

use super::{Bytes, fits};

/// What a command asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Network {
    #[default]
    Closed,
    Registries,
    Open,
}

/// As a script writes it.
impl Serialize for Network {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Registries => serializer.serialize_str("registries"),
            other => serializer.serialize_bool(*other == Self::Open),
        }
    }
}

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match serde_json::Value::deserialize(deserializer)?.as_bool() {
            Some(true) => Self::Open,
            Some(false) => Self::Closed,
            None => Self::Registries,
        })
    }
}

/// A server on this machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Service {
    Port(u16),
    Socket(Bytes),
}

impl FromStr for Service {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(port @ 1..) => Ok(Self::Port(port)),
            _ if text.starts_with('/') => Ok(Self::Socket(text.into())),
            _ => Err(format!("`{text}` is not a service; give a port, or the absolute path of a Unix socket")),
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(port) => port.fmt(f),
            Self::Socket(path) => path.fmt(f),
        }
    }
}

/// A host, in which `*` stands for anything. With no port, it has those of HTTP and HTTPS.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    name: String,
    port: Option<u16>,
}

impl HostPattern {
    /// One that has just this host. None if `name` is not one.
    pub fn exact(name: &str, port: u16) -> Option<Self> {
        let port = Some(port).filter(|port| ![80, 443].contains(port));
        Some(Self { port, ..name.parse().ok()? }).filter(|host| !host.is_wildcard())
    }

    pub fn of_url(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
        Self::exact(url.host_str()?, url.port_or_known_default()?)
    }

    /// An IPv6 address has no brackets.
    pub fn name(&self) -> &str {
        self.name.trim_matches(['[', ']'])
    }

    pub fn is_wildcard(&self) -> bool {
        self.name.contains('*')
    }

    pub fn includes(&self, host: &Self) -> bool {
        fits(&self.name, &host.name) && self.port == host.port
    }

    /// The ports of this machine that it stands for.
    pub fn services(&self) -> Vec<Service> {
        let is_here = |address: IpAddr| address.is_loopback() || address.is_unspecified();
        let ports = self.port.map_or(vec![80, 443], |port| vec![port]).into_iter().map(Service::Port);
        ports.filter(|_| self.name == "localhost" || self.name().parse().is_ok_and(is_here)).collect()
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("`{text}` is not a host; give a name such as `docs.rs`, `*.example.com` or `db:8080`");
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| wrong())?)),
            None => (text, None),
        };
        // One spelling for each host: lower case, Punycode, and an address in its usual form.
        let name = Host::parse(name.strip_suffix('.').unwrap_or(name)).map_err(|_| wrong())?.to_string();
        let is_plain = name.len() <= 253 && name.chars().all(|c| c.is_ascii_alphanumeric() || "*-._:[]".contains(c));
        is_plain.then(|| Self { name, port: port.filter(|port| ![80, 443].contains(port)) }).ok_or_else(wrong)
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(host: HostPattern) -> Self {
        host.to_string()
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// Something that a failed job would have had by hand.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Withheld {
    pub what: String,
    /// As it is spelled after `--allow`.
    pub grant: String,
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "swarm withheld {}; to grant it, add `--allow {}`", self.what, shell_words::quote(&self.grant))
    }
}
