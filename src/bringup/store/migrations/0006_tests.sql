-- The history of tests. None of it refers to `runs`, since it outlives them.

CREATE TABLE legs (
    id INTEGER PRIMARY KEY,
    repository TEXT NOT NULL,
    workflow TEXT NOT NULL,
    job TEXT NOT NULL,
    matrix TEXT NOT NULL,           -- a JSON object with sorted keys
    UNIQUE (repository, workflow, job, matrix)
);

-- One try of a job that found something.
CREATE TABLE trials (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    leg INTEGER NOT NULL REFERENCES legs,
    run INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    key TEXT NOT NULL,              -- of its job
    try INTEGER NOT NULL,           -- from 0
    name TEXT NOT NULL,             -- of its job
    time REAL NOT NULL,
    ref TEXT NOT NULL,
    sha TEXT NOT NULL,
    work TEXT NOT NULL,             -- stands for what it had on top of that commit; empty for nothing
    settings TEXT NOT NULL,         -- a digest of its workflow, inputs, variables and --env
    branch TEXT NOT NULL,           -- whose history it is part of; empty for a pull request, a tag or uncommitted work
    base TEXT NOT NULL,             -- the branch that it is compared with
    runs_on TEXT NOT NULL,
    machine TEXT NOT NULL,
    devices TEXT NOT NULL,          -- their ids
    device_kind TEXT NOT NULL,
    counts INTEGER NOT NULL,        -- in history: not if it ran a fork or an upload, or its device or machine failed
    passed INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    skipped INTEGER NOT NULL DEFAULT 0,
    UNIQUE (run, attempt, key, try)
);
CREATE INDEX trials_of_leg ON trials (leg);
CREATE INDEX trials_of_commit ON trials (sha);

-- Blame falls only after a job has sent its findings, and whoever lays it stores one of these events.
CREATE TRIGGER void_retried_trials AFTER INSERT ON events WHEN NEW.kind = 'JobRetried' BEGIN
    UPDATE trials SET counts = 0 WHERE run = NEW.run AND attempt = NEW.attempt AND key = NEW.job AND try < (
        SELECT count(*) FROM events WHERE run = NEW.run AND attempt = NEW.attempt AND job = NEW.job AND kind = NEW.kind
    ); END;
CREATE TRIGGER void_faulty_trials AFTER INSERT ON events
WHEN NEW.kind = 'JobFinished' AND json_extract(NEW.data, '$.fault') IS NOT NULL BEGIN
    UPDATE trials SET counts = 0 WHERE run = NEW.run AND attempt = NEW.attempt AND key = NEW.job; END;

CREATE TABLE tests (
    id INTEGER PRIMARY KEY,
    repository TEXT NOT NULL,
    name TEXT NOT NULL,
    UNIQUE (name, repository)
);

-- In the order of trials, so that a new one only adds pages at the end. A test's history is a look-up in each trial of
-- the legs that have had it, where an index by test would have every trial rewrite all of its pages.
CREATE TABLE results (
    trial INTEGER NOT NULL REFERENCES trials ON DELETE CASCADE,
    test INTEGER NOT NULL,
    outcome INTEGER NOT NULL,       -- 0 skipped, 1 passed, 2 failed, 3 both
    seconds REAL,
    inferred INTEGER NOT NULL,      -- its tool named only the failures, and it was not among them
    PRIMARY KEY (trial, test)
) WITHOUT ROWID;

CREATE TABLE tests_of_legs (
    test INTEGER NOT NULL,
    leg INTEGER NOT NULL,
    PRIMARY KEY (test, leg)
) WITHOUT ROWID;

CREATE TABLE failures (
    trial INTEGER NOT NULL REFERENCES trials ON DELETE CASCADE,
    test INTEGER NOT NULL,
    step INTEGER NOT NULL,          -- 0 if it is known only from a file
    suite TEXT NOT NULL,
    output TEXT NOT NULL,
    UNIQUE (trial, test)
);
CREATE INDEX failures_of_test ON failures (test, trial);
CREATE INDEX failures_of_suite ON failures (suite, trial, test);

-- The suites that ran to their end without naming all that passed.
CREATE TABLE quiet_suites (
    trial INTEGER NOT NULL REFERENCES trials ON DELETE CASCADE,
    suite TEXT NOT NULL,
    PRIMARY KEY (trial, suite)
) WITHOUT ROWID;

CREATE TABLE coverage (
    trial INTEGER NOT NULL REFERENCES trials ON DELETE CASCADE,
    path TEXT NOT NULL,
    lines INTEGER NOT NULL,
    covered INTEGER NOT NULL,
    PRIMARY KEY (trial, path)
) WITHOUT ROWID;
