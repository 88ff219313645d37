-- The `swarm` table's ways of running functions side by side and in isolation.

---@type swarm.Host, table, table, table
local host, sandbox, tasks, api = ...

local error, ipairs, rawset, type = error, ipairs, rawset, type
local getmetatable, setmetatable = getmetatable, setmetatable
local format, unpack, tointeger = string.format, table.unpack, math.tointeger
local pairs, tostring, invalid = sandbox.pairs, sandbox.tostring, tasks.invalid

local swarm = api.members

---@param value any
---@param kind type
---@param what string
local function expect(value, kind, what)
  if type(value) ~= kind then
    invalid("%s must be a %s, not %s", what, kind, value == nil and "nil" or "a " .. type(value))
  end
end

---@param value any
---@param what string
---@return integer
local function positive(value, what)
  local whole = type(value) == "number" and tointeger(value)
  return whole and whole >= 1 and whole
    or invalid("%s must be a whole number of 1 or more, not %s", what, tostring(value))
end

---@param options any
---@param name string
---@param known table<string, type>
---@return table
local function read_options(options, name, known)
  options = options == nil and {} or options
  expect(options, "table", format("the options of `swarm.%s`", name))
  for key, value in pairs(options) do
    if not known[key] then
      invalid("`swarm.%s` has no option `%s`; %s", name, key, host.suggest(tostring(key), sandbox.sorted_keys(known)))
    end
    expect(value, known[key], format("`%s`", key))
  end
  return options
end

--- The name of a task: short text as it is, and anything else by its hash.
---@param key any
---@return string
local function task_key(key)
  return api.checked(host.fingerprint(key))
end

---@param task swarm.TaskState
---@param fully? boolean Also wait for its descendants.
local function wait_for(task, fully)
  if not task.done or (fully and task.alive > 0) then
    tasks.watch(task)
    repeat
      tasks.wait()
    until task.done and not (fully and task.alive > 0)
  end
end

--- Collects tasks that have ended, by key. One failure does not hide the others.
---@param keys any[]
---@param children swarm.TaskState[]
---@param try? boolean
---@return table
local function gather(keys, children, try)
  local results, failures = {}, {}
  for index, child in ipairs(children) do
    wait_for(child)
    host.join(tasks.current().id, child.id)
    local value = child.values and child.values[1]
    failures[#failures + 1] = child.failure
    results[keys[index]] = try and { ok = not child.failure, value = value, error = child.failure } or value
  end
  if not try and failures[1] then
    if #failures > 1 then
      host.log(format("%d of %d tasks failed; raising the first", #failures, #children))
    end
    error(failures[1])
  end
  return results
end

---@param items any[]
---@param fn function
---@param options? swarm.MapOptions
---@return any[]
function swarm.map(items, fn, options)
  expect(items, "table", "the items of `swarm.map`")
  expect(fn, "function", "the second argument of `swarm.map`")
  options = read_options(options, "map", { concurrency = "number", key = "function", try = "boolean" })
  local most = options.concurrency and positive(options.concurrency, "`concurrency`") or #items
  local indices, keys, list = {}, {}, {}
  for index, item in pairs(items) do
    if index ~= #indices + 1 then
      invalid(
        "`swarm.map` takes a list with no gaps, but found the key `%s`; for named tasks use `swarm.parallel`",
        index
      )
    end
    indices[index], list[index] = index, item
    if options.key then
      keys[index] = task_key(options.key(item, index))
    else
      keys[index] = task_key(item)
    end
  end
  local parent, children, active, counted = tasks.current(), {}, 0, {}
  local function make_room(child)
    if not counted[child.id] then
      active, counted[child.id] = active - 1, true
      tasks.wake(parent)
    end
  end
  for index = 1, #indices do
    while active >= most do
      tasks.wait()
    end
    children[index], active = tasks.start(keys[index], false, fn, list[index], index), active + 1
    tasks.watch(children[index], make_room)
  end
  return setmetatable(gather(indices, children, options.try), host.array)
end

---@param branches table<any, function>
---@param name string
---@param wrap? fun(fn: function): function
---@return any[], swarm.TaskState[]
local function start_branches(branches, name, wrap)
  expect(branches, "table", format("the argument of `swarm.%s`", name))
  local keys, children = sandbox.sorted_keys(branches), {}
  for _, key in ipairs(keys) do
    expect(branches[key], "function", format("branch `%s` of `swarm.%s`", key, name))
  end
  for index, key in ipairs(keys) do
    children[index] = tasks.start(task_key(key), false, wrap and wrap(branches[key]) or branches[key])
  end
  return keys, children
end

---@param branches table<any, function>
---@param options? swarm.TryOptions
---@return table
function swarm.parallel(branches, options)
  options = read_options(options, "parallel", { try = "boolean" })
  local keys, children = start_branches(branches, "parallel")
  return gather(keys, children, options.try)
end

---@param key any
---@param fn function
---@return swarm.Task
function swarm.spawn(key, fn)
  if key == nil or type(key) == "function" then
    invalid('`swarm.spawn` takes a key and then a function, as in swarm.spawn("build", function() ... end)')
  end
  expect(fn, "function", "the second argument of `swarm.spawn`")
  local task = tasks.start(task_key(key), false, fn)
  task.scope.spawned[#task.scope.spawned + 1] = task
  return api.namespace("task", {
    await = function()
      wait_for(task)
      task.observed = true
      host.join(tasks.current().id, task.id)
      if task.cancelled then
        invalid("task `%s` was cancelled, so it has no result", key)
      elseif task.failure then
        error(task.failure)
      end
      return unpack(task.values, 1, task.values.n)
    end,
    cancel = function()
      task.observed = true
      tasks.cancel(task)
      wait_for(task, true)
      host.join(tasks.current().id, task.id)
    end,
  })
end

---@param permits integer
---@return swarm.Semaphore
function swarm.semaphore(permits)
  local free, queue, first, last = positive(permits, "the size of a semaphore"), {}, 1, 0
  local Ticket = {
    __close = function(ticket)
      ticket.closed, free = true, free + (ticket.held and 1 or 0)
      while free > 0 and first <= last do
        local waiting = queue[first]
        queue[first], first = nil, first + 1
        if not waiting.closed then
          waiting.held, free = true, free - 1
          tasks.wake(waiting.task)
        end
      end
    end,
  }
  return api.namespace("semaphore", {
    run = function(_, fn, ...)
      expect(fn, "function", "the argument of `semaphore:run` (note the colon)")
      local ticket <close> = setmetatable({ task = tasks.current(), held = free > 0 }, Ticket)
      if ticket.held then
        free = free - 1
      else
        last = last + 1
        queue[last] = ticket
      end
      while not ticket.held do
        tasks.wait()
      end
      return fn(...)
    end,
  })
end

---@param fn function
---@param options? swarm.TryOptions
---@return swarm.Change
function swarm.isolate(fn, options)
  expect(fn, "function", "the argument of `swarm.isolate`")
  options = read_options(options, "isolate", { try = "boolean" })
  local task = tasks.start("", true, fn)
  wait_for(task, true)
  local sealed, failure = tasks.ask_host(host.seal, task.id), tasks.failure_of(task)
  local change = { ok = not failure, value = task.values and task.values[1], files = sealed.files, ref = sealed.ref }
  setmetatable(change, { isolate = task.id })
  api.lazy(change, { diff = sealed.ref }, host.diff)
  if failure and not options.try then
    failure.ref = failure.ref or change.files[1] and change.ref
    error(failure)
  end
  change.error = failure
  return change
end

---@param change swarm.Change|swarm.Failure|string
---@param options? swarm.Options
---@return swarm.Applied
function swarm.apply(change, options)
  local metatable = type(change) == "table" and getmetatable(change)
  return api.perform(
    "apply",
    metatable and metatable.isolate or nil,
    options,
    type(change) == "table" and change.ref or change
  )
end

local isolate, apply = swarm.isolate, swarm.apply

---@param branches table<any, function>
---@return any value, any key
function swarm.race(branches)
  local parent, winner = tasks.current(), nil
  local keys, children = start_branches(branches, "race", function(fn)
    return function()
      return isolate(fn)
    end
  end)
  local left, counted = #children > 0 and #children or invalid("`swarm.race` needs at least one branch"), {}
  for index, child in ipairs(children) do
    tasks.watch(child, function()
      left, counted[index] = left - (counted[index] and 0 or 1), true
      winner = winner or (child.values and index)
      tasks.wake(parent)
    end)
  end
  while not winner and left > 0 do
    tasks.wait()
  end
  for _, child in ipairs(children) do
    tasks.cancel(child)
  end
  for _, child in ipairs(children) do
    wait_for(child, true)
    host.join(parent.id, child.id)
  end
  if not winner then
    error(children[1].failure)
  end
  local change = children[winner].values[1]
  apply(change)
  return change.value, keys[winner]
end

rawset(_G, "swarm", api.namespace("swarm", swarm))
