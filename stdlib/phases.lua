-- Runs named steps in order, whose texts can refer to inputs and earlier answers. Imported phased workflows use it.

local jobs = require("std.jobs")
local prompt = require("std.prompt")
local read_options = require("std.options").read
local retry = require("std.retry")
local routes = require("std.jobs.routes")
local schema = require("std.schema")

local phases = {}

--- One agent call. In its texts, `{{inputs.NAME}}`, `{{outputs.ID.outputText}}` and `{{item}}` are filled in.
---@class std.FlowTask
---@field prompt? string
---@field file? string Holds the prompt.
---@field lane? "analyze"|"build"|"chore" The last two may write within `cwd`. Default: `analyze`.
---@field cwd? string
---@field pool? string
---@field tier? integer
---@field effort? "low"|"medium"|"high"
---@field timeout? swarm.Duration

---@class std.FlowStep: std.FlowTask
---@field id string
---@field on_error? "continue"|"skip-phase" By default, a failure ends the run.
---@field items? string|any[] For `fanout`: a list, or a reference such as `inputs.files`.
---@field each? std.FlowTask For `fanout`.
---@field concurrency? integer For `fanout`.
---@field subject? string For `verify`: a reference to an answer.
---@field added? std.FlowTask For `decide`: what the planner's steps are given, and cannot change.

---@class std.FlowOptions
---@field inputs? table<string, any>
---@field goal? string Told to planners.
---@field retries? integer Further attempts at a failed call. Default: none, or 1 with `escalate`.
---@field escalate? boolean Retry on another pool, if one can serve and the step names none.
---@field stop_on_phase_failure? boolean End the run after a phase in which a step failed.
---@field warn_at_agents? integer
---@field planner? { rounds?: integer, steps?: integer, items?: integer } The most decisions of a planner (3), added steps in all (20), and items in one (20).

---@class std.Flow
---@field private options std.FlowOptions
---@field private outputs table<string, string|swarm.AgentResult>
---@field private authors table<string, (swarm.AgentResult|swarm.Reviewer)[]> Who wrote each output.
---@field private failures table<string, string>
---@field private order string[]
---@field private added integer
---@field private skipping? boolean
---@field private warn_below? integer
local Flow = {}
Flow.__index = Flow

local ROLES = { build = "implement", chore = "mechanical" }

---@param message string
---@param ... any
local function refuse(message, ...)
  error { kind = "invalid", message = message:format(...) }
end

---@param text string
---@return any
local function decoded(text)
  local ok, value = pcall(swarm.json.decode, text)
  return ok and value or nil
end

--- How other JSON begins. A `[1]` in a sentence is a citation, and `name[]` is a type.
local RIVALS = { '%[%s*["{%[]', "[^%w%]]%[%]", "%[%s*%d+%s*,", "```%a*%s*%[", '{%s*"' }

--- An agent may put words around its list. Brackets inside a sentence, or one list of several, are not the answer.
---@param value any
---@return any[]?
local function as_list(value)
  if type(value) == "table" and not (getmetatable(value) or {}).__tostring then
    return (value[1] ~= nil or next(value) == nil) and value or nil
  end
  local text = tostring(value)
  local whole = text:find("^%s*%[") and decoded(text)
  if whole then
    return whole
  end
  local first, last, list = text:find("```%a*%s*(%[.-%])%s*```")
  if not first then
    first, last, list = text:find("^(%[.*%])", (text:find("[", 1, true)))
  end
  if not first or not last then
    return nil
  end
  local before, after = "\n" .. text:sub(1, first - 1), text:sub(last + 1) .. "\n"
  local stands_apart = before:find("[\n:][ \t*`]*$") and after:find("^[%p \t\r]*\n")
  local prose = (before .. after):gsub("`[^`\n]+`", "")
  for _, rival in ipairs(RIVALS) do
    if prose:find(rival) then
      return nil
    end
  end
  -- After several lines, a bare `[]` may only be a remark on a list in prose.
  local is_remark = list:find("^%[%s*%]$") and text:sub(first, first) == "[" and before:find("%S[ \t\r]*\n%s*%S")
  return stands_apart and not is_remark and decoded(list) or nil
end

---@param options? std.FlowOptions
---@return std.Flow
function phases.new(options)
  local given = read_options("phases.new", options, {
    inputs = "table?",
    goal = "string?",
    retries = "number?",
    escalate = "boolean?",
    stop_on_phase_failure = "boolean?",
    warn_at_agents = "number?",
    planner = "table?",
  })
  local warn_below = given.warn_at_agents and swarm.budget().agents - given.warn_at_agents
  return setmetatable(
    { options = given, outputs = {}, authors = {}, failures = {}, order = {}, added = 0, warn_below = warn_below },
    Flow
  )
end

---@private
---@param reference string
---@param item any
---@return any
function Flow:look_up(reference, item)
  local id = reference:match("^outputs%.([^.]+)")
  if id then
    return self.outputs[id] or refuse("`%s` has no value, since step `%s` gave no answer", reference, id)
  end
  ---@type any
  local value = { inputs = self.options.inputs, item = item }
  for name in reference:gmatch("[^.]+") do
    -- An input that was given as JSON is still text.
    local fields = type(value) == "string" and decoded(value) or value
    if type(fields) ~= "table" then
      refuse("`%s` has no value", reference)
    end
    value = fields[fields[1] ~= nil and name:match("^%d+$") and tonumber(name) + 1 or name]
  end
  return value == nil and refuse("`%s` has no value", reference) or value
end

--- A value is never searched for more references.
---@private
---@param template string?
---@param item any
---@return string?
function Flow:fill(template, item)
  return template
    and (
      template:gsub("{{ *([%w_.-]+) *}}", function(reference)
        return prompt.fill("{{value}}", { value = self:look_up(reference, item) })
      end)
    )
end

---@private
---@param task std.FlowTask
---@param label string
---@param item any
---@return swarm.AgentOptions
function Flow:route(task, label, item)
  local cwd, role = self:fill(task.cwd, item), ROLES[task.lane]
  if role and cwd and (cwd:find("[*?{\\]") or cwd:find("^[./]*!")) then
    refuse("`%s` would be read as a pattern, so writes cannot be held to it", cwd)
  end
  return {
    label = label,
    role = role,
    write = role and (cwd and cwd ~= "" and cwd .. "/**" or "**"),
    may_skip = role and true,
    cwd = cwd,
    pool = self:fill(task.pool, item),
    tier = task.tier,
    effort = task.effort,
    timeout = task.timeout,
  }
end

--- Raises unless some pool could serve each of these steps. A pool that an item or an answer names is not known yet.
---@param steps { id: string, lane?: string, role?: swarm.Role, pool?: string, tier?: integer }[]
function Flow:check_routes(steps)
  local wanted = {}
  for index, step in ipairs(steps) do
    local is_known = step.pool and not step.pool:find("{{ *item") and not step.pool:find("{{ *outputs")
    local label, pool = ("step `%s`"):format(step.id), is_known and self:fill(step.pool) or nil
    wanted[index] = { label = label, role = step.role or ROLES[step.lane], pool = pool, tier = step.tier }
  end
  routes.check(wanted)
end

--- Makes one call, with the flow's retries.
---@private
---@generic T
---@param step std.FlowStep
---@param options swarm.AgentOptions
---@param call fun(): T
---@return T
function Flow:attempt(step, options, call)
  local escalate, authors = self.options.escalate, options.independent
  local ok, outcome = pcall(retry.run, function(_, failure)
    if escalate and not options.pool and failure and failure.result and failure.result.pool then
      options.independent = { failure.result, table.unpack(authors or {}) }
      options.independent = swarm.router.pick(options).pool and options.independent or authors
    end
    return call()
  end, { attempts = 1 + (self.options.retries or escalate and 1 or 0) })
  if self.warn_below and swarm.budget().agents <= (self.warn_below or -1) then
    self.warn_below = nil
    swarm.log(("this run has reached %d agent calls"):format(self.options.warn_at_agents))
  end
  if ok then
    return outcome
  elseif step.on_error then
    -- A resume retries a task's last failure, and the steps that went on from this one would then be paid for again.
    swarm.now { label = "go on without " .. options.label }
  end
  error(outcome, 0)
end

---@private
---@param step std.FlowStep
---@param task std.FlowTask
---@param label string
---@param item any
---@return swarm.AgentResult
function Flow:ask(step, task, label, item)
  local text = self:fill(task.prompt, item) or swarm.fs.read(self:fill(task.file, item) or "")
  local options = self:route(task, label, item)
  local answer = self:attempt(step, options, function()
    return swarm.agent(text, options)
  end)
  table.insert(self.authors[step.id], answer)
  return answer
end

---@private
---@param step std.FlowStep
---@param body fun()
function Flow:perform(step, body)
  -- A planner may have used this id, and its answer must not pass for this step's.
  self.outputs[step.id], self.authors[step.id], self.failures[step.id] = nil, {}, nil
  if self.skipping then
    self.failures[step.id] = "it was skipped"
    return
  end
  local outcome = swarm.parallel({ [step.id] = body }, { try = true })[step.id]
  table.insert(self.order, step.id)
  if outcome.ok then
    return
  end
  self.failures[step.id], self.skipping = outcome.error.message, step.on_error == "skip-phase"
  local message = ("step `%s` failed: %s"):format(step.id, outcome.error.message)
  if not step.on_error then
    error { kind = outcome.error.kind, message = message, ref = outcome.error.ref }
  end
  swarm.log(message)
end

---@private
function Flow:end_phase()
  local id, why = next(self.failures)
  if id and self.options.stop_on_phase_failure then
    local message = "the run stops after the phase in which `%s` failed: %s\nTo try again, resume with `--retry-failed`"
    error { kind = "phase", message = message:format(id, why) }
  end
  self.skipping = false
end

---@param name string
function Flow:phase(name)
  self:end_phase()
  swarm.phase(name)
end

--- One agent call.
---@param step std.FlowStep
function Flow:run(step)
  self:perform(step, function()
    self.outputs[step.id] = self:ask(step, step, step.id)
  end)
end

--- One call for each item. Its answer is a JSON list of `{ item, text }`, with `error` where a call failed.
---@param step std.FlowStep
function Flow:fanout(step)
  self:perform(step, function()
    local source = step.items
    ---@type any
    local items = as_list(type(source) == "string" and self:look_up(source) or source)
      or refuse("`%s` holds no JSON array, or none that stands apart as its one list", source)
    local results = swarm.map(items, function(item)
      local label = step.id .. ": " .. prompt.clip(self:fill("{{item}}", item) or "", 60)
      return self:ask(step, step.each, label, item).text
    end, { concurrency = step.concurrency, try = true })
    local answers, failures = swarm.json.array(), {}
    for index, result in ipairs(results) do
      answers[index] = { item = items[index], text = result.value, error = result.error and result.error.message }
      failures[#failures + 1] = result.error
    end
    self.outputs[step.id] = swarm.json.encode(answers)
    if failures[1] then
      local message = ("%d of %d items failed; the first: %s"):format(#failures, #items, failures[1].message)
      error { kind = failures[1].kind, message = message }
    end
  end)
end

--- Has an earlier answer reviewed, and fails on a no.
---@param step std.FlowStep
function Flow:verify(step)
  self:perform(step, function()
    local criteria = self:fill(step.prompt) or "The subject is correct, complete and supported by evidence."
    local subject, options = self:look_up(step.subject), self:route(step, step.id)
    options.independent = routes.apart_from(self.authors[step.subject:match("^outputs%.([^.]+)")] or {})
    local verdict = self:attempt(step, options, function()
      local given, reviewer = jobs.judge(criteria, subject, options)
      self.authors[step.id] = { reviewer }
      return given
    end)
    self.outputs[step.id] = swarm.json.encode(verdict)
    jobs.uphold(verdict, "the reviewer said no")
  end)
end

local PLANNING = [[
You plan the rest of a workflow, and change nothing yourself. The answers of its steps so far are given below.
Propose only steps that are needed. They run in order, and you are then asked again, unless you set `done` and all
succeed. A prompt can quote an earlier step's answer as {{quote}}.
Rounds left, this one included: {{rounds}}

{{goal}}]]

--- The schema is what holds a planner to its bounds: it has no place for a pool or a folder.
---@param steps integer
---@param items integer
---@return swarm.Schema
local function decision_schema(steps, items)
  local step = schema.object {
    id = { type = "string", pattern = "^[A-Za-z0-9_-]+$", description = "Unlike any so far" },
    type = schema.enum { "run", "fanout", "verify" },
    lane = schema.enum({ "analyze", "build", "chore" }, "`analyze` may not change files"),
    prompt = schema.string("A full brief; in a fanout, {{item}} stands for the item"),
    items = { type = "array", items = schema.string(), maxItems = items, description = "For a fanout; else empty" },
    review = schema.string("For verify, the id of the step to review; else empty"),
  }
  return schema.object {
    done = schema.boolean("Nothing is needed beyond `steps`"),
    reason = schema.string(),
    steps = { type = "array", items = step, maxItems = steps },
  }
end

--- Gives whether the step succeeded.
---@private
---@param proposed table
---@param given std.FlowTask
---@return boolean
function Flow:add(proposed, given)
  local id = proposed.id
  while self.outputs[id] or self.failures[id] do
    id = id .. "-again"
  end
  local step = { id = id, on_error = "continue", prompt = proposed.prompt, lane = proposed.lane }
  for name, value in pairs(given) do
    step[name] = value
  end
  step.each, step.items, step.subject = step, proposed.items, "outputs." .. proposed.review
  step.lane = proposed.type ~= "verify" and step.lane or nil
  self.added = self.added + 1
  self[proposed.type](self, step)
  return not self.failures[id]
end

--- Lets a planner add `run`, `fanout` and `verify` steps. Fails if it is not satisfied within its rounds.
---@param step std.FlowStep
function Flow:decide(step)
  local most = self.options.planner or {}
  self:perform(step, function()
    local goal = (self.options.goal and "Goal: " .. self.options.goal .. "\n\n" or "") .. (self:fill(step.prompt) or "")
    local before = #self.order
    for left = most.rounds or 3, 1, -1 do
      local options = self:route(step, step.id)
      options.role, options.context = "architecture", {}
      options.schema = decision_schema((most.steps or 20) - self.added, most.items or 20)
      for _, id in ipairs(self.order) do
        local share = math.max(200000 // #self.order, 1000)
        options.context["answer of " .. id] = self.outputs[id] and prompt.clip(tostring(self.outputs[id]), share)
        options.context["failure of " .. id] = self.failures[id]
      end
      local brief = prompt.fill(PLANNING, { quote = "{{outputs.ID.outputText}}", rounds = left, goal = goal })
      local decision = self:attempt(step, options, function()
        self.authors[step.id] = { swarm.agent(brief, options) }
        return self.authors[step.id][1].value
      end)
      local satisfied = decision.done
      for _, proposed in ipairs(decision.steps) do
        satisfied = self:add(proposed, step.added or {}) and satisfied
      end
      self.outputs[step.id] = decision.reason
      if satisfied then
        -- The planner has seen what failed among its own steps, and has made up for it.
        for index = before + 1, #self.order do
          self.failures[self.order[index]] = nil
        end
        return
      end
    end
    error { kind = "limit", message = "the planner was not satisfied within its rounds: " .. self.outputs[step.id] }
  end)
end

--- What a script returns: each step's answer, and why any that was passed over failed.
---@return { outputs: table<string, string>, failed: table<string, string> }
function Flow:finish()
  self:end_phase()
  local outputs = {}
  for id, output in pairs(self.outputs) do
    outputs[id] = tostring(output)
  end
  return { outputs = outputs, failed = self.failures }
end

return phases
