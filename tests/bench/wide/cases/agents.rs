//! Agent calls, pools and conversations.

use anyhow::{Context, Result};
use serde_json::json;

use super::{ANSWERS, each, run, script, script_after};
use crate::{
    bed::{Bed, CONFIG},
    row::{Row, Suite, count},
};

pub const PASS: &str = r#"echo '{"ok":true,"summary":"Sound.","concerns":[]}'"#;

fn pools(bed: &mut Bed) -> Result<()> {
    let pools = each(bed, |number| format!("[pools.p{number}]\nconnector = 'stub'\n"));
    bed.write("../state/config.toml", CONFIG.to_owned() + &pools.concat())
}

/// A line of 1 KB for each unit of size.
fn long_prompt(bed: &Bed) -> String {
    each(bed, |_| "word ".repeat(200)).join("\n")
}

pub fn agents() -> Vec<Suite> {
    let streaming = |bed: &mut Bed| {
        bed.concurrency = 64;
        bed.agent(r#"seq -f '{"type":"activity","text":"step %.0f"}' 500; echo 42"#)
    };
    vec![
        script_after("Agents that stream 500 lines, 64 at once", 64, streaming, ANSWERS),
        script_after(
            "Lines that one agent streams",
            10_000,
            |bed| bed.agent(r#"seq -f '{"type":"activity","text":"step %.0f"}' $n; echo $n"#),
            "return tonumber(swarm.agent('x').text)",
        ),
        script_after(
            "Items in an answer with a schema",
            10_000,
            |bed| bed.agent(r#"echo "[$(seq -f '{"id":%.0f}' $n | paste -s -d ,)]""#),
            "local schema = require('std.schema')
            return #swarm.agent('x', { schema = schema.array(schema.object { id = schema.integer() }) }).value",
        ),
        script_after(
            "Reviews",
            20,
            |bed| bed.agent(PASS),
            "return sum(swarm.map(items, function(i) return swarm.review('Sound?', { subject = 'Item ' .. i }).ok and 1 or 0 end))",
        ),
        script(
            "Routes picked",
            200,
            "for i = 1, n do items[i] = swarm.router.pick().pool and 1 or 0 end return sum(items)",
        ),
        Suite::new(
            100,
            |bed| {
                bed.write("../prompt", long_prompt(bed))
                    .and(bed.agent(r#"echo "$prompt" | sed -n 's/^word .*/x/p' | wc -l"#))
            },
            vec![
                Row::new("KB of prompt in `run` and `start_call`")
                    .spending()
                    .command("run --prompt-file ../prompt", "/value")
                    .lua(|bed| {
                        count(&bed.lua(&format!("return swarm.agent([[{}]]).text", long_prompt(bed)))?, "/value")
                    })
                    .mcp(|bed, session| session.run("start_call", json!({ "prompt": long_prompt(bed) }), "/value")),
            ],
        ),
        Suite::new(
            10,
            pools,
            vec![
                Row::new("`pools`")
                    .spending()
                    .command("pools", "")
                    .lua(|bed| count(&bed.lua("return #swarm.router.pools()")?, "/value"))
                    .tool("pools", json!({}), "/pools"),
            ],
        ),
        Suite::new(
            50,
            |bed| run(bed, ANSWERS),
            vec![Row::new("Answers that `health` judges").command("health", "/judged").tool(
                "health",
                json!({}),
                "/judged",
            )],
        ),
    ]
}

fn history(bed: &mut Bed) -> Result<()> {
    let lines = each(bed, |number| {
        let parent = (number > 1).then(|| (number - 1).to_string());
        let message = json!({ "role": "user", "content": format!("{number} {}", "x".repeat(1000)) });
        json!({ "type": "user", "sessionId": "s", "uuid": number.to_string(), "parentUuid": parent, "message": message })
            .to_string()
    });
    bed.write("../history.jsonl", lines.join("\n") + "\n")
}

fn imported(bed: &mut Bed) -> Result<()> {
    history(bed)?;
    // An export needs a pool with a codec. Its program is never started.
    bed.write("../state/config.toml", format!("{CONFIG}[pools.stub]\n[pools.claude]\n"))?;
    let document = bed.json(&["session", "import", "../history.jsonl"])?;
    bed.write("../id", document["id"].as_str().context("the import has no id")?)
}

fn id(bed: &Bed) -> Result<String> {
    Ok(fs_err::read_to_string(bed.path("../id"))?)
}

pub fn conversations() -> Vec<Suite> {
    let exported = |document| count(&document, "/native");
    vec![
        script(
            "Turns in one conversation",
            20,
            "local session
            for i = 1, n do
              local result = swarm.agent('Turn ' .. i, { session = session })
              session, items[i] = result.session, result.session and 1 or 0
            end
            return sum(items)",
        ),
        Suite::new(
            5000,
            history,
            vec![
                Row::new("`session import`, messages of 1 KB")
                    .spending()
                    .command("session import ../history.jsonl", "/events"),
            ],
        ),
        Suite::new(
            5000,
            imported,
            vec![
                Row::new("`session show`")
                    .cli(|bed| count(&bed.json(&["session", "show", &id(bed)?])?, "/events"))
                    .library(|bed| count(&bed.library(&["session", "show", &id(bed)?])?, "/events")),
                Row::new("`session list`").flat().command("session list", ""),
                Row::new("`session export`")
                    .expecting(|_| 1)
                    .cli(move |bed| exported(bed.json(&["session", "export", &id(bed)?, "--to", "claude"])?))
                    .library(move |bed| exported(bed.library(&["session", "export", &id(bed)?, "--to", "claude"])?)),
                Row::new("`session continue`")
                    .expecting(|_| 1)
                    .cli(|bed| count(&bed.json(&["session", "continue", &id(bed)?, "Go on."])?, "/usage/agents"))
                    .lua(|bed| {
                        count(
                            &bed.lua(&format!("swarm.agent('Go on.', {{ session = '{}' }})", id(bed)?))?,
                            "/usage/agents",
                        )
                    }),
            ],
        ),
    ]
}
