CREATE TABLE people (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    forge_url TEXT NOT NULL,
    account_id INTEGER NOT NULL,        -- at the forge, where it stays when the account is renamed
    name TEXT NOT NULL COLLATE NOCASE,  -- their login when they first signed in
    signed_in REAL NOT NULL,
    forge_token BLOB,                   -- OAuth's JSON under the vault's key; null once they are signed out
    UNIQUE (forge_url, account_id),
    UNIQUE (forge_url, name)
);

-- Null for a token that an admin made.
ALTER TABLE tokens ADD COLUMN person INTEGER REFERENCES people ON DELETE CASCADE;
