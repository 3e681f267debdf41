-- The history of metrics. Values are compared only within one series.

CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    repository TEXT NOT NULL,       -- may be empty if it was imported
    leg INTEGER NOT NULL,           -- 0 if it was imported
    device_kind TEXT NOT NULL,      -- of the job's devices, or else its processor
    name TEXT NOT NULL,
    unit TEXT NOT NULL,
    better TEXT NOT NULL,           -- lower, higher or neither
    UNIQUE (leg, device_kind, name, unit, repository)
);

-- The trials that have metrics.
CREATE TABLE measured_trials (
    trial INTEGER PRIMARY KEY REFERENCES trials ON DELETE CASCADE,
    position REAL NOT NULL,         -- of its commit: greater than that of the commit's parent
    succeeded INTEGER NOT NULL DEFAULT 0
);

CREATE TRIGGER admit_measured_trials AFTER INSERT ON events
WHEN NEW.kind = 'JobFinished' AND json_extract(NEW.data, '$.result') = 'success' BEGIN
    UPDATE measured_trials SET succeeded = 1 WHERE trial IN (
        SELECT id FROM trials WHERE run = NEW.run AND attempt = NEW.attempt AND key = NEW.job
    ); END;

CREATE TABLE measurements (
    trial INTEGER NOT NULL REFERENCES trials ON DELETE CASCADE,
    series INTEGER NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (trial, series)
) WITHOUT ROWID;
CREATE INDEX measurements_of_series ON measurements (series, trial, value);

CREATE TABLE imported_measurements (
    series INTEGER NOT NULL REFERENCES series,
    position INTEGER NOT NULL,      -- the oldest first
    sha TEXT NOT NULL,              -- any text that stands for a commit
    value REAL NOT NULL,
    PRIMARY KEY (series, position)
) WITHOUT ROWID;
