-- The runs that hold a device for a person.
CREATE TABLE borrowings (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    token INTEGER NOT NULL,         -- with which it was asked for
    seconds REAL NOT NULL,          -- for which it was asked
    extension REAL NOT NULL,        -- the seconds that were added later
    terminal INTEGER                -- whether its shell has one; null until its owner has attached
);

-- The attempts whose jobs were moved up in the queue.
CREATE TABLE queue_moves (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    time REAL NOT NULL,
    ahead_of_all INTEGER NOT NULL,  -- or else only of its repository's other runs
    PRIMARY KEY (run, attempt)
) WITHOUT ROWID;
