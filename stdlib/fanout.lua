-- A `swarm.map` that stops starting items when too many fail.

local expect = require("std.options").expect
local read_options = require("std.options").read

local fanout = {}

---@class std.FanoutOptions
---@field max_failures integer Once more than this many have failed, no other item starts.
---@field pilot? integer So many items go first, and the rest start only if at least half of them succeed.
---@field concurrency? integer Items at once. Default: 8.
---@field key? fun(item: any, index: integer): any As for `swarm.map`.

---@class std.ItemResult: swarm.Tried
---@field skipped? boolean It was never started.

--- Items that are under way when it stops are left to finish. No failure is raised.
---@generic T
---@param items T[]
---@param fn fun(item: T, index: integer): any
---@param options std.FanoutOptions
---@return std.ItemResult[] results In item order.
---@return string? stopped Why some were skipped.
function fanout.map(items, fn, options)
  expect("fanout.map", "items", items, "list")
  expect("fanout.map", "fn", fn, "function")
  local types = { max_failures = "number", pilot = "number?", concurrency = "number?", key = "function?" }
  read_options("fanout.map", options, types)
  local pilots, failures, pilot_failures, stopped = {}, 0, 0, nil
  -- Waiting on a semaphore, unlike on a task, keeps the pilot's changes out of the other items' keys.
  -- A pilot item can then be retried without the rest running again.
  for index = 1, math.min(options.pilot or 0, #items) do
    pilots[index] = swarm.semaphore(1)
  end

  local function attempt(item, index)
    local ok, outcome = pcall(fn, item, index)
    if not ok then
      failures, pilot_failures = failures + 1, pilot_failures + (pilots[index] and 1 or 0)
      error(outcome, 0)
    end
    return outcome
  end

  local skipped, piloted = {}, false
  local results = swarm.map(items, function(item, index)
    if pilots[index] then
      return pilots[index]:run(attempt, item, index)
    end
    for _, pilot in ipairs(piloted and {} or pilots) do
      pilot:run(function() end)
    end
    piloted = true
    if pilot_failures * 2 > #pilots then
      stopped = ("%d of the pilot's %d failed"):format(pilot_failures, #pilots)
    elseif failures > options.max_failures then
      stopped = ("more than %d failed"):format(options.max_failures)
    else
      return attempt(item, index)
    end
    skipped[index] = true
    error { kind = "skipped", message = "not started, because " .. stopped }
  end, { try = true, concurrency = options.concurrency or 8, key = options.key })

  for index in pairs(skipped) do
    results[index].skipped = true
  end
  return results, stopped
end

return fanout
