//! Copies a run's events to its journal.

use std::collections::HashMap;

use crate::{
    model::{EffectId, Event, Millis, RunId, count, now},
    store::Store,
};

/// How many events are held for a script that has not become a run yet.
const MOST_EARLY: usize = 1000;
/// Past this many actions of one agent, one a second is kept. Its log has them all.
const MOST_ACTIONS: u32 = 1000;

#[derive(Default)]
pub struct Recorder {
    journal: Option<(Store, RunId)>,
    early: Vec<Event>,
    /// How many more there were.
    lost: usize,
    /// How many each running agent has had, and when the last was kept.
    actions: HashMap<EffectId, (u32, Millis)>,
}

impl Recorder {
    pub fn attach(&mut self, store: &Store, run: &RunId) {
        self.journal = Some((store.clone(), run.clone()));
    }

    pub fn take(&mut self, event: &Event) {
        let Self { journal, early, lost, actions } = self;
        let Some((store, run)) = journal else {
            return if early.len() < MOST_EARLY { early.push(event.clone()) } else { *lost += 1 };
        };
        match event {
            // The journal has these two from the effect's row.
            Event::Started(info) => return tracing::debug!(?info, "an effect has started"),
            Event::Ended { effect, receipt } => {
                tracing::debug!(effect, outcome = ?receipt.outcome, "an effect has ended");
                actions.remove(effect);
                return store.live_log(run, *effect).into_iter().for_each(|file| drop(std::fs::remove_file(file)));
            }
            Event::Activity { effect, .. } => {
                let (kept, last) = actions.entry(*effect).or_default();
                if *kept == MOST_ACTIONS {
                    let note = format!(
                        "past {MOST_ACTIONS} actions of effect {effect}, one a second is kept; `swarm runs logs` has them all"
                    );
                    store.record_event(run, now(), Event::Note(note));
                    *kept += 1;
                }
                if *kept > MOST_ACTIONS && now() - *last < 1000 {
                    return;
                }
                (*kept, *last) = (*kept + 1, now());
            }
            _ => {}
        }
        tracing::trace!(?event);
        if let lost @ 1.. = std::mem::take(lost) {
            let left_out = count(lost, "more event");
            let note = format!("only {MOST_EARLY} are kept from before the first effect; left out: {left_out}");
            early.push(Event::Note(note));
        }
        [event.clone()].into_iter().chain(early.drain(..)).for_each(|event| store.record_event(run, now(), event));
    }
}
