-- SHA-256, in hexadecimal, once an agent has sent the entry or asked for it
ALTER TABLE caches ADD COLUMN digest TEXT;

-- The id of the agent's upload that made the row, by which a repeated request is recognised
ALTER TABLE caches ADD COLUMN delivery TEXT;
ALTER TABLE artifacts ADD COLUMN delivery TEXT;
