-- Reports what passes through the marked places of a script, as lines of JSON that begin with a zero byte.

local getmetatable, next, pairs, pcall, print, rawget, type = getmetatable, next, pairs, pcall, print, rawget, type
local encode, array = swarm.json.encode, swarm.json.array

local MOST_VISITS, MOST_KEYS, MOST_TABLES = 50, 40, 200000
local own, owned, visits, found, told, branches = {}, 0, {}, {}, {}, {}
local watch = {}

local function tell(report)
  local ok, line = pcall(encode, report)
  if ok and not told[line] then
    told[line] = true
    print("\0" .. line)
  end
end

--- Notes a table whose fields are the script's own business.
function watch.own(made)
  owned = owned + 1
  own[made] = owned <= MOST_TABLES or nil
  return made
end

local function describe(value)
  local kind = type(value)
  if kind ~= "table" then
    return { type = kind, text = kind == "string" and #value <= 80 and value or nil }
  end
  local metatable, keys = getmetatable(value), array()
  local meta = type(metatable) == "table" and metatable or {}
  local is_own = own[value] or owned > MOST_TABLES
  local is_list = rawget(value, 1) ~= nil or meta.__array ~= nil
  -- Only `pairs` shows the fields of a result that are loaded on first use.
  for key in meta.__load and pairs(value) or next, value do
    keys[#keys + 1] = type(key) == "string" and key or nil
    if #keys == MOST_KEYS or is_list and #value > MOST_KEYS then
      break
    end
  end
  return {
    type = is_own and not meta.__array and (metatable or own[value] == "open") and "object" or kind,
    keys = keys,
    is_own = not not is_own,
    is_list = is_list,
    is_text = meta.__tostring ~= nil,
    branches = branches[value],
    says_no = rawget(value, "ok") == false,
  }
end

function watch.see(spot, ...)
  visits[spot] = (visits[spot] or 0) + 1
  if visits[spot] <= MOST_VISITS then
    local ok, seen = pcall(describe, (...))
    tell { seen = { spot, ok and seen or { type = "object" } } }
  end
  return ...
end

function watch.read(spot, key, owner)
  watch.see(spot, owner)
  local inner = type(owner) == "table" and not own[owner] and rawget(owner, "value")
  if type(inner) == "table" and rawget(inner, key) ~= nil then
    tell { inside = spot }
  end
  if not found[spot] and owner[key] ~= nil then
    found[spot] = true
    tell { found = spot }
  end
  return owner
end

--- A position that is computed may well be past the end of a list.
function watch.look_up(spot, key, owner)
  return type(key) == "string" and watch.read(spot, key, owner) or owner
end

--- Notes the tables of a value that comes from outside, and so may have any field.
local function open(value)
  if type(value) == "table" then
    own[value] = "open"
    for _, part in next, value do
      open(part)
    end
  end
  return value
end

for name, owner in pairs { decode = swarm.json, expand = swarm, call = swarm, inputs = swarm } do
  local give = owner[name]
  rawset(owner, name, function(...)
    local value, options = give(...), select(2, ...)
    open(not (options and options.try) and value or value and value.value)
    return value
  end)
end

-- `try` is for failed effects, but it hides the script's own mistakes too.
for name, position in pairs { map = 3, parallel = 2, isolate = 2 } do
  local run = swarm[name]
  rawset(swarm, name, function(...)
    local results, options = run(...), select(position, ...)
    branches[results] = name == "parallel" and describe((...)).keys or nil
    for _, result in next, not (options and options.try) and {} or name == "isolate" and { results } or results do
      local failure = result.error
      if failure then
        tell { caught = { kind = failure.kind, message = failure.message, file = failure.file, line = failure.line } }
      end
    end
    return results
  end)
end

return watch
