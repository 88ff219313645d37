//! Gives a job in a copy view TCP ports of its own on the loopback that it shares.
//!
//! A port that someone else has is swapped for a free one, in the job's `bind` and in its `connect`.

use std::{
    collections::HashMap,
    io,
    net::{SocketAddr, TcpListener},
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::MetadataExt,
            net::{self, UnixDatagram},
        },
    },
    path::PathBuf,
};

use rustix::net::{AddressFamily, SocketType, sockopt};

use crate::exec::network::{datagram_sockets, listeners};

#[derive(Default)]
pub struct Ports {
    /// By the port that was asked for: the one that was given, and the claim that keeps other jobs off it.
    given: HashMap<u16, (u16, UnixDatagram)>,
    /// The job's listening and datagram sockets by inode, each with a link to it.
    sockets: HashMap<u64, PathBuf>,
    /// The inode that was last found at each port, and whether it is for datagrams.
    found: HashMap<(u16, bool), u64>,
}

impl Ports {
    pub fn claim(&mut self, wanted: SocketAddr) -> io::Result<u16> {
        if let Some((port, _)) = self.given.values().find(|(port, _)| *port == wanted.port()) {
            return Ok(*port);
        }
        let mut port = wanted.port();
        while !self.given.contains_key(&wanted.port()) {
            let is_others =
                self.is_own(port, false).map_or_else(|| is_taken(SocketAddr::new(wanted.ip(), port)), |it| !it);
            match UnixDatagram::bind_addr(&net::SocketAddr::from_abstract_name(format!("swarm-port-{port}"))?) {
                Ok(claim) if !is_others => drop(self.given.insert(wanted.port(), (port, claim))),
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => return Err(error),
                _ => port = TcpListener::bind((wanted.ip(), 0))?.local_addr()?.port(),
            }
        }
        Ok(self.given[&wanted.port()].0)
    }

    pub fn note_socket(&mut self, link: PathBuf) -> io::Result<()> {
        self.sockets.insert(link.metadata()?.ino(), link);
        Ok(())
    }

    /// The port that stands for `asked`, if the job and nobody else listens there.
    pub fn own(&mut self, asked: u16) -> Option<u16> {
        let port = self.given.get(&asked).map_or(asked, |(port, _)| *port);
        (self.is_own(port, false) == Some(true)).then_some(port)
    }

    pub fn is_others_for_datagrams(&mut self, port: u16) -> bool {
        self.is_own(port, true) == Some(false)
    }

    /// None if nothing is there.
    fn is_own(&mut self, port: u16, for_datagrams: bool) -> Option<bool> {
        let is_open = |inode: &u64| self.sockets[inode].metadata().is_ok_and(|meta| meta.ino() == *inode);
        if self.found.get(&(port, for_datagrams)).is_some_and(is_open) {
            return Some(true);
        }
        let all: Vec<_> = if for_datagrams { datagram_sockets().collect() } else { listeners().collect() };
        let there: Vec<_> = all.iter().filter(|it| it.port == port).map(|it| it.inode).collect();
        let (first, is_own) = (*there.first()?, there.iter().all(|inode| self.sockets.contains_key(inode)));
        self.found.extend(is_own.then_some(((port, for_datagrams), first)));
        Some(is_own)
    }
}

/// Whether something listens there, in this thread's network.
pub fn is_taken(address: SocketAddr) -> bool {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let bound = rustix::net::socket(family, SocketType::STREAM, None).and_then(|socket| {
        sockopt::set_socket_reuseaddr(&socket, true).and_then(|()| rustix::net::bind(&socket, &address))
    });
    bound == Err(rustix::io::Errno::ADDRINUSE)
}
