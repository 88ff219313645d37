-- What a run holds on to besides what its other rows name.
CREATE TABLE held (
  run  TEXT NOT NULL,
  what TEXT NOT NULL,          -- JSON: a hash, and what kind of blob it names
  PRIMARY KEY (run, what)
) WITHOUT ROWID;

-- In format 1, a mention in a note or in printed text kept a blob. It still does in the events up to this one.
ALTER TABLE runs ADD COLUMN untyped_events INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET untyped_events = (SELECT ifnull(max(last), 0) FROM events WHERE run = runs.id);

-- The git branch that the run's changes are for.
ALTER TABLE runs ADD COLUMN branch TEXT;

-- An edited script has written over the effect's change, which lands again if the effect is asked for.
ALTER TABLE effects ADD COLUMN displaced INTEGER NOT NULL DEFAULT 0;

-- A run keeps the text that `swarm.reference` gave it. In format 1, only its planner's requests name that.
UPDATE runs SET program = json_set(program, '$.reference', shown.api) FROM (
  SELECT run, request ->> '$.agent.context.api' AS api, max(id) FROM effects
  WHERE kind = 'agent' AND file = 'std/plan.lua' GROUP BY run
) AS shown WHERE shown.run = runs.id AND shown.api IS NOT NULL;

-- What tells the run's project from others once it has been moved; see places.rs.
ALTER TABLE runs ADD COLUMN folder TEXT;
CREATE INDEX runs_by_folder ON runs (folder);
