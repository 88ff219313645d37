//! Shows a run as it goes, from a thread of its own so that a slow terminal cannot hold the run up.

use std::{
    io::{BufRead, IsTerminal},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use console::{Term, truncate_str};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{board::Board, inert, print, say, text::paint};
use crate::{
    model::{Event, Millis, RunId, Wait, list, millis, now},
    store::locked,
};

const TICK: Duration = Duration::from_millis(50);
const ERASE: &str = "\r\x1b[J";
/// Past this much unwritten output of its own, the script waits, as any program does at a full pipe.
const BACKLOG: usize = 8 << 20;

/// Passes on what was typed in reply to a wait. An error is shown, and the question is put again.
pub type Answerer = Box<dyn Fn(&RunId, &Wait, &str) -> anyhow::Result<()> + Send>;

fn weight(event: &Event) -> usize {
    match event {
        Event::Print(bytes) => size_of::<Event>() + bytes.len(),
        Event::Log(text) | Event::Phase(text) => size_of::<Event>() + text.len(),
        _ => 0,
    }
}

pub struct Terminal {
    inbox: Mutex<Vec<(Instant, Event)>>,
    /// The weight of the events that have yet to be written.
    backlog: AtomicUsize,
    closed: AtomicBool,
    /// None once it is closed.
    screen: Mutex<Option<Screen>>,
}

impl Terminal {
    /// With `stdout_is_taken`, the script's `print` goes to stderr too.
    pub fn open(stdout_is_taken: bool, answerer: Option<Answerer>) -> Arc<Self> {
        let live = std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let (board, (drawn, held, asking, answered)) = (Board::new(live, answerer.is_some()), Default::default());
        let screen = Mutex::new(Some(Screen { stdout_is_taken, answerer, board, drawn, held, asking, answered }));
        let terminal = Arc::new(Self { inbox: Mutex::default(), backlog: 0.into(), closed: false.into(), screen });
        let theirs = terminal.clone();
        thread::spawn(move || {
            loop {
                thread::sleep(TICK);
                let Some(screen) = &mut *locked(&theirs.screen) else { return };
                theirs.tick(screen, false);
            }
        });
        terminal
    }

    pub fn tell(&self, event: Event) {
        self.add(Instant::now(), event);
    }

    /// For an event that was read from the journal.
    pub fn show(&self, at: Millis, event: Event) {
        self.add(Instant::now().checked_sub(millis(now() - at)).unwrap_or_else(Instant::now), event);
    }

    fn add(&self, at: Instant, event: Event) {
        while weight(&event) > 0 && self.backlog.load(Relaxed) > BACKLOG && !self.closed.load(Relaxed) {
            thread::sleep(Duration::from_millis(5));
        }
        self.backlog.fetch_add(weight(&event), Relaxed);
        locked(&self.inbox).push((at, event));
    }

    /// Writes what is left, clears the live picture, and says which run it was.
    pub fn close(&self) -> Option<RunId> {
        self.closed.store(true, Relaxed);
        let mut open = locked(&self.screen);
        let mut screen = open.take()?;
        self.tick(&mut screen, true);
        screen.board.run
    }

    fn tick(&self, screen: &mut Screen, closed: bool) {
        let events = std::mem::take(&mut *locked(&self.inbox));
        let taken = events.iter().map(|(_, event)| weight(event)).sum();
        screen.take(events);
        self.backlog.fetch_sub(taken, Relaxed);
        screen.listen(closed);
        // While a person types, nothing may move.
        if screen.asking.is_none() {
            screen.draw(closed);
        }
    }
}

struct Screen {
    stdout_is_taken: bool,
    answerer: Option<Answerer>,
    board: Board,
    /// Whether the picture is on the screen.
    drawn: bool,
    /// For stderr, and not yet written.
    held: String,
    asking: Option<Wait>,
    answered: Vec<u32>,
}

impl Screen {
    fn take(&mut self, events: Vec<(Instant, Event)>) {
        if self.asking.is_none() && std::mem::take(&mut self.drawn) {
            self.held += ERASE;
        }
        let mut printed = Vec::new();
        for (at, event) in events {
            match event {
                Event::Print(bytes) if self.stdout_is_taken => self.held += &inert(&String::from_utf8_lossy(&bytes)),
                Event::Print(bytes) => printed.extend(bytes),
                other => {
                    let Some(line) = self.board.take(other, at) else { continue };
                    self.print(&mut printed);
                    self.held += &(line + "\n");
                }
            }
        }
        self.print(&mut printed);
    }

    /// Keeps stdout and stderr in order.
    fn print(&mut self, printed: &mut Vec<u8>) {
        if !printed.is_empty() {
            say(&std::mem::take(&mut self.held));
            print(&std::mem::take(printed));
        }
    }

    fn draw(&mut self, closed: bool) {
        let unanswered = |wait: &&Wait| wait.kind.needs_answer() && !self.answered.contains(&wait.id);
        let next = self.board.waits.values().find(unanswered).filter(|_| !closed && self.answerer.is_some()).cloned();
        if let Some(wait) = next {
            // What was typed before the question was shown is no answer to it.
            let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
            let mark = paint(format!("? {}", wait.id)).yellow().bold();
            self.held += &format!("{mark} {}\n{}: ", inert(&wait.message), answer_form(&wait));
            self.asking = Some(wait);
        } else if self.board.live && !closed && self.board.run.is_some() {
            let (rows, columns) = Term::stderr().size();
            let picture = self.board.picture(usize::from(rows).saturating_sub(2).min(20));
            for line in &picture {
                self.held += &format!("\n{}", truncate_str(line, usize::from(columns).saturating_sub(1), "…"));
            }
            // The cursor rests on an empty line above the picture, where stray typing or a resize cannot strand any of it.
            self.held += &format!("\r\x1b[{}A", picture.len());
            self.drawn = true;
        }
        if !self.held.is_empty() {
            say(&std::mem::take(&mut self.held));
        }
    }

    fn listen(&mut self, closed: bool) {
        let (Some(wait), Some(answerer), Some(run)) = (&self.asking, &self.answerer, &self.board.run) else {
            return;
        };
        let stdin = std::io::stdin();
        let mut line = String::new();
        if closed || !self.board.waits.contains_key(&wait.id) {
            self.held.insert_str(0, if closed { "\n" } else { "(no longer needed)\n" });
        } else if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default())) != Ok(1) {
            return;
        } else if !matches!(stdin.lock().read_line(&mut line), Ok(1..)) {
            self.held.insert_str(0, &format!("\nAnswer from another terminal; `swarm runs show {run}` says how.\n"));
            (self.answerer, self.board.prompts) = (None, false);
        } else {
            match answerer(run, wait, line.trim()) {
                Ok(()) => self.answered.push(wait.id),
                Err(error) => self.held += &format!("{}\n", inert(&error.to_string())),
            }
        }
        self.asking = None;
    }
}

/// What an answer must look like.
pub(super) fn answer_form(wait: &Wait) -> String {
    let form: String = match &wait.question {
        None => "Approve? (yes or no)".into(),
        Some(question) if !question.choices.is_empty() => format!("Choose from {}", list(&question.choices)),
        Some(question) => question.schema.as_ref().map_or("Answer".into(), |schema| format!("Answer to fit {schema}")),
    };
    let default = wait.question.as_ref().and_then(|question| question.default.as_ref());
    let default = default.map(|value| format!(" (Enter for {value})")).unwrap_or_default();
    inert(&(form + &default))
}
