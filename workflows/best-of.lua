-- Several vendors try the same task on the same files. A judge picks among the attempts that pass the check.
--   swarm script best-of --input task='Make the parser faster' --input check='cargo test'

local best = require("std.best")
local guard = require("std.guard")
local repair = require("std.repair")
local vendors = require("std.vendors")
local words = require("std.options").words

local project = swarm.project()

-- A test that `write` names counts as part of the task.
local sources = {}
for _, glob in ipairs(project.sources) do
  sources[#sources + 1] = (glob:find("*", 1, true) or not guard.is_test(glob)) and glob or nil
end

local inputs = swarm.inputs {
  task = { type = "string", pattern = "\\S", description = "What to do" },
  check = {
    type = "string",
    pattern = "\\S",
    default = project.check,
    description = "The shell command that an attempt must pass",
  },
  write = {
    type = "string",
    pattern = "\\S",
    default = sources[1] and table.concat(sources, " ") or "src/**",
    description = "Globs that may change, split at spaces",
  },
  attempts = { type = "integer", minimum = 2, default = 3, description = "Spread over the vendors in turn" },
  pools = {
    type = "string",
    default = "",
    description = "Pools to use, split at spaces; by default one of each vendor",
  },
  ignore_withheld = repair.IGNORE_WITHHELD,
}

local write = words(inputs.write)

swarm.workflow {
  name = "best-of",
  description = "Have several vendors try a task, and land the best attempt that passes the check",
  allow = { write = write },
  -- Each attempt may need a review. The rest is room for `--retry-failed`.
  limits = { agents = math.max(25, inputs.attempts + 1, math.min(inputs.attempts * 2 + 1, 200)) },
  gates = { check = { check = repair.shell(inputs.check) } },
}

if not inputs.ignore_withheld then
  repair.require_granted(swarm.gate("check"))
end

local PROMPT = "%s\n\nChange only files that match: %s\nThe command `%s` must pass afterwards.\n%s"

local pools, attempts = inputs.pools:find("%S") and words(inputs.pools) or vendors.pools("implement"), {}
for number = 1, inputs.attempts do
  -- With no pool ready, the router waits for one or says what is wrong.
  local pool = pools[(number - 1) % math.max(#pools, 1) + 1]
  local name = ("%s %d"):format(pool or "attempt", number)
  attempts[name] = function()
    local text = PROMPT:format(inputs.task, inputs.write, inputs.check, guard.RULE)
    return swarm.agent(text, { role = "implement", pool = pool, write = write, label = name })
  end
end

local outcome = best.of {
  attempts = attempts,
  check = function()
    return swarm.gate("check")
  end,
  review = guard.new { task = inputs.task, write = write, check = inputs.check },
  criteria = "It does all of this task, correctly and simply, and weakens no test:\n" .. inputs.task,
}
return { winner = outcome.winner, reason = outcome.reason, independent = outcome.independent, dropped = outcome.dropped }
