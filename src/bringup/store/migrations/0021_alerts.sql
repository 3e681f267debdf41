-- The last known state of each thing that alerts are about. It changes in the transaction that adds the alert.
CREATE TABLE alert_states (
    subject TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    expires REAL                    -- for a thing that does not last, such as an approval
) WITHOUT ROWID;

-- Changes of metrics up to this run are the home's past.
INSERT INTO alert_states SELECT 'last run before alerts', coalesce(max(run), 0), NULL FROM served_runs;

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    subject TEXT NOT NULL,
    state TEXT NOT NULL,
    level TEXT NOT NULL,            -- info, success, warning or failure
    title TEXT NOT NULL,
    body TEXT NOT NULL,
    path TEXT NOT NULL,             -- of its link
    created REAL NOT NULL,
    due REAL,                       -- later than `created` if its subject changes often; null if it is only logged
    logged INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX alerts_of_subject ON alerts (subject, due);
CREATE INDEX unlogged_alerts ON alerts (id) WHERE NOT logged;

-- A row is removed once the receiver has taken the alert.
CREATE TABLE unsent_alerts (
    receiver TEXT NOT NULL,         -- SHA-256 of its URL
    alert INTEGER NOT NULL REFERENCES alerts ON DELETE CASCADE,
    failures INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (receiver, alert)
) WITHOUT ROWID;
CREATE INDEX receivers_of_alert ON unsent_alerts (alert);

-- The attempts of a repository's own branches that alerts have yet to look at.
CREATE TABLE unchecked_attempts (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    stage TEXT NOT NULL DEFAULT 'result',   -- then metrics
    PRIMARY KEY (run, attempt)
) WITHOUT ROWID;

CREATE TRIGGER check_attempts AFTER INSERT ON served_attempts
WHEN EXISTS (SELECT 1 FROM served_runs WHERE run = new.run AND origin = 'repository' AND pull IS NULL)
BEGIN INSERT OR IGNORE INTO unchecked_attempts (run, attempt) VALUES (new.run, new.attempt); END;

INSERT INTO unchecked_attempts (run, attempt)
SELECT run, attempt FROM attempts JOIN served_runs USING (run)
WHERE result IS NULL AND origin = 'repository' AND pull IS NULL;
