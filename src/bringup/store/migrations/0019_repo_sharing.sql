-- Whose jobs may read a repository's artifacts, and use it as a private action. Earlier releases let every job do so.
CREATE TABLE repo_sharing (
    repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    shared_with INTEGER REFERENCES repos ON DELETE CASCADE      -- or null, for all repositories
);
INSERT INTO repo_sharing SELECT id, NULL FROM repos;

-- For the list of runs of someone who sees several repositories. The table's own rows are too long to scan.
CREATE INDEX runs_with_repository ON runs (id, repository);
