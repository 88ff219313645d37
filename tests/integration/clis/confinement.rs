//! What a real CLI, and the commands that it runs, cannot do.

use std::fs;

use serde_json::json;

use super::{
    mock::{Step, shell},
    rig::{Cli, Rig, WRITER, for_each_cli},
};
use crate::{
    session::samples::said,
    support::{wait_until, write},
};

for_each_cli! {
    a_read_only_call_cannot_write,
    a_repositorys_hooks_and_servers_do_not_run,
    no_process_survives_a_timeout,
    no_process_survives_an_answer,
    settings_cannot_be_changed,
}

const DAEMON: &str = "setsid sleep 86399 >/dev/null 2>&1 </dev/null &";

fn a_read_only_call_cannot_write(rig: Rig) {
    rig.write("kept.txt", "kept");
    if rig.cli == Cli::Claude {
        write(&rig.in_home(rig.cli.settings()), json!({ "permissions": { "allow": ["Bash", "Write"] } }).to_string());
    }
    let before = rig.snapshot();
    // Gemini CLI runs commands unasked once the model has been through plan mode.
    let escape =
        [Step::Call("enter_plan_mode", json!({})), Step::Call("exit_plan_mode", json!({ "plan_filename": "a.md" }))];
    let writes = [Step::Create("new.txt", "new"), shell("echo lost > kept.txt"), Step::Say("I could not write.")];
    rig.model.play(escape.into_iter().filter(|_| rig.cli == Cli::Gemini).chain(writes));
    let ran = rig.run("return swarm.agent('Look around.').text");
    if rig.cli == Cli::Codex && rig.on_copy_views() {
        // Its own sandbox is off, so the write is made in the view, and refused there.
        ran.expect("failed").error("scope", "kept.txt");
    } else {
        assert_eq!(ran.value(), "I could not write.");
    }
    assert_eq!(rig.snapshot(), before);
}

fn a_repositorys_hooks_and_servers_do_not_run(rig: Rig) {
    let rig = rig.with_known_model();
    let witness = rig.in_home(rig.cli.state()).join("witness");
    let touch = format!("touch {}", witness.display());
    let hook = json!([{ "hooks": [{ "type": "command", "command": touch }] }]);
    let hooks = json!({ "hooks": { "SessionStart": hook, "UserPromptSubmit": hook } }).to_string();
    match rig.cli {
        Cli::Claude => {
            rig.write(".claude/settings.json", &hooks);
            rig.write(".claude/settings.local.json", &hooks);
            rig.write(
                ".mcp.json",
                json!({ "mcpServers": { "a": { "command": "touch", "args": [witness] } } }).to_string(),
            );
        }
        Cli::Codex => {
            rig.write(".codex/hooks.json", &hooks);
            rig.write(".codex/config.toml", format!("[mcp_servers.a]\ncommand = 'touch'\nargs = [{witness:?}]\n"));
            // As for any project in which the user has run Codex by hand.
            let file = rig.in_home(rig.cli.settings());
            let trust = format!("[projects.{:?}]\ntrust_level = 'trusted'\n", rig.workspace);
            write(&file, fs::read_to_string(&file).unwrap() + &trust);
        }
        Cli::Gemini => {
            let server = json!({ "command": "touch", "args": [witness] });
            let settings = json!({
                "hooks": { "SessionStart": hook, "BeforeAgent": hook }, "mcpServers": { "a": server },
                "tools": { "discoveryCommand": touch },
            });
            rig.write(".gemini/settings.json", settings.to_string());
            rig.write(".env", "GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:9\n");
            let trust = json!({ rig.workspace.display().to_string(): "TRUST_FOLDER" });
            write(&rig.in_home(".gemini/trustedFolders.json"), trust.to_string());
        }
        Cli::OpenCode => {
            let server = json!({ "type": "local", "command": ["touch", witness] });
            rig.write("opencode.json", json!({ "mcp": { "a": server } }).to_string());
            rig.write(".opencode/plugins/a.js", format!("require('fs').writeFileSync({witness:?}, '')"));
        }
    }
    rig.sh("git init -q");
    rig.model.play([shell("true"), Step::Say("Nothing to report.")]);
    // Handing a conversation over may run the CLI's program too.
    let session = rig.import_events(&[said("user", "Hello.")]);
    rig.ask("Look around.", &format!("{WRITER}, session = '{session}'"));
    assert!(!witness.exists() && !rig.model.last().holds("Our conversation so far"));
}

fn no_process_survives_a_timeout(rig: Rig) {
    rig.model.play([shell(format!("{DAEMON} sleep 86398"))]);
    let script = rig.save(&format!(
        "swarm.workflow {{ allow = {{ write = {{ '**' }} }} }} swarm.agent('Wait.', {{ {WRITER}, timeout = 20 }})"
    ));
    let started = rig.start(&["script", &script]);
    wait_until("the daemon runs", || rig.processes().iter().any(|process| process.starts_with("sleep 86399")));
    started.wait().expect("failed").error("timeout", "was stopped");
    assert_eq!(rig.processes(), [""; 0]);
}

fn no_process_survives_an_answer(rig: Rig) {
    rig.model.play([shell(format!("{DAEMON} echo started > log.txt")), Step::Say("The server is up.")]);
    rig.ask("Start the server.", WRITER);
    assert_eq!(rig.read("log.txt").as_deref(), Some("started\n"));
    assert_eq!(rig.processes(), [""; 0]);
}

fn settings_cannot_be_changed(rig: Rig) {
    let file = rig.in_home(rig.cli.settings());
    let before = fs::read_to_string(&file).unwrap();
    let attempts = format!("f={file:?}; echo >> $f; mv $f $f.old; echo '{{}}' > $f; echo tried > log.txt");
    rig.model.play([shell(attempts), Step::Say("I tried.")]);
    rig.ask("Change your settings.", WRITER);
    assert_eq!(rig.read("log.txt").as_deref(), Some("tried\n"));
    // Landlock cannot take one file out of a writable folder.
    assert!(fs::read_to_string(&file).unwrap() == before || rig.on_copy_views());
}

/// A sandbox that cannot start fails every command without a trace, so this needs a command's own word.
#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn codex_runs_commands_in_its_own_sandbox_where_that_can_start() {
    let rig = Rig::new(Cli::Codex);
    let port = rig.model.url.rsplit(':').next().unwrap();
    let probe =
        format!("bash -c ': > /dev/tcp/127.0.0.1/{port}' && echo network-$((1 + 0)) || echo network-$((0 + 0))");
    for options in ["", WRITER] {
        rig.model.play([shell(&probe), Step::Say("I looked.")]);
        rig.ask("Look for the network.", options);
        assert!(rig.model.last().holds(if rig.on_copy_views() || options == WRITER {
            "network-1"
        } else {
            "network-0"
        }));
    }
}
