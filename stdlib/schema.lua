-- Builds JSON Schemas.

local schema = {}

--- An object with exactly these fields, all required.
---@param fields table<string, table>
---@return table
function schema.object(fields)
  local required = swarm.json.array()
  for name in pairs(fields) do
    required[#required + 1] = name
  end
  return { type = "object", properties = fields, required = required, additionalProperties = false }
end

return schema
