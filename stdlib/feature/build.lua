-- The stages of the `feature` workflow that write: slices, and then repairs until every gate passes.

local brief = require("std.feature.brief")
local graph = require("std.graph")
local guard = require("std.guard")
local prompt = require("std.prompt")
local repair = require("std.repair")

local build = {}

local SLICE = [[
Carry out the slice `%s` of the specification. Change only its `files`: other agents work on the other slices.
Its `check` will be run on your work, and must pass. Do not weaken or skip a test to get there.
If it cannot be done within its files, say so in `blockers`.]]

local REPAIR = [[
The slices of the specification are in place, but the open obligations are not met. Find the cause and fix it.
Change only the files of these slices: %s. Do not weaken or skip a test.
If only a person can settle it, say so in `blockers`.]]

local CRITERIA = [[
The change carries out plan %s. It meets each of these requirements in earnest, with no hard-coded result:
%s

%s]]

local FINAL_REVIEW = "final review"

---@class std.feature.Gate
---@field name string
---@field what string
---@field requirements? string[] Nil if it concerns them all.
---@field output? string Of its last failure.

--- Makes the acceptance checks, and a review of the whole change, the host's own gates.
---@param aim std.feature.Aim
---@param spec std.feature.Spec
---@param check string The header's, or blank.
---@return std.feature.Gate[] checks
function build.add_gates(aim, spec, check)
  local gates, requirements = { check:find("%S") and { name = "check", what = check } or nil }, {}
  for _, acceptance in ipairs(spec.acceptance) do
    local name = "accept " .. acceptance.id
    swarm.add_gate(name, { check = repair.shell(acceptance.check) })
    gates[#gates + 1] = { name = name, what = acceptance.check, requirements = acceptance.requirements }
  end
  for index, requirement in ipairs(spec.requirements) do
    requirements[index] = requirement.id .. ": " .. requirement.text
  end
  local criteria = CRITERIA:format(aim.plan, prompt.list(requirements), guard.CRITERIA)
  swarm.add_gate(FINAL_REVIEW, { review = criteria, timeout = aim.timeout })
  return gates
end

---@param aim std.feature.Aim
---@param task std.feature.Task
---@param files string[]
---@return swarm.AgentResult
local function edit(aim, task, files)
  local answer = brief.send(aim, task, { role = "implement", write = files, may_skip = true, try = true })
  if answer.error then
    -- Without the ref of its own change, which may stray from `files` and so must not be taken up again.
    error { kind = answer.error.kind, message = answer.error.message }
  end
  brief.keep_open(aim, answer.value.questions)
  if #answer.value.blockers > 0 then
    error { kind = "blocked", message = "\n" .. prompt.list(answer.value.blockers) }
  end
  return answer
end

--- Works in an isolate, and lands only what has passed the slice's own check.
---@param aim std.feature.Aim
---@param spec std.feature.Spec
---@param slice std.feature.Slice
---@return table
local function carry_out(aim, spec, slice)
  local obligations = { "requirements " .. table.concat(slice.requirements, ", "), "the check " .. slice.check }
  local task = { label = "slice " .. slice.id, task = SLICE:format(slice.id), obligations = obligations }
  task.whole = swarm.json.encode(spec)
  local so_far
  ---@param last? swarm.Failure|std.RepairFailure
  local function attempt(last)
    -- Every edit that was accepted is taken up again, whatever stopped the attempt after it.
    so_far = last and last.ref or so_far
    return repair.run {
      name = ("`%s`"):format(slice.check),
      check = repair.command(slice.check),
      -- The model wrote this check, and a person is asked if it keeps failing.
      ignore_withheld = true,
      rounds = aim.rounds,
      edit_first = true,
      edit = function(output, round)
        if so_far and round == 1 then
          swarm.apply(so_far, { try = true })
        end
        task.material = { ["what the check printed"] = output or last and last.output }
        return edit(aim, task, slice.files).value
      end,
    }
  end
  local change = aim:persist(("Slice `%s`"):format(slice.id), attempt)
  return { id = slice.id, changed = change.files, said = change.value.summary, complete = change.value.complete }
end

--- Runs each slice once those that it needs have landed. One that is blocked holds up only those that need it.
---@param aim std.feature.Aim
---@param spec std.feature.Spec
---@return table[]
function build.slices(aim, spec)
  local nodes, done = {}, {}
  for index, slice in ipairs(spec.slices) do
    local function run()
      done[index] = carry_out(aim, spec, slice)
    end
    nodes[index] = { id = slice.id, needs = slice.needs, run = run }
  end
  graph.run(nodes)
  return done
end

--- What can name a test as one that may change: the person's words, and each file that the specification lists.
---@param aim std.feature.Aim
---@param spec std.feature.Spec
---@return string
local function naming(aim, spec)
  local texts = { aim.objective, aim.write, table.unpack(aim.said) }
  for _, slice in ipairs(spec.slices) do
    table.move(slice.files, 1, #slice.files, #texts + 1, texts)
  end
  return table.concat(texts, " ")
end

--- The review is paid for only once the checks pass.
---@param aim std.feature.Aim
---@param gates std.feature.Gate[]
---@return std.feature.Gate[] failed
---@return { diff: string }? passed The whole change, if none has failed.
local function failing(aim, gates)
  local failed = {}
  local function try(gate, options)
    local result = swarm.gate(gate.name, options)
    if not result.ok then
      failed[#failed + 1] = gate
      gate.output = result.output .. (result.error and "\n" .. result.error.message or "")
    end
    return result.ok and result.change or nil
  end
  for _, gate in ipairs(gates) do
    -- A check that hangs is a fault to repair, whereas a review that fails says nothing of the work.
    try(gate, { try = true })
  end
  -- The review judges all guidance so far, and only what comes later calls for another.
  aim:listen()
  aim.unjudged = false
  return failed, #failed == 0 and try({ name = FINAL_REVIEW, what = "a review of the whole change" }, {}) or nil
end

--- The slices that work towards what failed, and their files.
---@param spec std.feature.Spec
---@param failed std.feature.Gate[]
---@param everything boolean
---@return string[] ids, string[] files
local function suspects(spec, failed, everything)
  local unmet, ids, files = {}, {}, {}
  for _, gate in ipairs(failed) do
    everything = everything or not gate.requirements
    for _, id in ipairs(gate.requirements or {}) do
      unmet[id] = true
    end
  end
  for _, slice in ipairs(spec.slices) do
    local suspect = everything
    for _, id in ipairs(slice.requirements) do
      suspect = suspect or unmet[id]
    end
    if suspect then
      ids[#ids + 1] = slice.id
      table.move(slice.files, 1, #slice.files, #files + 1, files)
    end
  end
  return ids, files
end

--- Runs the gates on the combined work, and repairs it until they pass and no guidance is left unheard.
---@param aim std.feature.Aim
---@param spec std.feature.Spec
---@param gates std.feature.Gate[]
---@return table[] repairs
function build.accept(aim, spec, gates)
  local repairs, tries, failed, passed, outdated = swarm.json.array(), 0, {}, nil, true
  while true do
    -- Asking again about the same files and guidance would only be a way to roll for a yes.
    if outdated or aim.unjudged then
      aim:persist("Acceptance", function()
        failed, passed = failing(aim, gates)
        return failed
      end)
    end
    aim:listen()
    if passed then
      local objection = guard.objection(passed.diff, naming(aim, spec))
      failed = { objection and { name = "unchanged tests", what = guard.RULE, output = objection } }
    end
    if #failed == 0 and not aim.unheard then
      return repairs
    end
    local obligations, outputs, names = {}, {}, swarm.json.array()
    for index, gate in ipairs(failed) do
      obligations[index], names[index] = ("`%s` fails: %s"):format(gate.name, gate.what), gate.name
      outputs[index] = gate.name .. ":\n" .. gate.output
    end
    local output = table.concat(brief.fit(outputs, 20000), "\n")
    if tries >= aim.rounds and #failed > 0 then
      aim:unblock("Acceptance", ("\n%s\n%s"):format(prompt.list(obligations), output))
      tries, outdated = 0, true
    else
      -- The first repair is held to the slices behind what failed. If that was not enough, the cause lies elsewhere.
      local ids, files = suspects(spec, failed, #repairs > 0 or #failed == 0)
      local task = { label = "repair", task = REPAIR:format(table.concat(ids, ", ")), whole = swarm.json.encode(spec) }
      task.obligations = #failed > 0 and obligations or { "follow the user's newest guidance" }
      task.material = { ["what the gates printed"] = outputs[1] and output }
      local answer = aim:persist("The repair", function(last)
        outdated = last ~= nil
        return edit(aim, task, files)
      end)
      local said, complete = answer.value.summary, answer.value.complete
      repairs[#repairs + 1] =
        { failed = names, slices = ids, changed = answer.changed, said = said, complete = complete }
      tries, outdated = tries + 1, outdated or #answer.changed > 0
    end
  end
end

return build
