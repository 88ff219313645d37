-- Runs a workflow as a module, as far as its header, and prints what it learns on the way.
---@diagnostic disable: duplicate-set-field

local about = {}

local function tell()
  print("\0" .. swarm.json.encode(about))
end

function swarm.inputs(schemas)
  about.inputs = schemas
  tell()
  local values = {}
  for name, schema in pairs(schemas) do
    local blanks = { integer = 1, number = 1, boolean = false, array = { "" }, object = {} }
    values[name] = schema.default
    if values[name] == nil then
      values[name] = blanks[schema.type]
    end
    if values[name] == nil then
      values[name] = name
    end
  end
  return values
end

function swarm.workflow(header)
  about.description = header.description
  tell()
  error("that is all")
end

require("(workflow)")
