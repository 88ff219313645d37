//! The TUI's layout. Everything that came from a run is made inert before it gets here, or here.

use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length, Percentage},
        Layout, Rect,
    },
    style::{Color, Style, Stylize},
    text::{Line, Span},
    widgets::{Block, BorderType, Clear, List, ListState, Paragraph},
};

use super::state::{Action, Pane, State};
use crate::{
    model::{Status, now},
    report::{
        inert, one_line,
        terminal::answer_form,
        tree::{self, Tone},
    },
};

const KEYS: &str = " Tab switch  i/d/l pane  PgUp/Dn scroll  a answer  c cancel  r resume  q quit";
const BAR: usize = 10;

fn tint(tone: Tone) -> Style {
    let colour = [Color::Green, Color::Red, Color::Yellow, Color::Cyan][tone as usize];
    if console::colors_enabled() { Style::new().fg(colour) } else { Style::new() }
}

fn status_tint(status: Status) -> Style {
    tint(match status {
        Status::Running => Tone::Busy,
        Status::Verified | Status::Finished => Tone::Good,
        Status::Failed | Status::Refused => Tone::Bad,
        Status::Paused | Status::Interrupted | Status::Cancelled => Tone::Wary,
    })
}

fn boxed<'a>(title: impl Into<Line<'a>>, focused: bool) -> Block<'a> {
    let border = if focused { tint(Tone::Busy) } else { Style::new().dim() };
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(border);
    block.title(title).title_style(Style::new().not_dim())
}

pub fn all(frame: &mut Frame, state: &mut State) {
    let [body, footer] = Layout::vertical([Fill(1), Length(1)]).areas(frame.area());
    let [left, right] = Layout::horizontal([Length((body.width / 4).clamp(27, 44)), Fill(1)]).areas(body);
    let meters = pools(state);
    let [above, below] =
        Layout::vertical([Fill(1), Length((meters.len() as u16 + 2).min(body.height / 2))]).areas(left);
    let [top, bottom] = Layout::vertical([Percentage(58), Fill(1)]).areas(right);
    runs(frame, state, above);
    frame.render_widget(Paragraph::new(meters).block(boxed(" Pools ", false)), below);
    effects(frame, state, top);
    let hint = if state.notice.is_empty() { KEYS.dim() } else { format!(" {}", one_line(&state.notice)).bold() };
    frame.render_widget(hint, footer);
    match state.dialog {
        Some(_) => dialog(frame, state, right),
        None => detail(frame, state, bottom),
    }
}

fn choice(frame: &mut Frame, area: Rect, list: List, selected: Option<usize>, focused: bool) {
    let list = list.highlight_style(if focused { Style::new().reversed() } else { Style::new().bold() });
    frame.render_stateful_widget(list.scroll_padding(1), area, &mut ListState::default().with_selected(selected));
}

fn runs(frame: &mut Frame, state: &State, area: Rect) {
    let lines = state.runs.iter().map(|run| {
        let status = Span::styled(format!("{:<9.9}", run.status.name()), status_tint(run.status));
        Line::from(vec![format!("{} ", run.id).into(), status, format!(" {}", one_line(&run.name)).into()])
    });
    let focused = state.effect.is_none();
    let block = boxed(" Runs ", focused).title_bottom(&*state.older);
    choice(frame, area, List::new(lines).block(block), Some(state.selected), focused);
}

fn pools(state: &State) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for (name, pool) in &state.pools.pools {
        let word = match (pool.bench_at(now()), pool.flights.len()) {
            (Some(bench), _) => Span::styled(format!("back in {}", tree::between(now(), bench.until)), tint(Tone::Bad)),
            (None, 0) => "idle".dim(),
            (None, calls) => Span::styled(format!("{calls} in flight"), tint(Tone::Busy)),
        };
        lines.push(Line::from(vec![format!("{} ", one_line(name)).bold(), word]));
        for meter in pool.meters.iter().map(|meter| meter.at(now())) {
            let filled = ((meter.used / 100.0 * BAR as f64).round() as usize).min(BAR);
            lines.push(Line::from(vec![
                format!(" {:<6}", meter.window()).into(),
                Span::styled("█".repeat(filled), tint(if meter.used >= 90.0 { Tone::Bad } else { Tone::Good })),
                "░".repeat(BAR - filled).dim(),
                format!(" {:>3.0}%", meter.used).into(),
            ]));
        }
    }
    if lines.is_empty() { vec!["none used yet".dim().into()] } else { lines }
}

fn effects(frame: &mut Frame, state: &State, area: Rect) {
    let (Some(run), viewed) = (state.run(), &state.viewed) else {
        let hint = Paragraph::new("No runs yet. Start one with `swarm script`.");
        return frame.render_widget(hint.block(boxed("", false)), area);
    };
    let (mut lines, mut selected) = (Vec::new(), None);
    for row in &state.rows {
        let indent = "  ".repeat(row.depth);
        selected = selected.or((row.effect.is_some() && row.effect == state.effect).then_some(lines.len()));
        lines.push(match row.word {
            _ if row.effect.is_none() => Line::styled(format!("{indent}{}", row.title), tint(Tone::Busy).bold()),
            "" => format!("{indent}        {}", row.title).dim().into(),
            word => Line::from(vec![
                Span::styled(format!("{indent}{word:<8}"), tint(row.tone)),
                row.title.as_str().into(),
                format!(" {}", row.facts).dim(),
            ]),
        });
        let latest = row.effect.filter(|_| row.word == "running").and_then(|id| viewed.actions.get(&id)?.first());
        lines.extend(latest.map(|action| format!("{indent}          {}", one_line(action)).dim().into()));
    }
    let mut title = Line::from(vec![
        format!(" {} ", one_line(&run.name)).bold(),
        Span::styled(format!("{} ", run.status.name()), status_tint(run.status)),
    ]);
    if viewed.waits.iter().any(|wait| wait.kind.needs_answer()) {
        title.push_span(Span::styled("· needs you: press a ", tint(Tone::Wary).bold()));
    }
    let focused = state.effect.is_some();
    let (shown, totals) = (viewed.outline.effects.len() as u64, &viewed.outline.totals);
    let part = if shown < totals.effects { format!(" {shown} of") } else { String::new() };
    let block = boxed(title, focused).title_bottom(format!("{part} {} ", tree::totals(totals)));
    if !focused {
        // With nothing chosen, the tree follows its end.
        lines.drain(..lines.len().saturating_sub(block.inner(area).height.into()));
    }
    choice(frame, area, List::new(lines).block(block), selected, focused);
}

/// Cuts lines to fit, so that all of each can be scrolled to.
fn wrapped<'a>(lines: impl Iterator<Item = (&'a str, Style)>, width: u16) -> Vec<Line<'a>> {
    let mut cut = Vec::new();
    for (line, style) in lines {
        let (mut start, mut used) = (0, 0);
        for (at, c) in line.char_indices() {
            let columns = if c.is_ascii() { 1 } else { Span::raw(&line[at..at + c.len_utf8()]).width() };
            if used + columns > width.into() && used > 0 {
                cut.push(Line::styled(&line[start..at], style));
                (start, used) = (at, 0);
            }
            used += columns;
        }
        cut.push(Line::styled(&line[start..], style));
    }
    cut
}

/// Keeps `scroll` within the text.
fn scrolled(frame: &mut Frame, area: Rect, block: Block, lines: Vec<Line>, scroll: &mut usize, from_bottom: bool) {
    let (height, length) = (usize::from(block.inner(area).height), lines.len());
    let hidden = length.saturating_sub(height);
    *scroll = hidden.min(*scroll);
    let first = if from_bottom { hidden - *scroll } else { *scroll };
    let place = if hidden > 0 { format!(" {}-{} of {length} ", first + 1, first + height) } else { String::new() };
    let shown: Vec<_> = lines.into_iter().skip(first).take(height).collect();
    frame.render_widget(Paragraph::new(shown).block(block.title_bottom(Line::from(place).right_aligned())), area);
}

fn detail(frame: &mut Frame, state: &mut State, area: Rect) {
    let tab = |(pane, name): (Pane, &'static str)| if pane == state.pane { name.bold().reversed() } else { name.dim() };
    let tabs = [(Pane::Info, " info "), (Pane::Diff, " diff "), (Pane::Logs, " logs ")].map(tab);
    let style = |line: &str| match line.chars().next().filter(|_| state.pane == Pane::Diff) {
        Some('+') => tint(Tone::Good),
        Some('-') => tint(Tone::Bad),
        Some('@') => tint(Tone::Busy),
        _ => Style::new(),
    };
    let mut lines = wrapped(state.detail.iter().map(|line| (line.as_str(), style(line))), area.width.saturating_sub(2));
    if lines.is_empty() {
        lines.push("nothing so far".dim().into());
    }
    scrolled(frame, area, boxed(Line::from_iter(tabs), false), lines, &mut state.scroll, state.pane == Pane::Logs);
}

fn dialog(frame: &mut Frame, state: &mut State, area: Rect) {
    let (title, text, typed) = match &state.dialog {
        Some(Action::Answer(run, wait, typed)) => {
            (format!(" Run {run} asks "), format!("{}\n\n{}", inert(&wait.message), answer_form(wait)), Some(typed))
        }
        Some(Action::Cancel(run, effect)) => {
            let part = effect.map(|effect| format!("effect {effect} of ")).unwrap_or_default();
            (" Cancel ".into(), format!("Stop {part}run {}? (y or n)", run.id), None)
        }
        Some(Action::Resume(_)) | None => return,
    };
    let [question, reply] = Layout::vertical([Fill(1), Length(if typed.is_some() { 3 } else { 0 })]).areas(area);
    let (text, width) = (text.replace('\t', "    "), area.width.saturating_sub(2));
    frame.render_widget(Clear, area);
    if let Some(typed) = typed.map(|typed| one_line(typed) + "▏") {
        let line = wrapped([(typed.as_str(), Style::new())].into_iter(), width).pop().unwrap_or_default();
        frame.render_widget(Paragraph::new(line).block(boxed(" Enter sends, Esc goes back ", true)), reply);
    }
    let lines = wrapped(text.lines().map(|line| (line, Style::new())), width);
    scrolled(frame, question, boxed(title, true), lines, &mut state.scroll, false);
}
