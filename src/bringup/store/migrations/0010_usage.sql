-- Sums in place of single stays, so that a page reads as little after a million jobs as after a thousand.
DROP TABLE stays;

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
