//! `swarm run`

use clap::builder::PossibleValuesParser;

use super::prelude::*;
use crate::{
    authoring::built_in_workflow,
    model::{Bytes, Effort, Failure, Globs, ROLES, RelPath},
};

/// Make one routed agent call, and give one verdict
#[derive(Args)]
pub struct Run {
    /// What the agent is to do
    #[arg(required_unless_present = "prompt_file", conflicts_with = "prompt_file")]
    prompt: Option<String>,
    /// Read the prompt from a file, or from stdin with `-`
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    /// Let the agent change these paths
    #[arg(long, value_name = "GLOB")]
    write: Vec<String>,
    /// A command that must pass before anything lands; the agent gets its failure to repair. It is split into words,
    /// and nothing is expanded
    #[arg(long, value_name = "CMD", value_parser = command)]
    check: Vec<Words>,
    /// Sets the least tier of model
    #[arg(long, value_parser = PossibleValuesParser::new(ROLES.map(|(role, _)| role)))]
    role: Option<String>,
    /// How hard the model is to think
    #[arg(long)]
    effort: Option<Effort>,
    /// Use this pool; repeat it for fallbacks, in order
    #[arg(long)]
    pool: Vec<String>,
    /// Use this model
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    flags: RunFlags,
}

/// Named, or clap would take each word for a value of its own.
pub type Words = Vec<String>;

pub fn command(line: &str) -> Result<Words, String> {
    let words = shell_words::split(line).map_err(|error| error.to_string())?;
    match unquoted_operator(line.trim()) {
        Some("\n") => Err("no shell runs it, so its lines would be one command; repeat the flag".into()),
        Some(operator) => {
            Err(format!("no shell runs it, so `{operator}` would be an argument; repeat the flag, or write sh -c '…'"))
        }
        None if words.is_empty() => Err("it is empty".into()),
        None => Ok(words),
    }
}

/// The first thing at which a shell would end the command or redirect it.
fn unquoted_operator(line: &str) -> Option<&str> {
    const OPERATORS: [char; 5] = [';', '|', '&', '<', '>'];
    let (mut quote, mut characters, mut starts_word) = (None, line.char_indices(), true);
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (None | Some('"'), '\\') => _ = characters.next(),
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, '#') if starts_word => return line[at..].contains('\n').then_some("\n"),
            (None, '\n') => return Some("\n"),
            (None, _) if OPERATORS.contains(&character) => return line[at..].split(|c| !OPERATORS.contains(&c)).next(),
            _ => {}
        }
        starts_word = character.is_whitespace();
    }
    None
}

pub fn read_text(file: &Path) -> Result<String> {
    let text =
        if file.as_os_str() == "-" { std::io::read_to_string(std::io::stdin()) } else { std::fs::read_to_string(file) };
    let text = text.with_context(|| format!("cannot read `{}`", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub(super) fn run(args: Run, context: &Context) -> Result<u8> {
    let prompt = args.prompt_file.as_deref().map(read_text).transpose()?.or(args.prompt).unwrap_or_default();
    ensure!(!prompt.trim().is_empty(), "the prompt is empty");
    find_checks(context, &args.check, &args.write)?;
    let route = json!({ "role": args.role, "effort": args.effort, "model": args.model, "pool": Some(args.pool).filter(|pools| !pools.is_empty()) });
    let inputs = [("write", json!(args.write)), ("checks", json!(args.check)), ("route", route)];
    let inputs = inputs.map(|(name, value)| (name, value.to_string())).into_iter().chain([("prompt", prompt)]);
    run_built_in(context, &args.flags, "run", inputs)
}

/// A check runs after the agent, so a missing program would cost a call. A path in `write` may be yet to come.
pub(super) fn find_checks(context: &Context, checks: &[Words], write: &[String]) -> Result<()> {
    let write = Globs::parse(write).map_err(anyhow::Error::msg)?;
    for program in checks.iter().filter_map(|words| words.first()) {
        if program.contains('/') {
            let to_come = RelPath::parse(program.as_bytes()).is_ok_and(|path| write.matches(&path));
            let there = context.common.workspace.join(program).exists();
            ensure!(there || to_come, "the check's program `{program}` does not exist, and the work may not write it");
        } else {
            let found = context.host.settings.environment.find_program(&Bytes::from_os(program));
            ensure!(found.is_some(), "the check's program `{program}` is not on `PATH`; no shell runs a check");
        }
    }
    Ok(())
}

/// Runs the built-in workflow that a command stands for. `given` adds to `--input`.
pub(super) fn run_built_in(
    context: &Context,
    flags: &RunFlags,
    name: &str,
    given: impl Iterator<Item = (&'static str, String)>,
) -> Result<u8> {
    let source =
        built_in_workflow(name).with_context(|| format!("the `{name}` workflow is missing from this build"))?;
    let mut start = flags.start(source, &context.common.workspace);
    start.inputs.extend(given.map(|(name, value)| (name.into(), value)));
    // A refusal is about the flags, not a line of the workflow.
    Foreground::take()?.start(context, flags, &start).map_err(|mut refusal| {
        refusal.downcast_mut::<Failure>().into_iter().for_each(|failure| failure.site = Default::default());
        refusal
    })
}
