CREATE TABLE fleet (
    id TEXT NOT NULL                -- in the names of this server's workflows and queues, since a cluster may be shared
);

INSERT INTO fleet VALUES (lower(hex(randomblob(8))));

CREATE TABLE agents (
    name TEXT PRIMARY KEY,
    token INTEGER NOT NULL,         -- the id of the one that the name belongs to
    seat TEXT NOT NULL,             -- stands for the folder that its process has locked
    session TEXT NOT NULL,          -- SHA-256 of what its process is known by
    version TEXT NOT NULL,
    report TEXT NOT NULL,           -- its last, as JSON
    drained INTEGER NOT NULL,
    seen REAL NOT NULL
) WITHOUT ROWID;

CREATE TABLE placements (
    id TEXT PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    job TEXT NOT NULL,
    agent TEXT NOT NULL,
    placed REAL NOT NULL,
    waited REAL NOT NULL,
    earlier_output INTEGER NOT NULL, -- how many records of the job's log are from earlier tries
    events INTEGER NOT NULL         -- how many of this try's other events are stored
) WITHOUT ROWID;
