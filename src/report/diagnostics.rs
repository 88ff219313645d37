//! What the checker found, with excerpts of the source, and the envelope.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{inert, one_line};
use crate::{
    authoring::{
        check::{Checked, Diagnostic},
        rehearsal::{Estimate, MOST_PATHS, Rehearsal, TIME},
    },
    model::{Gate, Limit, count, excerpt, list},
};

pub fn checked(name: &str, checked: &Checked) -> String {
    format!("{}{}: {}\n", findings(checked), one_line(name), tally(checked))
}

pub fn rehearsal(Rehearsal { checked, paths, complete, agents, .. }: &Rehearsal) -> String {
    let (mut text, Estimate { passing, most }) = (findings(checked), agents);
    if *paths > 0 {
        let limit = format!(", and stopped at its limit of {MOST_PATHS} paths or {} seconds", TIME.as_secs());
        let rest = if *complete { "" } else { &limit };
        text += &format!("rehearsed {} on made-up results{rest}\n", count(*paths, "path"));
        text += &format!("estimate  {} if all goes well, and up to {most}\n", count(*passing, "agent call"));
    }
    text + &format!("dry run, so nothing ran and nothing is proved: {}\n", tally(checked))
}

fn findings(checked: &Checked) -> String {
    let problems: String = checked.diagnostics.iter().map(diagnostic).collect();
    let unknown = "the header could not be read, so what the script may do is not known\n";
    problems + &if checked.has_envelope { envelope(checked) } else { unknown.into() }
}

fn tally(checked: &Checked) -> String {
    let errors = checked.diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    match (errors, checked.diagnostics.len() - errors) {
        (0, 0) => "no problems found".into(),
        (errors, warnings) => format!("{}, {}", count(errors, "error"), count(warnings, "warning")),
    }
}

fn diagnostic(diagnostic: &Diagnostic) -> String {
    let (message, file) = (inert(&diagnostic.message), one_line(diagnostic.file.as_deref().unwrap_or_default()));
    let (problem, advice) = message.split_once("; ").unzip();
    let level = if diagnostic.is_error() { Level::ERROR } else { Level::WARNING };
    let group = Group::with_title(level.primary_title(problem.unwrap_or(&message)));
    let line = diagnostic.excerpt.as_deref().unwrap_or_default();
    let column = diagnostic.column.and_then(|column| line.char_indices().nth(column as usize - 1));
    let (before, rest) = line.split_at(column.map_or(line.len() - line.trim_start().len(), |(at, _)| at));
    let (before, rest) = (inert(before), inert(rest));
    let word =
        rest.find(|c: char| !c.is_alphanumeric() && !"_.:\"'".contains(c)).filter(|end| *end > 0 && column.is_some());
    let (span, source) = (before.len()..before.len() + word.unwrap_or(rest.len()), before + &rest);
    let group = match (diagnostic.line, &diagnostic.excerpt) {
        (Some(line), Some(_)) => {
            let snippet = Snippet::source(&source).line_start(line as usize).path(&file);
            group.element(snippet.annotation(AnnotationKind::Primary.span(span)))
        }
        (Some(line), None) => group.element(Origin::path(&file).line(line as usize)),
        (None, _) => group.element(Origin::path(&file)),
    };
    let renderer = if console::colors_enabled() { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group.elements(advice.map(|advice| Level::HELP.message(advice)))]) + "\n\n"
}

fn envelope(Checked { allow, limits, gates, invented, .. }: &Checked) -> String {
    let among = |names: &Option<Vec<String>>| match names {
        None => "any".into(),
        Some(names) if names.is_empty() => "none".into(),
        Some(names) => list(names),
    };
    let some = |heading, names: &[String]| (!names.is_empty()).then(|| (heading, list(names)));
    let limit = |limit: Limit| Some(format!("{} {}", limit.name(), limit.show(limits.get(limit)?)));
    let mut rows = vec![
        ("writes", allow.write.to_string()),
        ("programs", among(&allow.exec)),
        ("pools", among(&allow.agents)),
        ("network", if allow.network { "open for calls that ask" } else { "registries and granted hosts" }.into()),
    ];
    rows.extend(some("secrets", &allow.secrets).into_iter().chain(some("external", &allow.external)));
    rows.push(("limits", Limit::ALL.into_iter().filter_map(limit).collect::<Vec<_>>().join(", ")));
    rows.extend(gates.iter().map(|(name, gate)| match gate {
        Gate::Check(exec, _) => ("gate", format!("{name}: {}", exec.command_line())),
        Gate::Review(criteria, _) => ("gate", format!("{name}: review of \"{}\"", excerpt(criteria, 100))),
        Gate::Approval(question) => ("gate", format!("{name}: approval of \"{}\"", excerpt(question, 100))),
    }));
    rows.extend(gates.is_empty().then(|| ("gates", "none".into())));
    let made_up = || format!("{}, which `--input` can give", list(invented.keys()));
    rows.extend((!invented.is_empty()).then(|| ("made up", made_up())));
    rows.into_iter().map(|(heading, value)| format!("{heading:<9} {}\n", one_line(&value))).collect()
}
