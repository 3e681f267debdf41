-- Whether the pending status of a missed run has been queued for the forge.
ALTER TABLE missed_runs ADD COLUMN is_reported INTEGER NOT NULL DEFAULT 0;
CREATE INDEX unreported_missed_runs ON missed_runs (cause) WHERE NOT is_reported;
