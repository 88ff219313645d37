//! `swarm tui`: every run on one screen. It reads the journal, and changes a run only through [`Controls`].

mod draw;
mod keys;
mod state;

use std::{
    io::{self, IsTerminal},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use ratatui::{
    Terminal,
    backend::CrosstermBackend,
    crossterm::{
        cursor::Show,
        event::{self, DisableBracketedPaste, EnableBracketedPaste, Event},
        execute,
        terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode},
    },
};

pub use state::Action;
use state::State;

use super::Patient;
use crate::{
    model::Status,
    store::{RunRecord, Store},
};

const REFRESH: Duration = Duration::from_millis(250);

/// Carries an action out, and says what came of it. It is called on a thread of its own, so it may take its time.
pub type Controls = Arc<dyn Fn(Action) -> Result<String> + Send + Sync>;

/// Call before any thread starts, so that all inherit the signal mask.
pub fn run(store: &Store, first: Option<RunRecord>, controls: Controls) -> Result<()> {
    let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    ensure!(has_terminal, "`swarm tui` needs a terminal; `swarm runs` and `swarm watch` do not");
    let state = State::new(store, first)?;
    let outcome = take_screen().and_then(|()| interact(store, state, &controls));
    restore();
    outcome
}

fn interact(store: &Store, mut state: State, controls: &Controls) -> Result<()> {
    let mut terminal = Terminal::new(CrosstermBackend::new(Patient(io::stdout())))?;
    let ((sender, outcomes), mut refreshed) = (mpsc::channel(), Instant::now());
    while !state.quit {
        terminal.draw(|frame| draw::all(frame, &mut state))?;
        if event::poll(REFRESH)? {
            match event::read()? {
                Event::Key(key) if let Some(action) = state.press(key) => {
                    let (controls, sender) = (controls.clone(), sender.clone());
                    std::thread::spawn(move || sender.send(controls(action)));
                }
                // Pasted text must not pass for keys that approve or cancel.
                Event::Paste(text) => state.paste(&text),
                _ => {}
            }
        }
        for outcome in outcomes.try_iter() {
            state.notice = outcome.unwrap_or_else(|error| format!("{error:#}"));
        }
        let due = refreshed.elapsed() >= REFRESH;
        if let Err(error) = if due { state.refresh(store) } else { state.load_selection(store) } {
            state.notice = format!("{error:#}");
        }
        refreshed = if due { Instant::now() } else { refreshed };
    }
    Ok(())
}

/// The terminal is given back on a signal and on a panic too.
fn take_screen() -> Result<()> {
    let signals = Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP | Signal::SIGQUIT;
    signals.thread_block()?;
    let earlier = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let _nothing_more_is_drawn = io::stdout().lock();
        restore();
        earlier(panic);
    }));
    enable_raw_mode()?;
    execute!(Patient(io::stdout()), EnterAlternateScreen, EnableBracketedPaste)?;
    std::thread::spawn(move || {
        let _ = signals.wait();
        let _nothing_more_is_drawn = io::stdout().lock();
        restore();
        std::process::exit(Status::Interrupted.exit_code().into());
    });
    let crash = cfg!(debug_assertions) && std::env::var("SWARM_CRASH_AT").is_ok_and(|place| place == "tui");
    assert!(!crash, "a test asked for this panic");
    Ok(())
}

fn restore() {
    let _ = disable_raw_mode();
    let _ = execute!(Patient(io::stdout()), DisableBracketedPaste, LeaveAlternateScreen, Show);
}
