-- Times are milliseconds since 1970. Columns marked JSON hold the types of src/model/.

CREATE TABLE runs (
  number     INTEGER PRIMARY KEY,
  id         TEXT NOT NULL UNIQUE,
  workspace  BLOB NOT NULL,
  name       TEXT NOT NULL,
  program    TEXT NOT NULL,    -- JSON: script, modules and inputs
  grants     TEXT NOT NULL,    -- JSON
  stage      INTEGER NOT NULL,
  generation INTEGER NOT NULL, -- counts owners; every write checks it
  status     TEXT NOT NULL,    -- JSON
  created    INTEGER NOT NULL,
  started    INTEGER NOT NULL, -- by the latest owner
  stopped    INTEGER,
  elapsed    INTEGER NOT NULL, -- under earlier owners
  report     TEXT,             -- JSON
  earlier_events INTEGER NOT NULL DEFAULT 0 -- under earlier owners
);
CREATE INDEX runs_by_workspace ON runs (workspace, number);

CREATE TABLE effects (
  run        TEXT NOT NULL,
  id         INTEGER NOT NULL,
  key        BLOB NOT NULL,
  task       TEXT NOT NULL,
  basis      BLOB NOT NULL,
  kind       TEXT NOT NULL,
  label      TEXT NOT NULL,
  phase      TEXT,
  file       TEXT,
  line       INTEGER,
  standing   INTEGER NOT NULL DEFAULT 0, -- these three sum the receipt up, so that lists need not parse it
  tokens     INTEGER NOT NULL DEFAULT 0,
  cost       REAL,
  request    TEXT NOT NULL,    -- JSON
  started    INTEGER NOT NULL,
  proposal   TEXT,             -- JSON: the receipt of finished work whose change has not landed yet
  receipt    TEXT,             -- JSON; null when cut off
  ended      INTEGER,
  position   INTEGER,          -- the order in which the script got its results
  superseded INTEGER NOT NULL DEFAULT 0, -- no longer replayed
  built_on   INTEGER NOT NULL DEFAULT 0, -- a failure that later work rests on
  PRIMARY KEY (run, id)
) WITHOUT ROWID;

-- A row holds all the events of one commit. Those about an effect's start and end only point to its row.
CREATE TABLE events (
  run     TEXT NOT NULL,
  last    INTEGER NOT NULL,    -- the number of the last entry
  entries TEXT NOT NULL,       -- JSON
  PRIMARY KEY (run, last)
) WITHOUT ROWID;

-- What the `notify` command has been told.
CREATE TABLE notices (
  run     TEXT NOT NULL,
  subject BLOB NOT NULL,
  PRIMARY KEY (run, subject)
) WITHOUT ROWID;

-- Every change to a checkout. A row is written before the first file moves.
CREATE TABLE ledger (
  run     TEXT NOT NULL,
  number  INTEGER NOT NULL,
  cause   TEXT NOT NULL,       -- JSON
  change  BLOB NOT NULL,
  pending INTEGER NOT NULL,
  PRIMARY KEY (run, number)
) WITHOUT ROWID;
CREATE INDEX pending_landings ON ledger (run) WHERE pending;

CREATE TABLE waits (
  run     TEXT NOT NULL,
  id      INTEGER NOT NULL,
  subject BLOB NOT NULL,       -- what exactly an answer is good for
  wait    TEXT NOT NULL,       -- JSON
  asked   INTEGER NOT NULL,
  open    INTEGER NOT NULL,
  answer  TEXT,                -- JSON
  PRIMARY KEY (run, id),
  UNIQUE (run, subject)
) WITHOUT ROWID;

-- Guidance, and requests to cancel.
CREATE TABLE messages (
  run     TEXT NOT NULL,
  id      INTEGER NOT NULL,
  message TEXT NOT NULL,       -- JSON
  sent    INTEGER NOT NULL,
  settled INTEGER,             -- when what was cancelled had stopped
  PRIMARY KEY (run, id)
) WITHOUT ROWID;

-- Those that a person has imported or continued.
CREATE TABLE conversations (
  id      TEXT PRIMARY KEY,
  title   TEXT NOT NULL,
  created INTEGER NOT NULL,
  turns   TEXT NOT NULL        -- JSON: the one that it began as, then each reply as it came
) WITHOUT ROWID;

-- Messages in them, each with the run that sends it. A row outlives its run.
CREATE TABLE deliveries (
  number       INTEGER PRIMARY KEY,
  run          TEXT NOT NULL UNIQUE,
  conversation TEXT NOT NULL,
  text         TEXT NOT NULL,
  sent         INTEGER NOT NULL DEFAULT 0
);

-- What all runs share: how pools stand, what probes found, the strategy.
CREATE TABLE shared (
  key      TEXT PRIMARY KEY,
  document TEXT NOT NULL       -- JSON
) WITHOUT ROWID;

-- Larger blobs are files in cas/.
CREATE TABLE blobs (
  hash    BLOB NOT NULL UNIQUE,
  claimed INTEGER NOT NULL,    -- see claims.rs; for a file, this is its mtime
  data    BLOB NOT NULL
);
