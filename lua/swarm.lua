---@meta
-- A swarm script is Lua 5.4 without `io`, `os`, `debug` or `package`: its only power is the `swarm` table.
-- `swarm.inputs {}` and then `swarm.workflow {}` come before any effect. Without them, it can change no file.
-- Every effect takes options after its other arguments: at least `try` and `label`.
-- A failed effect raises a Failure. With `try = true` it gives its result with `ok = false` and `error`, and a call
-- that otherwise gives a bare value gives a Tried. Paths are relative to the workspace. An unknown option is an error.
-- What the script returns is its result. `require` loads `std.*` or a file beside the script.

---@alias swarm.Duration number|string Seconds, or text such as "10m".
---@alias swarm.Globs string|string[] `!glob` takes away. An exact path matches itself.
---@alias swarm.Ref string The BLAKE3 hex digest of stored bytes.
---@alias swarm.Schema table A JSON Schema.
---@alias swarm.Text string|number|swarm.AgentResult|swarm.Failure
---@alias swarm.Role "scout"|"docs"|"mechanical"|"implement"|"test"|"architecture"|"review"|"audit"|"security"

--- What a failed effect raises. It prints and concatenates as `file:line: message`.
---@class swarm.Failure
---@field kind string `exit`, `timeout`, `denied`, `scope`, `conflict`, `no_change`, `content`, `schema`, `no_route`, `rejected`, `limit`, `output_limit`, `invalid`, `script`, `gate`, or a script's own.
---@field message string
---@field file? string
---@field line? integer
---@field effect? integer The effect's id in `swarm runs show`.
---@field result? table What the effect gave before it failed.
---@field ref? swarm.Ref The change that was refused, for `swarm.apply` or `context`.
---@operator concat(any): string

---@class swarm.Allow
---@field write? swarm.Globs The paths that may change. Default: none.
---@field exec? string[] Program names. Default: any.
---@field agents? string[] Pool names. Default: any.
---@field network? boolean Whether a command or an agent may ask for the open network.
---@field secrets? string[] Environment variables that an effect may ask for.
---@field external? string[] Programs that may run in the real checkout.

---@class swarm.Limits
---@field agents? integer Agent calls. Default: 25.
---@field concurrency? integer Processes at once. Default: 8.
---@field effects? integer Default: 1,000,000.
---@field depth? integer Of child scripts. Default: 3.
---@field time? swarm.Duration
---@field tokens? integer
---@field cost? number

---@class swarm.CommandOptions
---@field scratch? swarm.Globs Changes to these paths that `write` does not cover are dropped.
---@field cwd? string
---@field env? table<string, string|number>
---@field secrets? string[] Environment variables to pass on, redacted from output.
---@field stdin? swarm.Text
---@field timeout? swarm.Duration Default: 30 minutes.
---@field network? boolean|"registries" The open network, for work that is safe to repeat; or the package registries, which a check has anyway.

--- Has exactly one of `check`, `review` and `approval`. The other options go with `check`.
---@class swarm.Gate: swarm.CommandOptions
---@field check? string[] A command that must exit 0.
---@field review? string Criteria that the run's whole change must meet.
---@field approval? string A question that a person must say yes to.
---@field idle? swarm.Duration With `review`, which takes `timeout` too.

---@class swarm.Workflow
---@field name? string
---@field description? string
---@field allow? swarm.Allow
---@field limits? swarm.Limits
---@field gates? table<string, swarm.Gate>

---@class swarm.TryOptions
---@field try? boolean Give a failure back as `ok = false` and `error`, in place of raising it.

---@class swarm.Options: swarm.TryOptions
---@field label? string What progress and history call the effect.

---@class swarm.Result
---@field ok boolean
---@field error? swarm.Failure Under `try`.

--- What `try` makes of a call that otherwise gives a bare value.
---@class swarm.Tried: swarm.Result
---@field value any

---@class swarm.ExecOptions: swarm.Options, swarm.CommandOptions
---@field write? swarm.Globs The paths that this command may change.
---@field may_fail? boolean Any exit code is a result, as for a test. Not with `write` or `external`.
---@field external? boolean Run in the real checkout with the user's credentials, once approved.

---@class swarm.ExecResult: swarm.Result
---@field code integer
---@field stdout string
---@field stderr string
---@field changed string[]
---@field withheld? string[] After a code other than 0, each host, service or variable that swarm kept from it.
---@field skipped? boolean A person chose not to repeat this `external`.

---@class swarm.Tools
---@field allow? string[] In the CLI's own tool names.
---@field deny? string[]

---@class swarm.AgentOptions: swarm.Options
---@field write? swarm.Globs The paths that this agent may change.
---@field scratch? swarm.Globs Changes to these paths that `write` does not cover are dropped.
---@field may_skip? boolean Lets a writing agent change nothing.
---@field network? boolean The open network, besides its vendor's hosts and the package registries.
---@field cwd? string
---@field schema? swarm.Schema The answer must fit it, and arrives as `value`.
---@field context? table<string, swarm.Text|swarm.Change> Texts or refs, by name.
---@field session? string An earlier result's `session`, to go on from.
---@field role? swarm.Role Sets the lowest tier that may serve.
---@field tier? integer Raises that tier: 1 to 3.
---@field effort? "low"|"medium"|"high"
---@field pool? string|string[] A name, or names in order of preference.
---@field model? string
---@field independent? (swarm.AgentResult|swarm.Review|{ family: string })[]|swarm.AgentResult Results whose authors may not serve. A bare family serves only if no other can.
---@field tools? swarm.Tools
---@field secrets? string[] Environment variables to pass on, redacted from output.
---@field timeout? swarm.Duration Default: 2 hours.
---@field idle? swarm.Duration The longest silence. Default: 15 minutes.

--- What the CLI did not report is nil.
---@class swarm.Usage
---@field input? integer
---@field cache_read? integer
---@field cache_write? integer
---@field output? integer
---@field cost? number
---@field quota? number
---@field marks table<string, "reported"|"estimated"|"unknown">

--- Prints and concatenates as its text.
---@class swarm.AgentResult: swarm.Result
---@field text string
---@field value any With `schema`, the answer as data.
---@field changed string[]
---@field change? swarm.Ref Of what it changed.
---@field dropped string[] What it wrote and was not kept: ignored paths, other than caches and by-products, and stray new files.
---@field pool string
---@field family string
---@field coauthors { pool: string, family: string }[] Those who began the work, if it moved between pools.
---@field model? string
---@field usage swarm.Usage
---@field session? string
---@field ref swarm.Ref Of the text.
---@operator concat(any): string

---@class swarm.ReviewOptions: swarm.Options
---@field subject swarm.Text|swarm.Change An agent that changed files is judged by its change.
---@field timeout? swarm.Duration
---@field idle? swarm.Duration

---@class swarm.Reviewer
---@field pool string
---@field family string
---@field model? string
---@field usage swarm.Usage
---@field independent boolean Its model family is not an author's.

---@class swarm.Review: swarm.Result
---@field summary string
---@field concerns string[]
---@field subject swarm.Ref What was judged.
---@field reviewer swarm.Reviewer

---@class swarm.GateResult: swarm.Result
---@field output string
---@field withheld string[] After a check's no, each host, service or variable that swarm kept from it.
---@field revision? string The hash of the files that it judged.
---@field change? { diff: string, ref: swarm.Ref } What a review judged.

---@class swarm.AskOptions: swarm.Options
---@field choices? string[]
---@field schema? swarm.Schema
---@field default? any The answer once `timeout` has passed.
---@field timeout? swarm.Duration

--- What is left of each limit that is set.
---@class swarm.Budget
---@field agents integer
---@field effects integer
---@field concurrency integer
---@field depth integer
---@field time? number Seconds.
---@field tokens? integer
---@field cost? number

---@class swarm.MapOptions: swarm.TryOptions
---@field concurrency? integer Items at once. Default: all, within `limits.concurrency`.
---@field key? fun(item: any, index: integer): any Names an item's task for a resume. Default: the item itself.

---@class swarm.Task
---@field await fun(self: swarm.Task): ... Gives the function's results, or raises its failure.
---@field cancel fun(self: swarm.Task) Stops the task and its descendants, and waits until they have ended.

---@class swarm.Semaphore
---@field run fun(self: swarm.Semaphore, fn: function, ...: any): ... Calls `fn` once a place is free.

---@class swarm.Change: swarm.Result
---@field value any What the function returned.
---@field files string[]
---@field diff string
---@field ref swarm.Ref

---@class swarm.Applied: swarm.Result
---@field changed string[]

---@class swarm.ChildOptions: swarm.Options
---@field inputs? table<string, any>
---@field allow? swarm.Allow At most what this script has. Default: no writes.
---@field limits? swarm.Limits It spends this script's budget too.

---@class swarm.Diagnostic
---@field severity "error"|"warning"
---@field message string
---@field file? string
---@field line? integer
---@field column? integer

---@class swarm.Checked: swarm.Result
---@field diagnostics swarm.Diagnostic[]
---@field allow swarm.Allow
---@field limits swarm.Limits
---@field gates table<string, table>

---@class swarm.Guidance
---@field id integer
---@field text string
---@field replace boolean It is the new objective.

--- Has every field of `swarm pools --json`.
---@class swarm.Pool
---@field name string
---@field state "available"|"constrained"|"unverified"|"unavailable"
---@field reason? string
---@field family string
---@field tier integer
---@field [string] any

---@class swarm.Route
---@field pool? string Without one, the call would wait if `waits`, and otherwise fail.
---@field model? string
---@field family? string
---@field floor integer The lowest tier that may serve.
---@field reason string
---@field waits boolean
---@field until? integer
---@field candidates { pool: string, eligible: boolean, won: boolean, reason: string }[]

---@class swarm
swarm = {}

--- Declares the script's inputs and gives their values. One without a `default` is required.
---@param schemas table<string, swarm.Schema>
---@return table<string, any>
function swarm.inputs(schemas) end

--- Declares the most that the script may do, and its gates. Comes after `inputs` and before any effect.
---@param header swarm.Workflow
function swarm.workflow(header) end

--- Runs a command in a private view. No shell reads the words.
---@param argv (string|number)[]
---@param options? swarm.ExecOptions
---@return swarm.ExecResult
function swarm.exec(argv, options) end

--- Asks an agent, which works in a private view.
---@param prompt swarm.Text
---@param options? swarm.AgentOptions
---@return swarm.AgentResult
function swarm.agent(prompt, options) end

--- Has an agent other than the author judge a subject. A no is `ok = false`, and is not raised.
---@param criteria string
---@param options swarm.ReviewOptions
---@return swarm.Review
function swarm.review(criteria, options) end

--- Runs a declared gate on this task's files. A no is `ok = false`, and is not raised.
---@param name string
---@param options? swarm.Options
---@return swarm.GateResult
function swarm.gate(name, options) end

--- Adds a gate that the run must pass. No script can remove or change one.
---@param name string
---@param definition swarm.Gate
---@param options? swarm.Options
function swarm.add_gate(name, definition, options) end

--- Checks Lua source and runs it as a child, which may call this script's gates.
---@param source swarm.Text
---@param options? swarm.ChildOptions
---@return any value What the child returns.
function swarm.expand(source, options) end

--- Runs a workflow of the project's `workflows/`, or a built-in one, as a child.
---@param name string
---@param options? swarm.ChildOptions
---@return any value What the child returns.
function swarm.call(name, options) end

--- Says what `expand` would find wrong, and runs nothing.
---@param source swarm.Text
---@param options? swarm.ChildOptions
---@return swarm.Checked
function swarm.check(source, options) end

---@class swarm.Project
---@field check? string The shell line that tests it: `swarm.toml`'s, or the usual one for its tools.
---@field sources string[] Globs for its source files and manifests.

--- What was known of the project when the run began. It is no effect, and may come before `swarm.inputs`.
---@return swarm.Project
function swarm.project() end

--- This API, as text for a prompt.
---@return string
function swarm.reference() end

--- What a person has sent with `swarm steer` since the last call. Not for children.
---@param options? swarm.Options
---@return swarm.Guidance[]
function swarm.steering(options) end

--- Asks a person. Only this task waits.
---@param question string
---@param options? swarm.AskOptions
---@return any
function swarm.ask(question, options) end

---@param duration swarm.Duration
---@param options? swarm.Options
function swarm.sleep(duration, options) end

---@param options? swarm.Options
---@return number seconds Since 1970; a resume gives the same.
function swarm.now(options) end

---@param options? swarm.Options
---@return swarm.Budget
function swarm.budget(options) end

--- Calls `fn` on every item side by side. A failure is raised once the others have finished.
---@generic T
---@param items T[]
---@param fn fun(item: T, index: integer): any
---@param options? swarm.MapOptions
---@return any[] results In item order; under `try`, each is a `swarm.Tried`.
function swarm.map(items, fn, options) end

--- Calls the functions side by side. A failure is raised once the others have finished.
---@param branches table<any, fun(): any>
---@param options? swarm.TryOptions
---@return table results By key; under `try`, each is a `swarm.Tried`.
function swarm.parallel(branches, options) end

--- Starts a task. It is cancelled if the script, or its isolate, ends first.
---@param key any Names the task for a resume.
---@param fn function
---@return swarm.Task
function swarm.spawn(key, fn) end

---@param places integer
---@return swarm.Semaphore
function swarm.semaphore(places) end

--- Calls `fn`, whose effects see each other's writes and land nothing.
---@param fn fun(): any
---@param options? swarm.TryOptions
---@return swarm.Change
function swarm.isolate(fn, options) end

--- Lands an isolate's change, or one that was refused.
---@param change swarm.Change|swarm.Failure|swarm.Ref
---@param options? swarm.Options
---@return swarm.Applied
function swarm.apply(change, options) end

--- Runs each branch in an isolate, applies the first that succeeds, and cancels the rest.
---@param branches table<any, fun(): any>
---@return any value, any key
function swarm.race(branches) end

--- Names what this task and its later children are doing.
---@param title string
function swarm.phase(title) end

--- Writes a line of progress to stderr.
---@param ... any
function swarm.log(...) end

---@class swarm.fs
swarm.fs = {}

---@param path string
---@return string
---@overload fun(path: string, options: swarm.Options): string|swarm.Tried
function swarm.fs.read(path) end

---@param globs swarm.Globs
---@return string[] paths Sorted.
---@overload fun(globs: swarm.Globs, options: swarm.Options): string[]|swarm.Tried
function swarm.fs.list(globs) end

--- The path must match `allow.write`.
---@param path string
---@param data swarm.Text
---@param options? swarm.Options
---@return swarm.Tried? outcome Under `try`.
function swarm.fs.write(path, data, options) end

--- The path must match `allow.write`.
---@param path string
---@param options? swarm.Options
---@return swarm.Tried? outcome Under `try`.
function swarm.fs.remove(path, options) end

---@class swarm.cas
swarm.cas = {}

---@param data swarm.Text
---@return swarm.Ref
---@overload fun(data: swarm.Text, options: swarm.Options): swarm.Ref|swarm.Tried
function swarm.cas.put(data) end

---@param ref swarm.Ref
---@return string
---@overload fun(ref: swarm.Ref, options: swarm.Options): string|swarm.Tried
function swarm.cas.get(ref) end

---@class swarm.router
swarm.router = {}

---@param options? swarm.Options
---@return swarm.Pool[]
function swarm.router.pools(options) end

--- The route that an agent call with these options would get, and why.
---@param options? swarm.AgentOptions
---@return swarm.Route
function swarm.router.pick(options) end

---@class swarm.json
---@field null lightuserdata JSON's null, where nil would cut a list short.
swarm.json = {}

--- Raises on what JSON cannot hold. An empty table is an object unless `array` marked it.
---@param value any
---@return string
function swarm.json.encode(value) end

--- null becomes nil, or `swarm.json.null` in a list.
---@param text swarm.Text
---@return any
function swarm.json.decode(text) end

--- Marks a table as a list, even when it is empty.
---@param list? any[]
---@return any[]
function swarm.json.array(list) end
