-- Tells from a path alone whether it belongs to the tests.

local conventions = require("std.guard.conventions")

local names = {}

--- Here `*` crosses folders too.
---@param glob string
---@return string
local function as_pattern(glob)
  local pattern = glob:gsub("%*%*/", "*"):gsub("[^%w*]", "%%%0"):gsub("%*+", ".*")
  return (pattern:gsub("%%%[(%a)%%%-(%a)%%%]", "[%1-%2]"))
end

---@param globs string[]
---@return fun(name: string): boolean
local function matcher(globs)
  local patterns = {}
  for index, glob in ipairs(globs) do
    patterns[index] = "^" .. as_pattern(glob) .. "$"
  end
  return function(name)
    for _, pattern in ipairs(patterns) do
      if name:find(pattern) then
        return true
      end
    end
    return false
  end
end

---@param files string[]
---@param folders string[]
---@param top_folders? string[]
---@return fun(path: string): boolean
local function path_matcher(files, folders, top_folders)
  local is_file, is_folder, is_top_folder = matcher(files), matcher(folders), matcher(top_folders or {})
  return function(path)
    for at, folder in path:gmatch("()([^/]+)/") do
      if is_folder(folder) or at == 1 and is_top_folder(folder) then
        return true
      end
    end
    return is_file(path:match("[^/]*$") or "")
  end
end

local is_interpreter = matcher(conventions.interpreters)

names.is_test = path_matcher(conventions.files, conventions.folders, conventions.top_folders)
names.is_setting = path_matcher(conventions.settings, {})
names.is_doubtful = path_matcher(conventions.doubtful_files, conventions.doubtful_folders)

--- Globs for all that is a test, its data or its settings by name.
---@return string[]
function names.globs()
  local globs = { ("{%s}/**"):format(table.concat(conventions.top_folders, ",")) }
  for _, kind in ipairs { "folders", "files", "settings" } do
    local all = conventions[kind]
    -- Each glob is compiled apart, so few are best, and one part of a glob may have 255 bytes.
    for first = 1, #all, 12 do
      local group = table.concat(all, ",", first, math.min(first + 11, #all))
      globs[#globs + 1] = ("**/{%s}%s"):format(group, kind == "folders" and "/**" or "")
    end
  end
  return globs
end

--- Tells whether a shell line runs a file: a command's first word, what follows an interpreter, and any `./run`
--- or `run.sh`. Only names are compared, since the line may change its folder.
---@param line string
---@return fun(path: string): boolean
function names.run_by(line)
  local scripts = {}
  for command in line:gmatch("[^;&|()`\n]+") do
    local is_program = true
    for word in command:gmatch("[^%s'\"]+") do
      if not word:find("^[-!{]") and not word:find("=") then
        local name = word:match("[^/]*$")
        scripts[name] = scripts[name] or is_program or word:find("^%./") ~= nil or name:find("%.sh$") ~= nil
        is_program = is_interpreter(name)
      end
    end
  end
  return function(path)
    local name = path:match("[^/]*$")
    return scripts[name] or scripts[(name:gsub("%.py$", ""))] or false
  end
end

--- Whether `text` gives this file's name or path, or a folder or glob of tests that holds it. `**` alone is neither.
---@param path string
---@param text string
---@return boolean
function names.is_named(path, text)
  for written in text:gmatch("[^%s`'\"(),;:]+") do
    local word = written:gsub("^%./", ""):gsub("[.?!]+$", "")
    -- A folder may lack its last slash, unless it is then a plain word.
    for _, glob in ipairs { word, word:find("/") and word:gsub("/$", "") .. "/*" or nil } do
      local is_of_tests = names.is_test(glob) or names.is_setting(glob) or names.is_doubtful(glob)
      if is_of_tests and ("/" .. path):find("/" .. as_pattern(glob) .. "$") then
        return true
      end
    end
  end
  return path:find(" ") ~= nil and text:find(path, 1, true) ~= nil
end

return names
