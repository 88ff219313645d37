//! A phased workflow, as Lua for `std.phases`.

use std::collections::BTreeSet;

use super::{
    Edition,
    lua::{Lua, Table},
    node::{Content, Node, Read},
};
use crate::model::suggest;

const STEP: &[&str] = &["id", "type", "onError"];
const TASK: &[&str] = &["prompt", "taskFile"];
const AGENT: &[&str] = &["lane", "pool", "effort", "addDir", "timeoutSec", "requiresCapabilities"];
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "concurrency", "maxAgents", "maxWorkflowSeconds", "maxExpansionRounds", "maxActions", "maxItemsPerExpansion",
    "retryAttempts", "escalateOnFail", "stopOnPhaseFailure", "warnAtAgents",
];
/// The most that needs no grant, for a workflow that cannot tell how many it will call.
const OPEN_ENDED_AGENTS: u32 = 200;

#[derive(Default)]
struct Steps {
    scope: Scope,
    adaptive: bool,
    /// What a step without `onError` does.
    goes_on: bool,
    write: BTreeSet<String>,
    /// The references that fan-outs take their items from.
    lists: BTreeSet<String>,
    open_ended: bool,
    /// What each step asks of a pool.
    routes: Vec<Table>,
}

pub(super) fn translate(spec: &Node, edition: Edition) -> Read<String> {
    let owner = "a phased workflow";
    spec.only(owner, &[&["name", "description", "version", "intent", "mode", "inputs", "settings", "phases"]])?;
    let none = Node { name: None, line: 1, content: Content::Fields(Vec::new()) };
    let section = |name| spec.field(name).unwrap_or(&none);
    let (settings, inputs) = (section("settings").only("`settings`", &[SETTINGS])?, section("inputs").fields()?);
    let goal = section("intent").only("`intent`", &[&["goal"]])?.get("goal", Node::text)?;
    let number = |name, least| settings.get(name, |number| number.whole(least));
    let stops = settings.get("stopOnPhaseFailure", Node::flag)?;

    let mut steps = Steps {
        scope: Scope { inputs: inputs.iter().map(|input| input.name().into()).collect(), ..Scope::default() },
        adaptive: spec.get("mode", |mode| mode.one_of(&["static", "adaptive"]))? == Some("adaptive"),
        goes_on: stops == Some(false),
        ..Steps::default()
    };
    let mut body = String::new();
    for phase in spec.need(owner, "phases")?.some_items()? {
        let name = phase.only("a phase", &[&["name", "steps"]])?.need("a phase", "name")?.text()?;
        body += &format!("\nflow:phase({})\n", Lua::from(name).alone());
        for step in phase.need("a phase", "steps")?.some_items()? {
            body += &steps.step(step)?;
        }
    }

    if edition == Edition::Latest {
        body.insert_str(0, &Table::from_iter(steps.routes.drain(..)).passed_to("\nflow:check_routes"));
    }
    let retries = number("retryAttempts", 0)?;
    let at_most = (steps.scope.steps.len() as u32).saturating_mul(retries.unwrap_or(1) + 1);
    let agents = if steps.open_ended { OPEN_ENDED_AGENTS } else { at_most.clamp(25, OPEN_ENDED_AGENTS) };
    let limits = Table::default()
        .with("agents", number("maxAgents", 1)?.unwrap_or(agents))
        .with_some("concurrency", number("concurrency", 1)?)
        .with_some("time", settings.get("maxWorkflowSeconds", Node::duration)?);
    let version = spec.get("version", |version| version.scalar().ok_or_else(|| version.fault("must be text")))?;
    let parts = [spec.get("description", Node::text)?, version.map(|version| format!("(version {version})"))];
    let about = parts.into_iter().flatten().reduce(|text, version| format!("{text} {version}"));
    let workflow = Table::default()
        .with_some("name", spec.get("name", Node::text)?)
        .with_some("description", about)
        .with_filled("allow", Table::default().with_filled("write", steps.write.iter().cloned().collect()))
        .with("limits", limits);
    let planner = Table::default()
        .with_some("rounds", number("maxExpansionRounds", 1)?)
        .with_some("steps", number("maxActions", 0)?)
        .with_some("items", number("maxItemsPerExpansion", 0)?);
    let flow = Table::default()
        .with("inputs", Lua::Literal("inputs".into()))
        .with_some("goal", goal)
        .with_some("retries", retries)
        .with_flag("escalate", settings.get("escalateOnFail", Node::flag)? == Some(true))
        .with_flag("stop_on_phase_failure", stops == Some(true))
        .with_some("warn_at_agents", number("warnAtAgents", 1)?)
        .with_filled("planner", planner);
    let mut inputs: Vec<_> = inputs.iter().collect();
    inputs.sort_by_key(|input| input.name());
    let declare = |all: Table, input: &Node| Ok(all.with(input.name(), steps.input(input)?));
    Ok(format!(
        "-- Imported from a phased workflow. Steps run in order, and each can use the answers before it.\n\n\
         local phases = require(\"std.phases\")\n\n{}\n{}\n{}{body}\nreturn flow:finish()\n",
        inputs.into_iter().try_fold(Table::default(), declare)?.passed_to("local inputs = swarm.inputs"),
        workflow.passed_to("swarm.workflow"),
        flow.passed_to("local flow = phases.new"),
    ))
}

impl Steps {
    fn input(&self, input: &Node) -> Read<Table> {
        input.only("an input", &[&["default", "required", "description"]])?;
        let (given, required) = (input.field("default"), input.get("required", Node::flag)? == Some(true));
        // A list that is wrong is then refused before anything is paid for.
        let is_list = self.lists.contains(&format!("inputs.{}", input.name()))
            && given.is_none_or(|default| matches!(default.content, Content::List(_)));
        let empty = if is_list { Lua::Literal("swarm.json.array()".into()) } else { "".into() };
        Ok(Table::default()
            .with_some("type", is_list.then_some("array"))
            .with_some("description", input.get("description", Node::text)?)
            .with_some("default", given.map(Lua::from).or((!required).then_some(empty))))
    }

    fn step(&mut self, node: &Node) -> Read<String> {
        node.fields()?;
        let (id_field, kind_field) = (node.need("a step", "id")?, node.need("a step", "type")?);
        let (id, kind) = (id_field.id("-_")?, kind_field.one_of(&["run", "fanout", "verify", "decide"])?);
        let (owner, step) = (format!("{kind} step `{id}`"), Table::default().with("id", id.as_str()));
        let on_error = node.get("onError", |choice| choice.one_of(&["fail", "continue", "skip-phase"]))?;
        let step =
            step.with_some("on_error", on_error.or(self.goes_on.then_some("continue")).filter(|it| *it != "fail"));
        let prompt = node.get("prompt", |prompt| self.scope.template(prompt))?;
        let step = match kind {
            "run" => self.task(step, node.only(&owner, &[STEP, TASK, AGENT])?, &owner)?,
            "fanout" => {
                self.fanout(step, node.only(&owner, &[STEP, &["itemsFrom", "concurrency", "stepTemplate"]])?, &owner)?
            }
            "verify" => {
                let subject = node.only(&owner, &[STEP, AGENT, &["prompt", "review"]])?.need(&owner, "review")?;
                self.reader(step.with("subject", self.scope.reference(subject)?), node)?.with_some("prompt", prompt)
            }
            _ if !self.adaptive => return Err(kind_field.fault("can be `decide` only with `\"mode\": \"adaptive\"`")),
            _ => {
                node.only(&owner, &[STEP, AGENT, &["prompt", "actionDefaults"]])?;
                self.reader(step, node)?.with_some("prompt", prompt).with_filled("added", self.added(node)?)
            }
        };
        let role = [("verify", "review"), ("decide", "architecture")].into_iter().find(|(own, _)| *own == kind);
        let route = Table::default().with("id", id.as_str());
        let own = node.field("stepTemplate").unwrap_or(node);
        self.routes.push(pool_and_tier(
            route.clone().with_some("role", role.map(|it| it.1)).with_some("lane", lane(own)?),
            own,
        )?);
        if let Some(added) = node.field("actionDefaults") {
            // A planner may choose the lane that asks least.
            self.routes.push(pool_and_tier(route.with("lane", lane(added)?.unwrap_or("chore")), added)?);
        }
        if !self.scope.steps.insert(id.clone()) {
            return Err(id_field.fault(format!("cannot be `{id}`, which an earlier step has")));
        }
        Ok(step.passed_to(&format!("flow:{kind}")))
    }

    fn fanout(&mut self, step: Table, node: &Node, owner: &str) -> Read<Table> {
        let items = self.scope.reference(node.need(owner, "itemsFrom")?)?;
        let template = node.need(owner, "stepTemplate")?.only("`stepTemplate`", &[TASK, AGENT, &["type"]])?;
        template.get("type", |kind| kind.one_of(&["run"]))?;
        self.lists.insert(items.clone());
        (self.scope.in_fanout, self.open_ended) = (true, true);
        let each = self.task(Table::default(), template, "`stepTemplate`")?;
        self.scope.in_fanout = false;
        let concurrency = node.get("concurrency", |most| most.whole(1))?;
        Ok(step.with("items", items).with_some("concurrency", concurrency).with("each", each))
    }

    /// What a planner's steps are given.
    fn added(&mut self, decide: &Node) -> Read<Table> {
        self.open_ended = true;
        let Some(defaults) = decide.field("actionDefaults") else {
            self.write.insert("**".into());
            return Ok(Table::default());
        };
        let lane = lane(defaults.only("`actionDefaults`", &[AGENT])?)?;
        if lane != Some("analyze") {
            self.allow_writes(defaults)?;
        }
        self.route(Table::default().with_some("lane", lane), defaults)
    }

    fn task(&mut self, table: Table, node: &Node, owner: &str) -> Read<Table> {
        let lane = lane(node)?.filter(|lane| *lane != "analyze");
        if lane.is_some() {
            self.allow_writes(node)?;
        }
        let table = self.route(table.with_some("lane", lane), node)?;
        match (node.field("prompt"), node.field("taskFile")) {
            (Some(prompt), None) => Ok(table.with("prompt", self.scope.template(prompt)?)),
            (None, Some(file)) => Ok(table.with("file", self.scope.path(file)?)),
            (Some(_), Some(file)) => Err(file.fault("cannot go with `prompt`; give one of them")),
            (None, None) => Err(node.lacks(owner, "`prompt` or `taskFile`")),
        }
    }

    /// A reviewer or a planner, who writes nothing.
    fn reader(&self, table: Table, node: &Node) -> Read<Table> {
        node.get("lane", |lane| lane.one_of(&["analyze"]))?;
        self.route(table, node)
    }

    fn allow_writes(&mut self, node: &Node) -> Read<()> {
        let is_fixed = |folder: &&Node| folder.text().is_ok_and(|text| references(&text).next().is_none());
        self.write.insert(node.field("addDir").filter(is_fixed).map_or(Ok("**".into()), Node::all_below)?);
        Ok(())
    }

    fn route(&self, table: Table, node: &Node) -> Read<Table> {
        node.get("pool", |pool| self.scope.template(pool))?;
        Ok(pool_and_tier(table, node)?
            .with_some("effort", node.get("effort", |effort| effort.one_of(&["low", "medium", "high"]))?)
            .with_some("cwd", node.get("addDir", |folder| self.scope.path(folder))?.filter(|cwd| cwd != "."))
            .with_some("timeout", node.get("timeoutSec", Node::duration)?))
    }
}

fn pool_and_tier(table: Table, node: &Node) -> Read<Table> {
    let mut strong = false;
    for capability in node.field("requiresCapabilities").map_or(&[][..], Node::items) {
        strong |= capability.one_of(&["workflow-planning", "strong-analysis", "code-reading"])? != "code-reading";
    }
    Ok(table.with_some("pool", node.get("pool", Node::text)?).with_some("tier", strong.then_some(3)))
}

fn lane(node: &Node) -> Read<Option<&'static str>> {
    node.get("lane", |lane| lane.one_of(&["analyze", "build", "chore"]))
}

/// What a step may refer to, as in `{{outputs.ID.outputText}}`.
#[derive(Default)]
struct Scope {
    inputs: BTreeSet<String>,
    /// Those so far.
    steps: BTreeSet<String>,
    in_fanout: bool,
}

/// Other text in double braces is only text. `std.phases` reads them in the same way.
fn references(text: &str) -> impl Iterator<Item = &str> {
    let is_name =
        |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    let inside = text.split("{{").skip(1).filter_map(|after| Some(after.trim_start_matches('{').split_once("}}")?.0));
    inside.map(|name| name.trim_matches(' ')).filter(is_name)
}

impl Scope {
    fn check(&self, node: &Node, reference: &str) -> Read<()> {
        let problem = match reference.split('.').collect::<Vec<_>>()[..] {
            ["item", ..] if self.in_fanout => return Ok(()),
            ["item", ..] => "only a `stepTemplate` has an item".into(),
            ["inputs", name, ..] if self.inputs.contains(name) => return Ok(()),
            ["inputs", name, ..] => format!("there is no such input; {}", suggest(name, &self.inputs)),
            ["outputs", id, ..] if !self.steps.contains(id) => {
                format!("no earlier step has that id; {}", suggest(id, &self.steps))
            }
            ["outputs", _] | ["outputs", _, "outputText" | "outFile"] => return Ok(()),
            _ => "only `inputs.NAME`, `item`, `outputs.ID.outputText` and `outputs.ID.outFile` have values".into(),
        };
        Err(node.fault(format!("refers to `{reference}`, but {problem}")))
    }

    fn template(&self, node: &Node) -> Read<String> {
        let text = node.text()?;
        references(&text).try_for_each(|reference| self.check(node, reference))?;
        Ok(text)
    }

    /// A field that is one reference, with or without braces.
    fn reference(&self, node: &Node) -> Read<String> {
        let text = node.text()?;
        let name = text.trim_matches(['{', '}', ' ']);
        self.check(node, name).map(|()| name.into())
    }

    /// A path that has no reference in it is checked now.
    fn path(&self, node: &Node) -> Read<String> {
        let text = self.template(node)?;
        if references(&text).next().is_some() { Ok(text) } else { Ok(node.path()?.to_string()) }
    }
}
