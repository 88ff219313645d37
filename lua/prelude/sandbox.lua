-- Makes Lua's own library give the same results on every replay.

---@type swarm.Host
local host = ...

local error, rawget, rawset, type = error, rawget, rawset, type
local raw = {
  getmetatable = getmetatable,
  load = load,
  next = next,
  setmetatable = setmetatable,
  tostring = tostring,
}
local format, find, gsub = string.format, string.find, string.gsub
local move, pack, sort, unpack = table.move, table.pack, table.sort, table.unpack
local randomseed = math.randomseed

-- Values of these types are told apart by address, which differs from one process to the next.
local BY_ADDRESS = { table = true, ["function"] = true, thread = true, userdata = true }
local ADDRESS_KEYS = "a table with %s keys has no order that would be the same on a resume; "
  .. "use string or number keys, or keep a list beside it"

---@param value any
---@param name string
---@return any
local function metafield(value, name)
  local metatable = raw.getmetatable(value)
  return type(metatable) == "table" and rawget(metatable, name) or nil
end

---@param subject table
---@return any[] keys Numbers, then strings, then booleans, each in order.
local function sorted_keys(subject)
  local numbers, strings, booleans, ascending = {}, {}, {}, true
  for key in raw.next, subject do
    local kind = type(key)
    if kind == "string" then
      strings[#strings + 1] = key
    elseif kind == "number" then
      ascending = ascending and (#numbers == 0 or numbers[#numbers] < key)
      numbers[#numbers + 1] = key
    elseif kind == "boolean" then
      booleans = #booleans == 0 and { key } or { false, true }
    else
      error(format(ADDRESS_KEYS, kind), 3)
    end
  end
  if not ascending then
    sort(numbers)
  end
  sort(strings)
  move(strings, 1, #strings, #numbers + 1, numbers)
  return move(booleans, 1, #booleans, #numbers + 1, numbers)
end

local sandbox = {}

---@param subject table
---@return function, any, any
function sandbox.pairs(subject)
  local custom = metafield(subject, "__pairs")
  if custom then
    return custom(subject)
  elseif type(subject) ~= "table" then
    error(format("bad argument #1 to 'pairs' (table expected, got %s)", type(subject)), 2)
  end
  local keys, index = sorted_keys(subject), 0
  return function()
    repeat
      index = index + 1
    until keys[index] == nil or rawget(subject, keys[index]) ~= nil
    if keys[index] ~= nil then
      return keys[index], rawget(subject, keys[index])
    end
  end,
    subject,
    nil
end

---@param subject table
---@param previous any
---@return any, any
function sandbox.next(subject, previous)
  local key, value = raw.next(subject, previous)
  if BY_ADDRESS[type(key)] then
    error(format(ADDRESS_KEYS, type(key)), 2)
  end
  return key, value
end

local names, named = raw.setmetatable({}, { __mode = "k" }), 0

---@param value any
---@return string
function sandbox.tostring(value)
  if value == host.null then
    return "null"
  elseif not BY_ADDRESS[type(value)] or metafield(value, "__tostring") then
    return raw.tostring(value)
  elseif not names[value] then
    named = named + 1
    names[value] = format("%s: #%d", type(value), named)
  end
  return names[value]
end

---@param subject table
---@param metatable? table
---@return table
function sandbox.setmetatable(subject, metatable)
  if type(metatable) == "table" and (rawget(metatable, "__gc") ~= nil or rawget(metatable, "__mode") ~= nil) then
    error("`__gc` and `__mode` depend on when garbage is collected, so they are not available; use `<close>`", 2)
  end
  return raw.setmetatable(subject, metatable)
end

---@param chunk string|function
---@param name? string
---@param _? string The mode: only text is ever loaded.
---@param ... table
---@return function?, string?
function sandbox.load(chunk, name, _, ...)
  -- Only files have names that begin with `@`.
  return raw.load(chunk, name and (gsub(name, "^@", "=")), "t", ...)
end

---@param pattern string
---@param ... any
---@return string
local function format_without_addresses(pattern, ...)
  if type(pattern) == "string" and find(pattern, "%%[-%d]*p") and find((gsub(pattern, "%%%%", "")), "%%[-%d]*p") then
    error("`%p` prints an address, which would differ on a resume; use `%s`", 2)
  end
  local values = pack(...)
  for index = 1, values.n do
    if BY_ADDRESS[type(values[index])] then
      values[index] = sandbox.tostring(values[index])
    end
  end
  return format(pattern, unpack(values, 1, values.n))
end

---@param a any
---@param b any
---@return boolean
local function ascending(a, b)
  return a < b
end

--- A merge sort: equal items keep their order, and `before` may call an effect.
---@param list any[]
---@param before? fun(a: any, b: any): boolean
local function stable_sort(list, before)
  if type(list) ~= "table" then
    error(format("bad argument #1 to 'sort' (table expected, got %s)", type(list)), 2)
  end
  before = before or ascending
  local length, width = #list, 1
  local from, to = move(list, 1, length, 1, {}), {}
  while width < length do
    for first = 1, length, 2 * width do
      local middle = first + width <= length and first + width or length + 1
      local last = middle + width <= length and middle + width - 1 or length
      local left, right = first, middle
      for index = first, last do
        if left < middle and (right > last or not before(from[right], from[left])) then
          to[index], left = from[left], left + 1
        else
          to[index], right = from[right], right + 1
        end
      end
    end
    from, to, width = to, from, 2 * width
  end
  move(from, 1, length, 1, list)
end

local INSTEAD = {
  io = "use `swarm.fs.read`, `swarm.fs.write` or `print`",
  os = "use `swarm.exec`, `swarm.now` or `swarm.inputs`",
  package = "use `require`",
  dofile = "use `require`",
  loadfile = "use `require`",
  debug = "use `swarm.log`",
  collectgarbage = "memory is managed for you",
}

for name in raw.next, INSTEAD do
  rawset(_G, name, nil)
end
for name, replacement in raw.next, sandbox do
  rawset(_G, name, host.keep_caller(replacement))
end
rawset(_G, "warn", nil)
rawset(string, "dump", nil)
rawset(string, "format", host.keep_caller(format_without_addresses))
rawset(table, "sort", host.keep_caller(stable_sort))
rawset(math, "randomseed", function(seed, more)
  return randomseed(seed or 0, more or 0)
end)
randomseed(0)

-- These can run for ever inside C, where no hook can ask for the line.
for _, name in ipairs { "find", "match", "gmatch", "gsub", "rep" } do
  rawset(string, name, host.marked(string[name], host.mark))
end
rawset(table, "move", host.marked(move, host.mark))

local assigned = {}
raw.setmetatable(_G, {
  __newindex = function(globals, name, value)
    assigned[name] = true
    rawset(globals, name, value)
  end,
  __index = function(globals, name)
    if INSTEAD[name] then
      error(format("`%s` is not available in the sandbox; %s", name, INSTEAD[name]), 2)
    elseif not assigned[name] then
      local hint = host.suggest(sandbox.tostring(name), sorted_keys(globals))
      hint = find(hint, "^did you") and hint or "declare it with `local`, or check its spelling"
      error(format("`%s` is not defined; %s", sandbox.tostring(name), hint), 2)
    end
  end,
})

return { pairs = sandbox.pairs, tostring = sandbox.tostring, sorted_keys = sorted_keys }
