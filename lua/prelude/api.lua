-- The `swarm` table's header, effects and small helpers. The host checks every argument.

---@type swarm.Host, table, table
local host, sandbox, tasks = ...

local error, ipairs, rawget, rawset, select = error, ipairs, rawget, rawset, select
local getmetatable, setmetatable, type = getmetatable, setmetatable, type
local concat, find = table.concat, string.find
local pairs, tostring = sandbox.pairs, sandbox.tostring

local M = {}

---@param value any
---@param failure? swarm.Failure
---@return any
function M.checked(value, failure)
  if failure then
    error(tasks.failure(failure, host.site()))
  end
  return value
end

--- Gives `result` fields that are loaded when first used, so that large output costs no memory until then.
---@param result table
---@param refs table<string, string>
---@param load fun(ref: string): string
---@return table
function M.lazy(result, refs, load)
  local metatable = getmetatable(result) or {}
  function metatable.__index(_, field)
    if refs[field] then
      rawset(result, field, load(refs[field]))
      refs[field] = nil
    end
    return rawget(result, field)
  end
  function metatable.__load()
    for field in pairs(refs) do
      metatable.__index(result, field)
    end
    metatable.__pairs = nil
  end
  function metatable.__pairs()
    metatable.__load()
    return pairs(result)
  end
  return setmetatable(result, metatable)
end

---@param result table
---@return string
local function text_of(result)
  return result.text or ""
end

-- These give a table with `ok`. The others give a bare value, and a table only under `try`.
local GIVES_TABLE = { exec = true, agent = true, gate = true, review = true, apply = true }

---@param name string
---@param isolate? integer
---@param options any
---@param ... any
---@return any
function M.perform(name, isolate, options, ...)
  local task, file, line = tasks.current(), host.site()
  local result, failure, unsent =
    tasks.ask_host(host.call, name, task.id, task.phase, file, line, isolate, options, ...)
  local try = type(options) == "table" and options.try
  if GIVES_TABLE[name] then
    result = result or { ok = false, changed = setmetatable({}, host.array) }
    local unloaded = result.unloaded
    result.unloaded = nil
    if name == "agent" then
      setmetatable(result, { __tostring = text_of, __concat = tasks.concat })
    elseif name == "gate" and result.change then
      M.lazy(result.change, { diff = result.change.ref }, host.diff)
    end
    result = unloaded and M.lazy(result, unloaded, host.blob) or result
  elseif try then
    result = { ok = not failure, value = result }
  end
  if not failure then
    return result
  end
  failure = tasks.failure(failure, file, line)
  -- A mistake in the call itself is not something to carry on from.
  if not try or (unsent and failure.kind == "invalid") then
    failure.result = GIVES_TABLE[name] and result or nil
    error(failure)
  end
  result.error = failure
  return result
end

---@param name string
---@param subjects 0|1|2 How many arguments come before the options.
---@return function
local function effect(name, subjects)
  return function(...)
    return M.perform(name, nil, (select(subjects + 1, ...)), ...)
  end
end

---@param ... any
---@return string[]
local function words(...)
  local all = { ... }
  for index = 1, select("#", ...) do
    all[index] = tostring(all[index])
  end
  return all
end

--- Makes a typo in a name an error that says so.
---@param name string
---@param members table
---@return table
function M.namespace(name, members)
  for key, member in pairs(members) do
    members[key] = type(member) == "function" and host.keep_caller(member) or member
  end
  return setmetatable(members, {
    __index = function(_, key)
      tasks.invalid(
        "there is no `%s.%s`; %s",
        name,
        tostring(key),
        host.suggest(tostring(key), sandbox.sorted_keys(members))
      )
    end,
  })
end

M.members = {
  exec = effect("exec", 1),
  agent = effect("agent", 1),
  gate = effect("gate", 1),
  review = effect("review", 1),
  router = M.namespace("swarm.router", { pools = effect("router.pools", 0), pick = effect("router.pick", 0) }),
  expand = effect("expand", 1),
  call = effect("call", 1),
  check = effect("check", 1),
  reference = host.reference,
  project = function()
    return M.checked(host.project())
  end,
  add_gate = effect("add_gate", 2),
  steering = effect("steering", 0),
  ask = effect("ask", 1),
  sleep = effect("sleep", 1),
  now = effect("now", 0),
  budget = effect("budget", 0),
  fs = M.namespace("swarm.fs", {
    read = effect("fs.read", 1),
    list = effect("fs.list", 1),
    write = effect("fs.write", 2),
    remove = effect("fs.remove", 1),
  }),
  cas = M.namespace("swarm.cas", { put = effect("cas.put", 1), get = effect("cas.get", 1) }),
  json = M.namespace("swarm.json", {
    null = host.null,
    encode = function(value)
      return M.checked(host.encode(value))
    end,
    decode = function(text)
      return M.checked(host.decode(text))
    end,
    array = function(list)
      if list ~= nil and type(list) ~= "table" then
        tasks.invalid("`swarm.json.array` takes a table, not a %s", type(list))
      end
      return setmetatable(list or {}, host.array)
    end,
  }),
  inputs = function(schemas)
    return host.inputs(schemas, host.site()) or error("refused")
  end,
  workflow = function(header)
    local _ = host.workflow(header, host.site()) or error("refused")
  end,
  phase = function(title)
    if type(title) ~= "string" then
      tasks.invalid("`swarm.phase` takes a title, not a %s", type(title))
    end
    tasks.current().phase = title
    host.phase(title)
  end,
  log = function(...)
    host.log(concat(words(...), " "))
  end,
}

rawset(_G, "print", function(...)
  host.print(concat(words(...), "\t") .. "\n")
end)

---@param file any
---@return boolean
local function is_standard(file)
  return type(file) == "string" and find(file, "^std/") ~= nil
end

local Caller = {
  __close = function(caller, raised)
    if raised == nil or not caller.file then
      return
    end
    -- A failure has its place in it. That of anything else is noted by its task.
    local task = tasks.current()
    if type(raised) == "table" and is_standard(rawget(raised, "file")) then
      raised.file, raised.line = caller.file, caller.line
    elseif is_standard(task.raised_in) then
      task.raised_in, task.raised_at = caller.file, caller.line
    end
  end,
}

--- A line of the standard library means nothing to a script's author, so its failures get the line that called it.
---@param fn function
---@return function
local function at_callers_line(fn)
  return host.keep_caller(function(...)
    local file, line = host.site()
    local _ <close> = setmetatable({ file = file, line = line }, Caller)
    return fn(...)
  end)
end

---@type table<string, { value: any, loader: swarm.TaskState?, waiters: swarm.TaskState[] }>
local modules = {}

rawset(
  _G,
  "require",
  host.keep_caller(function(name)
    while modules[name] and modules[name].loader do
      local module, task = modules[name], tasks.current()
      while task and task ~= module.loader do
        task = task.parent
      end
      if task then
        tasks.invalid("module `%s` requires itself, directly or through others", name)
      end
      module.waiters[#module.waiters + 1] = tasks.current()
      tasks.wait()
    end
    if not modules[name] then
      local chunk, module = M.checked(host.module(name)), { loader = tasks.current(), waiters = {} }
      local _ <close> = setmetatable({}, {
        __close = function()
          modules[name], module.loader = module.value ~= nil and module or nil, nil
          for _, waiter in ipairs(module.waiters) do
            tasks.wake(waiter)
          end
        end,
      })
      modules[name] = module
      local value = chunk(name)
      for key, member in pairs(type(value) == "table" and find(name, "^std%.") and value or {}) do
        value[key] = type(member) == "function" and at_callers_line(member) or member
      end
      module.value = value == nil or value
    end
    return modules[name].value
  end)
)

return M
