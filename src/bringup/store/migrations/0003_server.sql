-- What the scheduler of each unfinished run of the server has been told, in order.
CREATE TABLE facts (
    sequence INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    kind TEXT NOT NULL,
    data TEXT NOT NULL              -- a JSON object
);
CREATE INDEX facts_of_run ON facts (run);

ALTER TABLE claims ADD COLUMN key TEXT NOT NULL DEFAULT '';

CREATE TABLE repos (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,       -- as people call it on this server
    url TEXT NOT NULL,                              -- with no credentials
    full_name TEXT NOT NULL UNIQUE COLLATE NOCASE,  -- owner/name, as its runs have it
    server_url TEXT NOT NULL,
    forge TEXT NOT NULL,                            -- github, gitea, or git for a plain remote
    api_url TEXT NOT NULL,
    default_branch TEXT NOT NULL,
    poll_seconds REAL NOT NULL,                     -- 0 if it is not polled
    created REAL NOT NULL
);

-- The events that have been acted on. A row is added in the same transaction as its runs.
CREATE TABLE causes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    key TEXT NOT NULL,
    created REAL NOT NULL,
    UNIQUE (repo, key)
);

CREATE TABLE served_runs (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    repo INTEGER NOT NULL,
    cause INTEGER NOT NULL,
    origin TEXT NOT NULL,           -- of its code: repository, fork or upload
    actor TEXT NOT NULL,
    title TEXT NOT NULL,            -- of the commit or the pull request
    branch TEXT NOT NULL,           -- or the tag; of a pull request, its head
    head_sha TEXT NOT NULL,         -- the commit that was pushed, where a pull request runs a merge
    pull INTEGER                    -- the number of its pull request
);
CREATE INDEX served_runs_of_cause ON served_runs (cause);

-- For lists of runs, which are filtered and then read from the newest.
CREATE INDEX runs_by_repository ON runs (repository);
CREATE INDEX runs_by_workflow ON runs (workflow, repository);
CREATE INDEX runs_by_event ON runs (event);
CREATE INDEX attempts_by_result ON attempts (result, run);
CREATE INDEX served_runs_by_branch ON served_runs (branch);
CREATE INDEX served_runs_by_actor ON served_runs (actor);
CREATE INDEX served_runs_by_commit ON served_runs (head_sha);

CREATE TABLE served_attempts (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    actor TEXT NOT NULL,
    only_failed INTEGER NOT NULL,
    resume_from TEXT,
    altered INTEGER NOT NULL,       -- it is resumed, or takes over jobs from an attempt that was
    variables TEXT NOT NULL,        -- a JSON object: the repository's, as they were when it began
    callees TEXT NOT NULL,          -- a JSON object: the texts of the workflows that it calls from elsewhere
    PRIMARY KEY (run, attempt)
) WITHOUT ROWID;

-- Waiting and use as sums, so that a page reads as little after a million jobs as after a thousand.
CREATE TABLE waits (
    span INTEGER NOT NULL,          -- in seconds: an hour or a day
    start INTEGER NOT NULL,
    labels TEXT NOT NULL,           -- a JSON list, in lower case and sorted
    magnitude INTEGER NOT NULL,     -- these jobs waited less than 2 to this power, in seconds
    jobs INTEGER NOT NULL,
    seconds REAL NOT NULL,
    PRIMARY KEY (span, start, labels, magnitude)
) WITHOUT ROWID;

CREATE TABLE uses (
    span INTEGER NOT NULL,
    start INTEGER NOT NULL,
    machine TEXT NOT NULL,
    device TEXT NOT NULL,           -- or empty, for all the jobs of the machine
    jobs INTEGER NOT NULL,
    seconds REAL NOT NULL,
    PRIMARY KEY (span, start, machine, device)
) WITHOUT ROWID;

CREATE TABLE reviews (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    environment TEXT NOT NULL COLLATE NOCASE,   -- or empty, for the code of a fork
    approved INTEGER NOT NULL,
    reviewer TEXT NOT NULL,
    created REAL NOT NULL,
    PRIMARY KEY (run, attempt, environment)
) WITHOUT ROWID;

CREATE TABLE environments (
    repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    name TEXT NOT NULL COLLATE NOCASE,
    branches TEXT NOT NULL,         -- a JSON list of patterns; an empty one lets every ref in
    reviewers TEXT NOT NULL,        -- a JSON list of names, of whom one must approve
    PRIMARY KEY (repo, name)
) WITHOUT ROWID;

-- Variables, secrets, and the server's own credentials for a repository's forge.
CREATE TABLE vault (
    repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    environment TEXT NOT NULL COLLATE NOCASE,   -- or empty, for the whole repository
    kind TEXT NOT NULL,             -- variable, secret or credential
    name TEXT NOT NULL COLLATE NOCASE,
    value BLOB NOT NULL,            -- a nonce, then the text under AES-256-GCM with the key in $BRINGUP_HOME/vault.key
    protected INTEGER NOT NULL,
    updated REAL NOT NULL,
    PRIMARY KEY (repo, environment, kind, name)
) WITHOUT ROWID;

-- It has the runs of a workflow in the order of their ids, whatever their repositories.
CREATE INDEX runs_by_workflow_alone ON runs (workflow);
