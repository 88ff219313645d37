-- Gets an imported spec's calls their agents: checks the routes first, keeps judges from authors, and falls back.

local routes = {}

--- Of the failures of a call, those that speak of its CLI or its provider, and not of its work.
local BREAKDOWNS = { exit = true, timeout = true, content = true }

---@class std.Route: swarm.AgentOptions
---@field label string Whose route it is.

--- A spec may name pools that only other machines have, so one that can serve is enough.
---@param label string
---@param pools string[]
---@param pick swarm.Route
local function mention_unknown(label, pools, pick)
  local known = {}
  for _, candidate in ipairs(pick.candidates) do
    known[candidate.pool] = true
  end
  for _, pool in ipairs(next(known) and pools or {}) do
    if not known[pool] then
      swarm.log(("%s: there is no pool `%s`, so it is passed over"):format(label, pool))
    end
  end
end

--- A pool that is only busy, or out of quota for now, is no fault.
---@param wanted std.Route[]
---@return string[]
local function faults_of(wanted)
  local picks, faults = {}, {}
  for _, each in ipairs(wanted) do
    local route = { pool = each.pool, role = each.role, tier = each.tier, model = each.model, tools = each.tools }
    local key = swarm.json.encode(route)
    picks[key] = picks[key] or swarm.router.pick(route)
    if not (picks[key].pool or picks[key].waits) then
      faults[#faults + 1] = ("%s: %s"):format(each.label, picks[key].reason)
    elseif type(each.pool) == "table" then
      mention_unknown(each.label, each.pool --[[@as string[] ]], picks[key])
    end
  end
  return faults
end

--- Raises unless some pool could serve each of the calls.
---@param wanted std.Route[]
function routes.check(wanted)
  if not faults_of(wanted)[1] then
    return
  end
  -- A resume replays those picks, but runs this failed command again, and a task under a new key picks afresh.
  local clock = swarm.exec({ "sh", "-c", "date +%s%N; exit 1" }, { try = true, label = "a call has no route" })
  local task = swarm.spawn(clock.stdout, function()
    return faults_of(wanted)
  end)
  local faults = task:await()
  if faults[1] then
    error { kind = "no_route", message = table.concat(faults, "\n") }
  end
end

--- The `independent` of a judge of these answers. It rules out no pool, since a spec may name the author's own.
---@param answers (swarm.AgentResult|swarm.Reviewer)[]
---@return { family: string }[]
function routes.apart_from(answers)
  local families, entries = {}, {}
  for _, answer in ipairs(answers) do
    for _, author in ipairs { answer, table.unpack(answer.coauthors or {}) } do
      entries[#entries + 1] = not families[author.family] and { family = author.family } or nil
      families[author.family] = true
    end
  end
  table.sort(entries, function(one, other)
    return one.family < other.family
  end)
  return entries
end

--- As `swarm.agent`. If the agent breaks down, the next of `fallback` that has not been tried gets the call.
---@param text string
---@param options swarm.AgentOptions
---@param fallback? string[]
---@param failure? swarm.Failure Of an attempt that has been made already.
---@return swarm.AgentResult
function routes.ask(text, options, fallback, failure)
  local tried = {}
  while true do
    if failure then
      local result, rest = failure.result or {}, {}
      local broken = BREAKDOWNS[failure.kind] and (result.reviewer or result).pool or error(failure, 0)
      tried[broken] = true
      for _, pool in ipairs(fallback or {}) do
        rest[#rest + 1] = not tried[pool] and pool or nil
      end
      options.pool = rest[1] and rest or error(failure, 0)
    end
    ---@type boolean, any
    local ok, outcome = pcall(swarm.agent, text, options)
    if ok then
      return outcome
    elseif failure and outcome.kind == "no_route" then
      error(failure, 0)
    end
    failure = outcome
  end
end

return routes
