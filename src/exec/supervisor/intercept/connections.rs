//! Notes where a job could not connect to. In a copy view, which shares the machine's network, it also refuses that.

use std::{
    ffi::OsStr,
    io,
    net::{IpAddr, SocketAddr},
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
    path::{Path, PathBuf},
};

use libc::c_long;

use super::{
    Refusals,
    call::{Call, Verdict, resolve},
    filter::Action,
    ports::{Ports, is_taken},
};
use crate::{
    exec::supervisor::protocol::Refusal,
    model::{Bytes, Service},
    store::locked,
};

pub const ON_A_SHARED_NETWORK: [(c_long, Action); 5] = [
    (libc::SYS_bind, Action::Ask),
    (libc::SYS_listen, Action::Ask),
    (libc::SYS_sendto, Action::AskIfGiven(4)),
    (libc::SYS_sendmsg, Action::Ask),
    (libc::SYS_sendmmsg, Action::Ask),
];
const NAME_SERVER: u16 = 53;
const MOST_REFUSALS: usize = 100;

pub struct Connections {
    services: Vec<Service>,
    /// None for a job with a network of its own.
    ports: Option<Ports>,
    refusals: Refusals,
}

enum Address {
    Internet(SocketAddr),
    Socket(PathBuf),
    Other,
}

/// Where an address is in the caller's memory, and how long.
type Place = (u64, usize);

impl Connections {
    pub fn new(services: Vec<Service>, ports: Option<Ports>, refusals: Refusals) -> Self {
        Self { services, ports, refusals }
    }

    /// None for a call of another kind.
    pub fn judge(&mut self, call: &Call, writable: &[PathBuf]) -> Option<io::Result<Verdict>> {
        let place = |index| (call.argument(index), call.argument(index + 1) as u32 as usize);
        Some(match call.number() {
            libc::SYS_connect => self.reach(call, &[place(1)], writable),
            libc::SYS_sendto => self.reach(call, &[place(4)], writable),
            libc::SYS_sendmsg => recipients(call, 1).and_then(|all| self.reach(call, &all, writable)),
            libc::SYS_sendmmsg => recipients(call, call.argument(2)).and_then(|all| self.reach(call, &all, writable)),
            libc::SYS_bind => self.bind(call, place(1)),
            libc::SYS_listen => self.ports.as_mut()?.note_socket(call.descriptor(0)).map(|()| Verdict::Proceed),
            _ => return None,
        })
    }

    fn bind(&mut self, call: &Call, place: Place) -> io::Result<Verdict> {
        self.ports.iter_mut().try_for_each(|ports| ports.note_socket(call.descriptor(0)))?;
        if let (Address::Internet(wanted), Some(ports)) = (address_at(call, place)?, &mut self.ports)
            && wanted.port() != 0
            && is_stream(call)?
            && !self.services.contains(&Service::Port(wanted.port()))
        {
            redirect(call, place, wanted, ports.claim(wanted)?)?;
        }
        Ok(Verdict::Proceed)
    }

    fn reach(&mut self, call: &Call, places: &[Place], writable: &[PathBuf]) -> io::Result<Verdict> {
        for place in places.iter().filter(|(address, length)| *address != 0 && *length != 0) {
            let (error, refusal) = match address_at(call, *place)? {
                Address::Internet(to) => self.reach_address(call, *place, to)?,
                Address::Socket(path) => self.reach_socket(call, &path, writable),
                Address::Other => continue,
            };
            let mut refusals = locked(&self.refusals);
            let has_room = refusals.len() < MOST_REFUSALS;
            refusals.extend(refusal.filter(|_| has_room));
            if let Some(error) = error.filter(|_| self.ports.is_some()) {
                return Ok(Verdict::Fail(error));
            }
        }
        Ok(Verdict::Proceed)
    }

    /// The error that a network of its own would give, and what to tell the host.
    fn reach_address(
        &mut self,
        call: &Call,
        place: Place,
        to: SocketAddr,
    ) -> io::Result<(Option<i32>, Option<Refusal>)> {
        let (address, service) = (to.ip().to_canonical(), Service::Port(to.port()));
        let is_here = address.is_loopback() || address.is_unspecified();
        if is_here && self.services.contains(&service) {
            return Ok((None, None));
        }
        let is_stream = is_stream(call)?;
        if to.port() == NAME_SERVER {
            return Ok((Some(libc::ECONNREFUSED), Some(Refusal::Lookup)));
        } else if !is_stream {
            let Some(ports) = self.ports.as_mut().filter(|_| is_here) else {
                return Ok((Some(libc::ENETUNREACH), None));
            };
            // An answer comes to the sender's own port.
            ports.note_socket(call.descriptor(0))?;
            return Ok((ports.is_others_for_datagrams(to.port()).then_some(libc::ECONNREFUSED), None));
        } else if !is_here {
            return Ok((Some(libc::ENETUNREACH), Some(Refusal::Direct(SocketAddr::new(address, to.port())))));
        }
        let is_own = match &mut self.ports {
            Some(ports) => ports.own(to.port()).map(|port| redirect(call, place, to, port)).transpose()?.is_some(),
            None => is_taken(to),
        };
        locked(&self.refusals).retain(|refusal| !is_own || *refusal != Refusal::Service(service.clone()));
        Ok(if is_own { (None, None) } else { (Some(libc::ECONNREFUSED), Some(Refusal::Service(service))) })
    }

    fn reach_socket(&self, call: &Call, path: &Path, writable: &[PathBuf]) -> (Option<i32>, Option<Refusal>) {
        let place = call.locate(None, path);
        let is_reached = match self.ports {
            Some(_) => resolve(&place, true).is_ok_and(|real| writable.iter().any(|it| real.starts_with(it))),
            None => place.metadata().is_ok_and(|meta| meta.file_type().is_socket()),
        };
        let refusal = path.is_absolute().then(|| Refusal::Service(Service::Socket(Bytes::from_os(path))));
        if is_reached { (None, None) } else { (Some(libc::ENOENT), refusal) }
    }
}

fn is_stream(call: &Call) -> io::Result<bool> {
    let mut protocol = [0; 32];
    let length = rustix::fs::getxattr(call.descriptor(0), "system.sockprotoname", &mut protocol)?;
    Ok(!protocol[..length].starts_with(b"UDP") && !protocol[..length].starts_with(b"PING"))
}

fn redirect(call: &Call, (address, _): Place, asked: SocketAddr, port: u16) -> io::Result<()> {
    if port == asked.port() { Ok(()) } else { call.write(address + 2, &port.to_be_bytes()) }
}

/// Each header begins with its recipient's place.
fn recipients(call: &Call, count: u64) -> io::Result<Vec<Place>> {
    let size = size_of::<libc::mmsghdr>();
    let headers = call.read(call.argument(1), size * (count as u32).min(libc::UIO_MAXIOV as u32) as usize)?;
    let place = |header: &[u8]| {
        let (address, rest) = header.split_first_chunk()?;
        Some((u64::from_ne_bytes(*address), u32::from_ne_bytes(*rest.first_chunk()?) as usize))
    };
    Ok(headers.chunks(size).filter_map(place).collect())
}

fn address_at(call: &Call, (address, length): Place) -> io::Result<Address> {
    let bytes = call.read(address, length.min(size_of::<libc::sockaddr_storage>()))?;
    let Some((family, rest)) = bytes.split_first_chunk() else { return Ok(Address::Other) };
    let internet = |address: Option<IpAddr>| {
        let to = address.zip(rest.first_chunk()).map(|(ip, port)| SocketAddr::new(ip, u16::from_be_bytes(*port)));
        to.map_or(Address::Other, Address::Internet)
    };
    let after = |skipped: usize| rest.get(skipped..).unwrap_or_default();
    Ok(match i32::from(u16::from_ne_bytes(*family)) {
        // To `connect`, no family means no address. Any other call takes it for IPv4.
        libc::AF_UNSPEC if call.number() == libc::SYS_connect => Address::Other,
        libc::AF_INET | libc::AF_UNSPEC => internet(after(2).first_chunk::<4>().map(|octets| (*octets).into())),
        libc::AF_INET6 => internet(after(6).first_chunk::<16>().map(|octets| (*octets).into())),
        libc::AF_UNIX => match rest.split(|byte| *byte == 0).next() {
            Some([]) | None => Address::Other,
            Some(path) => Address::Socket(OsStr::from_bytes(path).into()),
        },
        _ => Address::Other,
    })
}
