local test = require("swarm.test")

local function decision(done, ...)
  return { value = { done = done, reason = "So I judge.", steps = { ... } } }
end

local function step(id, type, items)
  return { id = id, type = type, lane = "build", prompt = "Mend {{item}}.", items = items or {}, review = "" }
end

local function agents(changes)
  local replies = {
    rules = "Links {{item}} must resolve.",
    sound = { value = { ok = true, summary = "Clear.", concerns = {} } },
    plan = decision(true),
  }
  return function(call)
    return changes[call.label] or replies[call.label] or "It is in order."
  end
end

local function links(changes)
  return test.run(
    "links.json",
    { inputs = { pages = { "a", "b" } }, files = { ["docs/a"] = "" }, agent = agents(changes) }
  )
end

local function labelled(run, label)
  local calls = {}
  for _, call in ipairs(run.calls) do
    calls[#calls + 1] = call.label == label and call or nil
  end
  return calls
end

test.case("steps run in order, and an answer is only text", function()
  local run = links {}
  test.equal({ run.status, run.value.failed, #run.calls, run.calls[1].cwd }, { "finished", {}, 5, "docs" })
  test.equal(labelled(run, "pages: b")[1].prompt, "Check b by: Links {{item}} must resolve.")
  test.contains(run.calls[5].prompt, "No page has a dead link.")
  test.contains(run.calls[5].prompt, "It is in order.")
end)

test.case("a resume matches items by content", function()
  local run = links { ["pages: a"] = { fail = "crash" } }
  test.contains(run.value.failed.pages, "1 of 2 items failed")
  local again = test.resume(run, { inputs = { pages = { "c", "b" } } })
  test.equal({ #labelled(again, "pages: b"), #labelled(again, "pages: c"), again.value.failed }, { 0, 1, {} })
end)

test.case("a reviewer's no ends the run", function()
  local run = links { sound = { value = { ok = false, summary = "Vague.", concerns = {} } } }
  test.equal({ run.status, #labelled(run, "plan") }, { "failed", 0 })
  test.contains(run.error.message, "step `sound` failed: the reviewer said no: Vague.")
end)

test.case("a planner's steps get the pool and the folder that the spec gives", function()
  local run =
    links { plan = decision(true, step("fix", "fanout", { "a" })), ["fix: a"] = { write = { ["docs/a"] = "new" } } }
  local call = labelled(run, "fix: a")[1]
  test.equal(
    { run.status, run.changed, call.pool, call.cwd, call.prompt },
    { "finished", { "docs/a" }, "gamma", "docs", "Mend a." }
  )
end)

test.case("a planner is held to its bounds", function()
  local one, pinned = step("fix", "fanout", { "a" }), step("fix", "fanout", { "a" })
  pinned.pool = "alpha"
  for _, plan in ipairs {
    decision(true, one, one, one),
    decision(true, step("fix", "fanout", { "a", "b", "c" })),
    decision(true, pinned),
  } do
    local run = links { plan = plan }
    test.equal({ run.error.kind, #labelled(run, "fix: a") }, { "schema", 0 })
  end
  local endless = links { plan = decision(false, one) }
  test.equal({ endless.error.kind, #labelled(endless, "plan") }, { "limit", 2 })
end)

test.case("a failed call moves to another pool, and a failed phase is the last", function()
  local run = test.run("retries.json", {
    files = { ["task.md"] = "List the folders.", ["a/x"] = "", ["b/x"] = "" },
    agent = function(call)
      if call.label == "list" then
        return call.number == 1 and { fail = "crash" } or 'See [1]:\n```json\n[{"dir": "a"}, {"dir": "b"}]\n```'
      end
      return { write = { ["a/x"] = call.cwd } }
    end,
  })
  assert(run.calls[1].pool ~= run.calls[2].pool)
  test.equal({ run.calls[2].prompt, run.files["a/x"], run.error.kind }, { "List the folders.", "a", "phase" })
  test.equal(#labelled(run, "last"), 0)
  test.contains(run.output, "has reached 2 agent calls")
end)

test.case("a failure that the planner has made up for is over", function()
  local plans = { decision(false, step("fix", "fanout", { "a" })), decision(true) }
  local run = test.run("planned.json", {
    agent = function(call)
      return call.label == "plan" and table.remove(plans, 1) or call.label == "sum" and "Tidy." or { fail = "crash" }
    end,
  })
  test.equal({ run.status, #plans, run.value.failed }, { "finished", 0, {} })
end)

test.case("a planner's answer never passes for a later step's", function()
  local run = test.run("planned.json", {
    files = { a = "" },
    agent = function(call)
      if call.label == "sum: a" then
        return { write = { a = "new" } }
      end
      return call.label == "plan" and decision(true, step("sum", "fanout", { "a" })) or { fail = "crash" }
    end,
  })
  test.equal(run.value.outputs, { plan = "So I judge." })
  test.contains(run.value.failed.sum, "crash")
end)

test.case("a fan-out takes only a list that is the answer", function()
  local function fan_out(answer)
    return test.run("retries.json", {
      files = { ["task.md"] = "List the folders.", ["a/x"] = "" },
      agent = function(call)
        return call.label == "list" and answer or "It is in order."
      end,
    })
  end
  for _, answer in ipairs {
    "These take a string[] and need work: a, b",
    "- [ ] a",
    "Closed:\n```json\n[1, 2]\n```\nOpen:\n```json\n[3, 4]\n```",
    "```json\n[]\n```\n```json\n[3, 4]\n```",
    '{"error": "cannot list them", "files": ["a"]}',
    "To do:\n- a\n- b\nSkipped: []",
    "It returns ```json [] ``` for a and b.",
    'It was:\n```json\n[]\n```\nNow it is [{"dir": "a"}]',
  } do
    test.contains(fan_out(answer).error.message, "holds no JSON array")
  end
  test.equal(fan_out("No folder needs work:\n[]").status, "finished")
  for _, answer in ipairs {
    '[{"dir": "a", "why": "```[]```"}]',
    'Here: [{"dir": "a"}].',
    '[{"dir": "a"}]\nThat is all.',
    'These give any[] to `init({"strict": false})`:\n```json\n[{"dir": "a"}]\n```',
  } do
    local run = fan_out(answer)
    test.equal({ run.status, run.calls[2].cwd }, { "finished", "a" })
  end
end)
