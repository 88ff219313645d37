-- Has an agent make a check pass, without touching the tests.
--   swarm script fix --input check="npm test" --input write="src/** lib/**"

local repair = require("std.repair")
local words = require("std.options").words

local inputs = swarm.inputs {
  check = { type = "string", pattern = "\\S", default = "cargo test", description = "The shell command that must pass" },
  write = {
    type = "string",
    pattern = "\\S",
    default = "src/**",
    description = "Globs that may change, split at spaces",
  },
  rounds = { type = "integer", minimum = 1, default = 3, description = "The most agent calls" },
}

-- stylua: ignore
local write = {
  "!**/test/**", "!**/tests/**", "!**/__tests__/**", "!**/spec/**", "!**/conftest.py",
  "!**/test_*", "!**/*_test.*", "!**/*.test.*", "!**/*.spec.*", "!**/*_spec.*", "!**/tests.rs",
}
for _, glob in ipairs(words(inputs.write)) do
  write[#write + 1] = glob
end

swarm.workflow {
  name = "fix",
  description = "Make a check pass without touching the tests",
  allow = { write = write },
  limits = { agents = inputs.rounds },
  gates = { check = { check = repair.shell(inputs.check) } },
}

local PROMPT = [[
The command `%s` fails in this project; its output is below.
Find the cause and fix it. Change only files that match: %s
Do not change, skip or delete any test.]]

swarm.phase("Check")
local fixed, failure = pcall(repair.run, {
  name = ("`%s`"):format(inputs.check),
  rounds = inputs.rounds,
  check = function()
    return swarm.gate("check")
  end,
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
  ---@cast failure std.RepairFailure
  if failure.repeated == false then
    failure.message = failure.message .. ("; to go on, resume with `--input rounds=%d`"):format(inputs.rounds * 2)
  end
  error(failure, 0)
end
