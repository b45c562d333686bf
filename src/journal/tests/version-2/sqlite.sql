-- The tables that format version 2 has beside those of version 1. Never edit this file.
CREATE TABLE vrproxy_workflows (
    workflow INTEGER PRIMARY KEY, name INTEGER NOT NULL, gone_ms INTEGER, lineage BLOB NOT NULL);
CREATE INDEX by_name ON vrproxy_workflows (name);
CREATE TABLE vrproxy_subjects (
    subject INTEGER NOT NULL, change_id INTEGER NOT NULL, first_id INTEGER NOT NULL,
    last_id INTEGER NOT NULL, PRIMARY KEY (subject, change_id)) WITHOUT ROWID;
CREATE INDEX by_change ON vrproxy_subjects (change_id);
