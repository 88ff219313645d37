//! `swarm draft`

use std::ffi::OsString;

use super::{check::exit_code, prelude::*, run::read_text};
use crate::{
    authoring::drafts::{self, Drafts, Reuse, Step, Text},
    model::Bytes,
};

/// Build a workflow step by step, and run it like a notebook
#[derive(Args)]
pub struct Draft {
    #[command(subcommand)]
    action: Box<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Start an empty draft
    New { name: String },
    /// Add a step
    #[command(
        override_usage = "swarm draft add [OPTIONS] <NAME> <STEP> <--lua CODE|--file FILE|--prompt TEXT|-- ARGV...>"
    )]
    Add(StepFlags),
    /// Replace what a step does
    #[command(
        override_usage = "swarm draft set [OPTIONS] <NAME> <STEP> <--lua CODE|--file FILE|--prompt TEXT|-- ARGV...>"
    )]
    Set(StepFlags),
    /// Show the header, replace it, or let the draft write more
    Header {
        name: String,
        #[command(flatten)]
        code: Code,
        /// Add this to `allow.write`
        #[arg(long, value_name = "GLOB")]
        write: Vec<String>,
    },
    /// Remove a step
    Remove { name: String, step: String },
    /// Print a draft's Lua
    Show { name: String },
    /// List this workspace's drafts
    List,
    /// Open a draft in $VISUAL or $EDITOR, and check it before it is saved
    Edit { name: String },
    /// Check a draft, and run nothing
    Check { name: String },
    /// Run a draft, reusing the steps that have not changed since its last run
    Run {
        name: String,
        /// Reuse nothing
        #[arg(long)]
        fresh: bool,
        /// Keep the last run's results even if the workspace has changed
        #[arg(long, conflicts_with = "fresh")]
        reuse: bool,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Save a draft as a workflow
    Export {
        name: String,
        file: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
    /// Delete a draft
    Delete {
        name: String,
        /// Confirm it, since this cannot be undone
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Args)]
struct Code {
    /// Lua code
    #[arg(long, value_name = "CODE", allow_hyphen_values = true, conflicts_with = "file")]
    lua: Option<String>,
    /// Read the Lua from a file, or from stdin with `-`
    #[arg(long)]
    file: Option<PathBuf>,
}

impl Code {
    fn read(self) -> Result<Option<String>> {
        Ok(self.file.as_deref().map(read_text).transpose()?.or(self.lua))
    }
}

#[derive(Args)]
#[command(group(clap::ArgGroup::new("what").required(true).args(["lua", "file", "prompt", "argv"])))]
struct StepFlags {
    /// The draft
    name: String,
    /// The step's name
    step: String,
    #[command(flatten)]
    code: Code,
    /// Ask an agent this
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<OsString>,
    /// Run this command, with no shell
    #[arg(last = true)]
    argv: Vec<OsString>,
    /// Let the step change these paths, and widen the header to match
    #[arg(long, value_name = "GLOB")]
    write: Vec<String>,
    /// Begin a phase with this title
    #[arg(long, value_name = "TITLE")]
    phase: Option<String>,
    /// Put it before this step
    #[arg(long, value_name = "STEP")]
    before: Option<String>,
}

type Put = fn(&Text, &Step, Option<&str>) -> Result<Text>;

impl StepFlags {
    /// `put` is given the draft's text, the step, and what that is to come before.
    fn save(self, host: &engine::Host, drafts: &Drafts, put: Put) -> Result<drafts::Draft> {
        let action = match (self.code.read()?, self.prompt) {
            (Some(lua), _) => drafts::Action::Lua(lua),
            (None, Some(prompt)) => drafts::Action::Prompt(Bytes::from_os(prompt)),
            (None, None) => drafts::Action::Command(self.argv.iter().map(Bytes::from_os).collect()),
        };
        let step = Step { name: self.step, action, write: self.write, phase: self.phase };
        drafts.change(host, &self.name, |text| put(&text, &step, self.before.as_deref()))
    }
}

fn summary(draft: &drafts::Draft) -> String {
    match draft.steps.len() {
        0 => format!("{}: unfinished, with no steps yet\n", draft.name),
        steps => format!("{}: {} ({})\n", draft.name, count(steps, "step"), draft.steps.join(", ")),
    }
}

fn print_lua(context: &Context, draft: &drafts::Draft, lua: &str) {
    if context.json { report::print_json(draft) } else { report::print(lua.as_bytes()) }
}

fn list(context: &Context, drafts: &Drafts) {
    let (mut documents, mut lines) = (Vec::new(), String::new());
    for name in drafts.names() {
        let draft = drafts.show(&name).map_err(|error| format!("{error:#}"));
        lines += &draft.as_ref().map_or_else(|problem| format!("{name}: {}\n", report::one_line(problem)), summary);
        let steps = draft.as_ref().ok().map(|draft| &draft.steps);
        documents.push(json!({ "name": name, "steps": steps, "problem": draft.as_ref().err() }));
    }
    let none = "There are no drafts here; `swarm draft new NAME` starts one.\n";
    context.output(&json!({ "drafts": documents }), || if lines.is_empty() { none.into() } else { lines });
}

fn check(context: &Context, drafts: &Drafts, name: &str) -> Result<u8> {
    let (checked, draft) = (drafts.check(&context.host, name)?, drafts.show(name));
    let draft = if checked.ok { Some(draft?) } else { None };
    let mut document = serde_json::to_value(&checked)?;
    document["unfinished"] = draft.as_ref().is_some_and(|draft| draft.steps.is_empty()).into();
    context.output(&document, || {
        report::diagnostics::checked(name, &checked) + &draft.as_ref().map(summary).unwrap_or_default()
    });
    Ok(exit_code(checked.ok))
}

pub(super) fn run(args: Draft, context: &Context) -> Result<u8> {
    let workspace = &context.workspace()?;
    let (drafts, host) = (Drafts::of(workspace), &context.host);
    let saved = |draft: drafts::Draft| context.output(&draft, || summary(&draft));
    match *args.action {
        Action::New { name } => saved(drafts.create(&name)?),
        Action::Add(flags) => saved(flags.save(host, &drafts, Text::add)?),
        Action::Set(flags) => saved(flags.save(host, &drafts, Text::set)?),
        Action::Header { name, code, write } => {
            let lua = code.read()?;
            if lua.is_some() || !write.is_empty() {
                drafts.change(host, &name, |text| match lua {
                    Some(lua) => text.set_header(&lua)?.widen(&write),
                    None => text.widen(&write),
                })?;
            }
            print_lua(context, &drafts.show(&name)?, drafts.read(&name)?.header())
        }
        Action::Remove { name, step } => saved(drafts.change(host, &name, |text| text.remove(&step))?),
        Action::Show { name } => drafts.show(&name).map(|draft| print_lua(context, &draft, &draft.source))?,
        Action::List => list(context, &drafts),
        Action::Edit { name } => saved(drafts.edit(host, &name)?),
        Action::Check { name } => return check(context, &drafts, &name),
        Action::Run { name, fresh, reuse, flags } => {
            let reuse = match (fresh, reuse) {
                (true, _) => Reuse::Never,
                (_, true) => Reuse::Always,
                _ => Reuse::IfUnchanged,
            };
            return Foreground::take()?
                .run(context, &flags, |host, grants| drafts.run(host, &name, flags.inputs(), grants, reuse));
        }
        Action::Export { name, file, force } => {
            drafts.export(host, &name, &file, force)?;
            let file = file.display().to_string();
            context.output(&json!({ "name": name, "file": file }), || report::path_lines("wrote", &[&file]))
        }
        Action::Delete { name, yes } => {
            ensure!(yes, "a deleted draft cannot be brought back; add `--yes` to delete `{name}`");
            drafts.delete(host, &name)?;
            context.output(&json!({ "deleted": name }), || report::path_lines("deleted", &[&name]))
        }
    }
    Ok(0)
}
