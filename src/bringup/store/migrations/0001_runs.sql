-- Times are seconds since the epoch. A result is null until it is success, failure, cancelled or skipped.

CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    repository TEXT NOT NULL,       -- owner/name
    workflow TEXT NOT NULL,         -- its path in the repository
    number INTEGER NOT NULL,        -- counts the runs of that workflow
    event TEXT NOT NULL,
    ref TEXT NOT NULL,
    recipe TEXT NOT NULL            -- a JSON object: all that a rerun needs, but for secrets
);

CREATE TABLE run_numbers (
    repository TEXT NOT NULL,
    workflow TEXT NOT NULL,
    latest INTEGER NOT NULL,
    PRIMARY KEY (repository, workflow)
) WITHOUT ROWID;

-- A run has one attempt, and another for each rerun or resume.
CREATE TABLE attempts (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    name TEXT NOT NULL,
    sha TEXT NOT NULL,
    resumed INTEGER NOT NULL,
    owner TEXT NOT NULL,            -- the process that drives it
    cancel INTEGER NOT NULL DEFAULT 0,  -- 1 once that is asked for, and 2 by force
    result TEXT,
    reason TEXT,
    created REAL NOT NULL,
    finished REAL,
    PRIMARY KEY (run, attempt)
) WITHOUT ROWID;
CREATE INDEX unfinished_attempts ON attempts (owner) WHERE result IS NULL;

-- Everything that happened in an attempt, in order. Its jobs and steps are read from these.
CREATE TABLE events (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    job TEXT NOT NULL,              -- the leg's key
    time REAL NOT NULL,
    kind TEXT NOT NULL,
    data TEXT NOT NULL,             -- a JSON object
    PRIMARY KEY (run, attempt, sequence)
) WITHOUT ROWID;

-- The holder and the waiters of each concurrency group, oldest first.
CREATE TABLE claims (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    repository TEXT NOT NULL,
    name TEXT NOT NULL,             -- the group, case-folded
    run INTEGER NOT NULL,
    owner TEXT NOT NULL,
    holding INTEGER NOT NULL DEFAULT 0,
    displaced_by INTEGER            -- the run that asks this claimant to cancel itself
);
