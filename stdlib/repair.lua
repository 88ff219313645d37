-- Edits and checks until the check passes. Nothing lands before that.

local prompt = require("std.prompt")
local expect = require("std.options").expect
local read_options = require("std.options").read

local repair = {}

---@alias std.Check fun(): { ok: boolean, output: string }

---@class std.RepairOptions
---@field check std.Check Such as a call of `swarm.gate`, or what `repair.command` gives.
---@field edit fun(failure: string?, round: integer): any Gets the check's output, cut to 20 KB; nil if there is none yet.
---@field rounds? integer The most edits. Default: 3.
---@field edit_first? boolean Edit even if the check passes already.
---@field name? string What messages call the check.

--- Its kind is `gate`, and its `ref` is the change so far.
---@class std.RepairFailure: swarm.Failure
---@field output string The check's last.
---@field repeated boolean Two edits led to the same output.

--- The words that run a shell line as a check. Without `-e`, only its last command would count.
---@param line string
---@return string[]
function repair.shell(line)
  expect("repair.shell", "line", line, "string")
  return { "sh", "-ec", line }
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
  return function()
    local argv = { "sh", "-c", '"$@" 2>&1; printf %s $? >&2', "sh", table.unpack(repair.shell(line)) }
    local ran = swarm.exec(argv, { env = env, scratch = "**", label = line })
    return { ok = ran.stderr == "0", output = ran.stdout }
  end
end

--- Calls a check, and raises if it gives no verdict.
---@param check std.Check
---@return { ok: boolean, output: string }
function repair.verdict(check)
  local result = check()
  if type(result) ~= "table" or type(result.ok) ~= "boolean" or not (result.ok or type(result.output) == "string") then
    local message = "a check must return `ok`, true or false, and `output`, as `swarm.gate` and `repair.command` do"
    error { kind = "invalid", message = message }
  end
  return result
end

--- Output without the timings and addresses that differ between two runs of the same failure.
---@param output string
---@return string
local function signature(output)
  return (output:gsub("0x%x+", ""):gsub("%f[%d]%d+%.%d+", ""):gsub("%f[%d]%d+ ?m?s%f[%W]", ""))
end

--- Gives the passing change, not yet landed; its `value` is what the last edit returned. Or raises a `std.RepairFailure`.
---@param options std.RepairOptions
---@return swarm.Change
function repair.attempt(options)
  local types = { check = "function", edit = "function", rounds = "number?", edit_first = "boolean?", name = "string?" }
  read_options("repair", options, types)
  local function give_up(how, output, repeated)
    local message = ("%s still fails%s, so nothing landed"):format(options.name or "the check", how)
    error { kind = "gate", message = message, output = output, repeated = repeated }
  end

  return swarm.isolate(function()
    local output, seen = nil, {}
    local function passes()
      local result = repair.verdict(options.check)
      output = prompt.clip(result.output or "", 20000)
      return result.ok
    end
    if not options.edit_first and passes() then
      return nil
    end
    for round = 1, options.rounds or 3 do
      local value = options.edit(output, round)
      if passes() then
        return value
      end
      local failure = signature(output or "")
      if seen[failure] then
        give_up(" in the same way", output, true)
      end
      -- A silent check says nothing of whether it is the same failure.
      seen[failure] = failure:find("%S")
    end
    give_up("", output, false)
  end)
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
