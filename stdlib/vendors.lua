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

--- Asks an agent that wrote none of `authors`. If only their pools can serve, one of them does, in a new conversation.
---@param authors swarm.AgentResult[]
---@param text string
---@param options? swarm.AgentOptions
---@return swarm.AgentResult result
---@return boolean independent Whether it is of another family than every author.
function vendors.second_opinion(authors, text, options)
  expect("vendors.second_opinion", "authors", authors, "list")
  expect("vendors.second_opinion", "options", options, "table?")
  options = options or {}
  local route = swarm.router.pick { role = options.role, tier = options.tier, independent = authors }
  local wanted = { independent = (route.pool or route.waits) and authors or nil }
  for name, value in pairs(options) do
    wanted[name] = value
  end
  local result, independent = swarm.agent(text, wanted), true
  for _, author in ipairs(authors) do
    independent = independent and author.family ~= result.family
  end
  return result, independent
end

return vendors
