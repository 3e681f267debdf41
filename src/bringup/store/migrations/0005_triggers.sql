-- What forges have sent and polls have found, in the order in which it is acted on.
CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    key TEXT NOT NULL,              -- the same key is acted on only once
    source TEXT NOT NULL,           -- webhook, poll or run
    event TEXT NOT NULL,
    payload TEXT NOT NULL,          -- a JSON object in GitHub's shape; emptied once it is dealt with
    received REAL NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting',  -- then done, or failed
    UNIQUE (repo, key)
);
CREATE INDEX waiting_deliveries ON deliveries (repo) WHERE state = 'waiting';
CREATE INDEX webhook_deliveries ON deliveries (repo, received) WHERE source = 'webhook';

-- Where each branch, tag and pull request stood after the last event about it that was acted on.
CREATE TABLE tips (
    repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    ref TEXT NOT NULL,              -- or 'refs' or 'pulls', to say that those have been listed once
    tip TEXT NOT NULL,              -- a commit, or 'closed'
    PRIMARY KEY (repo, ref)
) WITHOUT ROWID;

CREATE TABLE schedules (
    repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    workflow TEXT NOT NULL,
    cron TEXT NOT NULL,
    timezone TEXT NOT NULL,
    due REAL NOT NULL,
    PRIMARY KEY (repo, workflow, cron, timezone)
) WITHOUT ROWID;

-- The attempts whose end has not yet been passed on, to the forge and to the workflows that follow them.
CREATE TABLE followed (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    attempt INTEGER NOT NULL
);
CREATE TRIGGER follow_attempts AFTER INSERT ON served_attempts
BEGIN INSERT INTO followed (run, attempt) VALUES (new.run, new.attempt); END;

-- What each commit status should be. A row stays after it is sent, so that no older attempt takes its place.
CREATE TABLE statuses (
    repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    sha TEXT NOT NULL,
    context TEXT NOT NULL COLLATE NOCASE,
    state TEXT NOT NULL,
    description TEXT NOT NULL,
    run INTEGER NOT NULL,
    rank INTEGER NOT NULL,          -- the id that its attempt had in `followed`
    changed REAL NOT NULL,
    turn INTEGER,                   -- its place in the line of those to send, or null
    PRIMARY KEY (repo, sha, context)
) WITHOUT ROWID;
CREATE INDEX unsent_statuses ON statuses (repo, turn) WHERE turn IS NOT NULL;
