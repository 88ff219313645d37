-- Runs first in every script that a planner writes, and takes away what `allow` and `limits` cannot.

local agent, workflow = swarm.agent, swarm.workflow

---@param what string
local function deny(what)
  error { kind = "denied", message = "a planner's script may not " .. what }
end

--- A plain copy, so that no metatable can show the host other fields than were looked at here.
---@param value any
---@return any
local function plain(value)
  if type(value) ~= "table" then
    return value
  end
  local copy = {}
  for key, field in pairs(value) do
    copy[key] = field
  end
  return copy
end

rawset(swarm, "agent", function(text, options)
  options = plain(options)
  if type(options) == "table" and (options.pool ~= nil or options.model ~= nil) then
    deny("pick a `pool` or `model`; give a `role`, and the router picks")
  end
  return agent(text, options)
end)

rawset(swarm, "workflow", function(header)
  header = plain(header)
  if type(header) == "table" and type(header.allow) == "table" then
    header.allow = plain(header.allow)
    if header.allow.agents ~= nil then
      deny("pick pools with `allow.agents`")
    end
  end
  return workflow(header)
end)

rawset(swarm, "add_gate", function()
  deny("add a gate")
end)

return true
