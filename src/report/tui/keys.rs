//! What each key does.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::state::{Action, Pane, State, Viewed};
use crate::model::{EffectId, Status};

const PAGE: usize = 5;

impl State {
    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        self.notice.clear();
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => self.quit = true,
            KeyCode::PageUp | KeyCode::PageDown => {
                let from_bottom = self.pane == Pane::Logs && self.dialog.is_none();
                let further = (key.code == KeyCode::PageDown) != from_bottom;
                self.scroll = if further { self.scroll + PAGE } else { self.scroll.saturating_sub(PAGE) };
            }
            _ if key.modifiers.contains(KeyModifiers::CONTROL) => {}
            code if self.dialog.is_some() => return self.press_in_dialog(code),
            code => return self.press_in_lists(code),
        }
        None
    }

    pub fn paste(&mut self, text: &str) {
        if let Some(Action::Answer(.., typed)) = &mut self.dialog {
            typed.push_str(text);
        }
    }

    fn press_in_lists(&mut self, code: KeyCode) -> Option<Action> {
        self.scroll = 0;
        match code {
            KeyCode::Char('q') => self.quit = true,
            KeyCode::Up | KeyCode::Char('k') => self.step(-1),
            KeyCode::Down | KeyCode::Char('j') => self.step(1),
            KeyCode::Home => self.step(isize::MIN),
            KeyCode::End => self.step(isize::MAX),
            KeyCode::Tab | KeyCode::Right | KeyCode::Enter if self.effect.is_none() => {
                let running = self.rows.iter().find(|row| row.word == "running").and_then(|row| row.effect);
                self.effect = running.or(self.effects().last().copied());
            }
            KeyCode::Tab | KeyCode::Left | KeyCode::Esc => self.effect = None,
            KeyCode::Char('i') => self.pane = Pane::Info,
            KeyCode::Char('d') => self.pane = Pane::Diff,
            KeyCode::Char('l') => self.pane = Pane::Logs,
            KeyCode::Char('a') => {
                let Viewed { run, waits, .. } = self.run().map(|_| &self.viewed)?;
                match waits.iter().find(|wait| wait.kind.needs_answer()) {
                    Some(wait) => self.dialog = Some(Action::Answer(run.clone(), wait.clone(), String::new())),
                    None => self.notice = format!("run {run} is not waiting for an answer"),
                }
            }
            KeyCode::Char('c') => self.dialog = Some(Action::Cancel(self.run()?.clone().into(), self.effect)),
            KeyCode::Char('r') => {
                let (id, status) = self.run().map(|run| (run.id.clone(), run.status))?;
                let can_go_on = status != Status::Running && !status.is_success();
                self.notice =
                    if can_go_on { format!("resuming {id}") } else { format!("run {id} is {}", status.name()) };
                return can_go_on.then_some(Action::Resume(id));
            }
            _ => {}
        }
        None
    }

    fn press_in_dialog(&mut self, code: KeyCode) -> Option<Action> {
        match (&mut self.dialog, code) {
            (Some(Action::Answer(.., typed)), KeyCode::Char(c)) => typed.push(c),
            (Some(Action::Answer(.., typed)), KeyCode::Backspace) => drop(typed.pop()),
            (Some(action @ Action::Answer(..)), KeyCode::Enter)
            | (Some(action @ Action::Cancel(..)), KeyCode::Char('y')) => {
                self.notice = if matches!(action, Action::Cancel(..)) { "stopping" } else { "" }.into();
                self.scroll = 0;
                return self.dialog.take();
            }
            (Some(Action::Cancel(..)), _) | (_, KeyCode::Esc) => (self.dialog, self.scroll) = (None, 0),
            _ => {}
        }
        None
    }

    /// In the order of the tree.
    fn effects(&self) -> Vec<EffectId> {
        self.rows.iter().filter(|row| !row.word.is_empty()).filter_map(|row| row.effect).collect()
    }

    fn step(&mut self, by: isize) {
        let moved = |from: usize, length: usize| from.saturating_add_signed(by).min(length.saturating_sub(1));
        match self.effect {
            None => self.selected = moved(self.selected, self.runs.len()),
            Some(current) => {
                let effects = self.effects();
                let from = effects.iter().position(|id| *id == current).unwrap_or(0);
                self.effect = effects.get(moved(from, effects.len())).copied();
            }
        }
    }
}
