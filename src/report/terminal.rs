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

use super::{
    board::Board,
    text::{inert, paint, print, say},
};
use crate::{
    model::{Event, Millis, Observer, RunId, Wait, list, millis, now},
    store::locked,
};

const TICK: Duration = Duration::from_millis(50);
/// Past this much unwritten output of its own, the script waits, as any program does at a full pipe.
const BACKLOG: usize = 8 << 20;

/// Passes on what was typed in reply to a wait. An error is shown, and the question is put again.
pub type Answerer = Box<dyn Fn(&RunId, &Wait, &str) -> anyhow::Result<()> + Send>;

pub struct TerminalOptions {
    /// The script's `print` goes to stderr too.
    pub stdout_is_taken: bool,
    pub answerer: Option<Answerer>,
}

#[derive(Default)]
struct Inbox {
    events: Mutex<Vec<(Instant, Event)>>,
    backlog: AtomicUsize,
    closed: AtomicBool,
}

impl Inbox {
    fn add(&self, at: Instant, event: Event) {
        while weight(&event) > 0 && self.backlog.load(Relaxed) > BACKLOG && !self.closed.load(Relaxed) {
            thread::sleep(Duration::from_millis(5));
        }
        self.backlog.fetch_add(weight(&event), Relaxed);
        locked(&self.events).push((at, event));
    }
}

fn weight(event: &Event) -> usize {
    match event {
        Event::Print(bytes) => size_of::<Event>() + bytes.len(),
        Event::Log(text) | Event::Phase(text) => size_of::<Event>() + text.len(),
        _ => 0,
    }
}

pub struct Terminal {
    inbox: Arc<Inbox>,
    /// None once it is closed.
    screen: Arc<Mutex<Option<Screen>>>,
}

impl Terminal {
    pub fn open(options: TerminalOptions) -> Self {
        let inbox = Arc::<Inbox>::default();
        let live = std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let mut board = Board::new(live);
        board.prompts = options.answerer.is_some();
        let screen =
            Screen { options, live, board, drawn: false, held: String::new(), asking: None, answered: Vec::new() };
        let terminal = Self { inbox: inbox.clone(), screen: Arc::new(Mutex::new(Some(screen))) };
        let screen = terminal.screen.clone();
        thread::spawn(move || {
            loop {
                thread::sleep(TICK);
                let Some(screen) = &mut *locked(&screen) else { return };
                screen.tick(&inbox, false);
            }
        });
        terminal
    }

    pub fn observer(&self) -> Observer {
        let inbox = self.inbox.clone();
        Arc::new(move |event| inbox.add(Instant::now(), event))
    }

    /// For an event that was read from the journal.
    pub fn show(&self, at: Millis, event: Event) {
        let ago = millis(now() - at);
        self.inbox.add(Instant::now().checked_sub(ago).unwrap_or_else(Instant::now), event);
    }

    /// Writes what is left, clears the live picture, and says which run it was.
    pub fn close(&self) -> Option<RunId> {
        self.inbox.closed.store(true, Relaxed);
        let mut open = locked(&self.screen);
        let mut screen = open.take()?;
        screen.tick(&self.inbox, true);
        screen.board.run
    }
}

struct Screen {
    options: TerminalOptions,
    live: bool,
    board: Board,
    /// Whether the picture is on the screen.
    drawn: bool,
    /// For stderr, and not yet written.
    held: String,
    asking: Option<Wait>,
    answered: Vec<u32>,
}

impl Screen {
    fn tick(&mut self, inbox: &Inbox, closed: bool) {
        let events = std::mem::take(&mut *locked(&inbox.events));
        let taken = events.iter().map(|(_, event)| weight(event)).sum();
        if self.asking.is_none() {
            self.erase();
        }
        self.take(events);
        inbox.backlog.fetch_sub(taken, Relaxed);
        self.listen(closed);
        // While a person types, nothing may move.
        if self.asking.is_none() {
            self.draw(closed);
        }
    }

    fn take(&mut self, events: Vec<(Instant, Event)>) {
        let mut printed = Vec::new();
        for (at, event) in events {
            match event {
                Event::Print(bytes) if self.options.stdout_is_taken => {
                    self.held += &inert(&String::from_utf8_lossy(&bytes))
                }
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

    fn erase(&mut self) {
        if std::mem::take(&mut self.drawn) {
            self.held += "\r\x1b[J";
        }
    }

    fn draw(&mut self, closed: bool) {
        let unanswered = |wait: &&Wait| wait.kind.needs_answer() && !self.answered.contains(&wait.id);
        let next =
            self.board.waits.values().find(unanswered).filter(|_| !closed && self.options.answerer.is_some()).cloned();
        if let Some(wait) = next {
            // What was typed before the question was shown is no answer to it.
            let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
            self.held += &prompt(&wait);
            self.asking = Some(wait);
        } else if self.live && !closed && self.board.run.is_some() {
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
        let (Some(wait), Some(answerer), Some(run)) = (&self.asking, &self.options.answerer, &self.board.run) else {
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
            (self.options.answerer, self.board.prompts) = (None, false);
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

fn prompt(wait: &Wait) -> String {
    let mark = paint(format!("? {}", wait.id)).yellow().bold();
    format!("{mark} {}\n{}: ", inert(&wait.message), answer_form(wait))
}
