-- Runs steps as soon as those that they need have succeeded. A failure blocks only its dependents.

local expect = require("std.options").expect
local read_options = require("std.options").read

local graph = {}

---@class std.Node
---@field id string Also its task's key for a resume.
---@field needs? string[]
---@field run fun(values: table<string, any>): any Gets what its `needs` returned, by id.

---@class std.NodeResult: swarm.Tried
---@field blocked_by? string The failed step that kept this one from running.

---@class std.GraphOptions: swarm.TryOptions
---@field concurrency? integer Steps at once.

---@param message string
---@param ... any
local function refuse(message, ...)
  error { kind = "invalid", message = message:format(...) }
end

--- Raises on a duplicate id, an unknown id or a cycle.
---@param nodes { id: string, needs?: string[] }[]
function graph.check(nodes)
  expect("graph.check", "nodes", nodes, "list")
  local by_id, cleared, path, place = {}, {}, {}, {}
  for index, node in ipairs(nodes) do
    expect("graph step " .. index, "id", node.id, "string")
    expect("graph step " .. index, "needs", node.needs, "list?")
    if by_id[node.id] then
      refuse("two steps have the id `%s`", node.id)
    end
    by_id[node.id] = node
  end
  local function visit(id)
    if place[id] then
      refuse("steps need each other in a cycle: %s -> %s", table.concat(path, " -> ", place[id]), id)
    end
    path[#path + 1] = id
    place[id] = #path
    for _, need in ipairs(by_id[id].needs or {}) do
      if not by_id[need] then
        refuse("step `%s` needs `%s`, but no step has that id", id, need)
      elseif not cleared[need] then
        visit(need)
      end
    end
    path[#path], place[id], cleared[id] = nil, nil, true
  end
  for _, node in ipairs(nodes) do
    visit(node.id)
  end
end

--- Without `try`, raises the first failure once everything that can run has.
---@param nodes std.Node[]
---@param options? std.GraphOptions
---@return table<string, std.NodeResult>
function graph.run(nodes, options)
  expect("graph.run", "nodes", nodes, "list")
  local given = read_options("graph.run", options, { try = "boolean?", concurrency = "number?" })
  for index, node in ipairs(nodes) do
    read_options("graph step " .. index, node, { id = "string", needs = "list?", run = "function" })
  end
  graph.check(nodes)

  local places, tasks = swarm.semaphore(given.concurrency or math.max(#nodes, 1)), {}
  local function run(node)
    local values = {}
    for _, need in ipairs(node.needs or {}) do
      local result = tasks[need]:await()
      if not result.ok then
        local cause = result.blocked_by or need
        local message = ("step `%s` did not run, because `%s` failed"):format(node.id, cause)
        return {
          ok = false,
          blocked_by = cause,
          error = select(2, pcall(error, { kind = "blocked", message = message })),
        }
      end
      values[need] = result.value
    end
    local function step()
      return places:run(node.run, values)
    end
    return swarm.parallel({ step = step }, { try = true }).step
  end
  for _, node in ipairs(nodes) do
    tasks[node.id] = swarm.spawn(node.id, function()
      return run(node)
    end)
  end

  local results, failure = {}, nil
  for _, node in ipairs(nodes) do
    local result = tasks[node.id]:await()
    results[node.id] = result
    failure = failure or not result.blocked_by and result.error
  end
  if failure and not given.try then
    error(failure)
  end
  return results
end

return graph
