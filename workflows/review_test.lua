local test = require("swarm.test")

test.case("the planner cannot have more follow-ups than it was given", function()
  local run = test.run("review.lua", {
    inputs = { follow_ups = 1 },
    commits = { { files = { a = "one\n" } }, { branch = "work", files = { a = "two\n" } } },
    agent = {
      { value = { summary = "Sound.", findings = test.json.array() } },
      { value = { questions = { "Who reads it?", "Who writes it?" } } },
      { value = { questions = { "Who reads it?" } } },
      { value = { summary = "Nobody.", findings = test.json.array() } },
    },
  })
  test.equal({ run.status, #run.calls }, { "finished", 4 })
  test.contains(run.calls[1].prompt, "+two")
  test.contains(run.calls[4].prompt, "Who reads it?")
end)
