//! `swarm test`

use super::{foreground::until_stuck, prelude::*};
use crate::{
    authoring::testing::{Selection, Tested, replay, run_tests},
    config::Grant,
    report::tests,
};

/// Test workflows, with stubs for agents and a virtual clock
#[derive(Args)]
pub struct Test {
    /// Test files, or folders to search for `*_test.lua` [default: the workspace]
    paths: Vec<PathBuf>,
    /// Run only the tests whose file or name holds this text
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Grant `network` or `unconfined` to the workflows' commands
    #[arg(long, value_name = "GRANT")]
    allow: Vec<Grant>,
    /// The most real time that one test may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
    /// Try today's script on a run's recorded results, and change nothing
    #[arg(long, value_name = "RUN", conflicts_with_all = ["paths", "filter", "allow", "timeout"])]
    replay: Option<String>,
}

pub(super) fn run(args: Test, context: &Context) -> Result<u8> {
    let (mut host, json) = (context.host.clone(), context.json);
    host.settings.config.allow.extend(args.allow);
    // However this ends, an earlier run's results must not pass for its own.
    write_junit(args.junit.as_deref(), "")?;
    let junit = args.junit.clone();
    host.observer = until_stuck(drop, move |failure| {
        let file = failure.site.file.clone().unwrap_or_default();
        let stuck = [Tested { file, name: "(the script)".into(), error: Some(failure), ..Tested::default() }];
        if let Err(error) = write_junit(junit.as_deref(), &tests::junit(&stuck)) {
            tracing::error!("{error:#}");
        }
        tests::conclude(&stuck, json)
    });
    let show = |test: &Tested| {
        if !json {
            report::print_styled(&tests::line(test));
        }
    };
    let results = match &args.replay {
        Some(run) => vec![replay(&host, &context.find_run(run)?.id).inspect(show)?],
        None => {
            let (workspace, filter) = (context.workspace()?, args.filter.unwrap_or_default());
            run_tests(&host, &Selection { workspace, paths: args.paths, filter, timeout: args.timeout }, show)?
        }
    };
    write_junit(args.junit.as_deref(), &tests::junit(&results))?;
    Ok(tests::conclude(&results, json))
}

fn write_junit(file: Option<&Path>, xml: &str) -> Result<()> {
    let Some(file) = file else { return Ok(()) };
    file.parent().map(fs_err::create_dir_all).transpose()?;
    Ok(fs_err::write(file, xml)?)
}
