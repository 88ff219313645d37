local test = require("swarm.test")

local NONE = test.json.array()
local YES = { value = { ok = true, summary = "Sound.", concerns = NONE } }
local WRITES = "swarm.workflow { allow = { write = '**' } }\n"

local function labels(run)
  local all = {}
  for index, call in ipairs(run.calls) do
    all[index] = call.label
  end
  return table.concat(all, " ")
end

local function decision(action, script)
  return { value = { action = action, script = script or "", more = true, reason = "So I judge." } }
end

test.case("a job whose change clashed is made afresh on request", function()
  local source = WRITES
    .. [[local function job(id) return { id = id, prompt = id, expected = "An edit.", write = "f", review = true } end
    require("std.jobs").run { job("a"), job("b") }]]
  local function agent(call)
    local takes = call.label == "a: review" and "1h" or "2h"
    return call.kind == "review" and { value = YES.value, takes = takes } or { write = { f = call.label } }
  end
  local run = test.script(source, { files = { f = "old" }, agent = agent })
  test.equal({ run.error.kind, run.files.f }, { "conflict", "a" })
  run = test.resume(run, { retry_failed = true })
  test.equal({ run.status, run.files.f, labels(run) }, { "finished", "b", "b b: review arbiter" })
end)

test.case("a script's own error is tried afresh on request, and a failed effect only where it stands", function()
  local source = [[require("std.retry").on_request("give up", function()
    local first = swarm.agent("First", { label = "first" })
    assert(swarm.agent("After " .. first, { label = "second" }).text == "yes", "not yet")
  end)]]
  local run = test.script(source, { agent = { "one", { fail = "crash" } } })
  run = test.resume(run, { retry_failed = true, agent = "no" })
  test.equal({ run.error.message, labels(run) }, { "not yet", "second" })
  run = test.resume(run, { retry_failed = true, agent = "yes" })
  test.equal({ run.status, labels(run) }, { "finished", "first second" })
end)

test.case("a step that was passed over is not tried again, so those after it are paid for once", function()
  local source = WRITES
    .. [[local flow = require("std.phases").new()
    flow:run { id = "one", prompt = "One", lane = "build", on_error = "continue" }
    flow:fanout { id = "each", items = { "a" }, each = { prompt = "{{item}}", lane = "build" }, on_error = "continue" }
    flow:run { id = "two", prompt = "Two", lane = "build" }
    flow:run { id = "three", prompt = "Three" }]]
  local crash = { fail = "crash" }
  local run = test.script(source, { agent = { crash, crash, { write = { two = "" } }, crash } })
  run = test.resume(run, { agent = "Done." })
  test.equal({ run.status, labels(run) }, { "finished", "three" })
end)

test.case("a failure that a plan has gone on from is not tried again", function()
  local agent = {
    decision("script", "swarm.map({ 1 }, function() swarm.agent('One', { write = 'a' }) end, { try = true })"),
    { fail = "crash" },
    decision("script", "swarm.agent('Two', { write = 'b' })"),
    { write = { b = "" } },
    { fail = "crash" },
  }
  local run = test.resume(test.run("goal", { inputs = { goal = "Both" }, agent = agent }), {
    agent = function(call)
      return call.label == "plan" and decision("done") or YES
    end,
  })
  test.equal({ run.status, labels(run) }, { "verified", "plan review" })
end)

test.case("a check that a person mends for a blocked planner is run again", function()
  local inputs = { goal = "Make it build", checks = { { "test", "-e", "installed" } } }
  local run = test.run("goal", { inputs = inputs, agent = decision("blocked") })
  local function agent(call)
    return call.label == "plan" and decision("done") or YES
  end
  run = test.resume(run, { files = { installed = "" }, answers = { "It is installed." }, agent = agent })
  test.equal({ run.status, labels(run) }, { "verified", "plan review" })
end)

test.case("`feature` repairs what the final verdict refused, and hands on what an agent left undone", function()
  local spec = {
    title = "One file",
    sources = NONE,
    requirements = { { id = "R", text = "It is done." } },
    acceptance = { { id = "A", requirements = { "R" }, check = "grep done a" } },
    slices = { { id = "s", task = "Do it.", requirements = { "R" }, files = { "a" }, needs = NONE, check = "true" } },
  }
  local report = { summary = "Most of it.", complete = false, findings = NONE, blockers = NONE, questions = NONE }
  local function agent(call)
    local edit = { value = report, write = { a = "done" } }
    return call.label == "specify" and { value = spec } or call.kind == "agent" and edit or YES
  end
  local run = test.run("feature", { inputs = { objective = "One file", streams = 0 }, agent = agent })
  test.equal(run.value.slices[1].complete, false)
  run = test.resume(run, { files = { a = "edited by hand" } })
  test.equal(run.error.kind, "gate")
  run = test.resume(run)
  test.equal({ run.status, run.files.a, run.calls[1].label }, { "verified", "done", "repair" })
end)
