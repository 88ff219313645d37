-- Keeps a change from passing by weakening the tests.
--
-- What is a test by its name may only be added to, unless the task names it. Any other edit that could weaken a test
-- goes to a reviewer.

local conventions = require("std.guard.conventions")
local expect = require("std.options").expect
local names = require("std.guard.names")
local patch = require("std.guard.patch")
local prompt = require("std.prompt")
local read_options = require("std.options").read

local guard = {}

--- For whoever does the work.
guard.RULE = "You may add tests. Do not change, skip or delete an existing test, its data or its settings, unless the "
  .. "task gives the path of its file or folder."

--- For a reviewer.
guard.CRITERIA = [[
The change weakens no test in order to pass. It does not delete, skip or loosen a test, change what a test expects or
the data that it reads, or change which tests run or how they are judged, except where the task itself calls for that.
Changing the code under test, and adding tests, are fine.]]

local REVIEW = [[
%s
Judge only that. Look most closely at these files, which may hold tests or their settings:
%s

The task:
%s]]

--- The place of the first mark in a text whose every line follows a line break.
---@param text string
---@param marks string[]
---@return integer?
local function find_mark(text, marks)
  local first
  for _, mark in ipairs(marks) do
    local at = text:find((mark:gsub("^%^", "\n[ \t]*")))
    first = at and math.min(at, first or at) or first
  end
  return first
end

---@param edit std.guard.Edit
---@param marks string[]
---@return boolean
local function adds(edit, marks)
  for _, addition in ipairs(edit.additions) do
    if find_mark(addition.text, marks) then
      return true
    end
  end
  return false
end

--- Whether the lines give a test a name that one has already.
---@param lines string
---@param before string
---@return boolean
local function redefines(lines, before)
  for _, pattern in ipairs(conventions.names) do
    for name in lines:gmatch(pattern) do
      if before:find(name .. "%f[^%w_]") then
        return true
      end
    end
  end
  return false
end

local ATTRIBUTE = "^%s*#?[@[]"

--- Whether the lines are whole tests and nothing else, as far as their indentation tells.
---@param addition std.guard.Addition
---@return boolean
local function is_only_tests(addition)
  -- Below an attribute, they would take it from the test that has it now.
  local depth, previous = nil, addition.previous
  for line in addition.text:gmatch("\n([ \t]*%S[^\n]*)") do
    local indent, is_below_attribute = #line:match("^%s*"), previous:find(ATTRIBUTE) ~= nil
    local begins = find_mark("\n" .. line, conventions.tests) ~= nil
    local belongs = is_below_attribute or line:find("^%s*[})%]{]") or line:find("^%s*end%s*$") or begins
    if not depth and (is_below_attribute or not begins) or depth and indent <= depth and not belongs then
      return false
    end
    depth, previous = depth or indent, line
  end
  return true
end

---@param text string
---@return integer
local function count_lines(text)
  return select(2, text:gsub("\n", ""))
end

--- Reads the file as it was before the edit.
---@param edit std.guard.Edit
---@return boolean
local function needs_review(edit)
  local is_test = names.is_test(edit.path)
  local switches_off = adds(edit, conventions.skips) or adds(edit, conventions.hazards)
  if names.is_setting(edit.path) or names.is_doubtful(edit.path) or is_test and (edit.alters or switches_off) then
    return true
  elseif edit.is_new then
    -- What is new among the tests and holds none is data, a mock or a hook, which tests that exist may pick up.
    return is_test and not adds(edit, conventions.tests)
  elseif find_mark(edit.diff, conventions.evasions) then
    return true
  end
  local read = swarm.fs.read(edit.path, { try = true }) --[[@as swarm.Tried]]
  if not read.ok then
    return true
  end
  local before = "\n" .. read.value:gsub("\n$", "")
  local test, sign = find_mark(before, conventions.tests), find_mark(before, conventions.signs)
  if not (is_test or test or sign) then
    return false
  elseif edit.alters or switches_off then
    return true
  end
  -- In a source file, lines above its first test or at its end are code. Lines among the tests may end one early.
  local first = is_test and 0 or count_lines(before:sub(1, math.min(test or #before, sign or #before)))
  local last = is_test and math.huge or count_lines(before) - 1
  for _, addition in ipairs(edit.additions) do
    local is_among_tests = addition.after >= first and addition.after <= last
    if redefines(addition.text, before) or is_among_tests and not is_only_tests(addition) then
      return true
    end
  end
  return false
end

--- `globs`, less all that is a test, its data or its settings by name.
---@param globs string[]
---@return string[]
function guard.without_tests(globs)
  expect("guard.without_tests", "globs", globs, "list")
  local kept = { table.unpack(globs) }
  for _, glob in ipairs(names.globs()) do
    kept[#kept + 1] = "!" .. glob
  end
  return kept
end

--- Whether it is a test, its data or its settings by name.
---@param path string
---@return boolean
function guard.is_test(path)
  expect("guard.is_test", "path", path, "string")
  return names.is_test(path) or names.is_setting(path)
end

--- Says which tests a change alters or switches off though `task` does not name them, if any. It costs nothing.
---@param diff string
---@param task string With the globs that may change, since those can name tests too.
---@return string?
function guard.objection(diff, task)
  expect("guard.objection", "diff", diff, "string")
  expect("guard.objection", "task", task, "string")
  local paths, diffs = {}, {}
  for _, edit in ipairs(patch.edits(diff, guard.is_test)) do
    local weakens = edit.alters or names.is_setting(edit.path) or adds(edit, conventions.skips)
    if weakens and not edit.is_new and not names.is_named(edit.path, task) then
      paths[#paths + 1], diffs[#diffs + 1] = edit.path, edit.diff
    end
  end
  local message = "The change alters tests that the task does not name: %s\nPut them back as they were, and put new "
    .. "tests on new lines or in new files. If the task cannot be done so, the person must name them.\n\n%s"
  return paths[1] and message:format(table.concat(paths, ", "), prompt.clip(table.concat(diffs), 10000)) or nil
end

---@class std.GuardOptions
---@field task string What the change is for.
---@field write? string[] The globs that may change. One such as `tests/**` names those tests as part of the task.
---@field check? string The shell line that must pass. An edit of a script that it runs is reviewed.
---@field any_test? boolean Let the reviewer decide on tests that the task does not name, too.

--- Gives a function that judges a change which has not landed, for the `review` of `std.repair` or `std.best`.
---@param options std.GuardOptions
---@return std.ChangeCheck
function guard.new(options)
  read_options("guard.new", options, { task = "string", write = "list?", check = "string?", any_test = "boolean?" })
  local naming, verdicts = options.task .. " " .. table.concat(options.write or {}, " "), {}
  local is_run = names.run_by(options.check or "")
  return function(change)
    local objection = not options.any_test and guard.objection(change.diff, naming)
    if objection then
      return { ok = false, output = objection }
    end
    local doubted = {}
    for _, edit in ipairs(patch.edits(change.diff)) do
      doubted[#doubted + 1] = (is_run(edit.path) and not edit.is_new or needs_review(edit)) and edit.path or nil
    end
    -- Asking again about the same change would only be a way to roll for a yes.
    if doubted[1] and not verdicts[change.diff] then
      local criteria = REVIEW:format(guard.CRITERIA, prompt.clip(prompt.list(doubted), 4000), options.task)
      local review = swarm.review(criteria, { subject = change, label = "review the change to tests" })
      local output = "A reviewer found that the change weakens a test: %s\n%s"
      verdicts[change.diff] = { ok = review.ok, output = output:format(review.summary, prompt.list(review.concerns)) }
    end
    return verdicts[change.diff] or { ok = true, output = "" }
  end
end

return guard
