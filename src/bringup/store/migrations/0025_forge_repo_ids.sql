-- A repository's id at its forge. Another repository that later takes its owner/name has another id.
CREATE TABLE forge_repo_ids (
    repo INTEGER NOT NULL REFERENCES repos ON DELETE CASCADE,
    api_url TEXT NOT NULL,
    forge_id INTEGER NOT NULL,
    PRIMARY KEY (repo, api_url)
);
