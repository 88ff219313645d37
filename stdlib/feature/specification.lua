-- The specification stage of the `feature` workflow: drafts, until another agent accepts one exactly as it stands.

local brief = require("std.feature.brief")
local plan = require("std.feature.plan")
local prompt = require("std.prompt")

local specification = {}

local DRAFT = [[
Write the specification of the objective, in under %d bytes, and change no file. If there is an earlier draft, meet
each open obligation. All ids differ.
- Requirements cover all of the objective and nothing else.
- Each requirement has an acceptance check, which fails until the requirement is met. Checks run with `sh` at the top
  of the project, with only package registries, and may not change its files. A check fails if any command in it fails unhandled,
  also left of `|` or `&&`. They cannot be changed later.
- Slices are as few as is sensible. Each lists all that it must change, tests, docs and lock files included, and no
  two share a file. An existing test may be altered only if the objective calls for that, and a slice lists its file.
  Only these paths may change: %s]]

local REVIEW = [[
The subject is a specification. Check it against the project's files. It is fit only if:
- its requirements cover all of the objective and the user's guidance, and nothing else;
- each acceptance check can run in this project, and would fail if its requirements were not met;
- each slice can be done within its files, given the slices that it needs, and none is to weaken a test.]]

---@class std.feature.Version
---@field plan swarm.Ref
---@field state "invalid"|"rejected"|"accepted"
---@field concerns string[]
---@field reviewer? string

--- Only the host can tell what `allow.write` covers.
---@param spec std.feature.Spec
---@return string[]
local function forbidden(spec)
  local faults = {}
  for _, slice in ipairs(spec.slices) do
    local probe = swarm.exec({ "true" }, { write = slice.files, try = true, label = "scope of " .. slice.id })
    faults[#faults + 1] = probe.error and ("`%s`: %s"):format(slice.id, probe.error.message)
  end
  return faults
end

--- A review that fails or times out is no verdict, and is asked for again.
---@param aim std.feature.Aim
---@param text string
---@return swarm.Review
local function review(aim, text)
  return aim:persist("The review of the specification", function()
    local task = { label = "review the specification", task = REVIEW, whole = text }
    local criteria, context = brief.compose(aim, task)
    for name, part in pairs(context) do
      criteria = ("%s\n\n## %s\n%s"):format(criteria, name, part)
    end
    return swarm.review(criteria, { subject = aim.plan, label = task.label, timeout = aim.timeout })
  end)
end

---@param aim std.feature.Aim
---@param spec std.feature.Spec
---@param text string
---@return std.feature.Version
local function judge(aim, spec, text)
  local faults = plan.faults(spec, aim.refs)
  faults = #faults > 0 and faults or forbidden(spec)
  if #faults > 0 then
    return { plan = aim.plan, state = "invalid", concerns = faults }
  end
  local verdict = review(aim, text)
  local concerns = table.move(verdict.concerns, 1, 40, 1, swarm.json.array())
  if not verdict.ok then
    table.insert(concerns, 1, verdict.summary)
  end
  local state = verdict.ok and "accepted" or "rejected"
  return { plan = aim.plan, state = state, concerns = concerns, reviewer = verdict.reviewer.pool }
end

--- Gives the accepted specification, whose ref is then `aim.plan`, and every version on the way to it.
---@param aim std.feature.Aim
---@param synthesis? string
---@return std.feature.Spec, std.feature.Version[]
function specification.settle(aim, synthesis)
  local versions, judged, text, concerns = {}, {}, nil, {}
  while true do
    for _ = 1, aim.rounds do
      local spec = aim:persist("The specification", function()
        local material = { research = synthesis, ["the earlier draft"] = text }
        material["open questions"] = aim.questions[1] and prompt.list(aim.questions)
        local task = DRAFT:format(plan.LARGEST, aim.write)
        local draft = { label = "specify", task = task, obligations = concerns, material = material }
        return brief.send(aim, draft, { role = "architecture", schema = plan.SCHEMA }).value
      end)
      text = swarm.json.encode(spec)
      local ref = swarm.cas.put(text, { label = "specification" }) --[[@as string]]
      aim.plan = ref
      if not judged[ref] then
        judged[ref] = judge(aim, spec, text)
        versions[#versions + 1] = judged[ref]
      end
      if judged[ref].state == "accepted" then
        return spec, versions
      end
      concerns = judged[ref].concerns
    end
    aim:unblock(
      "The specification",
      ("its last draft was %s\n%s"):format(judged[aim.plan].state, prompt.list(concerns))
    )
    -- The answer may overrule the reviewer, so the same draft can now be judged differently.
    judged = {}
  end
end

return specification
