//! One line of what `swarm doctor` says.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub area: String,
    pub level: Level,
    pub message: String,
    /// It may have several lines.
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Warning,
    /// It keeps swarm from working.
    Fault,
}

pub fn sound(area: &str, message: impl ToString) -> Finding {
    Finding { area: area.into(), level: Level::Ok, message: message.to_string(), fix: None }
}

pub fn warning(area: &str, message: impl ToString, fix: &str) -> Finding {
    Finding { level: Level::Warning, fix: Some(fix.into()), ..sound(area, message) }
}

pub fn fault(area: &str, message: impl ToString, fix: &str) -> Finding {
    Finding { level: Level::Fault, ..warning(area, message, fix) }
}
