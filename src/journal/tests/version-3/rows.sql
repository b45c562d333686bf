-- An operation of format version 3, of any kind, whose workflows have no streams. Never edit this file.
UPDATE vrproxy_journal SET last_change = 1;
INSERT INTO vrproxy_changes VALUES (1, -1, 1798188000001, 'pending', 0, 328652675, 'dba', 'statement 1', '{"edits":[],"runs":[]}');
INSERT INTO vrproxy_operations VALUES (1, 1282495687,
    '{"kind":"merge","lock":"routing","workflows":[["k","new"],["other","w"]],"claim":{"protection":"merge","workflows":[["k","new"]]},"step":"align","detail":"d"}',
    '{"anything":[1]}');
