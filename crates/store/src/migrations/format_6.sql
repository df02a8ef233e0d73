-- The tables of format 6, the first that was released. A new database starts from these and is
-- then migrated, so this file never changes. tests/stored_shape.txt shows the current tables.

CREATE TABLE tasks (
    id      INTEGER PRIMARY KEY,
    token   TEXT NOT NULL UNIQUE,
    settled INTEGER NOT NULL,
    data    TEXT NOT NULL
) STRICT;
CREATE INDEX unsettled_tasks ON tasks (id) WHERE NOT settled;
CREATE INDEX settled_tasks ON tasks (data ->> 'status_since') WHERE settled;

CREATE TABLE orders (
    task INTEGER PRIMARY KEY REFERENCES tasks,
    key  TEXT,
    data TEXT NOT NULL
) STRICT;
CREATE INDEX orders_by_key ON orders (key) WHERE key IS NOT NULL;

CREATE TABLE events (
    seq  INTEGER PRIMARY KEY,
    task INTEGER NOT NULL REFERENCES tasks,
    data TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_task ON events (task, seq);

CREATE TABLE artifacts (
    seq  INTEGER PRIMARY KEY,
    task INTEGER NOT NULL REFERENCES tasks,
    data TEXT NOT NULL
) STRICT;
CREATE INDEX artifacts_by_task ON artifacts (task, seq);

CREATE TABLE spans (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    trace TEXT NOT NULL,
    id    TEXT NOT NULL,
    data  TEXT NOT NULL,
    UNIQUE (trace, id)
) STRICT;

CREATE TABLE requests (id TEXT PRIMARY KEY, at INTEGER NOT NULL, reply TEXT NOT NULL) STRICT;
CREATE INDEX requests_by_age ON requests (at);

CREATE TABLE schedules (id INTEGER PRIMARY KEY, data TEXT NOT NULL) STRICT;
CREATE TABLE imports (id INTEGER PRIMARY KEY, data TEXT NOT NULL) STRICT;
CREATE TABLE grants (data TEXT PRIMARY KEY) STRICT;
CREATE TABLE notes (repo TEXT PRIMARY KEY, text TEXT NOT NULL) STRICT;
CREATE TABLE counters (only INTEGER PRIMARY KEY CHECK (only = 1), data TEXT NOT NULL) STRICT;
CREATE TABLE ledger (only INTEGER PRIMARY KEY CHECK (only = 1), data TEXT NOT NULL) STRICT;
