//! What `swarm --help` shows: the commands by purpose, since clap can give them only one heading.

const OVERVIEW: &str = "\
Get ready:
  setup        Find your agent CLIs and write the config
  doctor       Find what is wrong, and give the fix
  docs         Print the Lua API or a page of the manual

Start work:
  run          Make one agent call
  goal         Let a planner work until your checks and a review pass
  script       Run a Lua workflow
  list         List the workflows that run by name
  resume       Go on with a run, reusing all that has finished
  session      Go on with a conversation from an agent CLI, on any vendor

Follow and steer:
  runs         List runs; show one's effects, logs, diff or report
  watch        Follow a run as it goes
  wait         Wait until a run ends or needs someone
  tui          Watch and steer every run on one screen
  answer       Answer a run's question
  approve      Approve an outward action or a gate
  reject       Reject an outward action or a gate
  steer        Send guidance to a run
  cancel       Stop a run, or one of its effects

Deal with the result:
  verify       Run a run's checks again
  apply        Land a change that `--stage` held back
  undo         Put back the files that a run changed

Write workflows:
  init         Start a project, with a workflow and its test
  check        Find a script's mistakes without running it
  test         Test workflows, with stubs for agents
  draft        Build a workflow step by step
  lib          Use other projects' workflows and modules
  import       Turn a job spec or a phased workflow into Lua

Agents:
  pools        Show each account's state and quota
  strategy     Choose the models for low, medium and high effort
  health       See which pools give bad answers or keep failing
  integrate    Let your agent CLIs use swarm
  mcp          Serve this workspace to an agent

Upkeep:
  gc           Free the space that no stored run needs
  cas          Print what a ref names
  completions  Print a completion script for a shell
  man          Write the man pages

Options:";

pub fn with_overview(swarm: clap::Command) -> clap::Command {
    let (bold, literal) = (swarm.get_styles().get_header(), swarm.get_styles().get_literal());
    let styled = |line: &str| match line.strip_prefix("  ").map(|entry| entry.split_at(13)) {
        Some((name, about)) => format!("  {literal}{name}{literal:#}{about}\n"),
        None if line.is_empty() => "\n".into(),
        None => format!("{bold}{line}{bold:#}\n"),
    };
    let commands: String = OVERVIEW.lines().map(styled).collect();
    swarm.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{commands}{{options}}{{after-help}}"))
}
