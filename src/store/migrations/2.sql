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
