---@meta swarm.connector
-- What a connector file returns. Connectors run in a VM with no effects: Lua's `string`, `table`, `math` and `utf8`,
-- and `json` below. An empty table that a connector returns counts as absent.

json = {}

---@param value any
---@return string
function json.encode(value) end

--- Gives nil for text that is not JSON. A `null` field is absent, and half a character becomes U+FFFD.
---@param text string
---@return any
function json.decode(text) end

---@alias swarm.Effort "low"|"medium"|"high"
---@alias swarm.Setback "auth"|"quota"|"rate"

---@class swarm.Connector
---@field command string[] The program, and the arguments of every call. With nothing more, the prompt goes to stdin and stdout is the answer.
---@field family? string Whose models it runs. A reviewer comes from another family when it can.
---@field tier? 1|2|3 Of the model that it runs by default. Default: 2.
---@field env? string[] Variables that it takes from the user's environment. A trailing `*` stands for any ending.
---@field keys? string[] API key variables. They come from the user's environment only when the CLI has no login of its own.
---@field state? string[]|fun(env: table<string, string>): string[] Folders that it writes. A leading `~` is the home folder.
---@field settings? string[] Names in the first state folder that would change later runs, and so are read-only. Folders end in `/`. Missing ones are created empty.
---@field public private? string[] Files outside its state that only this CLI may read.
---@field hosts? string[] Those that it must reach, as for `--allow host:NAME`. Without this field, its agents have the open network.
---@field sandbox? boolean It confines its own commands with namespaces.
---@field controls? ("tools"|"model"|"effort"|"session")[] What `launch` can enforce. A call that needs more goes elsewhere.
---@field instructions? string[] A repository's instruction files that the CLI does not read by itself as swarm starts it.
---@field hides? string[] Paths, in each folder from the workspace down to `cwd`, that it would run code from. Its view lacks them.
---@field cumulative? ("input"|"cache_read"|"cache_write"|"output"|"cost")[] Usage that covers the whole conversation when one is continued.
---@field signatures? table<swarm.Setback|"error", string[]> Phrases, in any case, that reveal a setback in an error. `error` lists how the CLI's own error messages begin.
---@field probes? table<string, swarm.Probe> Run with no network and without `keys`; what they write is discarded.
---@field inspect? fun(outputs: table<string, swarm.ProbeOutput>, env: table<string, string>): swarm.Inventory `env` includes `keys`.
---@field launch? fun(call: swarm.ConnectorCall): swarm.Launch
---@field parse? fun(line: string, memo: table): swarm.AgentEvent[]? Called for each line of stdout. `memo` lasts for one call.
---@field finish? fun(memo: table): swarm.AgentEvent[]? Called when stdout ends, for a CLI that has no terminal event.
---@field history? fun(session: string): string A glob, below the first state folder, for the file that holds a conversation.
---@field meters? fun(line: string): swarm.AgentEvent[]? Called after a call for the last lines of that file; gives `meter` events.
---@field register? fun(server: swarm.Server, env: table<string, string>): swarm.Registration For `swarm integrate`. `env` includes `HOME`.

---@class swarm.Server How to start swarm's MCP server.
---@field program string
---@field args string[]
---@field env string[] Variables that it must inherit, for a CLI that passes on only those that are named.

---@class swarm.Registration
---@field file string The settings that list MCP servers: TOML if it ends in `.toml`, and otherwise JSON, which may have comments.
---@field key string[] The names that lead to swarm's entry.
---@field value table The entry.
---@field skills? string The folder that has a folder for each skill.

---@class swarm.Probe
---@field args string[] They follow the program alone, not all of `command`.
---@field stdin? string

---@class swarm.ProbeOutput
---@field code integer
---@field stdout string
---@field stderr string

---@class swarm.Inventory
---@field version? string Without one, the pool is unverified.
---@field missing? string[] Flags that swarm needs and this version lacks. With any, the pool is unverified.
---@field login? boolean The CLI has a login of its own, so `keys` are withheld.
---@field signed_in? boolean By a login or a key. False makes the pool unavailable; nil is not known until the first call.
---@field models? swarm.Model[] Best first.

---@class swarm.Model
---@field name string As `launch` passes it to the CLI.
---@field tier 1|2|3
---@field family? string If it is not the connector's.
---@field default? boolean The CLI runs it when none is named.
---@field retains_data? boolean Its maker keeps or trains on prompts, so it serves only if the user opts in.
---@field price? { input: number, cache_read?: number, cache_write?: number, output: number } US dollars for a million tokens.

---@class swarm.ConnectorCall
---@field prompt string
---@field writable boolean
---@field can_sandbox boolean False under Landlock, where a CLI's own sandbox cannot start.
---@field cwd string
---@field workspace string
---@field temp string The job's private folder, where `files` are put.
---@field instructions? string The text of the connector's `instructions` files, from the workspace down to `cwd`.
---@field preamble string For a CLI that takes `instructions` only in its prompt: what to put before that. Empty if there are none, or the conversation has had them.
---@field model? string
---@field effort? swarm.Effort
---@field tools? { allow?: string[], deny?: string[] } In the CLI's own names. They narrow what `writable` gives, and never widen it.
---@field allows fun(tool: string): boolean Whether `tools` leaves that one.
---@field schema? table A JSON Schema for the answer. The prompt states it already, and the host checks the answer against it.
---@field session? string A conversation to fork. It must be left as it is.
---@field session_file? string Its file, as `history` finds it.
---@field base_url? string The pool's own model server.

---@class swarm.Launch
---@field args? string[] They follow `command`, and the pool's `args`.
---@field stdin? string Default: the prompt.
---@field env? table<string, string>
---@field files? table<string, string> By name, written to `call.temp` before the CLI starts.

---@class swarm.AgentEvent
---@field type "activity"|"session"|"model"|"answer"|"usage"|"meter"|"done"|"failed"
---@field text? string `activity`: what the agent is doing. `answer`: the latest one is the answer; a structured one is given as JSON.
---@field id? string `session`
---@field name? string `model`
---@field input? integer `usage`, which is summed over events: input tokens that were not cached.
---@field cache_read? integer
---@field cache_write? integer
---@field output? integer
---@field cost? number US dollars.
---@field minutes? integer `meter`: the length of a quota window.
---@field used? number `meter`: percent, from 0 to 100.
---@field resets_at? integer `meter` and `failed`: seconds since 1970.
---@field message? string `failed`
---@field setback? swarm.Setback `failed`: without one, the message is matched against `signatures`.
