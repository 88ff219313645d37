-- Spreads work over model families.

local expect = require("std.options").expect

local vendors = {}

--- One pool of each family that could serve `role` now, in the order of their names.
---@param role swarm.Role
---@return string[]
function vendors.pools(role)
  local eligible, taken, names = {}, {}, {}
  for _, candidate in ipairs(swarm.router.pick({ role = role }).candidates) do
    eligible[candidate.pool] = candidate.eligible
  end
  for _, pool in ipairs(swarm.router.pools()) do
    if eligible[pool.name] and not taken[pool.family] then
      names[#names + 1], taken[pool.family] = pool.name, true
    end
  end
  table.sort(names)
  return names
end

local ROUTING = { role = true, tier = true, effort = true, pool = true, model = true, tools = true, session = true }

--- Work that moved between pools has more than one author.
---@param results swarm.AgentResult[]
---@return table<string, true>
local function families_of(results)
  local families = {}
  for _, result in ipairs(results) do
    for _, author in ipairs { result, table.unpack(result.coauthors or {}) } do
      families[author.family or ""] = true
    end
  end
  return families
end

--- Asks an agent that wrote none of `authors`. If only their pools can serve, one of them does, in a new conversation.
---@param authors swarm.AgentResult[]
---@param text string
---@param options? swarm.AgentOptions
---@return swarm.AgentResult result
---@return boolean independent Whether it is of another family than every author.
function vendors.second_opinion(authors, text, options)
  expect("vendors.second_opinion", "authors", authors, "list")
  expect("vendors.second_opinion", "options", options, "table?")
  local wanted, route = {}, { independent = authors }
  for name, value in pairs(options or {}) do
    wanted[name], route[name] = value, ROUTING[name] and value or route[name]
  end
  local pick = swarm.router.pick(route)
  wanted.independent = wanted.independent or (pick.pool or pick.waits) and authors or nil
  local result = swarm.agent(text, wanted)
  local written_by, independent = families_of(authors), result.ok
  for family in pairs(families_of { result }) do
    independent = independent and not written_by[family]
  end
  return result, independent
end

return vendors
