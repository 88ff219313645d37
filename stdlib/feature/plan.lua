-- The shape of a specification of the `feature` workflow, and what makes one unfit to review.

local graph = require("std.graph")
local schema = require("std.schema")
local shell = require("std.shell")

local plan = {}

-- Every later brief holds the specification whole.
plan.LARGEST = 24000

---@class std.feature.Slice
---@field id string
---@field task string
---@field requirements string[]
---@field files string[]
---@field needs string[]
---@field check string

---@class std.feature.Spec
---@field title string
---@field sources swarm.Ref[]
---@field requirements { id: string, text: string }[]
---@field acceptance { id: string, requirements: string[], check: string }[]
---@field slices std.feature.Slice[]

local ID = { type = "string", pattern = "^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$" }

---@param description string
---@return swarm.Schema
local function words(description)
  return { type = "string", pattern = "\\S", description = description }
end

---@param items swarm.Schema
---@param description? string
---@return swarm.Schema
local function some(items, description)
  return { type = "array", items = items, minItems = 1, maxItems = 60, description = description }
end

plan.SCHEMA = schema.object {
  title = schema.string(),
  sources = schema.array(schema.string(), "The refs, of those in the brief, that this rests on"),
  requirements = some(schema.object { id = ID, text = words("One thing that must be true at the end") }),
  acceptance = some(schema.object {
    id = ID,
    requirements = some(ID, "Those that it proves"),
    check = words("A shell command that exits 0 only if they are met"),
  }),
  slices = some(schema.object {
    id = ID,
    task = words("What its agent is to do"),
    requirements = some(ID, "Those that it works towards"),
    files = some(schema.string(), "The files and folders that it alone may change; no wildcards"),
    needs = schema.array(ID, "The slices that must be done first"),
    check = words("A shell command that shows this slice to be done, without the slices that it does not need"),
  }),
}

---@alias std.feature.Refuse fun(message: string, ...: any)

---@param spec std.feature.Spec
---@param refuse std.feature.Refuse
local function check_ids(spec, refuse)
  local kinds = {}
  for _, kind in ipairs { "requirements", "acceptance", "slices" } do
    for _, item in ipairs(spec[kind]) do
      if kinds[item.id] then
        refuse("the id `%s` is used twice", item.id)
      end
      kinds[item.id] = kind
    end
  end
  for kind, lack in pairs { acceptance = "no acceptance check proves `%s`", slices = "no slice works towards `%s`" } do
    local covered = {}
    for _, item in ipairs(spec[kind]) do
      for _, id in ipairs(item.requirements) do
        covered[id] = true
        if kinds[id] ~= "requirements" then
          refuse("`%s` names the unknown requirement `%s`", item.id, id)
        end
      end
    end
    for _, requirement in ipairs(spec.requirements) do
      if not covered[requirement.id] then
        refuse(lack, requirement.id)
      end
    end
  end
end

--- With a slash at its end, so that a prefix is a folder above it. Nil unless it is a plain path in the project.
---@param path string
---@return string?
local function as_prefix(path)
  local prefix = path:gsub("^%./", ""):gsub("/%*%*$", ""):gsub("/$", "") .. "/"
  local odd = prefix:find("[*?{\\%c]") or prefix:find("^!") or ("/" .. prefix):find("/%.?%.?/")
  return not odd and not ("/" .. prefix):find("/%.git/") and prefix or nil
end

---@param spec std.feature.Spec
---@param refuse std.feature.Refuse
local function check_owners(spec, refuse)
  local owners, claims = {}, {}
  for _, slice in ipairs(spec.slices) do
    for _, path in ipairs(slice.files) do
      local prefix = as_prefix(path)
      if prefix then
        owners[prefix], claims[#claims + 1] =
          owners[prefix] or slice.id, { by = slice.id, path = path, prefix = prefix }
      else
        refuse("`%s` lists `%s`, which is not a plain path of a file or folder in the project", slice.id, path)
      end
    end
  end
  for _, claim in ipairs(claims) do
    for slash in claim.prefix:gmatch("()/") do
      local owner = owners[claim.prefix:sub(1, slash)]
      if owner and owner ~= claim.by then
        refuse("`%s` and `%s` both own `%s`", owner, claim.by, claim.path)
      end
    end
  end
end

--- What is wrong with a specification that fits the schema.
---@param spec std.feature.Spec
---@param refs table<string, swarm.Ref> Those that it may cite.
---@return string[]
function plan.faults(spec, refs)
  local faults, known, size = {}, {}, #swarm.json.encode(spec)
  local function refuse(message, ...)
    faults[#faults + 1] = #faults < 40 and message:format(...) or nil
  end
  if size > plan.LARGEST then
    return { ("the specification is %d bytes long, and may be %d"):format(size, plan.LARGEST) }
  end
  for _, ref in pairs(refs) do
    known[ref] = true
  end
  for _, ref in ipairs(spec.sources) do
    if not known[ref] then
      refuse("the source `%s` is not one of the brief's refs", ref)
    end
  end
  check_ids(spec, refuse)
  check_owners(spec, refuse)
  for _, items in ipairs { spec.acceptance, spec.slices } do
    for _, item in ipairs(items) do
      local is_valid, flaw = pcall(shell.strict, item.check)
      if not is_valid then
        refuse("`%s`: %s", item.id, (flaw --[[@as swarm.Failure]]).message)
      end
    end
  end
  local ordered, failure = pcall(graph.check, spec.slices)
  if not ordered then
    refuse("%s", (failure --[[@as swarm.Failure]]).message)
  end
  return faults
end

return plan
