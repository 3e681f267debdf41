-- The workflows that start no run, with who disabled each, when and why.
CREATE TABLE disabled_workflows (
    repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    path TEXT NOT NULL,
    actor TEXT NOT NULL,
    since REAL NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (repo, path)
) WITHOUT ROWID;

-- The runs that a trigger would have started, had their workflows not been disabled.
CREATE TABLE missed_runs (
    cause INTEGER NOT NULL REFERENCES causes ON DELETE CASCADE,
    head_sha TEXT NOT NULL,
    event TEXT NOT NULL,
    path TEXT NOT NULL,
    name TEXT NOT NULL,             -- of the workflow
    PRIMARY KEY (cause, path)
) WITHOUT ROWID;
CREATE INDEX missed_runs_by_commit ON missed_runs (head_sha);
