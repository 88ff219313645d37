//! What a run's receipts prove. No model and no script has a say in it.

mod checks;
mod conclusions;
mod effects;
mod export;
mod files;
mod recheck;
mod timeline;

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

pub use checks::Check;
pub use conclusions::{Next, Unproven};
pub use effects::{Cost, Costs, Entry, Reviewed};
pub use export::export;
pub use files::{ChangedFile, Listing};
pub use recheck::{Recheck, recheck, rechecked};
pub use timeline::{Bar, Timeline};

use crate::{
    engine::Host,
    model::{Failure, Gate, Guidance, Hash, Millis, Report, RunId, Secrets, Status, Wait, count, list, now},
    router::Router,
    store::{EffectDetail, RunRecord, Store},
    workspace::{Detail, Workspace, env_files_near, find_secrets, snapshot},
};

/// The most items in one list, and the most bytes of one quoted text.
const MOST_ITEMS: usize = 50;
const MOST_BYTES: usize = 4000;

#[derive(Debug, Serialize)]
pub struct Evidence {
    pub run: RunId,
    pub name: String,
    pub status: Status,
    /// The run is verified, and every gate's latest result on today's revision is a pass.
    pub holds: bool,
    pub workspace: String,
    /// Of the checkout today. None if that cannot be read.
    pub revision: Option<Hash>,
    pub created: Millis,
    /// When this was put together.
    pub as_of: Millis,
    pub staged: bool,
    pub error: Option<Failure>,
    pub waiting: Vec<Wait>,
    /// What people sent with `swarm steer`, oldest first.
    pub guidance: Vec<Guidance>,
    pub observed: Observed,
    pub claimed: Claimed,
    pub unproven: Vec<Unproven>,
    pub usage: Costs,
    pub next: Next,
    pub timeline: Timeline,
    pub scripts: Vec<Listing>,
    /// What was left out for length. Empty if nothing was.
    pub cut: Vec<String>,
}

/// What the host saw for itself.
#[derive(Debug, Serialize)]
pub struct Observed {
    pub checks: Vec<Check>,
    pub files: Vec<ChangedFile>,
    pub reviews: Vec<Reviewed>,
    pub failures: Vec<Entry>,
    pub outward: Vec<Entry>,
    /// How many of each kind there were.
    pub effects: BTreeMap<String, usize>,
}

/// What the script and its agents said, which proves nothing.
#[derive(Debug, Serialize)]
pub struct Claimed {
    pub value: Option<String>,
    pub statements: Vec<Entry>,
}

type Gates = BTreeMap<String, Gate>;

/// A run as it was stored, and the header of its script.
pub struct Dossier<'a> {
    store: &'a Store,
    run: &'a RunRecord,
    report: Option<Report>,
    effects: Vec<EffectDetail>,
    /// Those that decide its verdict.
    gates: Gates,
    secrets: Secrets,
    /// The run's secrets whose values are not known now.
    unset: Vec<String>,
}

impl<'a> Dossier<'a> {
    /// `own` and `secrets` are the header's gates and its `allow.secrets`.
    pub fn open(host: &'a Host, router: &Router, run: &'a RunRecord, own: Gates, secrets: &[String]) -> Result<Self> {
        let store = &host.store;
        let (report, effects) = (store.report(&run.id)?, store.effect_details(&run.id, None)?);
        let mut gates = checks::added_gates(&effects, store)?;
        // An earlier version of an edited script may have added others.
        if let Some(report) = report.as_ref().filter(|report| report.status.is_success()) {
            gates.retain(|name, _| report.gates.contains_key(name));
        }
        gates.extend(own);
        let mut decided = report.iter().flat_map(|report| report.gates.keys());
        if let Some(lost) = decided.find(|name| !gates.contains_key(*name)) {
            bail!("the script of run {} no longer gives its gate `{lost}`, so what it proved cannot be told", run.id);
        }
        let value = |name: &String| host.settings.environment.get(name).map(|value| &value.0[..]);
        let unset = secrets.iter().filter(|name| value(name).is_none()).cloned().collect();
        let keys = router.pools().iter().flat_map(|pool| pool.keys());
        let found = find_secrets(&host.settings.environment, &run.workspace, env_files_near(&run.workspace));
        let declared: Vec<_> = secrets.iter().filter_map(value).chain(keys).collect();
        let secrets = Secrets::in_any_spelling(found.values().map(String::as_bytes).chain(declared))?;
        Ok(Self { store, run, report, effects, gates, secrets, unset })
    }

    pub fn evidence(&self) -> Result<Evidence> {
        let (run, cut) = (self.run, &mut Cut::default());
        let why = "had secrets that its report could show, and swarm keeps no copy to mask them by";
        ensure!(self.unset.is_empty(), "run {} {why}; set {} as for the run", run.id, list(&self.unset));
        let workspace = Workspace::of_run(run, self.store).ok();
        let revision = workspace.as_ref().map(|workspace| snapshot(workspace, Detail::HASHES));
        let revision = revision.transpose()?.map(|snapshot| snapshot.revision());
        let checks = self.checks(revision, cut)?;
        let holds = run.status == Status::Verified && !checks.is_empty() && checks.iter().all(Check::holds);
        let observed = Observed {
            checks,
            files: self.files(workspace.as_ref(), cut)?,
            reviews: self.reviews(cut),
            failures: self.failures(cut),
            outward: self.outward(cut),
            effects: self.kinds(),
        };
        let value = self.report.as_ref().map(|report| &report.value).filter(|value| !value.is_null());
        let value = value.map(|value| value.as_str().map_or_else(|| format!("{value:#}"), Into::into));
        let value = value.map(|text| self.beginning(text, 5 * MOST_BYTES, cut));
        let masked = |wait: Wait| Wait { message: self.mask(&wait.message), ..wait };
        let waits = self.store.open_waits(&run.id)?.into_iter().map(masked).collect();
        let (waiting, timeline) = (cut.first(waits, MOST_ITEMS, "waits"), self.timeline(cut));
        let error = self.report.as_ref().and_then(|report| report.error.clone());
        let masked = |sent: Guidance| Guidance { text: self.beginning(&sent.text, MOST_BYTES, cut), ..sent };
        let guidance = self.store.guidance(&run.id, 0)?.into_iter().map(masked).collect();
        Ok(Evidence {
            guidance: cut.last(guidance, "messages of guidance"),
            run: run.id.clone(),
            name: self.mask(&run.name),
            status: run.status,
            holds,
            workspace: run.workspace.to_string_lossy().into(),
            revision,
            created: run.created,
            as_of: now(),
            staged: run.stage,
            error: error.map(|error| Failure { message: self.beginning(&error.message, MOST_BYTES, cut), ..error }),
            claimed: Claimed { value, statements: self.statements(cut)? },
            unproven: cut.first(self.unproven(&observed, revision), MOST_ITEMS, "unproven points"),
            usage: self.costs(cut),
            next: self.next(&observed, &waiting),
            scripts: self.listings(&timeline, cut)?,
            cut: cut.notes(),
            timeline,
            waiting,
            observed,
        })
    }

    /// One that was cut off has no end on record.
    fn end_of(&self, effect: &EffectDetail) -> Millis {
        let running = self.run.status == Status::Running && effect.started >= self.run.started;
        effect.ended.unwrap_or_else(|| if running { now() } else { effect.started }).max(effect.started)
    }

    fn mask(&self, text: impl AsRef<[u8]>) -> String {
        self.secrets.redact_text(&String::from_utf8_lossy(&self.secrets.redact(text.as_ref())))
    }

    fn beginning(&self, text: impl AsRef<[u8]>, most: usize, cut: &mut Cut) -> String {
        let text = self.mask(text);
        if text.len() <= most {
            return text;
        }
        *cut.texts.entry(most).or_default() += 1;
        format!("{}…", &text[..text.floor_char_boundary(most)])
    }

    fn ending(&self, text: &[u8], cut: &mut Cut) -> String {
        let text = self.mask(text);
        let Some(start @ 1..) = text.len().checked_sub(MOST_BYTES) else { return text };
        *cut.texts.entry(MOST_BYTES).or_default() += 1;
        format!("…{}", &text[text.ceil_char_boundary(start)..])
    }
}

/// Keeps account of what is left out.
#[derive(Default)]
struct Cut {
    lists: Vec<String>,
    /// How many were cut to each length.
    texts: BTreeMap<usize, usize>,
}

impl Cut {
    fn note(&mut self, shown: usize, all: usize, what: &str) {
        if shown < all {
            self.lists.push(format!("{shown} of {all} {what} are shown"));
        }
    }

    fn first<T>(&mut self, mut items: Vec<T>, most: usize, what: &str) -> Vec<T> {
        self.note(most, items.len(), what);
        items.truncate(most);
        items
    }

    fn last<T>(&mut self, mut items: Vec<T>, what: &str) -> Vec<T> {
        self.note(MOST_ITEMS, items.len(), what);
        items.split_off(items.len().saturating_sub(MOST_ITEMS))
    }

    fn notes(&self) -> Vec<String> {
        let texts =
            self.texts.iter().map(|(most, texts)| format!("{} cut to {most} bytes", count(*texts, "long text")));
        self.lists.iter().cloned().chain(texts).collect()
    }
}
