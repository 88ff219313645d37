//! Judges growth, and writes the table.

use std::fmt;

use crate::{meter::Cost, row::Interface};

pub enum Cell {
    NotOffered,
    Failed,
    Measured { usual: Cost, tenfold: Cost, too_steep: bool },
}

impl Cell {
    /// With `flat`, the work is the same at both sizes.
    pub fn new(costs: Option<(Result<Cost, ()>, Result<Cost, ()>)>, flat: bool) -> Self {
        let Some(costs) = costs else { return Self::NotOffered };
        let (Ok(usual), Ok(tenfold)) = costs else { return Self::Failed };
        let most = if flat { 2.0 } else { 20.0 };
        let too_steep = tenfold.seconds > most * usual.seconds || tenfold.mebibytes > most * usual.mebibytes;
        Self::Measured { usual, tenfold, too_steep }
    }

    pub fn passes(&self) -> bool {
        matches!(self, Self::NotOffered | Self::Measured { too_steep: false, .. })
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotOffered => Ok(()),
            Self::Failed => f.write_str("**failed**"),
            Self::Measured { usual, tenfold, too_steep } => {
                let [short, long] = [usual, tenfold].map(|cost| match cost.seconds * 1000.0 {
                    time @ ..9.95 => format!("{time:.1}"),
                    time => grouped(time.round() as u64),
                });
                let verdict = if *too_steep { ", **too steep**" } else { "" };
                write!(f, "{short} → {long} ms, {:.0} → {:.0} MiB{verdict}", usual.mebibytes, tenfold.mebibytes)
            }
        }
    }
}

pub fn heading(section: &str) -> String {
    format!("\n| {section} | Size | {} |\n|---|---|---|---|---|---|", Interface::ALL.map(Interface::name).join(" | "))
}

pub fn line(title: &str, size: u64, cells: &[Cell]) -> String {
    let cells: Vec<_> = cells.iter().map(Cell::to_string).collect();
    format!("| {title} | {} | {} |", grouped(size), cells.join(" | "))
}

fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
