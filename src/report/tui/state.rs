//! What the TUI shows, and how it is kept fresh.

use std::collections::HashMap;

use anyhow::Result;

use crate::{
    engine::run_change,
    model::{EffectId, RunId, Status, Wait, count},
    report::{
        LogReader, Piece, inert,
        tree::{self, Row},
    },
    router::PoolRecords,
    store::{Outline, Page, RunFilter, RunRecord, Store},
    workspace::patch,
};

const MOST_RUNS: usize = 200;
const MOST_EFFECTS: usize = 500;
const MOST_FILES: usize = 100;
const MOST_ACTIONS: usize = 5;
/// Of a diff, or of each stream of a log.
const MOST_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Pane {
    #[default]
    Info,
    Diff,
    Logs,
}

/// Each names its subject, since the lists may move while it waits in a dialog.
pub enum Action {
    /// With what was typed.
    Answer(RunId, Wait, String),
    Cancel(Box<RunRecord>, Option<EffectId>),
    Resume(RunId),
}

/// The selected run.
#[derive(Default)]
pub struct Viewed {
    pub run: RunId,
    /// The last event that the rest accounts for.
    seen: i64,
    pub outline: Outline,
    pub actions: HashMap<EffectId, Vec<String>>,
    pub waits: Vec<Wait>,
}

#[derive(Default)]
pub struct State {
    /// Listed even if it is old.
    pinned: Option<RunId>,
    pub runs: Vec<RunRecord>,
    /// Says so if older runs are left out.
    pub older: String,
    pub selected: usize,
    pub viewed: Viewed,
    pub rows: Vec<Row>,
    /// Set while the keys move in the tree, and not among the runs.
    pub effect: Option<EffectId>,
    pub pane: Pane,
    /// Inert lines.
    pub detail: Vec<String>,
    /// What `detail` is about, and the version of that.
    loaded: Option<(Option<EffectId>, Pane, i64)>,
    /// Lines from the top, or in a log from the bottom.
    pub scroll: usize,
    pub pools: PoolRecords,
    /// The action that a person has yet to complete or confirm.
    pub dialog: Option<Action>,
    pub notice: String,
    pub quit: bool,
}

impl State {
    pub fn new(store: &Store, first: Option<RunRecord>) -> Result<Self> {
        let pinned = first.as_ref().map(|run| run.id.clone());
        let mut state = Self { pinned, runs: Vec::from_iter(first), ..Self::default() };
        state.refresh(store).map(|()| state)
    }

    pub fn run(&self) -> Option<&RunRecord> {
        self.runs.get(self.selected)
    }

    pub fn refresh(&mut self, store: &Store) -> Result<()> {
        let current = self.run().map(|run| run.id.clone());
        let active = RunFilter { statuses: RunFilter::ACTIVE.into(), ..RunFilter::default() };
        let mut runs = store.matching_runs(&active, MOST_RUNS)?;
        let pinned = self.pinned.as_ref().and_then(|id| store.find_run(&id.0, "".as_ref()).ok());
        let newest = store.runs(None, MOST_RUNS as u32 + 1)?;
        self.older = if newest.len() > MOST_RUNS { format!(" the newest {MOST_RUNS} ") } else { String::new() };
        for run in newest.into_iter().take(MOST_RUNS).chain(pinned) {
            if !runs.iter().any(|listed| listed.id == run.id) {
                runs.push(run);
            }
        }
        self.selected = runs.iter().position(|run| Some(&run.id) == current.as_ref()).unwrap_or(0);
        (self.runs, self.pools) = (runs, PoolRecords::load(store)?);
        self.load_run(store)?;
        self.load_selection(store)
    }

    fn load_run(&mut self, store: &Store) -> Result<()> {
        let Some(run) = self.runs.get(self.selected) else {
            (self.viewed, self.rows, self.effect, self.detail) = Default::default();
            return Ok(());
        };
        if self.viewed.run != run.id {
            self.viewed = Viewed { run: run.id.clone(), seen: -1, ..Viewed::default() };
            (self.effect, self.loaded, self.scroll) = Default::default();
        }
        let (viewed, last) = (&mut self.viewed, store.last_event(&run.id)?);
        if last != viewed.seen {
            viewed.outline = store.outline(&run.id, Page { after: None, most: MOST_EFFECTS })?;
            for (effect, text) in store.activity(&run.id, viewed.seen, last)? {
                let actions = viewed.actions.entry(effect).or_default();
                actions.insert(0, text);
                actions.truncate(MOST_ACTIONS);
            }
            viewed.seen = last;
        }
        viewed.waits = store.open_waits(&run.id)?;
        self.rows = tree::rows(&viewed.outline.effects, run.status == Status::Running);
        Ok(())
    }

    pub fn load_selection(&mut self, store: &Store) -> Result<()> {
        if self.run().is_some_and(|run| run.id != self.viewed.run) {
            self.load_run(store)?;
        }
        let (Some(run), viewed) = (self.runs.get(self.selected), &self.viewed) else { return Ok(()) };
        let effect = self.effect.map(|id| store.effect_details(&run.id, Some(id))).transpose()?;
        let effect = effect.and_then(|mut found| found.pop());
        // A diff or a log may be large, and that of an effect that has ended never changes.
        let version = effect.as_ref().map_or(Some(viewed.seen), |effect| effect.ended);
        let wanted = version.filter(|_| self.pane != Pane::Info).map(|version| (self.effect, self.pane, version));
        if wanted.is_some() && wanted == self.loaded {
            return Ok(());
        }
        (self.loaded, self.detail) = (wanted, Vec::new());
        let text = match (self.pane, effect) {
            (Pane::Info, Some(effect)) => {
                let actions = viewed.actions.get(&effect.id).into_iter().flatten().rev().cloned().collect::<Vec<_>>();
                tree::particulars(&effect, run.status == Status::Running, &actions)
            }
            (Pane::Info, None) => overview(store, run, &viewed.waits)?,
            (Pane::Diff, _) => diff(store, run, self.effect)?,
            (Pane::Logs, Some(effect)) => {
                let pieces = LogReader::new(store, &run.id, effect.id).read(MOST_BYTES)?;
                let cut = format!("[the last {} KiB; `swarm runs logs` has it all]\n", MOST_BYTES >> 10);
                let shown = |piece: &Piece| {
                    format!("{}\n{}", piece.text.trim_end_matches('\n'), if piece.is_cut { &cut } else { "" })
                };
                pieces.iter().map(shown).collect()
            }
            (Pane::Logs, None) => "Press Tab, and choose an effect.".into(),
        };
        self.detail = inert(&text).lines().map(|line| line.replace('\t', "    ")).collect();
        Ok(())
    }
}

fn overview(store: &Store, run: &RunRecord, waits: &[Wait]) -> Result<String> {
    let mut text: String = waits.iter().map(|wait| format!("waiting  {}\n", wait.message)).collect();
    if let Some(report) = store.report(&run.id)? {
        text.extend(report.error.iter().map(|error| format!("error    {error}\n")));
        for (name, gate) in &report.gates {
            text += &format!("gate     {name} {}\n", if gate.ok { "passed" } else { "said no" });
        }
        text.extend(report.changed.iter().take(MOST_FILES).map(|path| format!("changed  {path}\n")));
        if let Some(more @ 1..) = report.changed.len().checked_sub(MOST_FILES) {
            text += &format!("changed  and {}\n", count(more, "more file"));
        }
    }
    Ok(text + &format!("script   {}\nin       {}\n", run.program.script.name, run.workspace.display()))
}

fn diff(store: &Store, run: &RunRecord, effect: Option<EffectId>) -> Result<String> {
    let mut buffer = vec![0; MOST_BYTES];
    let mut space = &mut buffer[..];
    let written = patch(&run_change(store, run, effect)?, store, &mut space);
    let length = MOST_BYTES - space.len();
    let cut = format!("[the first {} KiB; `swarm runs diff` has it all]\n", MOST_BYTES >> 10);
    let start = if length == MOST_BYTES && written.is_err() { cut } else { written.map(|()| String::new())? };
    Ok(start + &String::from_utf8_lossy(&buffer[..length]))
}
