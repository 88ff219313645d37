//! Writing to the terminal, where what jobs print must stay text.

use std::{
    io::{self, ErrorKind, IsTerminal, Write},
    os::fd::AsFd,
    sync::OnceLock,
};

use console::{StyledObject, style};
use rustix::event::{PollFd, PollFlags, poll};
use serde::Serialize;

/// Drops colour codes, and shows any other control character instead of obeying it.
pub fn inert(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let (mut shown, mut rest) = (String::new(), text);
    while let Some(c) = rest.chars().next() {
        let colour = rest
            .strip_prefix("\x1b[")
            .and_then(|code| code.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m'));
        rest = colour.unwrap_or(&rest[c.len_utf8()..]);
        match c {
            _ if colour.is_some() => {}
            '\r' if rest.starts_with('\n') => {}
            '\n' | '\t' => shown.push(c),
            _ if c.is_control() || reorders(c) => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown
}

/// For a name that must not break a table or pass for another line.
pub fn one_line(text: &str) -> String {
    inert(text).replace('\n', "\\n").replace('\t', " ")
}

pub fn paint<T>(text: T) -> StyledObject<T> {
    style(text).for_stderr()
}

pub fn path_lines(heading: &str, paths: &[impl ToString]) -> String {
    paths.iter().map(|path| format!("{heading:<8} {}\n", one_line(&path.to_string()))).collect()
}

/// Waits for a slow reader also where another program has made the stream non-blocking. The flag is theirs, and stays.
pub struct Patient<W>(pub W);

impl<W: AsFd> Patient<W> {
    fn persist<T>(&mut self, attempt: impl Fn(&mut W) -> io::Result<T>) -> io::Result<T> {
        loop {
            match attempt(&mut self.0) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    let _ = poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], None);
                }
                outcome => return outcome,
            }
        }
    }
}

impl<W: Write + AsFd> Write for Patient<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.persist(|stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.persist(W::flush)
    }
}

static OUTPUT_FAULT: OnceLock<std::io::Error> = OnceLock::new();

/// Why some of what was printed did not reach stdout. A reader that has gone is no fault.
pub fn output_fault() -> Option<&'static std::io::Error> {
    OUTPUT_FAULT.get()
}

fn write_out(bytes: &[u8]) {
    let mut out = Patient(io::stdout().lock());
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => drop(OUTPUT_FAULT.set(error)),
        _ => {}
    }
}

/// To stdout, byte for byte unless that is a terminal.
pub fn print(bytes: &[u8]) {
    if std::io::stdout().is_terminal() {
        print_styled(&inert(&String::from_utf8_lossy(bytes)))
    } else {
        write_out(bytes)
    }
}

/// To stdout, colours and all. The caller has made any untrusted part inert.
pub fn print_styled(text: &str) {
    write_out(text.as_bytes());
}

pub fn print_json(value: &impl Serialize) {
    print((serde_json::to_string(value).expect("reports have only string keys") + "\n").as_bytes());
}

/// To stderr. The caller has made any untrusted part inert.
pub fn say(text: &str) {
    let _ = Patient(io::stderr().lock()).write_all(text.as_bytes());
}
