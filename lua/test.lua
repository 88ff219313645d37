---@meta swarm.test
-- The API of a `*_test.lua` file: `local test = require("swarm.test")`.

---@alias swarm.test.Files table<string, string|false> Contents by path. `false` removes a file, and `#!` makes one executable.

--- What a stub agent is asked. Putting an answer or a change right is a further call.
---@class swarm.test.Call
---@field number integer Counts from 1 within the run.
---@field prompt string As the agent would read it, with its context and schema.
---@field label string
---@field task string
---@field kind "agent"|"review"|"gate"
---@field pool string
---@field model? string
---@field effort? string
---@field cwd string
---@field writable boolean
---@field schema? table
---@field tools? table

--- What a stub agent does.
---@class swarm.test.Reply
---@field text? string Its answer.
---@field value? any Its answer, as JSON.
---@field write? swarm.test.Files Relative to the workspace.
---@field takes? swarm.Duration Virtual time. More than the call's `timeout` is a timeout.
---@field fail? "quota"|"rate"|"auth"|"timeout"|"crash"
---@field resets? swarm.Duration With `quota` or `rate`, when the pool is back.
---@field usage? swarm.Usage

---@alias swarm.test.Answer string|swarm.test.Reply

---@class swarm.test.Pool
---@field family? string Default: the pool's name.
---@field tier? integer Default: 3.
---@field models? table<string, integer> Tiers by model name.

---@class swarm.test.Outcome
---@field code? integer
---@field stdout? string
---@field stderr? string
---@field rejected? boolean A person said no.

---@class swarm.test.Options
---@field inputs? table<string, any>
---@field files? swarm.test.Files Written to the workspace before the run.
---@field commits? { files: swarm.test.Files, branch?: string, message?: string }[] A git history below `files`, starting on `main`.
---@field agent? swarm.test.Answer|swarm.test.Answer[]|fun(call: swarm.test.Call): swarm.test.Answer
---@field pools? table<string, swarm.test.Pool> Default: `alpha`, `beta` and `gamma`.
---@field answers? any[] To questions and approval gates, in the order asked.
---@field external? fun(argv: string[]): swarm.test.Outcome? Default: each succeeds and prints nothing.
---@field secrets? table<string, string> Made-up values for `allow.secrets`.
---@field limits? swarm.Limits As with `--limit`.
---@field shuffle? integer A seed for the order in which agents and commands finish.

---@class swarm.test.ResumeOptions: swarm.test.Options
---@field retry_failed? boolean

--- The document that `swarm script --json` prints, and what the test saw.
---@class swarm.test.Run
---@field status "verified"|"finished"|"failed"|"refused"|"paused"
---@field value any
---@field error? { kind: string, message: string, file?: string, line?: integer }
---@field changed string[]
---@field gates table<string, { ok: boolean }>
---@field effects { ran: integer, reused: integer, failed: integer }
---@field waiting { kind: string, message: string }[]
---@field usage table
---@field files table<string, string> The workspace afterwards, less `.git`.
---@field calls swarm.test.Call[]
---@field externals string[][]
---@field output string What the script printed and logged.
---@field elapsed number The seconds that the virtual clock skipped.

---@class swarm.test
---@field json swarm.json
local test = {}

--- Declares a test. It fails if `body` raises.
---@param name string
---@param body fun()
function test.case(name, body) end

--- Runs a workflow in a new workspace. A run that fails is returned, not raised.
--- One that is refused fails the test, unless the test reads its `status` or `error`.
---@param workflow string A file, relative to the test's, or a name as for `swarm script`.
---@param options? swarm.test.Options
---@return swarm.test.Run
function test.run(workflow, options) end

--- Like `run`, for a script given as text. Its modules are found beside the test.
---@param source string
---@param options? swarm.test.Options
---@return swarm.test.Run
function test.script(source, options) end

--- Resumes a run in its workspace. Its stubs stay unless they are given again.
---@param run swarm.test.Run
---@param options? swarm.test.ResumeOptions
---@return swarm.test.Run
function test.resume(run, options) end

--- Tables are compared by content.
---@param actual any
---@param expected any
---@param what? string Names the value in a failure.
function test.equal(actual, expected, what) end

--- A text must hold `part` as it is written; a list must have an item equal to it.
---@param whole string|any[]
---@param part any
---@param what? string
function test.contains(whole, part, what) end

return test
