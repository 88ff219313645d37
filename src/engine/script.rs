//! What the engine needs from a script: a deterministic machine that is handed results and gives orders.

use serde_json::Value;

use crate::{
    model::{Allow, Call, EffectId, Failure, Hash, Header, Limits, Receipt},
    store::Source,
};

/// The first task is 0.
pub type TaskId = u64;
pub type CallId = u64;

pub trait Script {
    /// Runs until every task is blocked. The first call has nothing to deliver.
    fn advance(&mut self, delivery: Option<Delivery>) -> Vec<Order>;
}

/// Every `Call` and `Seal` gets exactly one, even if it was cancelled.
pub struct Delivery {
    pub call: CallId,
    pub effect: Option<EffectId>,
    pub receipt: Receipt,
}

pub enum Order {
    /// First, if it comes at all.
    Header(Box<Header>),
    Module(String, Source),
    /// The script was given this text of the API.
    Reference(Hash),
    /// `key` names the task among its parent's.
    Fork {
        task: TaskId,
        parent: TaskId,
        key: String,
        isolated: bool,
    },
    /// From here on, `task` builds on what `child` changed.
    Join {
        task: TaskId,
        child: TaskId,
    },
    /// `isolate` is where an applied change came from.
    Call {
        id: CallId,
        task: TaskId,
        call: Box<Call>,
        isolate: Option<TaskId>,
    },
    /// Asks for the change of an isolated task that has ended.
    Seal {
        id: CallId,
        isolate: TaskId,
    },
    Cancel(CallId),
    /// Makes a task that has just been forked the first of a child script.
    Lend {
        task: TaskId,
        allow: Box<Allow>,
        limits: Limits,
    },
    /// A result that the script has made itself, to be handed back in its turn.
    Deliver(Box<Delivery>),
    End(Result<Value, Failure>),
    /// The script or its inputs are unfit to run.
    Refuse(Failure),
}
