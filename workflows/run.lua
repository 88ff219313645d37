-- One routed agent call and one verdict. `swarm run` starts it.

local guard = require("std.guard")
local repair = require("std.repair")
local shell = require("std.shell")

local WORDS = { type = "array", items = { type = "string" } }

local inputs = swarm.inputs {
  prompt = { type = "string", description = "What the agent is to do" },
  write = { type = "array", items = WORDS.items, default = {}, description = "Globs that it may change" },
  checks = { type = "array", items = WORDS, default = {}, description = "Commands that must pass afterwards" },
  rounds = { type = "integer", minimum = 1, default = 3, description = "The most edits, while a check fails" },
  route = { type = "object", default = {}, description = "`role`, `effort`, `pool` and `model`, as for `swarm.agent`" },
  ignore_withheld = repair.IGNORE_WITHHELD,
}

local gates, names, lines = {}, {}, {}
for index, check in ipairs(inputs.checks) do
  names[index] = index == 1 and "check" or "check" .. index
  gates[names[index]], lines[index] = { check = shell.strict_words(check) }, table.concat(check, " ")
end

swarm.workflow {
  name = "run",
  description = "One routed agent call and one verdict",
  allow = { write = inputs.write },
  gates = gates,
}

local REPAIR = [[
%s

An attempt at this is in the files, and was not accepted for the reason below. Find the cause and fix it. Do not weaken
or skip a test to get there.]]

---@param failure? string
---@return string
local function ask(failure)
  local route = inputs.route
  return swarm.agent(failure and REPAIR:format(inputs.prompt) or inputs.prompt, {
    write = inputs.write,
    may_skip = failure and true,
    context = failure and { failure = failure },
    role = route.role,
    effort = route.effort,
    pool = route.pool,
    model = route.model,
  }).text
end

if #names == 0 or #inputs.write == 0 then
  return ask()
end

local function check()
  for index, name in ipairs(names) do
    local result = swarm.gate(name)
    if not result.ok then
      local failed = ("gate `%s` (`%s`) fails\n%s"):format(name, lines[index], result.output)
      return { ok = false, output = failed, withheld = result.withheld }
    end
  end
  return { ok = true, output = "" }
end

local weakens_no_test = guard.new { task = inputs.prompt, check = table.concat(lines, "\n"), any_test = true }
local is_repaired = false
local change = repair.run {
  rounds = inputs.rounds,
  edit_first = true,
  ignore_withheld = inputs.ignore_withheld,
  check = check,
  -- The first edit is what the person asked for. Later ones are made under pressure to pass.
  review = function(change)
    return is_repaired and weakens_no_test(change) or { ok = true, output = "" }
  end,
  advice = ("to go on, resume with `--input rounds=%d`"):format(inputs.rounds * 2),
  edit = function(failure)
    is_repaired = failure ~= nil
    return ask(failure)
  end,
}
return change.value
