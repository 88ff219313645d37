//! When each task was busy, in a size that does not grow with the run.

use std::{cmp::Reverse, collections::HashMap};

use serde::Serialize;

use super::{Cut, Dossier, Entry, effects::outcome};
use crate::model::{EffectId, Millis, excerpt, show_task};

const MOST_EFFECTS: usize = 400;
const MOST_LANES: usize = 40;
/// Effects that are not listed merge into one bar when they are closer than this part of the whole.
const RESOLUTION: Millis = 200;
/// A longer time in which nothing ran, as before a resume, is shown as this long.
const LONGEST_GAP: Millis = 1000;

#[derive(Debug, Serialize)]
pub struct Timeline {
    pub length_ms: Millis,
    /// Time that was left out because nothing ran in it.
    pub idle_ms: Millis,
    pub lanes: Vec<Lane>,
    /// Those with a bar of their own, in order of id.
    pub effects: Vec<Entry>,
}

#[derive(Debug, Serialize)]
pub struct Lane {
    pub task: String,
    pub bars: Vec<Bar>,
}

#[derive(Debug, Serialize)]
pub struct Bar {
    /// None for several effects together.
    pub effect: Option<EffectId>,
    pub start_ms: Millis,
    pub end_ms: Millis,
    /// It is part of the chain of effects that the run's end had to wait for.
    pub critical: bool,
}

/// Goes back from the last effect to end, each time to the last that had ended when that one began.
/// A script moves only when it gets a result, so that is the one that set it off or gave up its place.
fn critical_path(spans: &[(Millis, Millis)]) -> Vec<bool> {
    let mut by_end: Vec<_> = (0..spans.len()).collect();
    by_end.sort_by_key(|index| spans[*index].1);
    let (mut critical, mut follower) = (vec![false; spans.len()], None::<usize>);
    for index in by_end.into_iter().rev() {
        if follower.is_none_or(|follower| index < follower && spans[index].1 <= spans[follower].0) {
            (critical[index], follower) = (true, Some(index));
        }
    }
    critical
}

/// Moves the spans to start at 0 and closes long gaps. Returns the time that was taken out.
fn close_gaps(spans: &mut [(Millis, Millis)]) -> Millis {
    let origin = spans.first().map_or(0, |span| span.0);
    let (mut busy_until, mut idle) = (origin, 0);
    for (start, end) in spans {
        idle += (*start - busy_until - LONGEST_GAP).max(0);
        busy_until = busy_until.max(*end);
        (*start, *end) = ((*start - origin - idle).max(0), (*end - origin - idle).max(0));
    }
    idle
}

impl Dossier<'_> {
    pub(super) fn timeline(&self, cut: &mut Cut) -> Timeline {
        let effects = &self.effects;
        let mut spans: Vec<_> = effects.iter().map(|effect| (effect.started, self.end_of(effect))).collect();
        let (critical, idle_ms) = (critical_path(&spans), close_gaps(&mut spans));
        let length_ms = spans.iter().map(|span| span.1).max().unwrap_or(0);

        let mut ranked: Vec<_> = (0..effects.len()).collect();
        ranked.sort_by_cached_key(|&index| {
            let (effect, (start, end)) = (&effects[index], spans[index]);
            let weighty = matches!(effect.kind.as_str(), "gate" | "review" | "external");
            Reverse((weighty, outcome(effect) != "ok", end - start, critical[index]))
        });
        let mut tasks = HashMap::<&str, usize>::new();
        for &index in &ranked {
            let rank = tasks.len();
            tasks.entry(&effects[index].task).or_insert(rank);
        }
        cut.note(MOST_LANES, tasks.len(), "tasks");
        let mut listed = cut.first(ranked, MOST_EFFECTS, "effects");
        listed.sort_unstable();

        let (mut lanes, mut places) = (Vec::<Lane>::new(), HashMap::new());
        for (index, (effect, &(start_ms, end_ms))) in effects.iter().zip(&spans).enumerate() {
            let rank = tasks[effect.task.as_str()].min(MOST_LANES);
            let (place, merged) = places.entry(rank).or_insert_with(|| {
                let task = match effect.task.as_str() {
                    _ if rank == MOST_LANES => "other tasks".into(),
                    "" => "main".into(),
                    crate::engine::VERDICT_TASK => effect.task.clone(),
                    path => excerpt(&self.mask(show_task(path)), 200),
                };
                lanes.push(Lane { task, bars: Vec::new() });
                (lanes.len() - 1, [None::<usize>; 2])
            });
            let (bars, critical) = (&mut lanes[*place].bars, critical[index]);
            let (own, merged) = (listed.binary_search(&index).is_ok(), &mut merged[usize::from(critical)]);
            match merged.filter(|last| !own && start_ms - bars[*last].end_ms <= length_ms / RESOLUTION) {
                Some(last) => bars[last].end_ms = bars[last].end_ms.max(end_ms),
                None => {
                    *merged = if own { *merged } else { Some(bars.len()) };
                    bars.push(Bar { effect: own.then_some(effect.id), start_ms, end_ms, critical });
                }
            }
        }
        let effects = listed.into_iter().map(|index| self.entry(&effects[index], b"", cut)).collect();
        Timeline { length_ms, idle_ms, lanes, effects }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_critical_path_goes_through_the_slower_branch() {
        let spans = [(0, 10), (10, 30), (10, 90), (30, 40), (90, 95)];
        assert_eq!(critical_path(&spans), [true, false, true, false, true]);
    }

    #[test]
    fn only_time_in_which_nothing_ran_is_left_out() {
        let mut spans = [(500, 9500), (600, 700), (8000, 8100), (60_500, 60_600)];
        assert_eq!(close_gaps(&mut spans), 50_000);
        assert_eq!(spans, [(0, 9000), (100, 200), (7500, 7600), (10_000, 10_100)]);
    }
}
