-- Edits and checks until the check passes. Nothing lands before that.

local prompt = require("std.prompt")
local expect = require("std.options").expect
local read_options = require("std.options").read
local shell = require("std.shell")
local signature = require("std.repair.signature")

local repair = {}

--- The end of a failure's message.
---@param output string
---@param kept? swarm.Change
---@return string
local function ending(output, kept)
  local shown = prompt.clip(output, 2000):gsub("%s+$", "")
  local where = kept
    and #kept.files > 0
    and ("\nThe last attempt is kept; `swarm cas diff %s` shows it"):format(kept.ref)
  return (shown == "" and "" or "\n" .. shown) .. (where or "")
end

---@alias std.Check fun(): { ok: boolean, output: string, withheld: string[]? }
---@alias std.ChangeCheck fun(change: swarm.Change): { ok: boolean, output: string, withheld: string[]? }

---@class std.RepairOptions
---@field check std.Check Such as a call of `swarm.gate`, or what `repair.command` gives.
---@field edit fun(failure: string?, round: integer): any Gets the check's output, cut to 20 KB; nil before any.
---@field rounds? integer The most edits. Default: 3.
---@field edit_first? boolean Edit even if the check passes already.
---@field review? std.ChangeCheck Judges the change once the check passes, as `guard.new` does. A no is repaired too.
---@field name? string What messages call the check.
---@field advice? string Added to the message when the rounds run out.
---@field ignore_withheld? boolean Edit even if the first check failed after swarm withheld something from it.

--- Its kind is `gate`, and its `ref` is the change so far.
---@class std.RepairFailure: swarm.Failure
---@field output string The check's last.
---@field repeated boolean Two edits led to the same output.

--- The words that run a shell line as a check, which fails if any command in it fails unhandled.
---@param line string
---@return string[]
function repair.shell(line)
  expect("repair.shell", "line", line, "string")
  return { "sh", "-ec", shell.strict(line) }
end

--- A check that runs a shell line, whose changes are dropped. As with a gate, its no is not a failed effect, so
--- `--retry-failed` does not disturb a repair that went on to succeed.
---@param line string
---@param env? table<string, string>
---@return std.Check
function repair.command(line, env)
  expect("repair.command", "line", line, "string")
  expect("repair.command", "env", env, "table?")
  if not line:find("%S") then
    error { kind = "invalid", message = "`repair.command` was given a blank line, which would always pass" }
  end
  local argv = { "sh", "-c", 'exec "$@" 2>&1', "sh", table.unpack(repair.shell(line)) }
  return function()
    local ran = swarm.exec(argv, { env = env, scratch = "**", network = "registries", may_fail = true, label = line })
    local withheld = ran.withheld and "\n" .. table.concat(ran.withheld, "\n") or ""
    return { ok = ran.code == 0, output = ran.stdout .. ran.stderr .. withheld, withheld = ran.withheld }
  end
end

--- Calls a check, and raises if it gives no verdict.
---@param check std.Check|std.ChangeCheck
---@param change? swarm.Change
---@return { ok: boolean, output: string, withheld: string[]? }
function repair.verdict(check, change)
  local result = check(change --[[@as swarm.Change]])
  if type(result) ~= "table" or type(result.ok) ~= "boolean" or not (result.ok or type(result.output) == "string") then
    local message = "a check must return `ok`, true or false, and `output`, as `swarm.gate` and `repair.command` do"
    error { kind = "invalid", message = message }
  end
  return result
end

--- The input that lets a workflow go past `repair.require_granted`.
repair.IGNORE_WITHHELD = {
  type = "boolean",
  default = false,
  description = "Go on even if the check fails after swarm withheld a host, service or variable from it",
}

--- Raises if a check failed after swarm withheld something from it, which no edit could mend.
---@param result { ok: boolean, output: string, withheld: string[]? }
---@param kept? swarm.Change What has been paid for so far.
function repair.require_granted(result, kept)
  if result.ok or #(result.withheld or {}) == 0 then
    return
  end
  local message = "the check fails without something that it would have by hand, so no agent is asked to mend it. "
    .. "Grant that, or add `--input ignore_withheld=true`"
  error {
    kind = "denied",
    message = message .. ending(result.output, kept),
    output = result.output,
    ref = kept and kept.ref,
  }
end

--- The failures of an edit that are the agent's giving up.
local FRUITLESS = { no_change = true, scope = true }

local OPTIONS = {
  check = "function",
  edit = "function",
  review = "function?",
  rounds = "number?",
  edit_first = "boolean?",
  name = "string?",
  advice = "string?",
  ignore_withheld = "boolean?",
}

--- Gives the passing change, not yet landed; its `value` is the last edit's result. Or raises a `std.RepairFailure`.
---@param options std.RepairOptions
---@return swarm.Change
function repair.attempt(options)
  read_options("repair", options, OPTIONS)
  local round, seen, output, last = 0, {}, nil, { ok = false, output = "" }
  local function passes(check, change)
    last = repair.verdict(check, change)
    output = prompt.clip(last.output or "", 20000)
    return last.ok
  end
  --- Nil if another edit is worth making, and otherwise a function that raises.
  ---@return (fun(kept: swarm.Change): any)?
  local function give_up(problem)
    local failure = round > 0 and signature(prompt.clip(last.output or "", 1000000)) or ""
    local repeated = seen[failure] ~= nil
    -- A silent check says nothing of whether it is the same failure.
    seen[failure] = failure:find("%S")
    if not options.ignore_withheld and round == (options.edit_first and 1 or 0) and #(last.withheld or {}) > 0 then
      return function(kept)
        repair.require_granted(last, kept)
      end
    elseif not repeated and round < (options.rounds or 3) then
      return nil
    end
    return function(kept)
      local advice = not repeated and options.advice and "; " .. options.advice or ""
      local message = ("%s%s, so nothing landed%s"):format(problem, repeated and " in the same way" or "", advice)
      error {
        kind = "gate",
        message = message .. ending(last.output or "", kept),
        output = output,
        repeated = repeated,
        ref = #kept.files > 0 and kept.ref or nil,
      }
    end
  end

  local change, stop
  local function edit_until_passing()
    local problem = (options.name or "the check") .. " still fails"
    if change then
      swarm.apply(change, { label = "take up the refused change" })
    elseif not options.edit_first and passes(options.check) then
      return nil
    elseif not options.edit_first or (options.rounds or 3) < 1 then
      stop = give_up(problem)
    end
    while not stop do
      round = round + 1
      local edited, value = pcall(options.edit, output, round)
      if not edited and not FRUITLESS[type(value) == "table" and value.kind] then
        error(value, 0)
      elseif not edited then
        stop = function(kept)
          value.message = value.message:gsub("; pass `may_skip = true` if that is fine", "")
            .. ending(output or "", kept)
          value.ref = value.ref or #kept.files > 0 and kept.ref or nil
          error(value, 0)
        end
        return nil
      elseif passes(options.check) then
        return value
      end
      stop = give_up(problem)
    end
  end

  while not stop do
    change = swarm.isolate(edit_until_passing)
    if not stop and (not options.review or #change.files == 0 or passes(options.review, change)) then
      return change
    end
    stop = stop or give_up("the change is still refused")
  end
  return stop(change)
end

--- As `repair.attempt`, and lands the change.
---@param options std.RepairOptions
---@return swarm.Change
function repair.run(options)
  local change = repair.attempt(options)
  swarm.apply(change)
  return change
end

return repair
