-- One routed agent call and one verdict. `swarm run` starts it.

local WORDS = { type = "array", items = { type = "string" } }

local inputs = swarm.inputs {
  prompt = { type = "string", description = "What the agent is to do" },
  write = { type = "array", items = WORDS.items, default = {}, description = "Globs that it may change" },
  checks = { type = "array", items = WORDS, default = {}, description = "Commands that must pass afterwards" },
  route = { type = "object", default = {}, description = "`role`, `effort`, `pool` and `model`, as for `swarm.agent`" },
}

local gates = {}
for index, check in ipairs(inputs.checks) do
  gates[index == 1 and "check" or "check" .. index] = { check = check }
end

swarm.workflow {
  name = "run",
  description = "One routed agent call and one verdict",
  allow = { write = inputs.write },
  gates = gates,
}

local route = inputs.route
return swarm.agent(inputs.prompt, {
  write = inputs.write,
  role = route.role,
  effort = route.effort,
  pool = route.pool,
  model = route.model,
}).text
