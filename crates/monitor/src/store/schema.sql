-- Times are seconds since 1970. A `body` is JSON.
CREATE TABLE events (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE alerts (id INTEGER PRIMARY KEY, resolved REAL, body TEXT NOT NULL);
CREATE INDEX alerts_by_end ON alerts (resolved);
CREATE TABLE silences (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE letters (id INTEGER PRIMARY KEY, body TEXT NOT NULL);

-- What a subnet's watcher needs after a restart, as gzipped JSON.
CREATE TABLE memories (name TEXT PRIMARY KEY, data BLOB NOT NULL);

-- The rises of all ports of a subnet until `time`: of one sweep where `step` is 0, else of `step` seconds.
CREATE TABLE batches (
    id INTEGER PRIMARY KEY,
    subnet TEXT NOT NULL,
    step INTEGER NOT NULL,
    time REAL NOT NULL,
    shards INTEGER NOT NULL,
    bytes INTEGER NOT NULL
);
CREATE INDEX batches_by_time ON batches (step, subnet, time);
CREATE TABLE shards (
    batch INTEGER NOT NULL REFERENCES batches ON DELETE CASCADE,
    shard INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (batch, shard)
);

CREATE TABLE trends (
    step INTEGER NOT NULL,
    time REAL NOT NULL,
    name TEXT NOT NULL,
    sum REAL NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (step, time, name)
) WITHOUT ROWID;
