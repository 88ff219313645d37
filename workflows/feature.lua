-- Takes an objective through research, a reviewed specification and slices of work to acceptance.
--   swarm script feature --input objective="Add a --since filter to the list command" --input check="cargo test"

local Aim = require("std.feature.aim")
local build = require("std.feature.build")
local repair = require("std.repair")
local research = require("std.feature.research")
local specification = require("std.feature.specification")
local words = require("std.options").words

local inputs = swarm.inputs {
  objective = { type = "string", pattern = "\\S", description = "What is to be delivered" },
  check = {
    type = "string",
    default = swarm.project().check or "",
    description = "A shell command that must pass too, such as all tests",
  },
  write = { type = "string", pattern = "\\S", default = "**", description = "Globs that may change, split at spaces" },
  streams = { type = "integer", minimum = 0, maximum = 20, default = 4, description = "The most research streams" },
  rounds = { type = "integer", minimum = 1, default = 3, description = "Tries at one step before you are asked" },
  agents = { type = "integer", minimum = 1, default = 60, description = "The most agent calls" },
  timeout = { type = "string", default = "2h", description = "For one agent call" },
  ignore_withheld = repair.IGNORE_WITHHELD,
}

local write = words(inputs.write)

swarm.workflow {
  name = "feature",
  description = "Deliver a feature, from research to acceptance",
  allow = { write = write },
  limits = { agents = inputs.agents },
  gates = { check = inputs.check:find("%S") and { check = repair.shell(inputs.check) } or nil },
}

if inputs.check:find("%S") and not inputs.ignore_withheld then
  repair.require_granted(swarm.gate("check"))
end

---@param aim std.feature.Aim
---@return table handoff
local function deliver(aim)
  swarm.phase("Research")
  local streams, synthesis = research.run(aim, inputs.streams)
  swarm.phase("Specification")
  local spec, versions = specification.settle(aim, synthesis)
  local gates = build.add_gates(aim, spec, inputs.check)
  swarm.phase("Slices")
  local slices = build.slices(aim, spec)
  swarm.phase("Acceptance")
  local repairs = build.accept(aim, spec, gates)
  return {
    plan = aim.plan,
    title = spec.title,
    requirements = spec.requirements,
    acceptance = spec.acceptance,
    research = streams,
    versions = versions,
    slices = slices,
    repairs = repairs,
    open_questions = aim.questions,
  }
end

return Aim.pursue(inputs.objective, { rounds = inputs.rounds, timeout = inputs.timeout, write = inputs.write }, deliver)
