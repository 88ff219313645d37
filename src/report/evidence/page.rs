//! The report as one HTML page. It has no script and fetches nothing, and the template escapes every value.

use std::io::Read;

use anyhow::Result;
use askama::Template;

use super::outline::{self, Section};
use crate::{
    evidence::{Bar, Cost, Entry, Evidence},
    model::{EffectId, Status},
    report::inert,
};

const SIGNATURE: &str = r#"<meta name="generator" content="swarm">"#;

#[derive(Template)]
#[template(path = "page.html", config = "assets/templates/askama.toml")]
struct Page<'a> {
    evidence: &'a Evidence,
    opening: Vec<Section>,
    files: Section,
    details: Vec<Section>,
    costs: [(&'static str, &'a [Cost]); 2],
}

impl Page<'_> {
    fn tone(&self) -> &'static str {
        let outdated = self.evidence.status == Status::Verified && !self.evidence.holds;
        if outdated { "open" } else { outline::tone(self.evidence.status.name()) }
    }

    fn listed(&self, effect: &Option<EffectId>) -> Option<&Entry> {
        let effects = &self.evidence.timeline.effects;
        effects.binary_search_by_key(&(*effect)?, |entry| entry.effect).ok().map(|index| &effects[index])
    }

    fn place(&self, bar: &Bar) -> String {
        let percent = |millis| 100.0 * millis as f64 / self.evidence.timeline.length_ms.max(1) as f64;
        format!("left:{:.2}%;width:{:.2}%", percent(bar.start_ms), percent(bar.end_ms - bar.start_ms))
    }

    /// Its part of the whole, by the best figure that is known.
    fn share(&self, cost: &Cost) -> String {
        let measures =
            |cost: &Cost| [cost.usage.amounts.cost.unwrap_or(0.0), cost.usage.tokens() as f64, cost.calls as f64];
        let known =
            measures(cost).into_iter().zip(measures(&self.evidence.usage.total)).find(|(_, whole)| *whole > 0.0);
        format!("width:{:.0}%", known.map_or(0.0, |(part, whole)| 100.0 * part / whole))
    }

    /// The id of the script's line that asked for it.
    fn anchor(&self, entry: &Entry) -> Option<String> {
        let file = self.evidence.scripts.iter().position(|script| Some(&script.name) == entry.site.file.as_ref())?;
        Some(format!("s{file}-{}", entry.site.line?))
    }

    fn diff_class(&self, line: &str) -> &'static str {
        match line.as_bytes() {
            [b'+', ..] => "plus",
            [b'-', ..] => "minus",
            [b' ', ..] => "same",
            _ => "hunk",
        }
    }

    /// Without the header, whose names the page has shown already.
    fn hunks<'d>(&self, diff: &'d str) -> std::str::Lines<'d> {
        diff.find("\n@@ ").map_or(diff, |start| &diff[start + 1..]).lines()
    }
}

/// Whether `page` wrote it.
pub fn is_page(source: impl Read) -> Result<bool> {
    let mut start = Vec::new();
    source.take(256).read_to_end(&mut start)?;
    Ok(String::from_utf8_lossy(&start).contains(SIGNATURE))
}

pub fn page(evidence: &Evidence) -> Result<String> {
    let costs = [("Pool", &evidence.usage.by_pool[..]), ("Phase", &evidence.usage.by_phase[..])];
    let (opening, files, details) = (outline::opening(evidence), outline::files(evidence), outline::details(evidence));
    Ok(inert(&Page { evidence, opening, files, details, costs }.render()?))
}
