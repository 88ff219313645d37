//! Times each feature through each interface, at its usual size and at ten times that, and prints a Markdown table.
//! It fails if any work was left undone, or if time or memory grows more than twice as fast as the work.
//!
//! `cargo build --release --bins --example wide && target/release/examples/wide`
//!
//! It needs git, and about 5 GB in `$TMPDIR`.

mod bed;
mod cases;
mod library;
mod mcp;
mod meter;
mod row;
mod table;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::Parser;

use bed::Bed;
use meter::Cost;
use row::{Interface, Row, Suite, Way};
use table::Cell;

#[derive(Parser)]
struct Options {
    /// Run only the rows whose title or section holds one of these, in any case
    filters: Vec<String>,
    /// Use only these interfaces
    #[arg(long, value_delimiter = ',', default_value = "cli,lua,mcp,library")]
    through: Vec<Interface>,
    /// Multiply every size by this
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// The binary behind every column but the library's
    #[arg(long, default_value_os_t = built_beside())]
    swarm: PathBuf,
    /// Keep each scratch folder, and say where it is
    #[arg(long)]
    keep: bool,
}

fn built_beside() -> PathBuf {
    std::env::current_exe().unwrap_or_default().with_file_name("../swarm")
}

fn main() -> Result<ExitCode> {
    swarm::init();
    let words: Vec<_> = std::env::args().skip(1).collect();
    match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [meter::FLAG, file, program, words @ ..] => meter::run(file, program, words),
        [library::FLAG, words @ ..] => library::run(words),
        _ => Options::parse().run(),
    }
}

impl Options {
    fn run(&self) -> Result<ExitCode> {
        let (mut rows, mut passed) = (0, true);
        for (section, mut suites) in cases::all() {
            suites.iter_mut().for_each(|suite| suite.rows.retain(|row| self.selects(section, row)));
            suites.retain(|suite| !suite.rows.is_empty());
            if !suites.is_empty() {
                println!("{}", table::heading(section));
            }
            for suite in suites {
                let size = ((suite.size as f64 * self.scale) as u64).max(2);
                let (usual, tenfold) = (self.measure(&suite, size), self.measure(&suite, 10 * size));
                for ((row, usual), tenfold) in suite.rows.iter().zip(usual).zip(tenfold) {
                    let pairs = usual.into_iter().zip(tenfold);
                    let cells: Vec<_> = pairs.map(|(usual, tenfold)| Cell::new(usual.zip(tenfold), row.flat)).collect();
                    println!("{}", table::line(row.title, size, &cells));
                    passed &= cells.iter().all(Cell::passes);
                    rows += 1;
                }
            }
        }
        ensure!(rows > 0, "no row matches");
        Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn selects(&self, section: &str, row: &Row) -> bool {
        let name = format!("{section}: {}", row.title).to_lowercase();
        let named = self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(&filter.to_lowercase()));
        named && self.through.iter().any(|interface| row.way(*interface).is_some())
    }

    /// For each row, what each interface costs. A failure has been reported.
    fn measure(&self, suite: &Suite, size: u64) -> Vec<[Option<Result<Cost, ()>>; 4]> {
        let mut bed = None;
        let mut cell = |row: &Row, interface: Interface| {
            let way = row.way(interface).filter(|_| self.through.contains(&interface))?;
            let cost = self.sample(suite, size, &mut bed, row, way);
            Some(cost.map_err(|error| eprintln!("{}, {}, at {size}: {error:#}", row.title, interface.name())))
        };
        suite.rows.iter().map(|row| Interface::ALL.map(|interface| cell(row, interface))).collect()
    }

    /// Leaves the bed in `spare` if it can serve again.
    fn sample(&self, suite: &Suite, size: u64, spare: &mut Option<Bed>, row: &Row, way: &Way) -> Result<Cost> {
        let bed = match spare.take() {
            Some(bed) => bed,
            None => {
                let mut bed = Bed::new(&self.swarm, size, self.keep)?;
                (suite.prepare)(&mut bed)?;
                bed
            }
        };
        let cost = row.measure(way, &bed)?;
        *spare = (!row.spends).then_some(bed);
        Ok(cost)
    }
}
