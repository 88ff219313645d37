//! `swarm check`

use super::{
    foreground::{pair, until_stuck},
    prelude::*,
};
use crate::{
    authoring::{
        Found, ScriptSource,
        check::{Checked, Diagnostic, check},
    },
    lua::Setting,
    model::{Failure, Kind, Site},
};

/// Find a script's mistakes and show the most that it may do, without running it
#[derive(Args)]
pub struct Check {
    /// Scripts, names of workflows, or `-` to read one from stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Give an input; a required one that is left out is made up
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = pair)]
    inputs: Vec<(String, String)>,
}

pub(super) fn run(args: Check, context: &Context) -> Result<u8> {
    let setting = Setting::new(&watched(context)?, &context.workspace()?);
    let check_one = |file: &PathBuf| {
        let name = file.display().to_string();
        // A file that cannot be read must not hide the others' problems.
        let checked = check_file(&args, file, &setting).unwrap_or_else(|error| {
            let failure = Failure::from_error(error, Kind::INVALID).at(Site { file: Some(name.clone()), line: None });
            Checked { diagnostics: vec![Diagnostic::new(failure, true)], ..Checked::default() }
        });
        (name, checked)
    };
    let all: Vec<_> = args.files.iter().map(check_one).collect();
    let ok = all.iter().all(|(_, checked)| checked.ok);
    let documents = || all.iter().map(|(name, checked)| (name, json!(checked))).collect::<serde_json::Value>();
    let diagnostics: Vec<_> = all.iter().flat_map(|(_, checked)| &checked.diagnostics).collect();
    let document = match &all[..] {
        [(_, only)] => json!(only),
        _ => json!({ "ok": ok, "diagnostics": diagnostics, "files": documents() }),
    };
    let texts = all.iter().map(|(name, checked)| report::diagnostics::checked(name, checked));
    output_masked(context, document, || texts.collect::<Vec<_>>().join("\n"));
    Ok(exit_code(ok))
}

fn check_file(args: &Check, file: &Path, setting: &Setting) -> Result<Checked> {
    let Found { source, ceiling } = find_script(file, &setting.workspace)?;
    let program = source.store_in(&setting.workspace, args.inputs.iter().cloned().collect(), &setting.host.store)?;
    check(&Setting { ceiling, ..setting.clone() }, &program, None)
}

pub(super) fn find_script(typed: &Path, workspace: &Path) -> Result<Found> {
    match typed.as_os_str() == "-" {
        true => Ok(ScriptSource::from_reader("stdin", std::io::stdin())?.into()),
        false => authoring::locate(typed, workspace),
    }
}

/// What was found may quote an input.
pub(super) fn output_masked(context: &Context, mut document: serde_json::Value, text: impl FnOnce() -> String) {
    context.host.masks().redact_value(&mut document);
    context.output(&document, || context.host.masks().redact_text(&text()));
}

pub(super) fn exit_code(ok: bool) -> u8 {
    if ok { 0 } else { Status::Refused.exit_code() }
}

/// A host for a script that is only looked at: it tells nothing, and refuses one that gets stuck.
pub(super) fn watched(context: &Context) -> Result<engine::Host> {
    context.host.look_for_secrets(&context.workspace()?, &Default::default())?;
    let (mut host, json) = (context.host.clone(), context.json);
    host.observer = until_stuck(drop, move |failure| super::refuse(failure, json));
    Ok(host)
}
