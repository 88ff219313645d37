//! What people and programs are shown. Nothing here can change a run.

mod board;
pub mod diagnostics;
pub mod evidence;
mod history;
mod pools;
pub mod sessions;
mod summary;
mod terminal;
pub mod tests;
mod text;

pub use board::say_notes;
pub use history::{preview, run_detail, run_list};
pub use pools::{findings, health, pools, strategy};
pub use summary::{problem, summary};
pub use terminal::{Answerer, Terminal, TerminalOptions};
pub use text::{inert, one_line, path_lines, print, print_json, print_styled, say};
