//! The kinds of effect, and the names under which the journal stores them.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum EffectKind {
    External,
    #[default]
    Exec,
    Agent,
    Gate,
    Review,
    AddGate,
    Expand,
    Check,
    Steering,
    Pools,
    Pick,
    Ask,
    Apply,
    Read,
    List,
    Write,
    Remove,
    Put,
    Get,
    Sleep,
    Now,
    Budget,
}

impl EffectKind {
    const NAMES: &[(Self, &str)] = &[
        (Self::External, "external"),
        (Self::Exec, "exec"),
        (Self::Agent, "agent"),
        (Self::Gate, "gate"),
        (Self::Review, "review"),
        (Self::AddGate, "add_gate"),
        (Self::Expand, "expand"),
        (Self::Check, "check"),
        (Self::Steering, "steering"),
        (Self::Pools, "router.pools"),
        (Self::Pick, "router.pick"),
        (Self::Ask, "ask"),
        (Self::Apply, "apply"),
        (Self::Read, "fs.read"),
        (Self::List, "fs.list"),
        (Self::Write, "fs.write"),
        (Self::Remove, "fs.remove"),
        (Self::Put, "cas.put"),
        (Self::Get, "cas.get"),
        (Self::Sleep, "sleep"),
        (Self::Now, "now"),
        (Self::Budget, "budget"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(kind, _)| *kind == self).expect("every kind has a name").1
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(_, own)| *own == name).map(|(kind, _)| *kind)
    }
}
