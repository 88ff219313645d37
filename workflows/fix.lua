-- Has an agent make a check pass, without touching the tests.
--   swarm script workflows/fix.lua --input check="npm test" --input write="src/** lib/**"

local inputs = swarm.inputs {
  check = { type = "string", default = "cargo test", description = "The shell command that must pass" },
  write = { type = "string", default = "src/**", description = "Globs that the agent may change, split at spaces" },
  rounds = { type = "integer", minimum = 1, default = 3, description = "The most agent calls" },
}

-- stylua: ignore
local write = {
  "!**/test/**", "!**/tests/**", "!**/__tests__/**", "!**/spec/**", "!**/conftest.py",
  "!**/test_*", "!**/*_test.*", "!**/*.test.*", "!**/*.spec.*", "!**/*_spec.*", "!**/tests.rs",
}
for glob in inputs.write:gmatch("%S+") do
  write[#write + 1] = glob
end

swarm.workflow {
  name = "fix",
  description = "Make a check pass without touching the tests",
  allow = { write = write },
  limits = { agents = inputs.rounds },
  gates = { check = { check = { "sh", "-c", inputs.check } } },
}

local PROMPT = [[
The command `%s` fails in this project; the end of its output is below.
Find the cause and fix it. Change only files that match: %s
Do not change, skip or delete any test.]]

-- The agent's edits stay in an isolate, and reach the checkout only once the check passes on them.
local fixed = swarm.isolate(function()
  swarm.phase("Check")
  local check = swarm.gate("check")
  for round = 1, inputs.rounds do
    if check.ok then
      break
    end
    swarm.phase(("Round %d of %d"):format(round, inputs.rounds))
    swarm.agent(PROMPT:format(inputs.check, inputs.write), {
      write = write,
      context = { output = check.output:sub(-20000) },
      label = "fix " .. inputs.check,
    })
    check = swarm.gate("check")
  end
  if not check.ok then
    local message = "`%s` still fails, so nothing landed; to go on, resume with `--input rounds=%d`"
    error { kind = "gate", message = message:format(inputs.check, inputs.rounds * 2) }
  end
end)
swarm.apply(fixed)
