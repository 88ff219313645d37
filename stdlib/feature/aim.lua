-- One objective of the `feature` workflow, and what a person has said about it since.

local prompt = require("std.prompt")

---@class std.feature.Settings
---@field rounds integer Tries at one step before a person is asked.
---@field timeout swarm.Duration For one agent call.
---@field write string The globs that may change.

---@class std.feature.Aim: std.feature.Settings
---@field objective string
---@field guidance string[] Oldest first.
---@field said string[] The person's own words in that guidance.
---@field unheard boolean Some guidance has reached no agent yet.
---@field unjudged? boolean Some guidance has come since the gates last ran.
---@field questions string[] Open, and blocking nothing.
---@field refs table<string, swarm.Ref> The artifacts that the work builds on, by name.
---@field plan? swarm.Ref The latest version of the specification.
---@field successor? std.feature.Aim What `swarm steer --replace` put in its place.
---@field turn swarm.Semaphore
local Aim = {}
Aim.__index = Aim

---@param objective string
---@param settings std.feature.Settings
---@return std.feature.Aim
local function new(objective, settings)
  return setmetatable({
    objective = objective,
    rounds = settings.rounds,
    timeout = settings.timeout,
    write = settings.write,
    guidance = {},
    said = {},
    unheard = false,
    questions = swarm.json.array(),
    refs = {},
    turn = swarm.semaphore(1),
  }, Aim)
end

--- Calls `deliver`, and again from the start whenever the objective is replaced.
---@param objective string
---@param settings std.feature.Settings
---@param deliver fun(aim: std.feature.Aim): any
---@return any
function Aim.pursue(objective, settings, deliver)
  local aim = new(objective, settings)
  while true do
    aim.refs.objective = swarm.cas.put(aim.objective, { label = "objective" }) --[[@as string]]
    local ok, result = pcall(deliver, aim)
    if aim.successor then
      swarm.log("the objective was replaced; what has landed stays")
      aim = aim.successor
    elseif ok then
      return result
    else
      error(result, 0)
    end
  end
end

---@param text string
---@param problem? string What it is the answer to.
function Aim:hear(text, problem)
  table.insert(self.guidance, problem and ("%s\nThe answer: %s"):format(problem, text) or text)
  table.insert(self.said, text)
  self.unheard, self.unjudged = true, true
end

--- Takes what `swarm steer` has sent, and raises once this objective is replaced.
--- Not for use in an isolate, whose parent would not learn of a replacement.
function Aim:listen()
  self.turn:run(function()
    -- Another script that calls this one keeps the steering for itself.
    local taken = self.successor and {} or swarm.steering({ try = true }) --[[@as swarm.Tried]]
    for _, message in ipairs(taken.value or {}) do
      if message.replace then
        self.successor = new(message.text, self)
      else
        (self.successor or self):hear(message.text)
      end
    end
  end)
  if self.successor then
    error { kind = "replaced", message = "the objective was replaced" }
  end
end

--- Parks this task until a person has answered. The answer is guidance from then on.
---@param step string
---@param blocker string
function Aim:unblock(step, blocker)
  self:listen()
  local problem = ("%s is blocked: %s"):format(step, prompt.clip(blocker, 3000))
  local answer = swarm.ask(problem .. "\nHow should it go on?")
  self:hear(tostring(answer), prompt.clip(problem, 1000))
  self:listen()
end

--- Calls `attempt` until it succeeds, and asks a person after each failure.
---@generic T
---@param step string
---@param attempt fun(failure: swarm.Failure?): T Gets its last failure.
---@return T
function Aim:persist(step, attempt)
  local failure
  self:listen()
  while true do
    local ok, result = pcall(attempt, failure)
    if ok then
      return result
    end
    failure = result --[[@as swarm.Failure]]
    -- No answer can mend a fault of the script itself.
    if type(failure) ~= "table" or failure.kind == "script" then
      error(failure, 0)
    end
    self:unblock(step, failure.message)
  end
end

return Aim
