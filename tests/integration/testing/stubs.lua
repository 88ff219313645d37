local test = require("swarm.test")

local edit = [[
  swarm.workflow({ allow = { write = "src/**" }, gates = { good = { check = { "grep", "-q", "good", "src/a" } } } })
  return swarm.agent("Mend it.", { write = "src/**", label = "mend" }).text
]]

test.case("a change lands and the gate decides", function()
  local odd = "src/it's $(a) -x/\n.txt"
  local run = test.script(edit, {
    files = { ["src/a"] = "bad", ["src/b"] = "" },
    agent = { text = "Mended.", write = { ["src/a"] = "good", ["src/b"] = false, [odd] = "\0\255" } },
  })
  test.equal({ run.status, run.value, run.calls[1].label, run.calls[1].cwd }, { "verified", "Mended.", "mend", "." })
  test.equal(run.files, { ["src/a"] = "good", [odd] = "\0\255" })
  test.equal(test.script(edit, { agent = { write = { ["src/a"] = "bad" } } }).error.kind, "gate")
end)

test.case("a change out of scope does not land", function()
  local run = test.script(edit, { agent = { write = { ["src/a"] = "good", stray = "" } } })
  test.equal({ run.error.kind, run.files, #run.calls }, { "scope", {}, 2 })
end)

test.case("bad JSON is asked for again", function()
  local ask = [[return swarm.agent("Count.", { schema = { type = "array", items = { type = "integer" } } }).value]]
  test.equal(test.script(ask, { agent = { "[1, oops", { value = { 1, 2 } } } }).value, { 1, 2 })
  test.equal(test.script(ask, { agent = "[1, oops" }).error.kind, "schema")
end)

test.case("a review goes to another family", function()
  local run = test.script([[return swarm.review("Is it true?", { subject = swarm.agent("Say it.") }).ok]], {
    agent = function(call)
      return call.kind == "review" and { value = { ok = true, summary = "True.", concerns = {} } } or "It is so."
    end,
  })
  test.equal(run.value, true)
  assert(run.calls[1].pool ~= run.calls[2].pool)
end)

test.case("inputs are checked, and questions answered in order", function()
  local script = [[
    local inputs = swarm.inputs({ n = { type = "integer" } })
    swarm.workflow({ gates = { ship = { approval = "Ship it?" } } })
    print(inputs.n + swarm.ask("How many?", { schema = { type = "integer" } }))
  ]]
  local run = test.script(script, { inputs = { n = 1 }, answers = { 2 } })
  test.equal({ run.status, run.output, run.waiting[1].kind }, { "paused", "3\n", "approval" })
  test.equal(test.resume(run, { answers = { true } }).status, "verified")
  test.equal(test.script(script, { inputs = { n = "one" } }).status, "refused")
end)

test.case("a resume repeats only what failed", function()
  local run =
    test.script([[return swarm.map({ "a", "b" }, function(x) return swarm.agent(x).text end, { try = true })]], {
      agent = function(call)
        return call.prompt == "b" and { fail = "crash" } or "Fine."
      end,
    })
  test.equal(run.value[2].error.kind, "exit")
  local again = test.resume(run, { retry_failed = true, agent = "Fine now." })
  test.equal({ #again.calls, again.value[1].value, again.value[2].value }, { 1, "Fine.", "Fine now." })
end)

test.case("commits make a history", function()
  local run = test.script([[return swarm.exec({ "git", "diff", "--name-only", "main" }).stdout]], {
    commits = { { files = { a = "1", b = "1", c = "1" } }, { branch = "topic", files = { a = "2" } } },
    files = { c = "2" },
  })
  test.equal(run.value, "a\nc\n")
end)
