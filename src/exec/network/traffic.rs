//! What one job's connections share: who judges them, what was refused, and when they all end.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use futures_util::future::BoxFuture;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::outbound::Outbound;
use crate::{
    model::{HostPattern, Withheld},
    store::locked,
};

const BUFFER: usize = 128 << 10;
const MOST_REFUSALS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Admission {
    Refused,
    /// A wildcard has it, and whoever owns such a name can point it anywhere.
    IfPublic,
    Granted,
}

/// It is told whether the host may yet turn out to be public.
type Judge = Box<dyn Fn(HostPattern, bool) -> BoxFuture<'static, Admission> + Send + Sync>;

pub struct Traffic {
    judge: Judge,
    outbound: Arc<Outbound>,
    /// Each with its host, for as long as that is being judged.
    refusals: Mutex<BTreeMap<Withheld, Option<HostPattern>>>,
    closed: CancellationToken,
}

impl Traffic {
    pub fn new(judge: Judge, outbound: Arc<Outbound>) -> (Arc<Self>, DropGuard) {
        let (refusals, closed) = (Mutex::default(), CancellationToken::new());
        (Self { judge, outbound, refusals, closed: closed.clone() }.into(), closed.drop_guard())
    }

    pub async fn take_refusals(&self, waits: bool) -> Vec<Withheld> {
        let (all, mut refused) = (std::mem::take(&mut *locked(&self.refusals)), Vec::new());
        for (withheld, undecided) in all {
            match undecided {
                Some(host) if !waits || (self.judge)(host.clone(), false).await != Admission::Refused => {}
                _ => refused.push(withheld),
            }
        }
        refused
    }

    /// Judging a host may take longer than the job waits.
    pub async fn admit(&self, host: &HostPattern, may_be_public: bool, withheld: &Withheld) -> Admission {
        self.note(withheld, Some(host));
        let admission = (self.judge)(host.clone(), may_be_public).await;
        locked(&self.refusals).remove(withheld);
        admission
    }

    pub fn note_refusal(&self, withheld: &Withheld) {
        self.note(withheld, None);
    }

    fn note(&self, withheld: &Withheld, undecided: Option<&HostPattern>) {
        let mut refusals = locked(&self.refusals);
        if refusals.len() < MOST_REFUSALS {
            refusals.insert(withheld.clone(), undecided.cloned());
        }
    }

    pub fn outbound(&self) -> &Outbound {
        &self.outbound
    }

    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(work));
    }
}

pub async fn relay(mut client: impl AsyncRead + AsyncWrite + Unpin, mut server: TcpStream) {
    let _ = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER, BUFFER).await;
}
