-- The keys of the jobs that an attempt reruns, as a JSON list. It is empty unless jobs were chosen.
ALTER TABLE served_attempts ADD COLUMN jobs TEXT NOT NULL DEFAULT '[]';
