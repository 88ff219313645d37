//! The prose of the help: the commands by purpose, since clap can give them only one heading, and their examples.

use std::collections::HashMap;

use clap::Command;

const OVERVIEW: &str = include_str!("../../assets/help/overview.txt");
const EXAMPLES: &str = include_str!("../../assets/help/examples.toml");

pub fn with_overview(mut swarm: Command) -> Command {
    // Until then, a group has no commands.
    swarm.build();
    let swarm = with_examples(swarm, "swarm", &toml::from_str(EXAMPLES).expect("it is TOML"));
    let (bold, literal) = (swarm.get_styles().get_header(), swarm.get_styles().get_literal());
    let styled = |line: &str| match line.strip_prefix("  ").map(|entry| entry.split_at(13)) {
        Some((name, about)) => format!("  {literal}{name}{literal:#}{about}\n"),
        None if line.is_empty() => "\n".into(),
        None => format!("{bold}{line}{bold:#}\n"),
    };
    let commands: String = OVERVIEW.lines().map(styled).collect();
    swarm.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{commands}{{options}}{{after-help}}"))
}

fn with_examples(mut command: Command, name: &str, examples: &HashMap<String, String>) -> Command {
    if let Some(own) = examples.get(name) {
        command = command.after_help(own.trim_end().to_owned());
    }
    command.mut_subcommands(|below| {
        let name = format!("{name} {}", below.get_name());
        with_examples(below, &name, examples)
    })
}
