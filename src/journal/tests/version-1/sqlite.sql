-- The tables of format version 1. Never edit this file.
CREATE TABLE vrproxy_changes (
    id INTEGER PRIMARY KEY, token INTEGER NOT NULL UNIQUE, time_ms INTEGER NOT NULL,
    status TEXT NOT NULL, stream_count INTEGER NOT NULL, checksum INTEGER NOT NULL,
    user_name BLOB NOT NULL, statement BLOB NOT NULL, streams BLOB NOT NULL);
CREATE INDEX by_status ON vrproxy_changes (status, time_ms);
CREATE TABLE vrproxy_turns (
    holder INTEGER NOT NULL, workflow INTEGER NOT NULL, ticket INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL, PRIMARY KEY (holder, workflow)) WITHOUT ROWID;
CREATE INDEX by_workflow ON vrproxy_turns (workflow);
CREATE TABLE vrproxy_journal (
    id INTEGER PRIMARY KEY, version INTEGER NOT NULL, last_change INTEGER NOT NULL,
    last_ticket INTEGER NOT NULL);
