//! The checker and the dry run.

use std::time::Instant;

use super::*;

/// | A file to check for types | 256 KiB, 500 levels |
#[test]
fn a_file_to_check() {
    let project = Project::new();
    let long = |bytes: usize| format!("return 1 --{}", "x".repeat(bytes - 11));
    let deep = |terms| format!("return 1{}", " + 1".repeat(terms));
    for (lua, is_past) in
        [(long(256 << 10), false), (long((256 << 10) + 1), true), (deep(496), false), (deep(497), true)]
    {
        let ran = project.capped(&["check", &project.save(&lua)]);
        let warns = ran.stdout.contains("only the syntax is checked of a file over 256 KiB, or 500 levels deep");
        assert_eq!((ran.code, warns), (Some(0), is_past), "{lua:.20} of {} bytes: {}", lua.len(), ran.stdout);
    }
}

fn rehearse(lua: &str) -> Ran {
    let project = Project::new();
    project.capped_plain(&["script", "--dry-run", &project.save(lua)])
}

/// | A dry run | 300 paths, 3 seconds |
#[test]
#[ignore = "takes seconds of processor time"]
fn slow_limits_the_paths_of_a_dry_run() {
    // One path with every first choice, and 43 * 7 with one other.
    let questions = "swarm.ask('Which?', { choices = { '1', '2', '3', '4', '5', '6', '7', '8' } })\n".repeat(43);
    for (work, most) in [("", 300), ("for _ = 1, 1e7 do end", 299)] {
        let (began, shown) = (Instant::now(), rehearse(&format!("{questions}{work}")).stdout);
        assert_has(&shown, "and stopped at its limit of 300 paths or 3 seconds");
        let paths: u32 = shown.split("rehearsed ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
        // On a busy machine the time may run out first in both.
        assert!(paths <= most && (paths == 300 || began.elapsed().as_secs() >= 3), "{shown}");
    }
}

/// | Calls on one path of a dry run | 20,000 |
#[test]
fn the_calls_of_a_dry_run() {
    let is_stopped =
        |calls| rehearse(&sized("for _ = 1, $N do swarm.now() end", calls)).stdout.contains("after 20000 calls");
    assert_eq!([20_000, 20_001].map(is_stopped), [false, true]);
}

/// | Values of an enum, or choices of a question, that a dry run tries | 8 |
/// | Times that a dry run makes one call fail | 200 |
#[test]
fn the_sides_of_a_call() {
    let nine = "local nine, state = { '1', '2', '3', '4', '5', '6', '7', '8', '9' }, {}";
    for (reached, most) in [
        ("swarm.ask('Which?', { choices = nine }) == '$N'", 8),
        ("swarm.agent('Which?', { schema = { enum = nine } }).value == '$N'", 8),
        (
            "(function() for _ = 1, $N do if swarm.exec({ 'a' }, { try = true }).ok then return end end return 1 end)()",
            200,
        ),
    ] {
        let finds_the_mistake = |number| {
            let ran = rehearse(&format!("{nine}\nif {} then print(state.absent.field) end", sized(reached, number)));
            assert_has(&ran.stdout, "rehearsed ");
            ran.stdout.contains("attempt to index")
        };
        assert_eq!([most, most + 1].map(finds_the_mistake), [true, false], "{reached}");
    }
}
