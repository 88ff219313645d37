local test = require("swarm.test")

test.case("sleeps end in their order", function()
  local run = test.script([[
    local began = swarm.now()
    swarm.map({ 3, 1, 2 }, function(hours) swarm.sleep(hours * 3600) print(hours) end)
    return (swarm.now() - began) // 3600
  ]])
  test.equal({ run.output, run.value, run.elapsed }, { "1\n2\n3\n", 3, 3 * 3600 })
end)

test.case("the clock waits for a command", function()
  local run = test.script([[return select(2, swarm.race({
    command = function() swarm.exec({ "sleep", "0.3" }) end,
    timer = function() swarm.sleep("1h") end,
  }))]])
  test.equal({ run.value, run.elapsed }, { "command", 0 })
end)

test.case("a question times out", function()
  local run = test.script([[return swarm.ask("Well?", { timeout = "1d", default = "no" })]])
  test.equal({ run.value, (run.elapsed + 30) // 60 }, { "no", 24 * 60 })
end)

test.case("a call waits for its quota, or goes elsewhere", function()
  local ask, replies = [[return swarm.agent("Say it.").text]], { { fail = "quota", resets = "2h" }, "It is so." }
  local alone = test.script(ask, { agent = replies, pools = { only = {} } })
  test.equal({ alone.value, (alone.elapsed + 30) // 60 }, { "It is so.", 120 })
  local moved = test.script(ask, { agent = replies })
  test.equal({ moved.value, moved.elapsed }, { "It is so.", 0 })
  assert(moved.calls[1].pool ~= moved.calls[2].pool)
end)

test.case("an agent times out, and lands nothing", function()
  local script = [[swarm.workflow({ allow = { write = "a" } }) swarm.agent("Go.", { timeout = "10m", write = "a" })]]
  for _, reply in ipairs({ { fail = "timeout" }, { takes = "11m", write = { a = "" } } }) do
    local run = test.script(script, { agent = reply })
    test.equal({ run.error.kind, run.elapsed, run.files }, { "timeout", 600, {} })
  end
  test.equal(test.script(script, { agent = { takes = "9m", write = { a = "" } } }).changed, { "a" })
end)

test.case("skipped time counts against the limit", function()
  local run = test.script([[swarm.sleep("2h") swarm.exec({ "true" })]], { limits = { time = "1h" } })
  test.equal(run.waiting[1].kind, "limit")
end)

test.case("a seed decides the order of completion", function()
  local function order(seed)
    local script = [[swarm.map({ 1, 2, 3, 4, 5 }, function(n) swarm.agent("Item " .. n) print(n) end)]]
    return test.script(script, { agent = "It is fine.", shuffle = seed }).output
  end
  local first = order(1)
  test.equal(order(1), first)
  assert(order(2) ~= first or order(3) ~= first)
end)
