-- Finds a failure that a shell would pass over in a line that is run as it stands. `swarm check` warns of it.

local meaning = require("std.shell.meaning")
local syntax = require("std.shell.syntax")

local lint = {}

local HARMLESS = "set echo printf export local readonly unset trap shift true : exit return continue break yes"

---@class std.shell.Settings
---@field errexit? boolean Nil until the line sets it either way.
---@field pipefail? boolean
---@field awaits_jobs? boolean
---@field is_tested? boolean Inside the condition of an `if` or a loop.

---@param words string[] A shell's options, or those of `set`.
---@param settings std.shell.Settings
local function note_options(words, settings)
  for index, word in ipairs(words) do
    if word:find("^[-+]%a*e%a*$") or words[index + 1] == "errexit" then
      settings.errexit = word:find("^%-") ~= nil
    end
    settings.pipefail = settings.pipefail or word == "pipefail"
  end
end

---@param command std.shell.Node
---@return boolean
local function is_harmless(command)
  return command.words ~= nil and (not command.words[1] or meaning.among(HARMLESS, command.words[1].text))
end

---@param chain std.shell.Node
---@param settings std.shell.Settings
---@param is_followed boolean
---@return string?
local function in_chain(chain, settings, is_followed)
  local first, last = meaning.first_unhandled(chain), chain.members[#chain.members]
  for place, pipeline in ipairs(settings.pipefail and {} or chain.members) do
    local counts = place >= first and not settings.is_tested and not pipeline.bang or meaning.is_one_test(chain, place)
    counts = counts and (place >= first or not meaning.among("true :", meaning.words(last.members[1])[1]))
    for stage = 1, counts and #pipeline.members - 1 or 0 do
      if not is_harmless(pipeline.members[stage]) then
        return "left of `|`"
      end
    end
  end
  if not is_followed or settings.errexit == false then
    return nil
  elseif first < #chain.members then
    return "left of `&&`, before another command"
  elseif last.bang then
    return "after `!`, before another command"
  elseif not settings.errexit and last.members[1].words and not is_harmless(last.members[#last.members]) then
    return "before another command"
  end
end

---@param node std.shell.Node
---@param settings std.shell.Settings
---@param is_followed boolean Whether another command's status takes the place of this node's.
---@return string?
local function search(node, settings, is_followed)
  local words = meaning.words(node)
  meaning.mark_tries(node)
  note_options(words[1] == "set" and words or {}, settings)
  local found = node.kind == "chain" and in_chain(node, settings, is_followed) or nil
  if #words == 1 and words[1] == "wait" and settings.awaits_jobs then
    return "in the background, since a bare `wait` always succeeds"
  end
  for place, member in ipairs(node.members) do
    local after = node.kind == "list" and node.members[place + 1] or nil
    local is_replaced = node.kind == "loop" or is_followed
    if after then
      is_replaced = not syntax.write(after):find("$?", 1, true)
    end
    if member.is_condition then
      found = found or search(member, { errexit = false, pipefail = settings.pipefail, is_tested = true }, false)
    elseif node.kind == "chain" and place < meaning.first_unhandled(node) and meaning.is_demanded(node, place) then
      -- `-e` is off there.
      local is_excused = meaning.among("true :", meaning.words(node.members[#node.members].members[1])[1])
      found = found or not is_excused and search(member, { pipefail = settings.pipefail }, false) or nil
    elseif not member.in_background and (node.kind ~= "chain" or place >= meaning.first_unhandled(node)) then
      found = found or search(member, settings, is_replaced and (node.kind ~= "chain" or place == #node.members))
    end
  end
  return found
end

--- Where a command may fail and leave the check passing, if `argv` is a shell with such a line.
---@param argv string[]
---@return string?
function lint.hidden_failure(argv)
  local at, settings = meaning.line_among(argv), {}
  if not at then
    return nil
  end
  note_options({ table.unpack(argv, 2, at - 1) }, settings)
  settings.pipefail = settings.pipefail or argv[at]:find("PIPESTATUS") ~= nil
  settings.awaits_jobs = meaning.awaits_jobs(argv[at])
  return search(syntax.read(argv[at]), settings, false)
end

return lint
