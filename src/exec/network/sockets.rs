//! The kernel's table of this network's sockets.

use std::io::{BufRead, BufReader};

const LISTENING: &str = "0A";

pub struct Socket {
    pub port: u16,
    pub peer_port: u16,
    pub user: u32,
    pub inode: u64,
    is_listening: bool,
}

fn table(name: &str) -> impl Iterator<Item = Socket> + use<> {
    let read = |line: String| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let port = |index: usize| u16::from_str_radix(fields.get(index)?.rsplit(':').next()?, 16).ok();
        let (user, inode) = (fields.get(7)?.parse().ok()?, fields.get(9)?.parse().ok()?);
        Some(Socket { port: port(1)?, peer_port: port(2)?, user, inode, is_listening: fields[3] == LISTENING })
    };
    let file = std::fs::File::open(format!("/proc/net/{name}")).into_iter();
    file.flat_map(|file| BufReader::new(file).lines().map_while(Result::ok)).filter_map(read)
}

/// They come first in each table.
pub fn listeners() -> impl Iterator<Item = Socket> {
    ["tcp", "tcp6"].into_iter().flat_map(|name| table(name).take_while(|socket| socket.is_listening))
}

pub fn datagram_sockets() -> impl Iterator<Item = Socket> {
    ["udp", "udp6"].into_iter().flat_map(table)
}

/// Whose connection it is that goes from the first of these ports of the loopback to the second.
pub fn owner(ports: (u16, u16)) -> Option<u32> {
    ["tcp", "tcp6"].into_iter().flat_map(table).find(|it| (it.port, it.peer_port) == ports).map(|it| it.user)
}
