//! A job spec, as Lua for `std.jobs`.

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::{
    Edition,
    checks::as_check,
    lua::{Lua, Table},
    node::{Node, Read},
};
use crate::model::{ROLES, list, suggest};

/// The fields that `defaults` can give too.
const SHARED: &[&str] = &["timeout", "effect", "approval", "destructive", "importance", "isolation", "capture"];
#[rustfmt::skip]
const OWN: &[&str] = &[
    "id", "runtime", "fallback_runtime", "cwd", "expected_output", "prompt", "skill", "agent", "task", "model",
    "allowed_tools", "disallowed_tools", "depends_on", "checks",
];

#[derive(Clone, Default)]
struct Policy {
    timeout: Option<String>,
    effect: Option<&'static str>,
    approval: bool,
    destructive: bool,
    important: bool,
}

impl Policy {
    fn overridden_by(self, node: &Node) -> Read<Self> {
        // A view satisfies both.
        node.get("isolation", |isolation| isolation.one_of(&["none", "worktree"]))?;
        node.refuse_if("capture", |flag| Ok(!flag.flag()?), "cannot be false, since swarm always captures output")?;
        let effects = ["observe", "scoped-write", "high-impact-write", "external-destructive"];
        let is = |name, choices: [&'static str; 2]| node.get(name, |field| Ok(field.one_of(&choices)? == choices[1]));
        Ok(Self {
            timeout: node.get("timeout", Node::duration)?.or(self.timeout),
            effect: node.get("effect", |effect| effect.one_of(&effects))?.or(self.effect),
            approval: is("approval", ["inherit", "require"])?.unwrap_or(self.approval),
            destructive: node.get("destructive", Node::flag)?.unwrap_or(self.destructive),
            important: is("importance", ["normal", "high"])?.unwrap_or(self.important),
        })
    }
}

/// What the jobs need of the workflow's header.
#[derive(Default)]
struct Header {
    write: BTreeSet<String>,
    external: bool,
    agents: u32,
    gates: IndexMap<String, Table>,
    edition: Edition,
}

pub(super) fn translate(spec: &Node, edition: Edition) -> Read<String> {
    spec.only("a job spec", &[&["version", "concurrency", "defaults", "jobs"]])?;
    spec.refuse_if("version", |version| Ok(version.whole(1)? != 1), "must be 1, the only one that swarm can import")?;
    let defaults = spec.get("defaults", |node| Policy::default().overridden_by(node.only("`defaults`", &[SHARED])?))?;
    let nodes = spec.need("a job spec", "jobs")?.some_items()?;
    nodes.iter().try_for_each(|job| job.only("a job", &[OWN, SHARED]).map(drop))?;
    let last = check_graph(nodes)?;

    let (mut header, mut jobs) = (Header { agents: 1, edition, ..Header::default() }, Table::default());
    for (index, node) in nodes.iter().enumerate() {
        let policy = defaults.clone().unwrap_or_default().overridden_by(node)?;
        jobs = jobs.item(job(node, policy, last == Some(index), &mut header)?);
    }
    let allow = Table::default()
        .with_filled("write", header.write.into_iter().collect())
        .with_filled("external", header.external.then_some("sh").into_iter().collect());
    // There is room for a retry of each, as far as that needs no grant.
    let limits = Table::default()
        .with("agents", (header.agents * 2).clamp(25, 200).max(header.agents))
        .with_some("concurrency", spec.get("concurrency", |most| most.whole(1))?);
    let gates = header.gates.into_iter().fold(Table::default(), |gates, (name, gate)| gates.with(&name, gate));
    let workflow = Table::default().with_filled("allow", allow).with("limits", limits).with_filled("gates", gates);
    Ok(format!(
        "-- Imported from a job spec. A job starts once those that it needs have succeeded.\n\n\
         local jobs = require(\"std.jobs\")\n\n{}\n{}",
        workflow.passed_to("swarm.workflow"),
        jobs.passed_to("return jobs.run")
    ))
}

fn dependencies(job: &Node) -> &[Node] {
    job.field("depends_on").map_or(&[], Node::items)
}

/// Gives the job that comes after all the others, if there is one.
fn check_graph(jobs: &[Node]) -> Read<Option<usize>> {
    let mut ids = IndexMap::new();
    for job in jobs {
        let id = job.need("a job", "id")?;
        if let Some(line) = ids.insert(id.id("-_.")?, id.line) {
            return Err(id.fault(format!("cannot be `{}`, which the job on line {line} has", id.text()?)));
        }
    }
    let (mut unmet, mut dependents) = (Vec::new(), HashMap::<usize, Vec<usize>>::new());
    for (index, job) in jobs.iter().enumerate() {
        for need in dependencies(job) {
            let id = need.text()?;
            let unknown = || need.fault(format!("names `{id}`, which is no job; {}", suggest(&id, ids.keys())));
            dependents.entry(ids.get_index_of(&id).ok_or_else(unknown)?).or_default().push(index);
        }
        unmet.push(dependencies(job).len());
    }
    let mut ready: Vec<usize> = (0..jobs.len()).filter(|index| unmet[*index] == 0).collect();
    while let Some(done) = ready.pop() {
        for dependent in dependents.get(&done).into_iter().flatten() {
            unmet[*dependent] -= 1;
            ready.extend((unmet[*dependent] == 0).then_some(dependent));
        }
    }
    let stuck: Vec<usize> = (0..jobs.len()).filter(|index| unmet[*index] > 0).collect();
    if let Some(first) = stuck.first() {
        let names = list(stuck.iter().filter_map(|index| Some(ids.get_index(*index)?.0)));
        return Err(dependencies(&jobs[*first])[0].fault(format!("leads to a cycle, so {names} can never start")));
    }
    let ends: Vec<usize> = (0..jobs.len()).filter(|index| !dependents.contains_key(index)).collect();
    Ok(Some(ends[0]).filter(|_| ends.len() == 1 && jobs.len() > 1))
}

fn job(node: &Node, policy: Policy, is_last: bool, header: &mut Header) -> Read<Table> {
    let id = node.need("a job", "id")?.text()?;
    let owner = format!("job `{id}`");
    let unknown = "cannot be honoured, since no connector can select one; put its instructions in `prompt`";
    ["skill", "agent"].iter().try_for_each(|name| node.refuse_if(name, |_| Ok(true), unknown))?;
    let role = node.get("task", |task| task.one_of(&ROLES.map(|(role, _)| role)))?;
    let model = node.get("model", Node::text)?;
    if role.is_none() && model.is_none() {
        return Err(node.lacks(&owner, "`task` or `model`"));
    }
    let (folder, effect) = (node.need(&owner, "cwd")?, policy.effect.unwrap_or("observe"));
    let cwd = Some(folder.path()?).filter(|cwd| !cwd.is_root()).map(|cwd| cwd.to_string());
    let write = effect.ends_with("write").then(|| folder.all_below()).transpose()?;
    let reviewed = effect == "high-impact-write" || (write.is_some() && policy.important);
    let external = effect == "external-destructive";
    let arbiter = is_last && effect == "observe" && (id == "arbiter" || matches!(role, Some("review" | "audit")));
    let timeout = policy.timeout.ok_or_else(|| node.lacks(&owner, "`timeout`, here or in `defaults`"))?;
    let tools = Table::default()
        .with_some("allow", node.get("allowed_tools", Node::texts)?.map(Table::from_iter))
        .with_filled("deny", node.get("disallowed_tools", Node::texts)?.into_iter().flatten().collect());

    let mut checks = Table::default();
    for check in IndexSet::<_>::from_iter(node.get("checks", Node::texts)?.unwrap_or_default()) {
        checks = if let Some(argv) = as_check(&check) {
            let name = format!("{id}: {}", check.trim());
            let gate = Table::default().with("check", argv).with_some("cwd", cwd.clone());
            header.gates.insert(name.clone(), gate);
            checks.item(Table::default().with("gate", name)).remark("taken as a command")
        } else {
            header.agents += 1;
            checks.item(Table::default().with("review", check)).remark("taken as a criterion for a reviewer")
        };
    }
    // A list of pools holds its own fallbacks, but "any pool" is no list.
    let (pools, mut fallback) = (pools(node, &owner)?, node.get("fallback_runtime", Node::texts)?.unwrap_or_default());
    fallback.retain(|pool| pools.is_none() && pool != "internal" && header.edition == Edition::Latest);
    header.agents += 1 + u32::from(reviewed);
    header.external |= external;
    header.write.extend(write.clone());
    Ok(Table::default()
        .with("id", id.as_str())
        .with_filled("needs", dependencies(node).iter().map(Node::text).collect::<Read<_>>()?)
        .with_flag("arbiter", arbiter)
        .with_some("pool", pools)
        .with_filled("fallback", fallback.into_iter().collect())
        .with_some("role", role)
        .with_some("model", model)
        .with_some("tier", policy.important.then_some(3))
        .with_some("cwd", cwd)
        .with_some("write", write)
        .with_filled("tools", tools)
        .with("timeout", timeout)
        .with_flag("review", reviewed)
        .with_flag("external", external)
        .with_flag("approval", policy.approval)
        .with_flag("destructive", policy.destructive)
        .with("prompt", node.need(&owner, "prompt")?.text()?)
        .with("expected", node.need(&owner, "expected_output")?.text()?)
        .with_filled("checks", checks))
}

/// None for any pool.
fn pools(job: &Node, owner: &str) -> Read<Option<Lua>> {
    let (first, fallbacks) = (job.need(owner, "runtime")?.text()?, job.get("fallback_runtime", Node::texts)?);
    match fallbacks.unwrap_or_default() {
        _ if first == "internal" => Ok(None),
        others if others.is_empty() => Ok(Some(first.into())),
        others if others.iter().any(|pool| pool == "internal") => {
            Err(job.need(owner, "fallback_runtime")?.fault("cannot hold `internal`; name the pools to try"))
        }
        others => Ok(Some([first].into_iter().chain(others).collect::<Table>().into())),
    }
}
