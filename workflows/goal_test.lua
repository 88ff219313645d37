local test = require("swarm.test")

test.case("the planner's script runs, and another vendor reviews its agent's work", function()
  local script = [[swarm.agent("Write the answer.", { role = "implement", write = { "answer" } })]]
  local run = test.run("goal.lua", {
    inputs = { goal = "Find the answer", checks = { { "grep", "42", "answer" } } },
    agent = {
      { value = { action = "script", script = script, more = false, reason = "One agent will do." } },
      { text = "It is 42.", write = { answer = "42" } },
      { value = { ok = true, summary = "Right.", concerns = test.json.array() } },
    },
  })
  test.equal({ run.status, run.files.answer }, { "verified", "42" })
  assert(run.calls[3].pool ~= run.calls[2].pool)
end)
