//! A request against a header, and a child's header against what it was lent.

use swarm::{
    admission::{admit, check_within},
    model::{Access, Agent, Allow, Bytes, Exec, Failure, Globs, Kind, RelPath, Request, Wanted},
};

use super::names;

fn command(program: &str) -> Exec {
    Exec { argv: vec![Bytes::from_os(program)], ..Exec::default() }
}

fn admit_command(exec: Exec, allow: &Allow) -> Result<(), Failure> {
    admit(&Request::Exec(exec.into()), allow, false)
}

fn writing(glob: &str) -> Allow {
    Allow { write: Globs::parse(&[glob]).unwrap(), ..Allow::default() }
}

#[track_caller]
fn assert_denied(result: Result<(), Failure>, words: &str) {
    let failure = result.unwrap_err();
    assert!(failure.kind == Kind::DENIED && failure.message.contains(words), "{failure:?}");
}

#[test]
fn allow_exec_names_programs_exactly_as_they_are_called() {
    let only = |programs| Allow { exec: Some(names(programs)), ..Allow::default() };
    admit_command(command("echo"), &Allow::default()).unwrap();
    admit_command(command("true"), &only(&["true"])).unwrap();
    assert_denied(admit_command(command("echo"), &only(&["true"])), "allow.exec");
    assert_denied(admit_command(command("./true"), &only(&["true"])), "allow.exec");
    assert_denied(admit_command(command("true"), &only(&[])), "allow.exec");
    let redirected = Exec { env: [("PATH".into(), Bytes::from_os("."))].into(), ..command("true") };
    assert_denied(admit_command(redirected, &only(&["true"])), "PATH");
}

#[test]
fn allow_agents_is_a_ceiling_on_pools() {
    let call = |pools, allowed| {
        let agent = Agent { wanted: Wanted { pools: names(pools), ..Wanted::default() }, ..Agent::default() };
        admit(&Request::Agent(agent.into()), &Allow { agents: Some(names(allowed)), ..Allow::default() }, false)
    };
    call(&[], &["a"]).unwrap();
    call(&["a"], &["a", "b"]).unwrap();
    assert_denied(call(&[], &[]), "allow.agents");
    assert_denied(call(&["a", "b"], &["a"]), "`allow.agents` lacks `b`");
}

#[test]
fn the_network_and_secrets_need_the_header() {
    let access = Access { secrets: names(&["TOKEN"]), ..Access::default() };
    let exec = || Exec { network: swarm::model::Network::Open, access: access.clone(), ..command("true") };
    let both = Allow { network: true, secrets: names(&["TOKEN"]), ..Allow::default() };
    admit_command(exec(), &both).unwrap();
    assert_denied(admit_command(exec(), &Allow { network: false, ..both.clone() }), "network");
    assert_denied(admit_command(exec(), &Allow { secrets: Vec::new(), ..both }), "allow.secrets");
}

#[test]
fn an_external_must_be_named_and_cannot_act_while_changes_are_held_back() {
    let push = Request::Exec(Exec { external: true, ..command("git") }.into());
    let allow = Allow { external: names(&["git"]), ..Allow::default() };
    admit(&push, &allow, false).unwrap();
    assert_denied(admit(&push, &Allow::default(), false), "allow.external");
    assert_denied(admit(&push, &allow, true), "isolate");
}

#[test]
fn writes_stay_within_the_header_and_out_of_gits_files() {
    let remove =
        |path: &str, glob| admit(&Request::Remove(RelPath::parse(path.as_bytes()).unwrap()), &writing(glob), false);
    remove("src/a", "src/**").unwrap();
    assert_denied(remove("docs/a", "src/**"), "allow.write");
    assert_denied(remove(".git/config", "**"), "git's files");
    let scoped = |glob| Exec { access: Access { write: writing(glob).write, ..Access::default() }, ..command("true") };
    admit_command(scoped("src/a"), &writing("src/**")).unwrap();
    assert_denied(admit_command(scoped("docs/**"), &writing("src/**")), "`docs/**`");
}

#[test]
fn a_child_may_ask_for_no_more_than_its_parent_holds() {
    let held = Allow { exec: Some(names(&["ls"])), agents: Some(names(&["a"])), ..writing("src/**") };
    check_within(&held, &held).unwrap();
    for (asked, words) in [
        (writing("docs/**"), "to write `docs/**`"),
        (Allow { exec: Some(names(&["rm"])), ..Allow::default() }, "to run `rm`"),
        (Allow { agents: Some(names(&["b"])), ..Allow::default() }, "the pools `b`"),
        (Allow { secrets: names(&["TOKEN"]), ..Allow::default() }, "the secrets `TOKEN`"),
        (Allow { external: names(&["git"]), ..Allow::default() }, "to act outwards with `git`"),
        (Allow { network: true, ..Allow::default() }, "the network"),
    ] {
        assert_denied(check_within(&asked, &held), words);
    }
}
