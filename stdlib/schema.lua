-- Builds JSON Schemas.

local expect = require("std.options").expect

local schema = {}

---@param name string
---@return fun(description?: string): swarm.Schema
local function scalar(name)
  return function(description)
    return { type = name, description = description }
  end
end

schema.string = scalar("string")
schema.integer = scalar("integer")
schema.number = scalar("number")
schema.boolean = scalar("boolean")

---@param choices string[]
---@param description? string
---@return swarm.Schema
function schema.enum(choices, description)
  expect("schema.enum", "choices", choices, "list")
  return { type = "string", enum = choices, description = description }
end

---@param items swarm.Schema
---@param description? string
---@return swarm.Schema
function schema.array(items, description)
  expect("schema.array", "items", items, "table")
  return { type = "array", items = items, description = description }
end

--- An object with exactly these fields, all required.
---@param fields table<string, swarm.Schema>
---@return swarm.Schema
function schema.object(fields)
  expect("schema.object", "fields", fields, "table")
  local required = swarm.json.array()
  for name, field in pairs(fields) do
    expect("schema.object", name, field, "table")
    required[#required + 1] = name
  end
  return { type = "object", properties = fields, required = required, additionalProperties = false }
end

return schema
