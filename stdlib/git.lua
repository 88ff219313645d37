-- Reads the repository, and commits to it. Paths are relative to the workspace.

local expect = require("std.options").expect

local git = {}

--- Runs git in a private view, and gives its stdout.
---@param ... string
---@return string
function git.run(...)
  expect("git.run", "subcommand", (...), "string")
  if (...):find("^%a[%w-]* ") then
    error { kind = "invalid", message = '`git.run` takes words, never one string; write git.run("log", "-5")' }
  end
  return swarm.exec({ "git", "--literal-pathspecs", "-c", "core.quotePath=false", ... }, {
    label = table.concat({ "git", ... }, " "),
  }).stdout
end

---@param listing string Of a command with `-z`.
---@return string[]
local function paths_in(listing)
  local paths = swarm.json.array()
  for path in listing:gmatch("[^\0]+") do
    paths[#paths + 1] = path
  end
  return paths
end

--- The id of the commit that `revision` names.
---@param revision? string Default: `HEAD`.
---@return string
function git.resolve(revision)
  return git.run("rev-parse", "--verify", "--end-of-options", (revision or "HEAD") .. "^{commit}"):match("%x*")
end

--- The first that exists of `origin/HEAD`, `main` and `master`.
---@return string?
function git.default_branch()
  local refs = { "refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master" }
  local existing = "\n" .. git.run("for-each-ref", "--format=%(refname)", table.unpack(refs))
  for _, ref in ipairs(refs) do
    if existing:find("\n" .. ref .. "\n", 1, true) then
      return ref
    end
  end
end

--- The commit at which `HEAD` left `branch`.
---@param branch string
---@return string
function git.merge_base(branch)
  expect("git.merge_base", "branch", branch, "string")
  return git.run("merge-base", "--end-of-options", branch, "HEAD"):match("%x*")
end

--- The tracked paths that differ between `revision` and the files as they are now.
---@param revision string
---@return string[]
function git.changed(revision)
  expect("git.changed", "revision", revision, "string")
  return paths_in(git.run("diff", "--relative", "--name-only", "-z", "--end-of-options", revision, "--"))
end

--- The patch from `revision` to the tracked files as they are now.
---@param revision string
---@return string
function git.diff(revision)
  expect("git.diff", "revision", revision, "string")
  return git.run("diff", "--relative", "--no-color", "--no-ext-diff", "--end-of-options", revision, "--")
end

--- The paths that are neither tracked nor ignored.
---@return string[]
function git.untracked()
  return paths_in(git.run("ls-files", "-z", "--others", "--exclude-standard"))
end

--- Commits exactly these paths in the real checkout; whatever else is staged stays so. Needs `git` in `allow.external`.
---@param message string
---@param paths string[]
function git.commit(message, paths)
  expect("git.commit", "message", message, "string")
  expect("git.commit", "paths", paths, "list")
  if #paths == 0 then
    error { kind = "invalid", message = "`git.commit` was given no paths" }
  end
  local options = { external = true }
  swarm.exec({ "git", "--literal-pathspecs", "add", "--", table.unpack(paths) }, options)
  swarm.exec({ "git", "--literal-pathspecs", "commit", "--message", message, "--", table.unpack(paths) }, options)
end

return git
