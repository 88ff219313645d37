//! Work that a job puts where nothing lands: an ignored path, or git's stash.

use super::*;
use serde_json::json;

const ASK: &str = "return swarm.agent('go', all).changed";

fn with_results() -> Project {
    let project = Project::new().with(".gitignore", "data/\ntarget/\n.env\n*.log\n").with("results.csv", "1,2\n");
    let project = project.with("t/expected.log", "ok\n").with("t/case", "case\n").with("empty", "").committed();
    project.sh("git add -f t/expected.log");
    project
}

/// An agent that runs `first`, and `repair` if its prompt holds `words`.
fn with_turns(project: Project, first: &str, words: &str, repair: &str) -> Project {
    project.with_agent("bot", &format!("case \"$(cat)\" in *'{words}'*) {repair};; *) {first};; esac >&2; echo done"))
}

#[test]
fn a_file_moved_to_where_nothing_lands_is_not_lost() {
    let project = with_results();
    let before = files(&project);
    for (job, place) in [
        ("mkdir -p data/in; mv results.csv data/in; chmod 0 data/in", "data/in/results.csv"),
        ("cat results.csv > .env; rm results.csv", ".env"),
        ("mv t tests", "tests/expected.log"),
        ("mkdir node_modules; mv results.csv node_modules", "node_modules/results.csv"),
        ("mkdir tmp; mv results.csv tmp", "tmp/results.csv"),
    ] {
        let ran = run(&project, &format!("sh('{job}', {{ write = {{ '**', '!tmp' }}, scratch = {{ 'tmp' }} }})"));
        ran.expect("failed").error("scope", &format!("to `{place}`"));
        assert_eq!(files(&project), before, "{job}");
    }
    value(&project, "swarm.apply(sh('mv t tests', { write = { '**' }, try = true }).error.ref)");
    assert_eq!(project.sh("cat t/* tests/*"), "ok\ncase\n");
    value(&project, "sh('mkdir data; mv results.csv data', { write = { '**', 'data/**' } })");
    assert_eq!(project.read("data/results.csv").unwrap(), "1,2\n");
}

#[test]
fn a_deletion_beside_ignored_copies_lands() {
    for (job, changed) in [
        ("mkdir target; cp results.csv target; rm t/case", json!(["t/case"])),
        ("touch new.log; rm empty", json!(["empty"])),
        ("echo 3,4 > same-size.log; rm results.csv", json!(["results.csv"])),
        ("mkdir target; cp -p results.csv target; mv results.csv renamed", json!(["renamed", "results.csv"])),
        ("mkdir target; cp t/case target; rm twin", json!(["twin"])),
        ("mkdir target; touch target/CACHEDIR.TAG; cp results.csv target; rm results.csv", json!(["results.csv"])),
    ] {
        let project = with_results();
        project.sh("touch -d 2020-01-01 results.csv");
        if job.contains("twin") {
            project.sh("cp t/case twin");
        }
        assert_eq!(value(&project, &format!("return sh('{job}', all).changed")), changed, "{job}");
    }
}

#[test]
fn an_agent_gets_a_turn_to_move_the_file_elsewhere() {
    let (moves, words) = ("mkdir -p data; mv results.csv data", "You moved `results.csv` to `data/results.csv`");
    let edits_too = format!("echo new > code; {moves}");
    for (first, repair) in [(moves, "true"), (&edits_too, moves)] {
        let project = with_turns(with_results(), first, words, repair);
        let before = files(&project);
        run(&project, ASK).error("scope", "moved `results.csv` to `data/results.csv`");
        assert_eq!(files(&project), before);
    }
    let project = with_turns(with_results(), &edits_too, words, "mv results.csv kept.csv");
    assert_eq!(value(&project, ASK), json!(["code", "kept.csv", "results.csv"]));
    assert_eq!(project.read("kept.csv").unwrap(), "1,2\n");
}

/// With an older stash entry, an uncommitted edit of `mine`, and the untracked `notes`.
fn with_uncommitted_work() -> Project {
    let project = Project::new().with("mine", "old\n").with("code", "old\n").with("other", "old\n").committed();
    project.sh("echo older > other; git stash -q; echo mine > mine; echo notes > notes");
    project
}

#[test]
fn an_agent_gets_a_turn_to_pop_its_stash() {
    let project = with_turns(with_uncommitted_work(), "git stash -u; echo fix > code", "git stash", "git stash pop");
    let mut expected = project.snapshot();
    expected.get_mut(Path::new("code")).unwrap().1 = b"fix\n".into();
    assert_eq!(value(&project, ASK), json!(["code"]));
    assert_eq!(project.snapshot(), expected);
}

#[test]
fn a_stash_that_is_not_popped_lands_nothing() {
    for repair in ["true", "git status"] {
        let project = with_turns(with_uncommitted_work(), "git stash; echo fix > code", "git stash", repair);
        let before = project.snapshot();
        run(&project, ASK).expect("failed").error("scope", "git stash");
        assert_eq!(project.snapshot(), before);
    }
}

#[test]
fn a_stash_goes_with_the_work_to_the_next_pool() {
    let project = with_uncommitted_work()
        .with_agent("dry", "git stash -q; echo fix > code; echo usage limit reached >&2; exit 1")
        .with_agent("next", "git stash pop >&2; echo done");
    let body = "return swarm.agent('go', { write = { '**' }, pool = { 'dry', 'next' } }).changed";
    assert_eq!(value(&project, body), json!(["code"]));
    assert_eq!(project.sh("cat mine other"), "mine\nold\n");
}

#[test]
fn an_agent_may_stash_and_pop_while_a_person_uses_the_stash() {
    for person in ["true", "echo newer > other; git stash -q -- other", "git stash pop -q"] {
        let first = "git stash; git stash pop; echo fix > code; hold";
        let project = with_turns(holdable(with_uncommitted_work()), first, "git stash", "echo asked > code");
        assert_eq!(meanwhile(&project, ASK, person).value(), json!(["code"]), "{person}");
        assert_eq!(project.sh("cat mine code"), "mine\nfix\n", "{person}");
    }
}

#[test]
fn a_stash_outlasts_a_killed_host() {
    let first = "touch ~/.bot/one.log; git stash; echo fix > code; hold";
    let project = with_turns(holdable(with_uncommitted_work()), first, "You were interrupted", "git stash pop");
    let connector = "return { command = { 'sh', '-c', 'echo began; exec bot' }, family = 'bot', tier = 3,
        state = { '~/.bot' }, history = function(id) return id .. '.log' end,
        parse = function(line)
          if line == 'began' then return { { type = 'session', id = 'one' }, { type = 'activity', text = 'began' } } end
          return { { type = 'answer', text = line }, { type = 'done' } }
        end }";
    crate::support::write(&project.state.join("connectors/bot.lua"), connector);
    let (started, _hold) = (start(&project, ASK), held(&project));
    wait_until("the host knows the session", || started.stderr_so_far().contains("bot: began"));
    drop(started);
    wait_until("its processes have gone", || project.processes().is_empty());
    assert_eq!(project.resume(&[]).value(), json!(["code"]));
    assert_eq!(project.sh("cat mine other"), "mine\nold\n");
}

#[test]
fn a_stash_outlasts_a_script_that_fails_meanwhile() {
    let first = "git stash; echo fix > code; hold";
    let project = with_turns(holdable(with_uncommitted_work()), first, "You were interrupted", "git stash pop");
    let body = "local agent = swarm.spawn('agent', function() return swarm.agent('go', all).changed end)
        sh('until test -e ~/go/now; do sleep 0.01; done; test -e ~/go/on')
        return agent:await()";
    project.sh("mkdir ~/go");
    let (started, _hold) = (start(&project, body), held(&project));
    project.sh("touch ~/go/now");
    started.wait().expect("failed");
    project.sh("touch ~/go/on");
    assert_eq!(project.resume(&[]).value(), json!(["code"]));
    assert_eq!(project.sh("cat mine code"), "mine\nfix\n");
}
