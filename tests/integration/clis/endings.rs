//! How each way that a call can end is classed: live, and from recorded streams.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    dialects::{CACHED, INPUT, OUTPUT},
    mock::{Step, shell},
    rig::{Cli, Rig, for_each_cli, skip_probes},
};
use crate::support::{Project, Ran, write};

for_each_cli! {
    an_answer,
    an_answer_after_a_command,
    an_empty_answer,
    a_bad_request,
    a_bad_key,
    a_burst_limit,
    a_spent_quota,
    a_broken_stream,
}

const CAPTURES: &str = "tests/fixtures/captures";
const ANSWER: &str = "The answer is 4.";
const CALL: &str = "swarm.workflow { allow = { write = { '**' } } }
    local result = swarm.agent('What is 2 + 2?', { write = { '**' }, may_skip = true })
    return { text = result.text, usage = result.usage }";

fn call(project: &Project) -> Ran {
    project.script_with(CALL, &["--no-wait"])
}

/// `ok`, a failure's kind, or the setback that the run waits out.
fn class(ran: &Ran) -> String {
    let setbacks = [("auth", "not signed in"), ("quota", "out of quota"), ("rate", "rate limited")];
    let class = match ran.report["status"].as_str() {
        Some("finished") => Some("ok"),
        Some("paused") => setbacks.iter().find(|(_, words)| ran.stderr.contains(words)).map(|(class, _)| *class),
        _ => ran.report["error"]["kind"].as_str(),
    };
    class.map_or_else(|| format!("{ran:?}"), Into::into)
}

/// The lines of `classes.txt` in a folder of captures: `CLI/CASE CLASS`.
fn classes(folder: &Path) -> Vec<(String, String)> {
    let text = fs::read_to_string(folder.join("classes.txt")).unwrap();
    text.lines().map(|line| line.split_once(' ').unwrap()).map(|(case, class)| (case.into(), class.into())).collect()
}

fn own_captures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(CAPTURES)
}

/// Runs the built-in connector on a program that prints a capture.
fn replay(folder: &Path, case: &str) -> Ran {
    let (project, cli) = (Project::new(), case.split('/').next().unwrap());
    for part in ["stdout", "stderr", "exit"] {
        fs::copy(folder.join(format!("{case}.{part}")), project.bin.join(part)).unwrap();
    }
    skip_probes(&project, cli);
    call(&project.with_program(cli, r#"cd "${0%/*}"; cat stdout; cat stderr >&2; exit "$(cat exit)""#))
}

#[track_caller]
fn check_answer(ran: Ran, requests: u64) {
    let value = ran.value();
    assert_eq!(value["text"], ANSWER);
    let usage = ["input", "cache_read", "output"].map(|name| value["usage"][name].as_u64());
    assert_eq!(usage, [INPUT, CACHED, OUTPUT].map(|tokens| Some(tokens * requests)), "{value}");
}

/// `SWARM_TEST_CAPTURES` names another folder of captures to replay.
#[test]
fn recorded_streams_are_classed() {
    let folder = std::env::var_os("SWARM_TEST_CAPTURES").map_or_else(own_captures, Into::into);
    let expected = classes(&folder);
    assert!(!expected.is_empty());
    let found = expected.iter().map(|(case, expected)| (case, expected, class(&replay(&folder, case))));
    let wrong: Vec<_> = found.filter(|(_, expected, found)| *expected != found).collect();
    assert!(wrong.is_empty(), "case, expected, found: {wrong:#?}");
}

#[test]
fn recorded_answers_give_their_text_and_usage() {
    for cli in Cli::ALL {
        check_answer(replay(&own_captures(), &format!("{}/answer", cli.name())), 1);
        check_answer(replay(&own_captures(), &format!("{}/command", cli.name())), 2);
    }
}

/// Plays one case live, and checks its class. With `SWARM_TEST_RECORD` set, also saves it as the capture.
fn live(mut rig: Rig, case: &str, steps: &[Step]) -> (Rig, Ran) {
    let (name, state) = (rig.cli.name(), rig.in_home(rig.cli.state()));
    let recording = std::env::var_os("SWARM_TEST_RECORD").is_some();
    if recording {
        let real = rig.sh(&format!("command -v {name}"));
        let keep = format!(
            "s={state:?}; {{ {:?} \"$@\" 2> $s/stderr; echo $? > $s/exit; }} | tee $s/stdout; cat $s/stderr >&2; exit $(cat $s/exit)",
            real.trim()
        );
        rig.project = rig.project.with_program(&name, &format!("echo 143 > {state:?}/exit; {keep}"));
    }
    rig.model.play(steps.to_vec());
    let (ran, case) = (call(&rig), format!("{name}/{case}"));
    for part in ["stdout", "stderr", "exit"].into_iter().filter(|_| recording) {
        let root = rig.home.parent().unwrap().file_name().unwrap().to_str().unwrap();
        let text = fs::read_to_string(state.join(part)).unwrap().replace(root, "scratch");
        // Stack frames hold the paths of this machine.
        let lines = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("at "));
        write(&own_captures().join(format!("{case}.{part}")), lines.collect::<String>());
    }
    let expected = classes(&own_captures()).into_iter().find(|(known, _)| *known == case).unwrap().1;
    assert_eq!(class(&ran), expected, "{ran:?}");
    (rig, ran)
}

/// Left to itself, a CLI may ask again for minutes.
fn gives_up(rig: Rig, case: &str, step: Step) {
    let requests = live(rig, case, &[step]).0.model.requests().len();
    assert!((1..=6).contains(&requests), "{requests} requests");
}

fn an_answer(rig: Rig) {
    check_answer(live(rig, "answer", &[Step::Say(ANSWER)]).1, 1);
}

fn an_answer_after_a_command(rig: Rig) {
    check_answer(live(rig, "command", &[shell("echo $((2 + 2))"), Step::Say(ANSWER)]).1, 2);
}

fn an_empty_answer(rig: Rig) {
    live(rig, "empty", &[Step::Say("")]);
}

fn a_bad_request(rig: Rig) {
    live(rig, "http-400", &[Step::Refuse(400)]);
}

fn a_bad_key(rig: Rig) {
    gives_up(rig, "http-401", Step::Refuse(401));
}

fn a_burst_limit(rig: Rig) {
    gives_up(rig, "http-429", Step::Refuse(429));
}

fn a_spent_quota(rig: Rig) {
    gives_up(rig, "quota", Step::OutOfQuota);
}

fn a_broken_stream(rig: Rig) {
    // OpenCode asks until it gets a whole answer.
    let relents = (rig.cli == Cli::OpenCode).then_some(Step::Say(ANSWER));
    let steps: Vec<_> = vec![Step::BreakOff; 3].into_iter().chain(relents).collect();
    live(rig, "broken", &steps);
}
