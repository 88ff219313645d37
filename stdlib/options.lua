-- Reads a module's options and a workflow's inputs.

local options = {}

local TESTS = {
  list = function(value)
    return type(value) == "table" and (value[1] ~= nil or next(value) == nil)
  end,
  duration = function(value)
    return type(value) == "number" or type(value) == "string"
  end,
}

--- Raises unless `value` is of the `declared` type: one of Lua's, `list` or `duration`. A `?` after it admits nil.
---@param owner string
---@param name string
---@param value any
---@param declared string
function options.expect(owner, name, value, declared)
  local wanted, optional = declared:match("^(%a+)(%??)$")
  if not (type(value) == wanted or TESTS[wanted] and TESTS[wanted](value) or optional == "?" and value == nil) then
    local found = value == nil and "nil" or "a " .. type(value)
    error { kind = "invalid", message = ("`%s` needs a %s as `%s`, not %s"):format(owner, wanted, name, found) }
  end
end

--- A wrong or unknown option is an error, as in the `swarm` calls. `types` gives each option's, as for `expect`.
---@generic T
---@param owner string
---@param given T
---@param types table<string, string>
---@return T
function options.read(owner, given, types)
  ---@type table<string, any>
  local values, names = given or {}, {}
  local function refuse(problem)
    error { kind = "invalid", message = ("`%s` %s"):format(owner, problem) }
  end
  if type(values) ~= "table" then
    refuse("takes a table of options, not a " .. type(values))
  end
  for name in pairs(types) do
    names[#names + 1] = name
  end
  for name in pairs(values) do
    if not types[name] then
      refuse(("has no option `%s`; it has %s"):format(name, table.concat(names, ", ")))
    end
  end
  for name, declared in pairs(types) do
    options.expect(owner, name, values[name], declared)
  end
  return values
end

--- Splits an input such as `src/** lib/**` at spaces.
---@param text string
---@return string[]
function options.words(text)
  options.expect("options.words", "text", text, "string")
  local words = {}
  for word in text:gmatch("%S+") do
    words[#words + 1] = word
  end
  return words
end

return options
