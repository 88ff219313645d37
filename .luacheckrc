std = "lua54"
read_globals = { "swarm" }
exclude_files = { "target/" }
-- StyLua wraps code, and an annotation has to stay on one line.
max_line_length = false

files["connectors/"] = { new_read_globals = { "json" } }
-- It stands in for the calls that declare a workflow.
files["lua/authoring/about.lua"] = { globals = { "swarm" } }
-- Definitions declare globals and have no bodies.
files["lua/*.lua"] = { globals = { "swarm", "json", "require" }, unused = false }
