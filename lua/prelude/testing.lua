-- The module `swarm.test`, and the `require` of a test file.

local host = ...
local test = { case = host.case, run = host.run, script = host.script, resume = host.resume, json = host.json }

--- Where two values first differ, and what each has there.
local function difference(actual, expected, path)
  if actual == expected then
    return nil
  end
  if type(actual) ~= "table" or type(expected) ~= "table" then
    return path, actual, expected
  end
  local keys = {}
  for key in pairs(expected) do
    keys[#keys + 1] = key
  end
  for key in pairs(actual) do
    if expected[key] == nil then
      keys[#keys + 1] = key
    end
  end
  table.sort(keys, function(a, b)
    return tostring(a) < tostring(b)
  end)
  for _, key in ipairs(keys) do
    local place, got, wanted = difference(actual[key], expected[key], ("%s[%s]"):format(path, host.show(key)))
    if place then
      return place, got, wanted
    end
  end
end

local function fail(what, message, ...)
  error((what and tostring(what) .. ": " or "") .. message:format(...), 0)
end

function test.equal(actual, expected, what)
  local place, got, wanted = difference(actual, expected, "")
  if not place then
    return
  end
  local within = place ~= "" and (" at %s of %s"):format(place, host.show(actual)) or ""
  fail(what, "expected %s, got %s%s", host.show(wanted), host.show(got), within)
end

function test.contains(whole, part, what)
  if type(whole) == "string" and type(part) == "string" and whole:find(part, 1, true) then
    return
  end
  for _, item in ipairs(type(whole) == "table" and whole or {}) do
    if not difference(item, part, "") then
      return
    end
  end
  fail(what, "expected to find %s in %s", host.show(part), host.show(whole))
end

---@type table<string, any>
local loaded = { ["swarm.test"] = test }

function _G.require(name)
  if loaded[name] == nil then
    local value = host.module(name)(name)
    loaded[name] = value == nil or value
  end
  return loaded[name]
end

-- As in a script, reading an undefined global is an error. A misspelt name would otherwise equal any missing value.
local assigned = {}
setmetatable(_G, {
  __newindex = function(globals, name, value)
    assigned[name] = true
    rawset(globals, name, value)
  end,
  __index = function(_, name)
    if not assigned[name] then
      error(("`%s` is not defined; declare it with `local`, or check its spelling"):format(name), 0)
    end
  end,
})

--- A refused run did nothing, so it meets any check that something did not happen. The fields that tell of the refusal
--- are held back until one of them is read, which shows the host that the test knows.
local function hold_back(run)
  local held = { status = run.status, error = run.error }
  run.status, run.error = nil, nil
  setmetatable(run, {
    __index = function(_, field)
      if held[field] ~= nil then
        run.status, run.error = held.status, held.error
      end
      return held[field]
    end,
  })
end

return hold_back
