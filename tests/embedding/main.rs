//! Runs a script through the library, in the current folder, and prints how it ended.

use std::{process::ExitCode, sync::Arc};

use anyhow::Context;
use swarm::{
    config::Settings,
    engine::Host,
    model::Event,
    script::{self, ScriptSource, Start},
};

fn main() -> anyhow::Result<ExitCode> {
    // swarm supervises jobs by starting this program again, so this comes first.
    swarm::init();

    let file = std::env::args().nth(1).context("give a Lua file to run")?;
    let mut host = Host::new(Settings::load()?)?;
    host.observer = Arc::new(|event| {
        if let Event::Started(effect) = event {
            eprintln!("started {}", effect.label);
        }
    });
    let start = Start {
        source: ScriptSource::File { path: std::path::absolute(&file)?, name: file },
        workspace: ".".into(),
        inputs: Default::default(),
        grants: Default::default(),
        stage: false,
        ceiling: None,
    };
    let report = script::start(&host, &start)?;
    println!("{}: {}", report.status.name(), report.value);
    Ok(report.status.exit_code().into())
}
