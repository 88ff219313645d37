//! The search for secrets that nobody declared.

use super::*;

const LINE: &str = "PAY_TOKEN=sk_test_51Habc9XyZ\n";

/// | Entries of the workspace that are searched for `.env` files as a run starts, nearest first | 1,000 |
#[test]
fn the_search_for_env_files() {
    let lua = "local function is_masked() return swarm.exec({ 'cat', 'far/.env' }).stdout:find('redacted') ~= nil end
        local first = is_masked()
        swarm.exec({ 'touch', 'made' }, { write = 'made' })
        return { first, is_masked() }";
    for (entries, first) in [(999, true), (1000, false)] {
        let project = Project::new().with(".gitignore", ".env").with("far/.env", LINE);
        project.sh(&format!("seq 3 {entries} | xargs touch"));
        assert_eq!(run(&project, lua).value(), serde_json::json!([first, true]));
    }
}

/// | A `.env` file | 1 MiB |
#[test]
fn an_env_file() {
    for (size, shown) in [(1 << 20, "PAY_TOKEN=[redacted]\n"), ((1 << 20) + 1, LINE)] {
        let project = Project::new().with(".env", LINE.to_owned() + &"\n".repeat(size - LINE.len()));
        assert_eq!(run(&project, "return swarm.exec({ 'head', '-1', '.env' }).stdout").value(), shown);
    }
}
