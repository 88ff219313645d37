//! `swarm script`

use serde_json::Value;

use super::{
    check::{exit_code, find_script, output_masked, watched},
    prelude::*,
};
use crate::{
    authoring::{About, Found, Start, rehearsal::rehearse},
    model::plain_text,
};

/// Run a Lua workflow
#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Script {
    /// A file, a name from `swarm list`, or `-` to read the script from stdin
    #[arg(value_name = "FILE|NAME", required_unless_present = "help")]
    file: Option<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
    /// Hold the run's whole change back until `swarm apply`
    #[arg(long)]
    stage: bool,
    /// Rehearse the script on made-up results, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Print this help, or the inputs of the workflow that is named
    #[arg(short, long)]
    help: bool,
}

pub(super) fn run(args: Script, context: &Context) -> Result<u8> {
    let workspace = &context.common.workspace;
    let Some(file) = args.file else { return print_help() };
    let Found { source, ceiling } = find_script(&file, workspace)?;
    if args.help {
        let about = authoring::describe(&context.host, workspace, &source)?;
        return context.succeed(&about, || usage(&file, &about));
    }
    let start = Start { stage: args.stage, ceiling, ..args.flags.start(source, workspace) };
    if args.dry_run {
        let rehearsal = rehearse(&watched(context)?, &start)?;
        output_masked(context, json!(rehearsal), || report::diagnostics::rehearsal(&rehearsal));
        return Ok(exit_code(rehearsal.checked.ok));
    }
    Foreground::take()?.start(context, &args.flags, &start)
}

fn print_help() -> Result<u8> {
    let help = super::definition().find_subcommand_mut("script").context("there is no `script` command")?.render_help();
    report::print(help.to_string().as_bytes());
    Ok(0)
}

fn usage(file: &Path, About { description, inputs }: &About) -> String {
    let flag = |name: &String, schema: &Value| {
        let value = match schema["enum"].as_array() {
            Some(choices) => choices.iter().map(plain_text).collect::<Vec<_>>().join("|"),
            None => schema["type"].as_str().unwrap_or("value").to_uppercase(),
        };
        format!("--input {name}={value}")
    };
    let required = inputs.iter().filter(|(_, schema)| schema.get("default").is_none());
    let required: String = required.map(|(name, schema)| format!(" {}", flag(name, schema))).collect();
    let mut lines: Vec<String> = description.iter().flat_map(|text| [text.clone(), String::new()]).collect();
    lines.extend([format!("Usage: swarm script {}{required}", file.display()), String::new()]);
    lines.push(if inputs.is_empty() { "It takes no inputs." } else { "Inputs:" }.into());
    for (name, schema) in inputs {
        let default = schema.get("default").map_or("required".into(), |default| format!("default: {default}"));
        lines.push(format!("  {}  ({default})", flag(name, schema)));
        lines.extend(schema["description"].as_str().map(|description| format!("      {description}")));
    }
    lines.iter().map(|line| report::one_line(line) + "\n").collect()
}
