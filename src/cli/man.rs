//! `swarm man`

use clap::{Arg, ArgAction};

use super::{definition, prelude::*};

/// Write a man page for each command, or print them all as Markdown
#[derive(Args)]
pub struct Man {
    /// Where the pages go
    #[arg(required_unless_present = "markdown")]
    dir: Option<PathBuf>,
    /// Print one Markdown page instead
    #[arg(long, conflicts_with = "dir")]
    markdown: bool,
}

pub(super) fn run(args: Man, common: &Common) -> Result<u8> {
    let text = match args.dir {
        Some(dir) => {
            fs_err::create_dir_all(&dir)?;
            clap_mangen::generate_to(definition(), &dir)?;
            format!("wrote the man pages to {}\n", dir.display())
        }
        None => {
            let intro = "# Commands\n\nEach command's `--help`. To bring this page up to date: \
                         `cargo run -- man --markdown > docs/cli.md`.\n";
            intro.to_owned() + &markdown(definition(), "swarm")
        }
    };
    common.succeed(&json!({ "text": text }), || text.clone())
}

/// The options that every command takes are given once, under the first.
fn markdown(command: clap::Command, name: &str) -> String {
    let is_given =
        |option: &Arg| matches!(option.get_action(), ArgAction::Help) || option.is_global_set() && name != "swarm";
    let own = command.clone().mut_args(|option| if is_given(&option) { option.hide(true) } else { option });
    let help =
        own.mut_subcommands(|below| if below.get_name() == "help" { below.hide(true) } else { below }).render_help();
    let help: Vec<_> = help.to_string().lines().map(|line| line.trim_end().to_owned()).collect();
    let below = command.get_subcommands().filter(|below| !below.is_hide_set() && below.get_name() != "help");
    let below: String = below.map(|below| markdown(below.clone(), &format!("{name} {}", below.get_name()))).collect();
    format!("\n## {name}\n\n```text\n{}\n```\n{below}", help.join("\n"))
}
