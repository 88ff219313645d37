//! From a draft to a library that another project runs, as the manual tells it.

use super::{counts, ok};
use crate::support::Project;

const TEST: &str = r#"
local test = require("swarm.test")
test.case("it sorts the names", function()
  local run = test.run("names.lua", { files = { ["names.txt"] = "b\na\n" }, agent = "Fine." })
  test.equal(run.status, "finished")
  test.equal(run.files["sorted.txt"], "a\nb\n")
end)"#;

#[test]
fn a_draft_becomes_a_library_that_a_second_project_runs() {
    let agent = "cat > /dev/null; echo Fine.";
    let author = Project::new().with_agent("helper", agent).with("names.txt", "Lin\nAda\n").committed();
    ok(&author, &["init"]);
    ok(&author, &["draft", "new", "names"]);
    let add = |step: &[&str]| ok(&author, &[&["draft", "add", "names"], step].concat());
    add(&["count", "--", "wc", "-l", "names.txt"]);
    add(&["review", "--prompt", "Is any name in names.txt misspelt?"]);
    add(&["sort", "--write", "sorted.txt", "--", "sort", "-o", "sorted.txt", "names.txt"]);
    assert_eq!(counts(&author.swarm(&["draft", "run", "names"]).expect("finished")), (3, 0));

    add(&["first", "--lua", "return swarm.exec({ 'head', '-1', 'sorted.txt' }).stdout"]);
    let extended = author.swarm(&["draft", "run", "names"]);
    assert_eq!((counts(&extended), extended.value()), ((1, 3), "Ada\n".into()));

    ok(&author, &["draft", "export", "names", "workflows/names.lua"]);
    author.write("workflows/names_test.lua", TEST);
    author.write("swarm.toml", author.read("swarm.toml").unwrap().replace("write = []", "write = ['sorted.txt']"));
    ok(&author, &["test"]);
    author.sh("git add -A && git commit -qm publish");

    let user = Project::new().with_agent("helper", agent).with("names.txt", "Zoe\nBo\n");
    ok(&user, &["lib", "add", "team", author.workspace.to_str().unwrap()]);
    drop(author);
    assert_eq!(user.swarm(&["script", "team/names"]).value(), "Bo\n");
    assert_eq!(user.read("sorted.txt").unwrap(), "Bo\nZoe\n");
}
