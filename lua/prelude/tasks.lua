-- Tasks and failures. Tasks run in the order in which they became ready, so a replay schedules them the same way.

---@type swarm.Host, table
local host, sandbox = ...

local error, getmetatable, ipairs, rawget, rawset = error, getmetatable, ipairs, rawget, rawset
local raw_pcall, raw_xpcall, select = pcall, xpcall, select
local setmetatable, tonumber, type = setmetatable, tonumber, type
local close, create, resume, status = coroutine.close, coroutine.create, coroutine.resume, coroutine.status
local isyieldable, running, yield = coroutine.isyieldable, coroutine.running, coroutine.yield
local format, gsub, match = string.format, string.gsub, string.match
local pack, unpack = table.pack, table.unpack
local pairs, tostring = sandbox.pairs, sandbox.tostring

---@class swarm.TaskState
---@field id integer
---@field parent? swarm.TaskState
---@field depth? integer
---@field scope swarm.TaskState The isolate, or the script, that it ends with.
---@field spawned swarm.TaskState[] For a scope, the tasks whose failure must not go unseen.
---@field children table<integer, swarm.TaskState>
---@field alive integer How many of it and its descendants have not ended.
---@field watchers (swarm.TaskState|fun(task: swarm.TaskState))[]
---@field thread? thread
---@field phase? string
---@field call? integer The call that it is blocked on.
---@field delivery? table
---@field waiting? boolean Blocked on another task.
---@field cancelled? boolean
---@field done? boolean
---@field observed? boolean
---@field values? table
---@field raised_in? string
---@field raised_at? integer
---@field failure? swarm.Failure

local M = {}

local SUSPEND, CANCELLED = {}, {}
-- A task's path holds its ancestors', so memory grows with the square of the depth.
local DEEPEST = 200
-- What Lua puts before an error that arises in the prelude, where it means nothing to a script's author.
local PRELUDE_LINE = "^swarm:%d+: "
local ready, first_ready, last_ready = {}, 1, 0
local last_id, unanswered = -1, 0
---@type table<integer, swarm.TaskState>
local calls = {}
---@type table<thread, true> Threads that only the scheduler may resume.
local reserved = {}
---@type swarm.TaskState
local current
---@type swarm.TaskState
local root

---@param a any
---@param b any
---@return string
function M.concat(a, b)
  if a == nil or b == nil then
    error("attempt to concatenate a nil value", 2)
  end
  return tostring(a) .. tostring(b)
end

local Failure = {
  __concat = M.concat,
  __tostring = function(failure)
    return (failure.file and format("%s:%s: ", failure.file, failure.line) or "") .. tostring(failure.message)
  end,
}

--- Makes a failure of anything that was raised.
---@param raised any
---@param file? string
---@param line? integer
---@return swarm.Failure
function M.failure(raised, file, line)
  if getmetatable(raised) == Failure then
    return raised
  elseif type(raised) == "table" and not getmetatable(raised) then
    raised.kind = raised.kind or "script"
    raised.message = raised.message or "an error was raised with no message"
    raised.file, raised.line = raised.file or file, raised.line or line
    return setmetatable(raised, Failure)
  end
  local message = gsub(select(2, raw_pcall(tostring, raised)), PRELUDE_LINE, "")
  local stated_file, stated_line, rest = match(message, "^([^\n]-):(%d+): (.*)$")
  -- Lua shortens long file names in its messages.
  if
    stated_file
    and file
    and (stated_file == file or match(stated_file, "^%.%.%.") or match(stated_file, "%.lua$"))
  then
    file, line, message = match(stated_file, "^%.%.%.") and file or stated_file, tonumber(stated_line), rest
  end
  return setmetatable({ kind = "script", message = message, file = file, line = line }, Failure)
end

---@param message string
---@param ... any
function M.invalid(message, ...)
  error(M.failure({ kind = "invalid", message = format(message, ...) }, host.site()))
end

--- The host's functions raise only when memory runs out, and their errors are userdata.
---@param raised any
local function trip_if_out_of_memory(raised)
  if (raised == "not enough memory" or type(raised) == "userdata") and host.exhausted_at() then
    host.out_of_memory(host.exhausted_at())
  end
end

--- Cancellation and the VM's limits pass through every `pcall`.
---@param ok boolean
---@param ... any
---@return boolean, any ...
local function caught(ok, ...)
  if ok then
    return ok, ...
  end
  local raised = ...
  trip_if_out_of_memory(raised)
  if current.cancelled or host.tripped() then
    error(CANCELLED)
  elseif type(raised) == "table" and not getmetatable(raised) and raised.kind and raised.message then
    return false, M.failure(raised, host.site())
  end
  return false, type(raised) == "string" and gsub(raised, PRELUDE_LINE, "") or raised
end

---@param task swarm.TaskState
local function make_ready(task)
  last_ready = last_ready + 1
  ready[last_ready] = task
end

---@param task swarm.TaskState
function M.wake(task)
  if task.waiting then
    task.waiting = false
    make_ready(task)
  end
end

local function check_may_block()
  if current.cancelled or host.tripped() then
    error(CANCELLED)
  elseif not isyieldable() then
    M.invalid("a script cannot wait inside a `gsub` callback or a `__tostring`; get the result first")
  end
end

--- Blocks until something wakes this task, which may be for no reason.
function M.wait()
  check_may_block()
  current.waiting = true
  yield(SUSPEND)
  check_may_block()
end

--- Blocks until the host answers the call that `make` sends.
---@param make fun(...): integer?, swarm.Failure?
---@param ... any
---@return any result, swarm.Failure? failure, boolean? unsent
function M.ask_host(make, ...)
  check_may_block()
  local call, refusal = make(...)
  if not call then
    return nil, refusal, true
  end
  local task = current
  calls[call], task.call, unanswered = task, call, unanswered + 1
  yield(SUSPEND)
  local delivery = task.delivery --[[@as table]]
  task.delivery = nil
  check_may_block()
  return delivery[1], delivery[2]
end

---@return swarm.TaskState
function M.current()
  return current
end

---@param task swarm.TaskState
---@param fn function
---@param arguments table
local function run_body(task, fn, arguments)
  check_may_block()
  task.values = pack(fn(unpack(arguments, 1, arguments.n)))
end

--- Runs none of the script's code: hooks may be off here.
---@param raised any
---@return any
local function locate(raised)
  current.raised_in, current.raised_at = host.site()
  return raised
end

---@param fn function
---@param arguments table
---@param parent? swarm.TaskState
---@param isolated boolean
---@return swarm.TaskState
local function new_task(fn, arguments, parent, isolated)
  last_id = last_id + 1
  local task = { id = last_id, parent = parent, children = {}, spawned = {}, watchers = {}, alive = 0 }
  task.scope, task.phase = parent and not isolated and parent.scope or task, parent and parent.phase
  task.thread = create(function()
    -- Unwinding here, and not from the scheduler, lets a `<close>` clean up with effects.
    return raw_xpcall(run_body, locate, task, fn, arguments)
  end)
  reserved[task.thread] = true
  local member = task
  while member do
    member.alive = member.alive + 1
    member = member.parent
  end
  make_ready(task)
  return task
end

--- Starts a child of the current task. It first runs when its parent blocks.
---@param key string
---@param isolated boolean
---@param fn function
---@param ... any
---@return swarm.TaskState
function M.start(key, isolated, fn, ...)
  if current.cancelled then
    error(CANCELLED)
  end
  local depth = (current.depth or 0) + 1
  if depth > DEEPEST then
    M.invalid("tasks and isolates can be nested at most %d deep; use a loop", DEEPEST)
  end
  local task = new_task(fn, pack(...), current, isolated)
  task.depth = depth
  current.children[task.id] = task
  host.fork(task.id, current.id, key, isolated)
  return task
end

--- A task that is blocked on a call ends only when the host has stopped that call.
---@param task swarm.TaskState
function M.cancel(task)
  if not task.done and not task.cancelled then
    task.cancelled = true
    if task.call then
      host.cancel(task.call)
    end
    M.wake(task)
  end
  for _, child in pairs(task.children) do
    M.cancel(child)
  end
end

--- Has the current task woken when `task` ends, and again when its descendants have.
---@param task swarm.TaskState
---@param instead? fun(task: swarm.TaskState) Called at those moments, in place of the waking.
function M.watch(task, instead)
  task.watchers[#task.watchers + 1] = instead or current
end

--- The failure that a scope ends with: its own, or that of a spawned task that nobody awaited.
---@param scope swarm.TaskState
---@return swarm.Failure?
function M.failure_of(scope)
  for _, task in ipairs(scope.failure and {} or scope.spawned) do
    if task.failure and not task.observed then
      return task.failure
    end
  end
  return scope.failure
end

---@param task swarm.TaskState
local function notify(task)
  for _, watcher in ipairs(task.watchers) do
    if type(watcher) == "function" then
      watcher(task)
    else
      M.wake(watcher)
    end
  end
end

---@param task swarm.TaskState
local function finish(task)
  reserved[task.thread], task.thread, task.done = nil, nil, true
  if task.scope == task and task.alive > 1 then
    if not task.cancelled then
      host.log(format("cancelling %d unfinished task(s) that nothing awaited", task.alive - 1))
    end
    M.cancel(task)
  end
  local member = task
  while member do
    member.alive = member.alive - 1
    if member.alive == 0 and member.parent then
      member.parent.children[member.id] = nil
    end
    if member == task or member.alive == 0 then
      notify(member)
    end
    member = member.parent
  end
end

---@param task swarm.TaskState
---@param resumed boolean
---@param signal any What the task yielded, or whether its function returned.
---@param raised any
local function after_resume(task, resumed, signal, raised)
  local thread = task.thread --[[@as thread]]
  if not resumed then
    raised = signal
  elseif signal == SUSPEND then
    return
  elseif status(thread) ~= "dead" then
    raised, task.raised_in, task.raised_at = "`coroutine.yield` was called outside a coroutine", host.site(thread)
    close(thread)
  elseif signal then
    return finish(task)
  end
  trip_if_out_of_memory(raised)
  if not host.tripped() then
    task.failure = not task.cancelled and M.failure(raised, task.raised_in, task.raised_at) or nil
    finish(task)
  end
end

local function run_ready()
  while first_ready <= last_ready and not host.tripped() do
    current, ready[first_ready], first_ready = ready[first_ready], nil, first_ready + 1
    after_resume(current, resume(current.thread --[[@as thread]]))
  end
  if host.tripped() then
    return
  elseif root.alive == 0 then
    host.finish(root.values and root.values[1], M.failure_of(root))
  elseif unanswered == 0 then
    local message = "every task is waiting for another; look for a semaphore that is taken twice, or a cycle of `await`"
    host.finish(nil, M.failure(message, host.site(root.thread)))
  end
end

---@param main function
function M.begin(main)
  root = new_task(main, pack(), nil, true)
  run_ready()
end

---@param call integer
---@param result any
---@param failure? swarm.Failure
function M.deliver(call, result, failure)
  local task = calls[call]
  calls[call], task.call, task.delivery, unanswered = nil, nil, { result, failure }, unanswered - 1
  if not task.done then
    make_ready(task)
  end
  run_ready()
end

--- Passes an effect's wait up through a script's own coroutine.
---@param thread thread
---@param ok boolean
---@param ... any
---@return boolean, any ...
local function forward(thread, ok, ...)
  if not ok or ... ~= SUSPEND then
    reserved[thread] = nil
    return caught(ok, ...)
  end
  reserved[thread] = true
  yield(SUSPEND)
  return forward(thread, resume(thread))
end

---@param ok boolean
---@param ... any
---@return any ...
local function raise_or_return(ok, ...)
  if not ok then
    error(..., 0)
  end
  return ...
end

local library = {}

---@param thread thread
---@param ... any
---@return boolean, any ...
function library.resume(thread, ...)
  if reserved[thread] then
    return false, "cannot resume non-suspended coroutine"
  end
  return forward(thread, resume(thread, ...))
end

---@param fn function
---@return function
function library.wrap(fn)
  local thread = create(fn)
  return function(...)
    return raise_or_return(library.resume(thread, ...))
  end
end

---@param thread thread
---@return boolean, any
function library.close(thread)
  if reserved[thread] then
    error("cannot close a running coroutine", 2)
  end
  return caught(close(thread))
end

---@return thread, boolean
function library.running()
  return running(), running() == current.thread
end

---@return boolean
function library.isyieldable()
  return running() ~= current.thread and isyieldable()
end

for name, replacement in pairs(library) do
  rawset(rawget(_G, "coroutine"), name, replacement)
end

rawset(
  _G,
  "pcall",
  host.keep_caller(function(fn, ...)
    return caught(raw_pcall(fn, ...))
  end)
)

-- The handler runs after unwinding: before it, hooks are off, and it could loop for ever.
rawset(
  _G,
  "xpcall",
  host.keep_caller(function(fn, handler, ...)
    local outcome = pack(caught(raw_pcall(fn, ...)))
    if outcome[1] then
      return unpack(outcome, 1, outcome.n)
    end
    return false, (select(2, caught(raw_pcall(handler, outcome[2]))))
  end)
)

return M
