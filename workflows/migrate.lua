-- Makes the same change in many files. Each lands only if its own check passes.
--   swarm script migrate --input files='src/**/*.js' --input task='Use ES modules' --input check='node --check "$FILE"'

local fanout = require("std.fanout")
local guard = require("std.guard")
local prompt = require("std.prompt")
local repair = require("std.repair")
local retry = require("std.retry")
local schema = require("std.schema")
local words = require("std.options").words

local inputs = swarm.inputs {
  task = { type = "string", pattern = "\\S", description = "What to do to each file" },
  files = { type = "string", pattern = "\\S", description = "Globs, split at spaces" },
  containing = { type = "string", default = "", description = "Only the files that hold this text" },
  check = { type = "string", pattern = "\\S", description = 'The shell command that must pass for each "$FILE"' },
  verify = { type = "string", default = "", description = "A shell command that must pass at the end" },
  pilot = { type = "integer", minimum = 0, default = 3, description = "Files that go first; half must succeed" },
  rounds = { type = "integer", minimum = 1, default = 2, description = "The most edits of a file" },
  max_failures = { type = "integer", minimum = 0, default = 25, description = "Start no file after more than this" },
  ignore_withheld = repair.IGNORE_WITHHELD,
}

swarm.workflow {
  name = "migrate",
  description = "Change many files, a pilot first, landing each only if its check passes",
  allow = { write = words(inputs.files) },
  limits = { agents = 200 },
  gates = inputs.verify:find("%S") and { verify = { check = repair.shell(inputs.verify) } } or {},
}

local PROMPT = [[
You are migrating one file of many: {{file}}
Change only that file; others are doing the rest. With FILE set to its path, `{{check}}` must then pass.
Answer "migrated" once it is done in full, "not_needed" if the task asks nothing of this file, or else "blocked".

Task:
{{task}}]]

local ANSWER = schema.object { outcome = schema.enum { "migrated", "not_needed", "blocked" }, note = schema.string() }

--- A glob that matches this path alone.
local function only(file)
  return (file:gsub("[][*?{}\\]", "\\%0"):gsub("^!", "\\!"))
end

-- If every file is a test, then changing tests is the task.
local only_tests = true

local function check_of(file)
  -- A command would take a leading dash for an option.
  return repair.command(inputs.check, { FILE = (file:gsub("^%-", "./-")) })
end

local function migrate(file)
  local change = repair.attempt {
    name = "its check",
    rounds = inputs.rounds,
    edit_first = true,
    ignore_withheld = inputs.ignore_withheld,
    check = check_of(file),
    review = not only_tests and guard.new { task = inputs.task, any_test = true } or nil,
    edit = function(failure)
      local answer = swarm.agent(prompt.fill(PROMPT, { file = file, check = inputs.check, task = inputs.task }), {
        role = "implement",
        write = only(file),
        may_skip = true,
        context = { ["output of the check or review, which fails on the file as it is now"] = failure },
        schema = ANSWER,
        label = file,
      }).value
      if answer.outcome == "blocked" then
        error { kind = "blocked", message = "the agent is blocked: " .. answer.note }
      end
      return answer.outcome
    end,
  }
  if #change.files > 0 then
    swarm.apply(change, { label = "land " .. file })
    return "migrated"
  elseif change.value == "migrated" then
    error { kind = "no_change", message = "the agent said that it had migrated the file, but changed nothing" }
  end
  return "not_needed"
end

local function migrate_or_give_up(file)
  return retry.on_request("give up on " .. file, function()
    return migrate(file)
  end)
end

local files = {}
for _, file in ipairs(swarm.fs.list(words(inputs.files))) do
  if inputs.containing == "" or swarm.fs.read(file):find(inputs.containing, 1, true) then
    files[#files + 1], only_tests = file, only_tests and guard.is_test(file)
  end
end
if #files == 0 then
  error { kind = "invalid", message = "no file matches `files` and `containing`, so there is nothing to migrate" }
end

if not inputs.ignore_withheld then
  repair.require_granted(check_of(files[1])())
end

swarm.phase(("Migrate %d file%s"):format(#files, #files > 1 and "s" or ""))
local results, stopped =
  fanout.map(files, migrate_or_give_up, { pilot = inputs.pilot, max_failures = inputs.max_failures })

local report, failed, skipped = { migrated = swarm.json.array(), not_needed = swarm.json.array() }, {}, {}
for index, result in ipairs(results) do
  if result.ok then
    table.insert(report[result.value], files[index])
  elseif result.skipped then
    skipped[#skipped + 1] = files[index] .. ": not started"
  else
    local failure = result.error --[[@as std.RepairFailure]]
    local why =
      prompt.clip(failure.output and failure.message:match("[^\n]*") .. ": " .. failure.output or failure.message, 300)
    failed[#failed + 1] = files[index] .. ": " .. why:gsub("%s+", " ")
  end
end
if #failed > 0 then
  local left = table.move(skipped, 1, #skipped, #failed + 1, failed)
  local message = ("%d of %d files are left:\n%s\n"):format(#left, #files, prompt.list(left))
  if stopped then
    message = message .. ("It stopped because %s; see the inputs `pilot` and `max_failures`. "):format(stopped)
  end
  error { kind = "incomplete", message = message .. "To try them again, resume with `--retry-failed`" }
end
return report
