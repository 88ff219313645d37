-- Reads a module's options and a workflow's inputs.

local options = {}

--- `ipairs` stops at a nil, so a list with one would silently lose its later items.
---@param value table
---@return string? flaw
local function why_no_list(value)
  local place = 0
  for key in pairs(value) do
    place = place + 1
    if key ~= place then
      local is_later = math.type(key) == "integer" and key > place
      return is_later and ("a table with nil at %d"):format(place) or ("a table with the key `%s`"):format(key)
    end
  end
end

--- What `value` is, unless it is of the `wanted` type.
---@param value any
---@param wanted string
---@return string?
local function mismatch(value, wanted)
  local kind = type(value)
  if wanted == "list" and kind == "table" then
    return why_no_list(value)
  elseif kind ~= wanted and not (wanted == "duration" and (kind == "number" or kind == "string")) then
    return value == nil and "nil" or "a " .. kind
  end
end

--- Raises unless `value` is of the `declared` type: one of Lua's, `list` or `duration`. A `?` after it admits nil.
---@param owner string
---@param name string
---@param value any
---@param declared string
function options.expect(owner, name, value, declared)
  local wanted, optional = declared:match("^(%a+)(%??)$")
  local found = mismatch(value, wanted)
  if found and not (optional == "?" and value == nil) then
    error { kind = "invalid", message = ("`%s` needs a %s as `%s`, not %s"):format(owner, wanted, name, found) }
  end
end

--- A wrong or unknown option is an error, as in the `swarm` calls. `types` gives each option's, as for `expect`.
---@generic T
---@param owner string
---@param given T?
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
