-- A tour of swarm that needs no account, and leaves the checkout as it found it.
--   swarm script workflows/tour.lua

swarm.workflow {
  name = "tour",
  description = "A fan-out, a write refused as out of scope, and a gate",
  allow = { write = { "tour-notes/**" } },
  gates = {
    -- grep exits 1 when it finds nothing, which is the good case.
    no_conflict_markers = {
      check = { "sh", "-c", "grep -rnI --exclude-dir=.git --exclude-dir=target '^<<<<<<< ' .; test $? = 1" },
    },
  },
}

swarm.phase("Fan out: count the lines of each file, eight commands at a time")
local files = swarm.fs.list("**")
local sample = table.move(files, 1, math.min(#files, 24), 1, {})
local counts = swarm.map(sample, function(path)
  local counted = swarm.exec({ "wc", "-l", "--", path }, { try = true })
  return tonumber(counted.stdout:match("%d+")) or 0
end)
local total = 0
for _, count in ipairs(counts) do
  total = total + count
end
print(("%d of this folder's %d files hold %d lines"):format(#sample, #files, total))

swarm.phase("Scope: a command that writes where it may not lands nothing")
local stray = swarm.exec(
  { "sh", "-c", "mkdir -p tour-notes && echo fine > tour-notes/a.txt && echo oops > tour-stray.txt" },
  { write = { "tour-notes/**" }, try = true, label = "write one file in scope and one outside" }
)
assert(not stray.ok and stray.error.kind == "scope", "the stray write should have been refused")
print(("refused; files that landed: %d"):format(#swarm.fs.list { "tour-notes/**", "tour-stray.txt" }))

swarm.phase("Gate: the host runs it on the final revision, and decides the verdict")
