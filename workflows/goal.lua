-- A planner writes and runs scripts until the checks and an independent review pass. `swarm goal` starts it.

local guard = require("std.guard")
local plan = require("std.plan")
local repair = require("std.repair")
local shell = require("std.shell")

local WORD = { type = "string" }

local usual = swarm.project().check

local inputs = swarm.inputs {
  goal = { type = "string", pattern = "\\S", description = "What is to be true at the end" },
  checks = {
    type = "array",
    items = { type = "array", items = WORD },
    default = { usual and { "sh", "-ec", usual } },
    description = "Commands that must pass, each a list of words",
  },
  write = { type = "array", items = WORD, minItems = 1, default = { "**" }, description = "Globs that may change" },
  protect = { type = "array", items = WORD, default = {}, description = "Globs that may not" },
  rounds = {
    type = "integer",
    minimum = 1,
    default = 8,
    description = "The planner's decisions before it must ask for more",
  },
  ignore_withheld = repair.IGNORE_WITHHELD,
}

local write, gates, checks = { table.unpack(inputs.write) }, {}, {}
for _, glob in ipairs(inputs.protect) do
  write[#write + 1] = "!" .. glob
end
for index, check in ipairs(inputs.checks) do
  checks[index] = index == 1 and "check" or "check" .. index
  gates[checks[index]] = { check = shell.strict_words(check) }
end

swarm.workflow {
  name = "goal",
  description = "Plan and work until the checks and an independent review pass",
  allow = { write = write },
  limits = { agents = 50 },
  gates = gates,
}

local CRITERIA = guard.CRITERIA .. "\nThe task is this goal, and the change meets the whole of it:\n"

-- All that the person has said, any of which can name a test as one that may change.
local said = { inputs.goal }

-- The review is not in the header, because it must go with the goal when a person replaces that.
local function review_against(goal)
  swarm.add_gate("review", { review = CRITERIA .. goal })
end
review_against(inputs.goal)

local commands = {}
for index, name in ipairs(checks) do
  commands[name] = inputs.checks[index]
end

local function unmet(rounds, open)
  local left = #open > 0 and table.concat(open, ", ") or "the latest guidance"
  return ("The goal is not met after round %d; left: %s"):format(rounds, left)
end

local outcome = plan.run {
  goal = inputs.goal,
  allow = { write = write },
  checks = checks,
  review = "review",
  rounds = inputs.rounds,
  ignore_withheld = inputs.ignore_withheld,
  evidence = { ["The commands behind the gates"] = swarm.json.encode(commands), ["The rule on tests"] = guard.RULE },
  guard = function(diff)
    return guard.objection(diff, table.concat(write, " ") .. " " .. table.concat(said, " "))
  end,
  steering = function()
    -- Another script that calls this one keeps the steering for itself.
    local taken = swarm.steering({ try = true }) --[[@as swarm.Tried]]
    local messages, goal = taken.value or {}, nil
    for _, message in ipairs(messages) do
      goal, said = message.replace and message.text or goal, message.replace and {} or said
      said[#said + 1] = message.text
    end
    if goal then
      review_against(goal)
    end
    return messages
  end,
  blocked = function(reason)
    said[#said + 1] = swarm.ask("The planner is blocked: " .. reason .. "\nHow should it go on?")
    return said[#said]
  end,
  more_rounds = function(used, open)
    local question = unmet(used, open) .. ". How many more rounds may the planner have?"
    return swarm.ask(question, { schema = { type = "integer", minimum = 0 } })
  end,
}

if not outcome.ok then
  error { kind = "limit", message = unmet(outcome.rounds, outcome.open) }
end
return outcome.reason
