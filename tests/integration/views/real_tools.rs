//! Real build and test tools in views. `cargo test -- --ignored real_tools` runs them.

use serde_json::json;

use super::*;

/// With these of the programs on the tests' own `PATH`.
fn with_tools(project: Project, names: &[&str]) -> Project {
    let path = std::env::var_os("PATH").unwrap();
    for name in names {
        let found = || std::env::split_paths(&path).map(|folder| folder.join(name)).find(|place| place.exists());
        if project.link_tool(name).is_none() {
            link(&project, &found().unwrap_or_else(|| panic!("`{name}` is not installed")));
        }
    }
    project
}

fn rust_project() -> Project {
    let project = with_tools(Project::new(), &["cc", "ld"]);
    ["cargo", "rustc"].iter().for_each(|tool| link(&project, &Path::new(env!("CARGO")).with_file_name(tool)));
    let main = "fn main() { print!(\"good\") }\n#[test] fn runs() { main() }\n";
    let manifest = "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n";
    let project = project.with("Cargo.toml", manifest).with("src/main.rs", main).with(".gitignore", "target\n");
    project.sh("cargo generate-lockfile -q");
    project.committed()
}

/// The check fails, a command mends the code, and the check passes, with no by-product in the checkout.
fn mend(project: &Project, check: &str, file: &str) {
    let header = format!("{WRITE_ALL}, gates = {{ tests = {{ check = {{ {check} }} }} }}");
    let body = format!(
        "local first = swarm.gate('tests')
        sh('sed -i s/41/42/ {file}', all)
        swarm.exec({{ {check} }})
        return {{ first.ok, out('git status --short') }}"
    );
    let ran = project.script(&lua(&header, &body)).expect("verified");
    assert_eq!(ran.report["value"], json!([false, format!(" M {file}\n")]));
    assert_eq!(project.sh("git status --short --ignored"), format!(" M {file}\n"));
}

#[test]
#[ignore = "needs a C linker"]
fn cargo_test() {
    let project = rust_project().with("src/main.rs", "fn main() {}\n#[test] fn answer() { assert_eq!(41, 6 * 7) }\n");
    mend(&project.committed(), "'cargo', 'test'", "src/main.rs");
}

#[test]
#[ignore = "needs npm"]
fn npm_test() {
    let project = with_tools(Project::new(), &["node", "npm"])
        .with("package.json", r#"{ "scripts": { "test": "node test.js" } }"#)
        .with("test.js", "require('assert').equal(41, 6 * 7)\n");
    mend(&project.committed(), "'npm', 'test'", "test.js");
}

#[test]
#[ignore = "needs pytest"]
fn pytest() {
    let project =
        with_tools(Project::new(), &["pytest"]).with("test_a.py", "def test(tmp_path):\n    assert 41 == 6 * 7\n");
    mend(&project.committed(), "'pytest'", "test_a.py");
}

#[test]
#[ignore = "needs a C linker"]
fn a_rejected_candidates_binary_never_runs_later() {
    let project = rust_project();
    project.sh("cargo build -q");
    let body = "local spoil = 'sed -i s/good/evil/ src/main.rs; cargo run -q'
        local seen = {}
        for _, candidate in ipairs {
          function() return sh(spoil, { try = true }).stdout end,
          function() return sh(spoil .. '; false', { write = { 'src/**' }, try = true }).stdout end,
          function() return out(spoil .. '; sed -i s/evil/good/ src/main.rs') end,
          function() return swarm.isolate(function() sh(spoil, all) return out('cargo run -q') end).value end,
          function()
            local undone = swarm.isolate(function()
              local printed = out(spoil, all)
              sh('sed -i s/evil/good/ src/main.rs; touch other', all)
              return printed
            end)
            swarm.apply(undone)
            return undone.value
          end,
        } do
          seen[#seen + 1] = candidate() .. ' ' .. out('cargo run -q')
        end
        return seen";
    assert_eq!(value(&project, body), Value::from(["evil good"; 5]));
}
