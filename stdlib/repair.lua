-- Edits and checks until the check passes. Nothing lands before that.

local prompt = require("std.prompt")
local expect = require("std.options").expect
local read_options = require("std.options").read
local shell = require("std.shell")
local signature = require("std.repair.signature")

local repair = {}

---@alias std.Check fun(): { ok: boolean, output: string }
---@alias std.ChangeCheck fun(change: swarm.Change): { ok: boolean, output: string }

---@class std.RepairOptions
---@field check std.Check Such as a call of `swarm.gate`, or what `repair.command` gives.
---@field edit fun(failure: string?, round: integer): any Gets the check's output, cut to 20 KB; nil before any.
---@field rounds? integer The most edits. Default: 3.
---@field edit_first? boolean Edit even if the check passes already.
---@field review? std.ChangeCheck Judges the change once the check passes, as `guard.new` does. A no is repaired too.
---@field name? string What messages call the check.
---@field advice? string Added to the message when the rounds run out.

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
  local argv = { "sh", "-c", '"$@" 2>&1; printf %s $? >&2', "sh", table.unpack(repair.shell(line)) }
  return function()
    local ran = swarm.exec(argv, { env = env, scratch = "**", label = line })
    return { ok = ran.stderr == "0", output = ran.stdout }
  end
end

--- Calls a check, and raises if it gives no verdict.
---@param check std.Check|std.ChangeCheck
---@param change? swarm.Change
---@return { ok: boolean, output: string }
function repair.verdict(check, change)
  local result = check(change --[[@as swarm.Change]])
  if type(result) ~= "table" or type(result.ok) ~= "boolean" or not (result.ok or type(result.output) == "string") then
    local message = "a check must return `ok`, true or false, and `output`, as `swarm.gate` and `repair.command` do"
    error { kind = "invalid", message = message }
  end
  return result
end

local OPTIONS = {
  check = "function",
  edit = "function",
  review = "function?",
  rounds = "number?",
  edit_first = "boolean?",
  name = "string?",
  advice = "string?",
}

--- Gives the passing change, not yet landed; its `value` is the last edit's result. Or raises a `std.RepairFailure`.
---@param options std.RepairOptions
---@return swarm.Change
function repair.attempt(options)
  read_options("repair", options, OPTIONS)
  local round, seen, output, whole = 0, {}, nil, ""
  local function passes(check, change)
    local result = repair.verdict(check, change)
    whole = result.output or ""
    output = prompt.clip(whole, 20000)
    return result.ok
  end
  --- Raises unless another edit is worth making.
  local function go_on(problem, refused)
    local failure = round > 0 and signature(prompt.clip(whole, 1000000)) or ""
    local repeated = seen[failure] ~= nil
    if repeated or round + 1 > (options.rounds or 3) then
      local advice = not repeated and options.advice and "; " .. options.advice or ""
      local message = ("%s%s, so nothing landed%s"):format(problem, repeated and " in the same way" or "", advice)
      message = refused and message .. "\n" .. prompt.clip(output or "", 2000) or message
      error { kind = "gate", message = message, output = output, repeated = repeated, ref = refused and refused.ref }
    end
    -- A silent check says nothing of whether it is the same failure.
    seen[failure] = failure:find("%S")
  end
  local function edit_until_passing(refused)
    local problem = (options.name or "the check") .. " still fails"
    if refused then
      swarm.apply(refused, { label = "take up the refused change" })
    elseif not options.edit_first and passes(options.check) then
      return nil
    else
      go_on(problem)
    end
    while true do
      round = round + 1
      local value = options.edit(output, round)
      if passes(options.check) then
        return value
      end
      go_on(problem)
    end
  end

  local change
  while true do
    change = swarm.isolate(function()
      return edit_until_passing(change)
    end)
    if not options.review or #change.files == 0 or passes(options.review, change) then
      return change
    end
    go_on("the change is still refused", change)
  end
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
