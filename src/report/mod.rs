//! What people and programs are shown. Nothing here can change a run.

mod board;
pub mod diagnostics;
pub mod evidence;
mod history;
mod logs;
mod pools;
pub mod sessions;
mod summary;
mod terminal;
pub mod tests;
mod text;
mod tree;
pub mod tui;
mod watch;

pub use board::say_notes;
pub use history::{effect_detail, preview, run_detail, run_list};
pub use logs::{LogReader, Piece};
pub use pools::{findings, health, pools, strategy};
pub use summary::{conclude, problem, summary};
pub use terminal::{Answerer, Terminal};
pub use text::{Patient, inert, one_line, output_fault, path_lines, print, print_json, print_styled, say};
pub use watch::{event_line, follow, is_read};
