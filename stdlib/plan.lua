-- Lets a planner reach a goal by writing scripts, each of which is checked and then run within fixed bounds.

local brief = require("std.plan.brief")
local prompt = require("std.prompt")
local require_granted = require("std.repair").require_granted
local read_options = require("std.options").read
local schema = require("std.schema")

local plan = {}

---@class std.PlanOptions
---@field goal string
---@field allow? swarm.Allow What its scripts are lent. Default: they change nothing.
---@field checks? string[] Gates that must pass, run at the start and after each script.
---@field ignore_withheld? boolean Plan even if a first check failed after swarm withheld something from it.
---@field review? string A gate that must pass too, run only when the checks have.
---@field guard? fun(diff: string): string? Gives an objection to the change that the review has passed.
---@field rounds? integer The most decisions. Default: 5.
---@field effects? integer The most in one script. Default: 1,000.
---@field allowance? { effects: integer } The most in all scripts. It is drawn down, so several plans can share it.
---@field evidence? table<string, string> What is known already, by title. It may be cut.
---@field refs? table<string, swarm.Ref> Always shown, by name.
---@field steering? fun(): { text: string, replace: boolean? }[] Gives new guidance; `replace` makes it the goal.
---@field blocked? fun(reason: string): string? Gives guidance with which a blocked planner goes on.
---@field more_rounds? fun(used: integer, open: string[]): integer Gives further rounds when all are used, or 0.

---@class std.Plan
---@field ok boolean
---@field status "done"|"blocked"|"rounds"|"effects" The last two name the bound that was reached.
---@field reason string The planner's last.
---@field rounds integer
---@field open string[] The gates that have not passed.
---@field value any What the last script returned.

local OPTIONS = {
  ignore_withheld = "boolean?",
  goal = "string",
  allow = "table?",
  checks = "list?",
  review = "string?",
  guard = "function?",
  rounds = "number?",
  effects = "number?",
  allowance = "table?",
  evidence = "table?",
  refs = "table?",
  steering = "function?",
  blocked = "function?",
  more_rounds = "function?",
}

local DECISION = schema.object {
  action = schema.enum { "script", "done", "blocked" },
  script = schema.string("Lua source; empty for the other actions"),
  more = schema.boolean(),
  reason = schema.string("A sentence or two for the person who follows the run"),
}

local CORRECTIONS = 3
-- On the script's first line, so that line numbers stay the planner's.
local CONFINE = 'require("std.plan.confine"); '

---@param situation std.Situation
---@param title string
---@param text string
---@return swarm.Ref
local function record(situation, title, text)
  local note = brief.note(title, text)
  table.insert(situation.history, note)
  return note.ref
end

--- With no depth, a script cannot start a child that is not confined.
---@param situation std.Situation
---@return table
local function loan(situation)
  return { allow = situation.allow, limits = { effects = situation.effects, depth = 0 } }
end

---@param situation std.Situation
---@param script string
---@return string? problems
local function problems_of(situation, script)
  if not script:find("%S") then
    return "`script` is empty"
  end
  local checked, lines = swarm.check(CONFINE .. script, loan(situation)), {}
  for index, diagnostic in ipairs(checked.diagnostics) do
    lines[index] = ("%s, line %s: %s"):format(diagnostic.severity, diagnostic.line or "?", diagnostic.message)
  end
  return not checked.ok and prompt.list(lines) or nil
end

--- Gives nil if the planner's script is still refused after its corrections.
---@param situation std.Situation
---@param round integer
---@return { action: string, script: string, more: boolean, reason: string }?
local function decide(situation, round)
  for correction = 0, CORRECTIONS do
    local text, context = brief.write(situation)
    local label = correction == 0 and "plan" or "correct the script"
    local decision =
      swarm.agent(text, { role = "architecture", context = context, schema = DECISION, label = label }).value
    if decision.action ~= "script" then
      return decision
    end
    situation.refs["your last script"] = record(situation, ("Round %d: your script"):format(round), decision.script)
    local problems = problems_of(situation, decision.script)
    if not problems then
      return decision
    end
    record(situation, ("Round %d: that script was refused, and nothing ran"):format(round), problems)
  end
end

---@param situation std.Situation
---@param round integer
---@param script string
---@param allowance { effects: number }
---@return swarm.Tried
local function run_script(situation, round, script, allowance)
  -- All is taken first, since another plan may draw on the allowance meanwhile.
  situation.effects = math.min(situation.effects, allowance.effects)
  allowance.effects = allowance.effects - situation.effects
  local options, before = loan(situation), swarm.budget().effects
  options.try, options.label = true, ("script of round %d"):format(round)
  local ran = swarm.expand(CONFINE .. script, options)
  -- Less the expansion itself and one look at the budget. A limit raised meanwhile hides the count.
  local used = before - swarm.budget().effects - 2
  allowance.effects = allowance.effects + (used >= 0 and math.max(situation.effects - used, 0) or 0)

  local outcome = ran.ok and "returned" or "failed; what it had landed stays"
  local account = ran.ok and swarm.json.encode(ran.value) or ("%s: %s"):format(ran.error.kind, ran.error)
  situation.refs["its outcome"] = record(situation, ("Round %d: the script %s"):format(round, outcome), account)
  return ran
end

--- Runs gates, and makes those that say no the open ones.
---@param situation std.Situation
---@param names string[]
---@param try boolean Whether a gate that cannot answer, as after a timeout, is the planner's to deal with.
---@return swarm.GateResult[]
local function run_gates(situation, names, try)
  local results = swarm.map(names, function(name)
    return swarm.gate(name, { try = try })
  end)
  for _, note in ipairs(situation.open) do
    local title = ("Before that, gate `%s` had said"):format(note.title)
    table.insert(situation.history, { title = title, text = prompt.clip(note.text, 2000), ref = note.ref })
  end
  situation.open = {}
  for index, result in ipairs(results) do
    if not result.ok then
      table.insert(situation.open, brief.note(names[index], result.output .. (result.error or "")))
    end
  end
  return results
end

---@param situation std.Situation
---@param steering? fun(): { text: string, replace: boolean? }[]
---@return boolean any
local function take_guidance(situation, steering)
  local messages = steering and steering() or {}
  for _, message in ipairs(messages) do
    if message.replace then
      situation.goal, situation.guidance = message.text, {}
      record(situation, "The goal was replaced", "What came before this was for another goal.")
    else
      table.insert(situation.guidance, brief.note("Guidance", message.text))
    end
  end
  return #messages > 0
end

--- Ends when the gates pass after a last script or a "done", when the planner is blocked, or at a bound.
---@param options std.PlanOptions
---@return std.Plan
function plan.run(options)
  read_options("plan.run", options, OPTIONS)
  local checks, allowance = options.checks or {}, options.allowance or { effects = math.maxinteger }
  ---@type std.Situation
  local situation = {
    goal = options.goal,
    allow = options.allow or {},
    effects = 0,
    checks = checks,
    open = {},
    refs = {},
    guidance = {},
    history = {},
  }
  for name, ref in pairs(options.refs or {}) do
    situation.refs[name] = ref
  end
  for title, text in pairs(options.evidence or {}) do
    record(situation, title, text)
  end
  local rounds, reason, value, reviewed, passed = 0, "", nil, false, nil

  local function open_gates()
    local names = swarm.json.array()
    for index, note in ipairs(situation.open) do
      names[index] = note.title
    end
    names[#names + 1] = not reviewed and options.review or nil
    return names
  end
  local function ending(status)
    return {
      ok = status == "done",
      status = status,
      reason = reason,
      rounds = rounds,
      open = open_gates(),
      value = value,
    }
  end
  --- A reviewer who has said no is not asked again until a script has run, or guidance has come.
  local function gates_pass()
    if #situation.open == 0 and options.review and not reviewed then
      local review = run_gates(situation, { options.review }, false)[1]
      reviewed, passed = true, review.ok and review.change or nil
    end
    -- Guidance may have withdrawn an objection, so this is asked each time.
    if reviewed and passed and options.guard then
      local objection = options.guard(passed.diff)
      situation.open = { objection and brief.note("unchanged tests", objection) }
    end
    return #situation.open == 0
  end
  local function steer()
    local steered = take_guidance(situation, options.steering)
    -- The review judges guidance too, so its yes or no was for another question.
    if reviewed and steered then
      run_gates(situation, {}, true)
      reviewed = false
    end
    return steered
  end

  local most_rounds = options.rounds or 5
  local function has_round()
    if rounds >= most_rounds and options.more_rounds then
      most_rounds = rounds + options.more_rounds(rounds, open_gates())
    end
    return rounds < most_rounds
  end

  for _, result in ipairs(run_gates(situation, checks, true)) do
    if not options.ignore_withheld then
      require_granted(result)
    end
  end
  while has_round() do
    if allowance.effects <= 0 then
      return ending("effects")
    end
    rounds, situation.effects = rounds + 1, math.min(options.effects or 1000, allowance.effects)
    steer()
    local open = table.concat(open_gates(), ", ")
    swarm.phase(("Round %d%s"):format(rounds, open ~= "" and "; left to pass: " .. open or ""))

    local decision, claims_done = decide(situation, rounds), false
    reason = decision and decision.reason or "the planner wrote no valid script"
    swarm.log(reason)
    if decision and decision.action == "script" then
      local ran = run_script(situation, rounds, decision.script, allowance)
      value, reviewed, claims_done = ran.value, false, ran.ok and not decision.more
      run_gates(situation, checks, true)
    elseif decision and decision.action == "done" then
      claims_done = true
      record(situation, ("Round %d: you answered done, which holds only if no gate is open"):format(rounds), reason)
    elseif decision then
      local answer = options.blocked and options.blocked(reason)
      if not answer then
        return ending("blocked")
      end
      table.insert(situation.guidance, brief.note("You were blocked", ("You: %s\nAnswer: %s"):format(reason, answer)))
      -- The person may have mended what made a check fail.
      if not reviewed and #situation.open > 0 then
        run_gates(situation, checks, true)
      end
    end
    if claims_done and not steer() and gates_pass() and not steer() then
      return ending("done")
    end
  end
  return ending("rounds")
end

return plan
