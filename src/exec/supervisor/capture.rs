//! Keeps one output stream: up to a limit, and not in memory.

use std::{
    collections::VecDeque,
    io::{self, Write},
};

pub const OUTPUT_LIMIT: u64 = 64 << 20;
/// How much of each end is kept of a stream that passes the limit.
const END: usize = 128 << 10;

pub struct Capture<W> {
    sink: W,
    length: u64,
    head: Vec<u8>,
    tail: VecDeque<u8>,
}

impl<W: Write> Capture<W> {
    pub fn new(sink: W) -> Self {
        Self { sink, length: 0, head: Vec::new(), tail: VecDeque::new() }
    }

    pub fn feed(&mut self, piece: &[u8]) -> io::Result<()> {
        self.length += piece.len() as u64;
        self.head.extend(&piece[..piece.len().min(END - self.head.len())]);
        self.tail.extend(piece.iter());
        self.tail.drain(..self.tail.len().saturating_sub(END));
        if self.overflowed() { Ok(()) } else { self.sink.write_all(piece) }
    }

    pub fn overflowed(&self) -> bool {
        self.length > OUTPUT_LIMIT
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn tail(&mut self) -> &[u8] {
        self.tail.make_contiguous()
    }

    /// The sink with the whole stream, or else the two ends.
    pub fn finish(mut self) -> Result<W, Vec<u8>> {
        if !self.overflowed() {
            return Ok(self.sink);
        }
        let gap = format!("\n[{} bytes left out]\n", self.length - 2 * END as u64);
        Err([&self.head, gap.as_bytes(), self.tail.make_contiguous()].concat())
    }
}
