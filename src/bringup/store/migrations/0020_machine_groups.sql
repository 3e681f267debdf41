CREATE TABLE reserved_groups (
    name TEXT PRIMARY KEY           -- in lower case; it stays reserved when its last repository is removed
) WITHOUT ROWID;

CREATE TABLE reserved_group_repos (
    name TEXT NOT NULL REFERENCES reserved_groups ON DELETE CASCADE,
    repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    PRIMARY KEY (name, repo)
) WITHOUT ROWID;

CREATE TABLE drains (
    machine TEXT PRIMARY KEY,       -- an agent, or the server's own machine
    reason TEXT NOT NULL,
    actor TEXT NOT NULL,            -- or empty, if an earlier release drained it
    time REAL                       -- likewise null
) WITHOUT ROWID;

INSERT INTO drains SELECT name, '', '', NULL FROM agents WHERE drained;

CREATE TABLE agent_token_limits (
    token INTEGER PRIMARY KEY REFERENCES tokens ON DELETE CASCADE,
    machine TEXT,                   -- null allows any, as in the next two
    labels TEXT,                    -- as JSON
    machine_group TEXT
);

ALTER TABLE agents RENAME TO old_agents;

CREATE TABLE agents (
    name TEXT PRIMARY KEY,
    token INTEGER NOT NULL,         -- the id of the one that the name belongs to
    seat TEXT NOT NULL,             -- stands for the folder that its process has locked
    session TEXT NOT NULL,          -- SHA-256 of what its process is known by
    version TEXT NOT NULL,
    protocol INTEGER NOT NULL,
    report TEXT NOT NULL,           -- its last, as JSON
    seen REAL NOT NULL
) WITHOUT ROWID;

INSERT INTO agents
SELECT name, token, seat, session, version, CASE version WHEN '0.1.0' THEN 1 ELSE 2 END, report, seen FROM old_agents;

DROP TABLE old_agents;
