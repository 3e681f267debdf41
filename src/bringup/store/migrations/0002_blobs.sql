-- A blob is the name of a file in the home's folder of the same name as the table. A row is added after its file is whole.

CREATE TABLE caches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    repository TEXT NOT NULL COLLATE NOCASE,
    scope TEXT NOT NULL,            -- the ref of the run that saved it
    key TEXT NOT NULL,
    folded_key TEXT NOT NULL,       -- keys match in any case
    version TEXT NOT NULL,          -- a hash of its paths and its format
    blob TEXT NOT NULL UNIQUE,
    size INTEGER NOT NULL,
    created REAL NOT NULL,
    used REAL NOT NULL,
    UNIQUE (repository, scope, version, folded_key)
);

CREATE TABLE artifacts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    job TEXT NOT NULL,              -- the key of the leg that uploaded it
    name TEXT NOT NULL,
    zipped INTEGER NOT NULL,        -- else it is one file, as it was
    digest TEXT NOT NULL,           -- SHA-256, in hexadecimal
    blob TEXT NOT NULL UNIQUE,
    size INTEGER NOT NULL,
    created REAL NOT NULL,
    expires REAL NOT NULL,
    UNIQUE (run, name)
);
