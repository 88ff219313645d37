-- Tries again: at once, or when a person asks.

local expect = require("std.options").expect
local read_options = require("std.options").read

local retry = {}

---@class std.RetryOptions
---@field attempts? integer Default: 3.
---@field delay? swarm.Duration Before the second attempt; it doubles each time. Default: none.
---@field on? string[] The kinds of failure to retry. Default: those that another attempt can cure.

local CURABLE = { "exit", "timeout", "conflict", "no_change", "content", "schema" }

--- Calls `fn` until it returns, and raises the last failure if it never does.
---@generic T
---@param fn fun(attempt: integer, failure?: swarm.Failure): T
---@param options? std.RetryOptions
---@return T
function retry.run(fn, options)
  expect("retry.run", "fn", fn, "function")
  local given = read_options("retry.run", options, { attempts = "number?", delay = "duration?", on = "list?" })
  local retried, attempt, failure = {}, 1, nil
  for _, kind in ipairs(given.on or CURABLE) do
    retried[kind] = true
  end
  while true do
    local ok, outcome = pcall(fn, attempt, failure)
    if ok then
      return outcome
    elseif attempt >= (given.attempts or 3) or type(outcome) ~= "table" or not retried[outcome.kind] then
      error(outcome, 0)
    elseif type(given.delay) == "number" then
      swarm.sleep(given.delay * 2 ^ (attempt - 1))
    elseif given.delay then
      -- Only the host reads a duration that is text, so it is doubled by repeating it.
      for _ = 1, 2 ^ (attempt - 1) do
        swarm.sleep(given.delay)
      end
    end
    attempt, failure = attempt + 1, outcome
  end
end

--- For work that is given up though no effect failed, as when a check keeps saying no. Records a failed effect, and
--- gives false. Once `swarm resume --retry-failed` has run that effect again, gives true. Runs `sh` and `date`.
---@param label string What was given up.
---@return boolean
function retry.requested(label)
  local failed = swarm.exec({ "sh", "-c", "date +%s%N; exit 1" }, { try = true, label = label })
  -- This one succeeds, so it is never run again, and only a retry of the other can be later.
  local recorded = swarm.exec({ "date", "+%s%N" }, { label = "note the time" })
  return failed.stdout > recorded.stdout
end

-- Running the failed effect again would meet the same clash, or put the same thing to a person.
local STUCK = { conflict = true, rejected = true }

--- Calls `fn`. If it fails in a way that only a fresh attempt can cure, as after a check's no or a conflict, each
--- `swarm resume --retry-failed` calls it once more. Any other failed effect is retried where it stands.
---@generic T
---@param label string What is given up.
---@param fn fun(): T
---@return T
function retry.on_request(label, fn)
  expect("retry.on_request", "label", label, "string")
  expect("retry.on_request", "fn", fn, "function")
  while true do
    local ok, outcome = pcall(fn)
    if ok then
      return outcome
    end
    local needs_fresh_attempt = type(outcome) ~= "table" or not outcome.effect or STUCK[outcome.kind]
    if not (needs_fresh_attempt and retry.requested(label)) then
      error(outcome, 0)
    end
  end
end

return retry
