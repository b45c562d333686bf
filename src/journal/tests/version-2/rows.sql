-- With those of version 1, the rows of a journal of format version 2. Never edit this file.
UPDATE vrproxy_journal SET version = 2;
UPDATE vrproxy_turns SET workflow = 8416662114880069930;
INSERT INTO vrproxy_workflows VALUES (-1155871641560933511, 5829665508407983872, NULL,
    '{"keyspace":"k","workflow":"w","shards":{"-80":{"ids":{"a,b":[1]},"last_id":4}},"unread":["80-"],"seen_unfrozen":true}');
INSERT INTO vrproxy_subjects VALUES (5829665508407983872, 2, 0, 0), (-7929549691118357425, 2, 1, 1), (-4458167788192824822, 2, 1, 1);
