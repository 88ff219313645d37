//! Made-up receipts. Only reading is real: the workspace's files say best how much work there is.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    os::unix::ffi::OsStrExt,
    path::Path,
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::{
    admission::Spent,
    agent::resolve_session,
    authoring::check::has_any,
    lua::Setting,
    model::{
        AgentAnswer, Answer, Change, GateAnswer, Globs, Guidance, Hash, Kind, Limits, Outcome, Pick, Receipt, RelPath,
        Request, ReviewAnswer, Usage, now,
    },
    router::PoolStatus,
    verify::sample::{TEXT, Variant, choices, sample},
};

pub const FAILURE: &str = "a made-up failure";
/// A cue that is one of these is what the script looks for in a failure.
const KINDS: [&str; 7] = ["timeout", "scope", "conflict", "no_change", "schema", "no_route", "output_limit"];
const NAME: &str = "made-up";
/// Of one enum's values, or one question's choices.
pub const MOST_CHOICES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Pass,
    Fail,
    FailOnce,
    Choice(usize),
    Sparse,
    /// Its text is one of the stage's cues.
    Says(usize),
    Number(u32),
}

impl Side {
    /// It is there to reach more of the script, and may be nothing that a real call would give.
    pub fn is_probe(self) -> bool {
        matches!(self, Self::Says(_) | Self::Number(_))
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Pass => "passes",
            Self::Fail => "fails",
            Self::FailOnce => "fails once",
            Self::Choice(_) | Self::Says(_) | Self::Number(_) => "gives another answer",
            Self::Sparse => "gives only what its schema requires",
        }
    }
}

pub fn schema_of(request: &Request) -> Option<&Value> {
    match request {
        Request::Agent(agent) => agent.schema.as_ref(),
        Request::Ask(question) => question.schema.as_ref(),
        _ => None,
    }
}

/// The ways in which a request can do other than pass.
pub fn sides(request: &Request, cues: usize) -> Vec<Side> {
    let others = |count: usize| (1..count.min(MOST_CHOICES)).map(Side::Choice);
    let (mut sides, is_free) = match request {
        Request::Agent(_) | Request::Exec(_) => (vec![Side::Fail, Side::FailOnce], true),
        Request::Gate { .. } | Request::Review(_) => (vec![Side::Fail, Side::FailOnce], false),
        Request::Read(_) | Request::Write { .. } | Request::Apply(_) | Request::Expand(_) => (vec![Side::Fail], false),
        Request::Ask(question) => (others(question.choices.len()).collect(), question.choices.is_empty()),
        Request::Steering => (vec![Side::FailOnce], false),
        _ => (Vec::new(), false),
    };
    if let Some(schema) = schema_of(request) {
        sides.extend(others(choices(schema)).chain([Side::Sparse]));
        let has_number = has_any(&schema.to_string(), ["\"integer\"", "\"number\""]);
        sides.extend([Side::Number(0), Side::Number(100)].into_iter().filter(|_| has_number));
    } else if is_free {
        sides.extend((0..cues).map(Side::Says));
    }
    sides
}

/// What all paths share.
pub struct Stage<'a> {
    pub setting: &'a Setting,
    /// Texts that the script looks for.
    pub cues: IndexSet<String>,
    files: OnceCell<BTreeSet<RelPath>>,
}

/// What one path has done so far.
#[derive(Default)]
pub struct Props {
    pub limits: Limits,
    pub agents: u64,
    pub slept: Duration,
    /// None for a file that it removed.
    written: BTreeMap<RelPath, Option<Hash>>,
    last_changed: Vec<RelPath>,
}

/// A path that the globs match, if one is easily had.
fn example(globs: &Globs) -> Vec<RelPath> {
    let candidates = globs.texts().into_iter().map(|it| it.replace("**/", "").replace("**", NAME).replace('*', NAME));
    let mut paths = candidates.filter_map(|path| RelPath::parse(path.as_bytes()).ok());
    Vec::from_iter(paths.find(|path| globs.matches(path)))
}

impl<'a> Stage<'a> {
    pub fn new(setting: &'a Setting, cues: &[String]) -> Self {
        let mut cues = IndexSet::from_iter(cues.iter().cloned());
        cues.truncate(MOST_CHOICES);
        Self { setting, cues, files: OnceCell::new() }
    }

    fn files(&self) -> &BTreeSet<RelPath> {
        self.files.get_or_init(|| {
            let root = &self.setting.workspace;
            let mut walk = ignore::WalkBuilder::new(root);
            walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
            let files = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
            let relative = |path: &Path| RelPath::parse(path.strip_prefix(root).ok()?.as_os_str().as_bytes()).ok();
            files.filter_map(|file| relative(file.path())).collect()
        })
    }

    pub fn seal(&self, props: &Props) -> Result<Receipt> {
        let change = self.setting.host.store.put_change(&Change::default())?;
        Ok(Receipt { changed: props.last_changed.clone(), ..Answer::Ref(change).into() })
    }

    pub fn receipt(&self, request: &Request, side: Side, props: &mut Props) -> Result<Receipt> {
        let store = &self.setting.host.store;
        let said = if let Side::Says(cue) = side { &self.cues[cue] } else { TEXT };
        let (text, ok) = (store.put(said.as_bytes())?, side != Side::Fail);
        let variant = Variant {
            choice: if let Side::Choice(choice) = side { choice } else { 0 },
            sparse: side == Side::Sparse,
            number: if let Side::Number(number) = side { Some(number) } else { None },
        };
        let failed = |kind: Kind, receipt| Ok(Receipt { outcome: Outcome::Failed(kind.because(FAILURE)), ..receipt });
        let mut writing = |globs: &Globs, answer: Answer| {
            let changed = example(globs);
            let change = (!globs.is_empty()).then(|| store.put_change(&Change::default())).transpose()?;
            if !changed.is_empty() {
                props.last_changed.clone_from(&changed);
            }
            Ok(Receipt { changed, change, ..answer.into() })
        };
        let answer = match request {
            Request::Exec(_) | Request::Agent(_) if KINDS.contains(&said) => {
                return failed(Kind(said.to_owned().into()), self.receipt(request, Side::Fail, props)?);
            }
            Request::Exec(exec) => {
                let answer = Answer::Command { code: i32::from(!ok), stdout: Some(text), stderr: Some(text) };
                return if ok || exec.may_fail {
                    writing(&exec.access.write, answer)
                } else {
                    failed(Kind::EXIT, answer.into())
                };
            }
            Request::Agent(agent) => {
                if let Some(name) = agent.session.as_ref().filter(|it| **it != Hash::of(NAME.as_bytes()).to_string()) {
                    let is_ref = *name == text.to_string();
                    ensure!(!is_ref, "`session` must be the `session` of an earlier result, not its `ref`");
                    resolve_session(store, name)?;
                }
                let value = agent.schema.as_ref().filter(|_| ok).map(|schema| sample(schema, variant).to_string());
                let value = value.map(|json| store.put(json.as_bytes())).transpose()?;
                let answer = Answer::Agent(Box::new(AgentAnswer { value, ..agent_answer(value.unwrap_or(text)) }));
                return if ok { writing(&agent.access.write, answer) } else { failed(Kind::TIMEOUT, answer.into()) };
            }
            Request::Apply(change) if store.has_blob(*change)? && store.get_change(*change).is_err() => bail!(
                "the change of `swarm.apply` must come from `swarm.isolate`; an agent's own edits land by themselves"
            ),
            Request::Gate { .. } => {
                Answer::Gate(GateAnswer { ok, output: Some(text), revision: Some(text), ..GateAnswer::default() })
            }
            Request::Review(_) => {
                let (summary, concerns) = (TEXT.into(), Vec::from_iter((!ok).then(|| TEXT.into())));
                let by = agent_answer(text);
                Answer::Review(Box::new(ReviewAnswer { ok, summary, concerns, subject: text, independent: true, by }))
            }
            Request::Steering => {
                Answer::Guidance(Vec::from_iter((!ok).then(|| Guidance { id: 1, text: TEXT.into(), replace: false })))
            }
            Request::Write { .. } | Request::Apply(_) if !ok => return failed(Kind::CONFLICT, Receipt::default()),
            _ if !ok => return failed(Kind::INVALID, Receipt::default()),
            Request::Ask(question) => Answer::Value(match (question.choices.get(variant.choice), &question.schema) {
                (Some(choice), None) => json!(choice),
                (_, Some(schema)) => sample(schema, variant),
                (None, None) => question.default.clone().filter(|_| !side.is_probe()).unwrap_or(json!(said)),
            }),
            Request::Pools => {
                let pool = PoolStatus { name: NAME.into(), family: NAME.into(), tier: 3, ..PoolStatus::default() };
                Answer::Value(json!([pool]))
            }
            Request::Pick(wanted, _) => {
                let (pool, family, floor) = (Some(NAME.into()), Some(NAME.into()), wanted.floor());
                Answer::Value(json!(Pick { pool, family, floor, reason: TEXT.into(), ..Pick::default() }))
            }
            Request::Apply(_) => return Ok(Receipt { changed: props.last_changed.clone(), ..Receipt::default() }),
            Request::Read(path) => Answer::Blob(match props.written.get(path) {
                Some(written) => written.unwrap_or(text),
                None if self.files().contains(path) => {
                    store.put_from(fs_err::File::open(path.under(&self.setting.workspace))?)?
                }
                // A command or an agent might have made it.
                None => text,
            }),
            Request::List(globs) => {
                let untouched = self.files().iter().filter(|path| !props.written.contains_key(*path));
                let written = props.written.iter().filter_map(|(path, blob)| blob.map(|_| path));
                let mut paths: Vec<_> = untouched.chain(written).filter(|path| globs.matches(path)).cloned().collect();
                paths.sort();
                Answer::Paths(if paths.is_empty() { example(globs) } else { paths })
            }
            Request::Write { path, .. } | Request::Remove(path) => {
                let blob = request.bodies().first().map(|data| store.put(&data.bytes)).transpose()?;
                props.written.insert(path.clone(), blob);
                props.last_changed = vec![path.clone()];
                Answer::None
            }
            Request::Put(data) => Answer::Ref(store.put(&data.bytes)?),
            Request::Get(blob) if store.has_blob(*blob)? => Answer::Blob(*blob),
            Request::Get(blob) => bail!("nothing is stored as {blob}"),
            Request::Sleep(duration) => {
                props.slept = props.slept.saturating_add(*duration);
                Answer::None
            }
            Request::Now => Answer::Value(json!(now() as f64 / 1000.0 + props.slept.as_secs_f64())),
            Request::Budget => {
                let mut left = Spent::default().left(&props.limits);
                left["agents"] = left["agents"].as_u64().unwrap_or_default().saturating_sub(props.agents).into();
                Answer::Value(left)
            }
            Request::AddGate { .. } | Request::Expand(_) | Request::Check(_) => Answer::None,
        };
        Ok(answer.into())
    }
}

fn agent_answer(text: Hash) -> AgentAnswer {
    let mut usage = Usage::default();
    let used = &mut usage.amounts;
    (used.input, used.output, used.cache_read, used.cache_write, used.cost) =
        (Some(1), Some(1), Some(1), Some(1), Some(0.0));
    let (pool, family, model, session) = (NAME.into(), NAME.into(), Some(NAME.into()), Some(Hash::of(NAME.as_bytes())));
    AgentAnswer { text, finished: true, pool, family, model, session, usage, ..AgentAnswer::default() }
}
