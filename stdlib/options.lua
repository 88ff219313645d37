-- Reads a module's options and a workflow's inputs.

local options = {}

--- A wrong or unknown option is an error, as in the `swarm` calls.
--- `types` gives each option's Lua type; a `?` after it makes the option optional.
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
    local wanted, optional = declared:match("^(%a+)(%??)$")
    if type(values[name]) ~= wanted and not (optional == "?" and values[name] == nil) then
      refuse(("needs a %s as `%s`, and got %s"):format(wanted, name, type(values[name])))
    end
  end
  return values
end

--- Splits an input such as `src/** lib/**` at spaces.
---@param text string
---@return string[]
function options.words(text)
  local words = {}
  for word in text:gmatch("%S+") do
    words[#words + 1] = word
  end
  return words
end

return options
