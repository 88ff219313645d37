//! Runs a script through the library, in the current folder, and prints how it ended.

use std::sync::Arc;

use swarm::{
    config::Settings,
    engine::Host,
    model::Event,
    script::{self, ScriptSource, Start},
};

const SCRIPT: &str = r#"
local inputs = swarm.inputs { name = { type = "string" } }
swarm.workflow { gates = { sane = { check = { "true" } } } }
return swarm.exec({ "echo", "hello", inputs.name }).stdout
"#;

fn main() -> anyhow::Result<()> {
    // swarm supervises jobs by starting this program again, so this comes first.
    swarm::init();

    let mut host = Host::new(Settings::load()?)?;
    host.observer = Arc::new(|event| {
        if let Event::Started(effect) = event {
            eprintln!("started {}", effect.label);
        }
    });
    let start = Start {
        source: ScriptSource::Text { name: "hello.lua".into(), text: SCRIPT.into() },
        workspace: ".".into(),
        inputs: [("name".into(), "world".into())].into(),
        grants: Default::default(),
        stage: false,
        ceiling: None,
    };
    let report = script::start(&host, &start)?;
    println!("{}: {}", report.status.name(), report.value);
    Ok(())
}
