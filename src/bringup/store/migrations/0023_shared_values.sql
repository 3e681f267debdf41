-- The repository 0 stands for all repositories, so a trigger takes the place of the foreign key.
CREATE TABLE new_vault (
    repo INTEGER NOT NULL,
    environment TEXT NOT NULL COLLATE NOCASE,   -- or empty, for the whole repository
    kind TEXT NOT NULL,             -- variable, secret or credential
    name TEXT NOT NULL COLLATE NOCASE,
    value BLOB NOT NULL,            -- a nonce, then the text under AES-256-GCM with the key in $BRINGUP_HOME/vault.key
    protected INTEGER NOT NULL,
    updated REAL NOT NULL,
    PRIMARY KEY (repo, environment, kind, name)
) WITHOUT ROWID;

INSERT INTO new_vault SELECT repo, environment, kind, name, value, protected, updated FROM vault;
DROP TABLE vault;
ALTER TABLE new_vault RENAME TO vault;

CREATE TRIGGER empty_vault_of_repo AFTER DELETE ON repos BEGIN DELETE FROM vault WHERE repo = old.id; END;
