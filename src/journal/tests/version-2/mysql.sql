-- The tables that format version 2 has beside those of version 1. Never edit this file.
CREATE TABLE vrproxy_workflows (
    workflow BIGINT PRIMARY KEY, name BIGINT NOT NULL, gone_ms BIGINT,
    lineage LONGBLOB NOT NULL, KEY by_name (name)) ENGINE = InnoDB;
CREATE TABLE vrproxy_subjects (
    subject BIGINT NOT NULL, change_id BIGINT NOT NULL, first_id BIGINT NOT NULL,
    last_id BIGINT NOT NULL, PRIMARY KEY (subject, change_id),
    KEY by_change (change_id)) ENGINE = InnoDB;
