CREATE TABLE tokens (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,             -- of the person or the machine that holds it
    role TEXT NOT NULL,             -- viewer, developer, admin or agent
    created REAL NOT NULL,
    expires REAL,
    digest TEXT NOT NULL UNIQUE     -- SHA-256; the token itself is not stored
);

CREATE TABLE sessions (
    digest TEXT PRIMARY KEY,        -- SHA-256 of the cookie
    token INTEGER NOT NULL REFERENCES tokens ON DELETE CASCADE,
    expires REAL NOT NULL
) WITHOUT ROWID;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,
    actor TEXT NOT NULL,            -- or empty, for someone unknown
    token INTEGER,                  -- its id, which outlasts it here
    address TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL
);
