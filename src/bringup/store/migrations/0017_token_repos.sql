-- A JSON list of the ids of the repositories that a token is held to, or null if it holds for the whole server.
-- An id is never given again, so a token gains nothing from a new repository with the name of a removed one.
ALTER TABLE tokens ADD COLUMN repos TEXT;
