-- The tables of format version 1. Never edit this file.
CREATE TABLE vrproxy_changes (
    id BIGINT PRIMARY KEY, token BIGINT NOT NULL UNIQUE, time_ms BIGINT NOT NULL,
    status VARBINARY(16) NOT NULL, stream_count BIGINT NOT NULL, checksum BIGINT NOT NULL,
    user_name MEDIUMBLOB NOT NULL, statement MEDIUMBLOB NOT NULL, streams LONGBLOB NOT NULL,
    KEY by_status (status, time_ms)) ENGINE = InnoDB;
CREATE TABLE vrproxy_turns (
    holder BIGINT NOT NULL, workflow BIGINT NOT NULL, ticket BIGINT NOT NULL,
    expires_ms BIGINT NOT NULL, PRIMARY KEY (holder, workflow),
    KEY by_workflow (workflow)) ENGINE = InnoDB;
CREATE TABLE vrproxy_journal (
    id INT PRIMARY KEY, version INT NOT NULL, last_change BIGINT NOT NULL,
    last_ticket BIGINT NOT NULL) ENGINE = InnoDB;
