-- Has an agent make a check pass, without touching the tests.
--   swarm script fix
--   swarm script fix --input check="npm test" --input write="src/** lib/**"

local guard = require("std.guard")
local repair = require("std.repair")
local words = require("std.options").words

local project = swarm.project()

local inputs = swarm.inputs {
  check = {
    type = "string",
    pattern = "\\S",
    default = project.check,
    description = "The shell command that must pass",
  },
  write = {
    type = "string",
    pattern = "\\S",
    default = project.sources[1] and table.concat(project.sources, " ") or "src/**",
    description = "Globs that may change, split at spaces",
  },
  rounds = { type = "integer", minimum = 1, default = 3, description = "The most edits" },
  ignore_withheld = repair.IGNORE_WITHHELD,
}

local write = guard.without_tests(words(inputs.write))

swarm.workflow {
  name = "fix",
  description = "Make a check pass without touching the tests",
  allow = { write = write },
  -- Each edit may need a review. More than 200 calls would need a grant.
  limits = { agents = math.max(inputs.rounds, math.min(inputs.rounds * 2, 200)) },
  gates = { check = { check = repair.shell(inputs.check) } },
}

local PROMPT = [[
The command `%s` fails in this project; its output is below, or else a
reviewer's objection to the edit that made it pass.
Find the cause and fix it. Change only files that match: %s
Do not change, skip or delete any test, its data or its settings.]]

swarm.phase("Check")
local fixed, failure = pcall(repair.run, {
  name = ("`%s`"):format(inputs.check),
  rounds = inputs.rounds,
  ignore_withheld = inputs.ignore_withheld,
  check = function()
    return swarm.gate("check")
  end,
  review = guard.new {
    task = ("Make `%s` pass by mending the code, and change no test."):format(inputs.check),
    check = inputs.check,
  },
  advice = ("to go on, resume with `--input rounds=%d`"):format(inputs.rounds * 2),
  edit = function(output, round)
    swarm.phase(("Round %d of %d"):format(round, inputs.rounds))
    swarm.agent(PROMPT:format(inputs.check, inputs.write), {
      write = write,
      context = { output = output },
      label = "fix " .. inputs.check,
    })
  end,
})
if not fixed then
  ---@cast failure swarm.Failure
  if failure.kind == "scope" then
    -- The host lists every glob that keeps tests out.
    failure.message = failure.message:gsub(", `!{.*}`", ", less tests, their data and their settings")
  end
  error(failure, 0)
end
