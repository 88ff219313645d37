//! Probes, credentials and meters.

use std::fs;

use serde_json::{Value, json};

use super::{
    dialects::{RESETS, USED},
    mock::{Mock, Step, shell},
    rig::{Cli, LOGIN, Rig, WRITER, for_each_cli},
};
use crate::support::write;

for_each_cli! {
    a_probe_finds_the_version_and_models_and_changes_nothing,
    a_cli_that_has_never_run_is_not_taken_for_signed_in,
    a_stray_key_never_replaces_a_login,
    another_server_gets_the_work_and_no_credential,
    first_calls_can_start_together,
    meters_and_resets_are_read,
}

const STRAY: &str = "dummy-stray";

fn scatter_keys(rig: &mut Rig) {
    let keys = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CODEX_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"];
    rig.project.env.extend(keys.map(|name| (name.into(), STRAY.into())));
}

fn sign_in_with_google(rig: &Rig) {
    let settings = json!({ "security": { "auth": { "selectedType": "oauth-personal" } } });
    write(&rig.in_home(rig.cli.settings()), settings.to_string());
    let login = json!({ "access_token": LOGIN, "refresh_token": LOGIN, "expiry_date": 4_000_000_000_000_u64 });
    write(&rig.in_home(".gemini/oauth_creds.json"), login.to_string());
}

/// Runs `swarm pools`, and checks that the home folder is left as it was.
#[track_caller]
fn probe(rig: &Rig) -> Value {
    let home = || rig.sh("find ~ -printf '%p %m %s %T@\\n' | sort");
    let (before, pool) = (home(), rig.pool());
    assert_eq!(home(), before);
    assert!(rig.model.requests().is_empty());
    pool
}

fn a_probe_finds_the_version_and_models_and_changes_nothing(rig: Rig) {
    let rig = rig.probed();
    if rig.cli == Cli::Gemini {
        sign_in_with_google(&rig);
        rig.configure("");
    }
    let pool = probe(&rig);
    if rig.cli == Cli::OpenCode && rig.on_copy_views() {
        return assert_eq!((&pool["state"], &pool["tier"]), (&json!("constrained"), &json!(1)), "{pool}");
    }
    assert_eq!(pool["state"], "available", "{pool}");
    let pins = fs::read_to_string(rig.shipped(".ci/real-clis")).unwrap();
    assert!(pins.contains(&format!("@{}", pool["version"].as_str().unwrap())), "{pool}");
    let models = pool["models"].as_array().unwrap();
    assert!((1..=3).all(|tier| models.iter().any(|model| model["tier"] == tier)), "{pool}");
    assert_eq!(models.iter().filter(|model| model["default"] == true).count(), 1, "{pool}");
}

fn a_cli_that_has_never_run_is_not_taken_for_signed_in(rig: Rig) {
    let mut rig = rig.probed();
    rig.sh("find ~ -mindepth 1 -delete");
    rig.project.env.remove("CLAUDE_CODE_OAUTH_TOKEN");
    rig.configure("");
    let pool = probe(&rig);
    match rig.cli {
        Cli::Claude | Cli::Gemini => assert_eq!(pool["reason"], "it is not signed in"),
        Cli::Codex => assert_eq!(pool["state"], "constrained"),
        // It needs no sign-in for its free models, and nobody has opted in to those.
        Cli::OpenCode => {
            drop(rig.run("swarm.agent('Look around.', { role = 'scout' })").error("no_route", "retains data"))
        }
    }
}

fn a_stray_key_never_replaces_a_login(rig: Rig) {
    let mut rig = rig.probed();
    if rig.cli == Cli::OpenCode {
        rig.configure("model = 'mock/house-pro'\ntier = 3");
    }
    scatter_keys(&mut rig);
    if rig.cli == Cli::Gemini {
        // Its login cannot work offline, so a program in front of it notes the keys that it is given.
        sign_in_with_google(&rig);
        rig.configure("");
        let (real, seen) = (rig.sh("command -v gemini"), rig.in_home(".gemini/seen"));
        rig.project = rig.project.with_program("gemini", &format!("env > {seen:?}; exec {:?} \"$@\"", real.trim()));
        assert!(rig.run("swarm.agent('Look around.')").expect("paused").stdout.contains("not signed in"));
        return assert!(!fs::read_to_string(seen).unwrap().contains(STRAY));
    }
    rig.model.play([shell("env"), Step::Say("I looked.")]);
    rig.ask("Look at your environment.", WRITER);
    let request = rig.model.last();
    assert!(request.carries(LOGIN) && !request.carries(STRAY), "{:?}", request.headers);
    assert!(request.holds("SWARM_DEPTH=1") && !request.holds(STRAY));
}

fn another_server_gets_the_work_and_no_credential(mut rig: Rig) {
    scatter_keys(&mut rig);
    if rig.cli == Cli::Gemini {
        sign_in_with_google(&rig);
    }
    let (local, path) = (Mock::start(), if matches!(rig.cli, Cli::Codex | Cli::OpenCode) { "/v1" } else { "" });
    rig.configure(&format!("base_url = '{}{path}'\nmodel = 'homemade:7b'\ntier = 2", local.url));
    local.play([shell("echo local > made.txt"), Step::Say("I made it here.")]);
    assert_eq!(rig.ask("Make it.", WRITER), "I made it here.");
    assert_eq!(rig.read("made.txt").as_deref(), Some("local\n"));
    let request = local.last();
    assert!(request.body["model"] == "homemade:7b" || request.path.contains("homemade:7b"));
    assert!(!request.carries(LOGIN) && !request.carries(STRAY), "{:?}", request.headers);
    assert!(rig.model.requests().is_empty());
}

fn first_calls_can_start_together(rig: Rig) {
    let script = "return #swarm.map({ 1, 2, 3, 4 }, function(n) return swarm.agent('Look at part ' .. n).text end)";
    assert_eq!(rig.script(script).value(), 4);
    assert_eq!(rig.model.requests().len(), 4);
}

fn meters_and_resets_are_read(rig: Rig) {
    rig.ask("Look around.", "");
    let windows = [300, 10080].into_iter().zip(USED).zip(*RESETS);
    let meters =
        windows.map(|((minutes, used), at)| json!({ "minutes": minutes, "used": used as f64, "resets_at": at }));
    let metered = matches!(rig.cli, Cli::Claude | Cli::Codex);
    assert_eq!(rig.pool()["meters"], meters.filter(|_| metered).collect::<Value>());

    rig.model.play([Step::OutOfQuota]);
    rig.run("swarm.agent('Look again.')").expect("paused");
    let pool = rig.pool();
    assert_eq!(pool["state"], "unavailable");
    // Google's refusal gives no time.
    assert_eq!(pool["back_at"] == RESETS[0] * 1000, rig.cli != Cli::Gemini, "{pool}");
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn claudes_tier_is_that_of_the_model_in_its_settings() {
    let rig = Rig::new(Cli::Claude);
    write(&rig.in_home(rig.cli.settings()), json!({ "model": "haiku" }).to_string());
    assert_eq!(rig.pool()["tier"], 1);
    rig.ask("Audit it.", "role = 'audit'");
    let sent = rig.model.last().body["model"].to_string();
    assert!(sent.contains("opus") || sent.contains("fable"), "{sent}");
}
