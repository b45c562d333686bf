-- One statement a line; ⏎ stands for a line break. A heading's first word may ask for more: see select.rs.

-- Names of tables and columns
select * from vreplication
select vreplication.* from vreplication
select _vt.vreplication.* from _vt.vreplication
select _vt.vreplication.id, vreplication.workflow from _vt.vreplication
select `_vt`.`vreplication`.`id` from `_vt`.`vreplication` where `_vt`.`vreplication`.`shard` = '0'
select _vt.vreplication.id + 1, concat(_vt.vreplication.shard, 'x') from vreplication
select id from _vt . vreplication
select id from _vt/* c */.vreplication
select ID, Workflow, `STATE`, v.TAGS from vreplication v
select id as 'a b', id "c", id `d``e`, id f, id as é from vreplication
select id 'x' from vreplication
select *, id from vreplication
select id, v.* from vreplication as v
select id, id, id from vreplication
select (id), ((workflow)), +id from vreplication
select /* d */ shard /* e */ from vreplication
select id   +   1, COUNT( * ) from vreplication group by id
select workflow as shard, shard as workflow from vreplication where shard = '0'
select workflow as shard from vreplication having shard = 'sales'
select 1 as keyspace from vreplication where keyspace = 'customer'
select vreplication.id from vreplication vreplication
select vreplication from (select id as vreplication from vreplication) copy_state
select status, state, source, options, message, tags, cell, pos from vreplication
select `select`.id from vreplication `select`
select 1 from vreplication
select count(*) from vreplication
select 'vreplication', "_vt.vreplication" from vreplication
select concat(workflow, '0123456789012345678901234567890123456789012345678901234567890123456789') from vreplication
select (select count(*) from _vt.vreplication), (select max(id) from vreplication)
select database(), schema() from vreplication
select 1a.id, $b.id from vreplication 1a, vreplication $b where 1a.id = 11

-- No table
select 1
select 1, -1, 1.50, 1e3, 'a', null, true, false
select 18446744073709551615, 18446744073709551616, -9223372036854775808
select 1 from dual
select 1 from dual where 0
select 1 where 1
select 1 limit 0
select 'a' = 'A', 'a' = 'a ', 'é' = 'e', 'a' < 'B'
select 'a' 'b', 'it''s', 'a\'b', "a""b", 'a\\', '\%\_', '\0\b\n\r\t\Z\x'
select x'41', 0x41, b'1000001', 0b1000001, x'', 0x41 + 0
select _utf8mb4'é', _binary'a', _latin1'a', n'a', _utf8mb4 x'41'
select .5, 5., 1e-2, 1.e1, 00012
select date '2026-01-02', time '03:04:05', timestamp '2026-01-02 03:04:05.678'
select '?', ':a', '@a', '@@a', '#', '-- ', '/*', ';'

-- Comments
/* lead */ select id from vreplication
select id from vreplication -- where id = 1
select id from vreplication # where id = 1
select id from vreplication # it's⏎where id = 1
select id from vreplication -- it's⏎where id = 1
select id from vreplication --⏎where id = 1
select id from vreplication where id = 2--1
select id from vreplication /* /* */ where id = 1
select id from vreplication /* ' */ where id = 1 /* ' */
select id from vreplication; -- end
select id from vreplication /*!80000 where shard = '-80' */
select id from vreplication /*!99999 where shard = '-80' */
select id from vreplication where shard = '0' /*! or 1 */
select /*!40001 SQL_NO_CACHE */ id from vreplication
select /*+ NO_MERGE() */ id from vreplication

-- Modifiers and hints
select distinct keyspace from vreplication
select distinctrow keyspace, state from vreplication
select all keyspace from vreplication
select distinct(keyspace), shard from vreplication
select sql_no_cache id from vreplication
select high_priority straight_join sql_small_result sql_buffer_result id from vreplication
select sql_big_result distinct workflow from vreplication
select id from vreplication for update
select id from vreplication for share
select id from vreplication lock in share mode
select id from vreplication v where id = 1 for update of v nowait
select id from vreplication limit 100 for update skip locked
select id from vreplication use index ()

-- Comparisons that prune or push down
select stream_key from vreplication where shard = 0
select stream_key from vreplication where shard = 80
select stream_key from vreplication where shard = -80
select stream_key from vreplication where shard in (0, '80-')
select stream_key from vreplication where shard not in ('0', null)
select stream_key from vreplication where keyspace = 7
select id + 1 from vreplication where keyspace <> 'customer'
select id + 1 from vreplication where keyspace <> 'customer' and shard = '-80'
select stream_key from vreplication where keyspace = 'nowhere'
select stream_key from vreplication where keyspace = 'CUSTOMER'
select stream_key from vreplication where keyspace = 'CUSTOMER' collate utf8mb4_general_ci
select stream_key from vreplication where keyspace collate utf8mb4_general_ci = 'CUSTOMER'
select stream_key from vreplication where workflow in ('x', 'SALES' collate utf8mb4_general_ci)
select stream_key from vreplication where keyspace = 'cust' 'omer'
select stream_key from vreplication where keyspace = "customer"
select stream_key from vreplication where keyspace = 'c\ustomer'
select stream_key from vreplication where keyspace = x'637573746f6d6572'
select stream_key from vreplication where workflow = _latin1 x'636166e9'
select stream_key from vreplication where workflow = _latin1'café'
select stream_key from vreplication where workflow = n'café'
select stream_key from vreplication where workflow = 'cafe'
select stream_key from vreplication where workflow = 7
select stream_key from vreplication where workflow = ''
select stream_key from vreplication where workflow <=> null
select stream_key from vreplication where workflow = binary 'sales'
select stream_key from vreplication where binary workflow = 'sales' or id = 1
select stream_key from vreplication where workflow like binary 'S%'
select stream_key from vreplication where id = '3abc'
select stream_key from vreplication where id = 3.0 or id = 4.5
select stream_key from vreplication where id = 99999999999999999999
select stream_key from vreplication where id = - -3
select stream_key from vreplication where id = true
select stream_key from vreplication where max_tps = 9223372036854775807
select stream_key from vreplication where max_tps = '9223372036854775807'
select stream_key from vreplication where max_tps = 9223372036854775807e0
select stream_key from vreplication where stream_key = 'customer/-80/01'
select stream_key from vreplication where stream_key <> 'customer/-80/1'
select stream_key from vreplication where stream_key not in ('customer/-80/1', 'commerce/0/3')
select stream_key from vreplication where message = 'it''s a \\ "quote"\n'
select stream_key from vreplication where defer_secondary_keys is null
select stream_key from vreplication where defer_secondary_keys
select stream_key from vreplication where not workflow
select stream_key from vreplication where options = '{}'
select stream_key from vreplication where options = json_object()
select stream_key from vreplication where (workflow, cell) not in (('sales', ''), ('x', 'zone1'))
select stream_key from vreplication where (protected, workflow, id) not in (('frozen', 'sales', 5), ('frozen', 'x', 3))
select stream_key from vreplication where (workflow, workflow, id) in (('sales', 'sales', 5), ('sales', 'orders', 6))
select stream_key from vreplication where (id = 3 and has_tag(tags, 'pii')) or (id = 3 and has_tag(tags, 'nightly')) or (id = 5 and cell is null)

-- Precedence
select stream_key from vreplication where shard = '0' || shard = '-80'
select stream_key from vreplication where shard = '0' && id = 3 || id = 1
select stream_key from vreplication where shard = '0' and id = 3 xor id = 1
select stream_key from vreplication where id = 1 xor id = 3 and shard = '0'
select stream_key from vreplication where not shard = '0' and id = 1
select stream_key from vreplication where !shard = '0' and id = 1
select stream_key from vreplication where !(shard = '0')
select stream_key from vreplication where shard = '0' = 0
select stream_key from vreplication where 0 = shard = '0'
select stream_key from vreplication where shard = '0' is not true
select stream_key from vreplication where shard = '0' is unknown
select stream_key from vreplication where shard = '0' in (0)
select stream_key from vreplication where shard = '0' like '1'
select stream_key from vreplication where shard in ('0') = 0
select stream_key from vreplication where shard = '0' between 0 and 0
select stream_key from vreplication where id between 1 and 2 and shard = '-80'
select stream_key from vreplication where id between 1 and shard = '0'
select stream_key from vreplication where id = 1 + 2 and shard = '0' - 80
select stream_key from vreplication where id = 1 | 2
select stream_key from vreplication where id = 7 div 2 and id = 7 mod 4
select stream_key from vreplication where workflow is null = 0 and keyspace = 'commerce'
select stream_key from vreplication where workflow is not null is false or shard = '80-'
select stream_key from vreplication where workflow regexp 'x' or 1 and shard = '0'
select stream_key from vreplication where workflow sounds like 'sails' or shard = '80-'
select stream_key from vreplication where 1 member of ('[2]') or shard = '80-'
select stream_key from vreplication where case when shard = '0' and id = 3 then 0 else 1 end
select stream_key from vreplication where if(shard = '0', 0, 1) and not (keyspace = 'commerce')
select stream_key from vreplication where shard = '80-' and date '2026-01-01' + interval id day > 0 or id = 11

-- Operators and functions
select id, ~id, -id, id << 2, id >> 1, id & 1, id ^ 1, id % 2, id / 3, id div 2, mod(id, 2) from vreplication
select workflow like 's|_%' escape '|', workflow not like '%\_%', workflow like 'S%' escape '' from vreplication
select workflow rlike '^s', workflow not regexp 'S', regexp_like(workflow, 'S', 'i') from vreplication
select regexp_substr(source, 'match:"[^"]*"'), regexp_replace(tags, ',', ';') from vreplication
select case state when 'Running' then 1 when 'Stopped' then 2 end, nullif(cell, ''), coalesce(message, cell, 'x') from vreplication
select cast(id as char), cast(id as char(1) character set latin1), cast(id as unsigned), cast(id as signed integer) from vreplication
select cast(id as decimal(12, 2)), cast(id as double), cast(id as float), cast(workflow as binary), cast(id as json) from vreplication
select cast(id as unsigned int), cast(workflow as nchar), cast(workflow as binary(3)), cast(2026 as year) from vreplication
select cast(workflow as char charset utf8mb4), cast(workflow as char ascii) from vreplication
select convert(workflow using latin1), convert(id, char), convert(id, unsigned integer), convert(workflow using binary) from vreplication
select char(65, 66), char(0xc3a9 using utf8mb4) from vreplication
select substring(workflow from 2 for 3), substring(workflow, -2), substr(workflow from 2), mid(workflow, 2, 2) from vreplication
select trim(leading 's' from workflow), trim(both from workflow), trim('s' from workflow), trim(workflow) from vreplication
select trim(trailing from workflow) from vreplication
select position('s' in workflow), locate('s', workflow), instr(tags, ','), insert(workflow, 1, 1, 'X'), replace(tags, ',', '') from vreplication
select left(workflow, 2), right(workflow, 2), repeat(shard, 2), lpad(id, 4, '0'), format(id, 2), field(shard, '0', '-80'), elt(id, 'a', 'b') from vreplication
select length(workflow), char_length(workflow), upper(workflow), lower(state), hex(tags), md5(source), quote(message) from vreplication
select weight_string(workflow), weight_string(workflow as char(3)) from vreplication
select collation(workflow), charset(tags), coercibility(state), collation(source) from vreplication
select interval(id, 2, 4), isnull(cell), greatest(id, 3), least(workflow, shard), strcmp(workflow, 'sales') from vreplication
select ceil(id / 2), floor(id / 2), round(id / 3, 1), truncate(id / 3, 1), pow(id, 2), sqrt(id), abs(rows_copied) from vreplication
select row(keyspace, shard) = row('customer', '0'), (id, shard) < (3, '0') from vreplication
select convert_tz(from_unixtime(time_updated), @@time_zone, '+00:00') from vreplication
select date_add('2026-01-01', interval id % 9 hour), '2026-01-01' - interval '1:2' hour_minute, interval 1 day + date '2026-01-01' from vreplication
select date_add('2026-01-01', interval (id % 9) * 2 quarter), adddate('2026-01-01', 3) from vreplication
select extract(year_month from date '2026-03-04'), extract(day from '2026-03-04'), timestampdiff(day, '2026-01-01', '2026-02-01'), timestampadd(minute, 1, '2026-01-01') from vreplication
select get_format(date, 'EUR'), date_format('2026-03-04', '%W %M'), sec_to_time(id % 100), str_to_date('4,3,2026', '%d,%m,%Y') from vreplication
select current_date > 0, current_timestamp > 0, utc_timestamp > 0, now(3) > 0, localtime > 0, unix_timestamp() > 0 from vreplication
select options->'$.config', options->>'$.lookup_vindexes[0]', json_keys(options), json_length(options), json_type(options) from vreplication
select v.options->>'$.sharded_auto_increment_handling' from vreplication v where v.options->'$.config' is not null
select json_value(options, '$.sharded_auto_increment_handling' returning unsigned default 0 on empty) from vreplication
select json_object('id', id, 'w', workflow, 'o', options), json_array(shard, defer_secondary_keys) from vreplication
select 'email_lookup' member of (options->'$.lookup_vindexes') from vreplication
select st_astext(point(id, 1)), inet_ntoa(id), conv(id, 10, 2), bit_count(id) from vreplication
select has_tag(tags, 'pii'), not has_tag(tags, 'PII'), has_tag(tags, 'pii') + 1, has_tag(tags, workflow) from vreplication
select id from vreplication where tag_add(tags, 'x') = 'pii,nightly,x' or tag_remove(tags, 'pii') = 'two words'
select id from vreplication where `has_tag`(tags, 'é') or HAS_TAG (tags, 7)
select count(*) from vreplication group by connection_id() order by row_count(), @@autocommit
select id from vreplication order by last_insert_id()
select workflow = database(), concat(workflow, schema()) from vreplication
select workflow as tablet from vreplication having tablet <> 'a-1'
select id as value, id as user, id as format, id as offset, id as end, id as date, id as text, id as comment from vreplication
select id offset, id end, id any, id some, id year, id cube_, id next, id only, id first, id filter, id within from vreplication
select id from vreplication changes where changes.id = 1
select 1 from vreplication log, vreplication first, vreplication last where log.id + first.id + last.id = 3
select date, time, timestamp, year, end, offset from (select 1 date, 2 time, 3 timestamp, 4 year, 5 end, 6 offset) d
select count, type from vreplication_log where count > 1
select tags.tag, shards from vrproxy.tags join vrproxy.workflows using (workflow)
select vrproxy.shards.shard, vreplication.id from vrproxy.shards natural join vreplication
select created_at, created_at + interval 1 day, updated_at - created_at, date(created_at) from vreplication_log
select id from vreplication_log where created_at > '2026-12-25 07:57' and updated_at <> 0
select cast(created_at as date), cast(created_at as datetime(3)), cast(created_at as time) from vreplication_log
select id from vreplication where id not between 2 and 9 and workflow not rlike 'x' and not not id
select 1 from vreplication where id = 1 and -1 = - 1 and 1 - -1 = 2 and 1 - - - 1 = 0

-- Grouping
select keyspace, count(*), count(cell), count(distinct shard, state), sum(rows_copied), avg(id), min(workflow), max(tags) from vreplication group by keyspace
select workflow, count(*) from vreplication group by 1 having count(*) > 1
select keyspace k, count(*) n from vreplication group by k having n > 2 and k <> 'commerce'
select keyspace, shard, count(*) from vreplication group by keyspace, shard with rollup
select keyspace, grouping(keyspace), count(*) from vreplication group by keyspace with rollup having keyspace is null or keyspace = 'customer'
select group_concat(distinct shard order by shard desc separator '; ') from vreplication
select keyspace, group_concat(id, ':', state order by stream_key) from vreplication group by keyspace
select bit_or(id), bit_xor(id), round(std(id % 9), 6), round(var_samp(id % 9), 6), sum(distinct id), count(all id) from vreplication
select json_objectagg(stream_key, state), json_length(json_arrayagg(id)) from vreplication
select any_value(keyspace), sum(state = 'Running') from vreplication group by tablet
select count(*), max(id), sum(id) from vreplication where keyspace = 'nowhere'
select count(*) from vreplication having count(*) > 1
select left(workflow, 1), count(*) from vreplication group by left(workflow, 1)
select workflow, count(*), count(cell), sum(max_tps), min(rows_copied), max(defer_secondary_keys) from vreplication group by workflow
select count(*), count(id), sum(id), min(id), max(id) from vreplication where workflow = 'none'
select state, count(*) from vreplication where workflow = 'none' group by state
select sum(defer_secondary_keys), min(defer_secondary_keys) from vreplication where tablet = 'zone1-0000000200'
select COUNT(*), Count( id ), count(1), count(null), sum(v.id), max(`id`) from vreplication v
select keyspace from vreplication group by keyspace
select count(*) from vreplication group by keyspace, shard
select keyspace as k, count(*) from vreplication group by k
select keyspace, shard as keyspace, count(*) from vreplication v group by v.keyspace, v.shard
select max(id) as shard from vreplication group by shard
select count(*) from vreplication group by options
select count(*), max(created_at), min(count) from vreplication_log group by created_at
select keyspace, sum(streams), max(uniform) from vrproxy.workflows group by keyspace

-- Windows
select stream_key, row_number() over (order by stream_key), dense_rank() over (partition by keyspace order by id) from vreplication
select stream_key, lag(id, 1, 0) over w, lead(id) over w, first_value(state) over w, nth_value(id, 2) over w, ntile(3) over w from vreplication window w as (order by stream_key)
select stream_key, sum(id) over (w rows between 1 preceding and current row), count(*) over () from vreplication window w as (partition by shard order by stream_key)
select stream_key, count(*) over (order by id range between 1 preceding and unbounded following), cume_dist() over (order by id) from vreplication
select stream_key, last_value(id) respect nulls over b from vreplication window a as (partition by keyspace), b as (a order by stream_key)
select stream_key, nth_value(id, 2) from first over (order by stream_key) second from vreplication
select * from (select stream_key, shard, count(*) over () n from vreplication) d where shard = '-80'
select keyspace, sum(count(*)) over (order by keyspace) from vreplication group by keyspace

-- Joins
select a.stream_key, b.stream_key from vreplication a, vreplication b where a.workflow = b.workflow and a.shard = '-80' and b.shard = '80-'
select a.id, b.id from vreplication a cross join vreplication b on a.id = b.id + 8
select a.id, b.id from vreplication a inner join vreplication b where a.shard = '-80' and b.id = 11
select a.id, b.id from vreplication a straight_join vreplication b on a.id = b.id where b.shard = '80-'
select * from vreplication a join vreplication b using (keyspace, workflow) where a.id = 1
select workflow, a.id, b.id from vreplication a left outer join vreplication b using (workflow) where workflow = 'sales' or workflow is null
select shard, b.id from (select '80-' shard union select 'none') a left join vreplication b using (shard) where shard <> '0'
select shard, a.id from vreplication a right join (select '80-' shard union select 'none') b using (shard) where shard = 'none'
select count(*) from vreplication a natural join vreplication b
select n from vreplication natural join (select 'sales' workflow, 'Running' state, 1 n) d
select n, id from (select 'x' tags, 1 n) d natural left join vreplication
select a.stream_key from vreplication a left join vreplication b on b.workflow = concat(a.workflow, '_reverse') where b.shard is null
select a.stream_key, b.id from vreplication a left join vreplication b on a.shard = '0' and b.shard = '-80' and a.id = b.id
select a.stream_key from vreplication a left join vreplication b on a.id = b.id + 1 where not b.shard <=> '0'
select a.id, b.id, c.id from vreplication a left join (vreplication b join vreplication c on b.id = c.id and c.shard = '80-') on a.id = b.id and b.shard = '-80'
select a.id, b.id, c.id from vreplication a left join (vreplication b, vreplication c) on a.id = b.id and b.id = c.id + 9
select a.id, b.id, c.id from vreplication a left join vreplication b join vreplication c on b.id = c.id + 9 on a.id = b.id
select a.id, c.id from vreplication a join vreplication b on a.id = b.id and a.shard = '-80' right join vreplication c on c.id = b.id
select a.id from (vreplication a)
select a.id, b.id from (vreplication a, vreplication b) where a.id = b.id + 9
select v.id, d.n from vreplication v, lateral (select count(*) n from vreplication w where w.workflow = v.workflow) d where v.shard = '-80'
select v.id, j.* from vreplication v, json_table(v.options, '$.lookup_vindexes[*]' columns (n for ordinality, name varchar(20) path '$')) j
select j.* from json_table('[{"a": [1]}]', '$[*]' columns (e int exists path '$.b', d int path '$.c' default '4' on empty, nested path '$.a[*]' columns (a int path '$'))) as j

-- Subqueries
select stream_key from vreplication where id = (select max(id) from vreplication where keyspace = 'commerce')
select stream_key from vreplication where id > all (select id from vreplication where shard = '-80') and shard = '0'
select stream_key from vreplication where id = any (select id from vreplication where shard = '80-')
select stream_key from vreplication where id <> some (select 1)
select stream_key from vreplication where workflow not in (select workflow from vreplication where keyspace = 'commerce')
select stream_key from vreplication where (keyspace, id) = (select 'commerce', 3)
select stream_key from vreplication v where exists (select * from vreplication where v.shard = '-80' and id = v.id + 5)
select stream_key from vreplication where not exists (select 1 from dual where shard = '0')
select stream_key from vreplication where not exists (select 1 from (select 1 n) d where shard = '0')
select stream_key from vreplication where exists (select 1 from (select '0' shard) vreplication where vreplication.shard = '0')
select stream_key, (select count(*) from vreplication i where i.workflow = vreplication.workflow) from vreplication where shard = '80-'
select id from vreplication where id in ((select 1), (select 2))
select id from vreplication where id in ((select 1) union (select 2))
select id from vreplication where id in (values row(1), row(2))
select x, y from (select id, shard from vreplication) d (x, y) where y = '0'
select shard from (select keyspace from vreplication) d (shard) where shard = 'customer'
select * from (select * from vreplication order by stream_key limit 12) d where shard = '0'
select * from (select * from (select id, shard from vreplication) a) b where b.shard = '-80'
select tags from (select * from vreplication) d
select id not in (select id from vreplication where tags like 'none') from vreplication where id = 4
with w as (select * from vreplication) select id in (select id from w where tags like 'none') from w where id = 4
select id, id not in (select id from vreplication where instr(tags, 'none') > 0) from vreplication
select id, id = any (select id from (select * from vreplication) d where instr(tags, 'i') > 0) from vreplication
select id, id <> all (select i.id from vreplication i where instr(i.shard, o.shard) = 0) from vreplication o
select id from vreplication where shard = 'none' or workflow in (select workflow from vrproxy.tags where instr(tag, 'pii'))
select stream_key from vreplication where id = 3.5 + 0 or id in (select 2.5)
select a.id, b.id from vreplication a join vreplication b on a.id = b.id / 2
select a.id, b.id from vreplication a join vreplication b on a.id = b.workflow
select a.id, b.id from vreplication a join vreplication b on a.workflow = b.workflow collate utf8mb4_general_ci
select a.id, b.id from vreplication a join vreplication b on a.source = b.source and a.options = b.options
select id from vreplication where workflow = concat('sales', ' ')

-- Common table expressions
with s as (select * from vreplication where shard = '0') select count(*) from s
with a (x) as (select id from vreplication), b as (select x + 1 y from a) select y from b join a on x = y
with recursive n (i) as (select 1 union all select i + 1 from n where i < 5) select i, count(id) from n left join vreplication on id = i group by i
with vreplication as (select 1 id) select * from vreplication
with vreplication as (select id + 1 id from _vt.vreplication) select a.id, b.id from vreplication a join _vt.vreplication b using (id)
with vreplication as (select * from vreplication where id = 1) select stream_key from vreplication
with a as (select id from vreplication), vreplication as (select 1 id) select * from a join vreplication using (id)
with j as (select 1 n) select n, id from j, vreplication
select * from (with w as (select id from vreplication) select max(id) from w) d, vreplication where id = 1
select id from vreplication where id in (with vreplication as (select 3 id) select id from vreplication)
(with w as (select id from vreplication) select * from w)
with w as (select id from vreplication) (select * from w) union (select 0)
with unused as (select id from vreplication) select 1
WITH/**/RECURSIVE w AS (SELECT id FROM vreplication) SELECT * FROM w

-- Set operations and other query forms
select shard from vreplication union select keyspace from vreplication
select id from vreplication where shard = '-80' union all select id from vreplication where shard = '80-'
select id from vreplication union distinct select 'x'
select id from vreplication intersect all select id from vreplication where shard = '0'
select id from vreplication except select id from vreplication where keyspace = 'customer' union select 1
(select id from vreplication)
((select id from vreplication where shard = '0'))
table vreplication
table _vt.vreplication union table vreplication
select count(*) from (table vreplication) t
values row(1, 'a'), row(2, 'b')
select id, column_1 from vreplication join (values row(1, 'a'), row(2, 'b')) v on column_0 = id

-- Order and limits
select workflow, stream_key from vreplication order by workflow, stream_key
select workflow, stream_key from vreplication order by 1 desc, 2 asc
select stream_key from vreplication order by cell, id desc, tablet
select stream_key, id as shard from vreplication order by shard, stream_key
select stream_key, id as shard from vreplication v order by v.shard, stream_key
select stream_key from vreplication order by workflow collate utf8mb4_general_ci, length(source), 1
select stream_key from vreplication order by field(state, 'Error', 'Copying') desc, workflow is null, stream_key
select stream_key from vreplication order by source, stream_key
select stream_key from vreplication order by 'id', null, stream_key
select stream_key from vreplication order by stream_key limit 3
select stream_key from vreplication order by stream_key limit 3, 2
select stream_key from vreplication order by stream_key limit 2 offset 3
select stream_key from vreplication order by stream_key limit 20, 18446744073709551615
select stream_key from vreplication order by stream_key limit 18446744073709551615, 1
select * from vreplication limit 0
select count(*) from vreplication limit 1, 1
select distinct state from vreplication order by state limit 2
select keyspace from vreplication group by keyspace order by count(*) desc, keyspace
(select stream_key from vreplication order by 1 limit 2) union all (select stream_key from vreplication order by 1 desc limit 2) order by 1 limit 3
(select stream_key from vreplication order by stream_key limit 5) order by stream_key desc limit 2
select cell, count(*) from vreplication group by cell order by cell desc
select shard as keyspace, count(*) from vreplication group by shard order by keyspace
select shard, max(id) as keyspace from vreplication group by shard, vreplication.keyspace order by keyspace, shard
select keyspace, count(*) as shard from vreplication v group by keyspace, v.shard order by shard desc, keyspace
select count(*) from vreplication group by tablet order by tablet limit 1, 2
select count(*) from vreplication order by id
table vreplication order by stream_key limit 2
select keyspace, count(*), sum(id), count(*) as n, sum(id) from vreplication group by keyspace, keyspace order by keyspace desc, keyspace

-- Refused by name
select a.id, b.id from { oj vreplication a left outer join vreplication b on a.id = b.id + 9 }
select {d '2026-01-02'}
select sql_calc_found_rows id from vreplication
select get_lock('a', 0) from vreplication
select @a := id from vreplication

-- Errors, with MySQL's own numbers
select nothing from vreplication
select 1 from vreplication where workflow = 'a' collate latin1_bin
select id from vreplication group by id desc
select id from vreplication where nothing = 1
select id from vreplication where keyspace = 'nowhere' and nothing = 1
select id from vreplication order by nothing
select id from vreplication order by 2
select id from vreplication order by 0
select vreplication.id from vreplication v
select V.id from vreplication v
select w.* from vreplication v
select id as x from vreplication where x = 1
select id from vreplication a, vreplication b
select 1 from vreplication, vreplication
select 1 from vreplication join _vt.vreplication
select * from nothing
select * from _vt.nothing
select * from (select id from vreplication)
select * from (select id, id from vreplication) d
select (select id from vreplication)
select (select id, shard from vreplication limit 1)
select id from vreplication union select id, shard from vreplication
select workflow, count(*) from vreplication
select id from vreplication group by keyspace
select keyspace as shard, count(*) from vreplication group by shard
select count(*) as n from vreplication group by n
select keyspace from vreplication group by keyspace order by shard
select sum(*) from vreplication
select count(id, shard) from vreplication
select *, count(*) from vreplication group by keyspace
select distinct keyspace from vreplication order by id
select id from vreplication where count(*) > 1
select id from vreplication where rank() over () = 1
select max_tps + 1 from vreplication
select concat() from vreplication
select workflow regexp '(' from vreplication
select json_extract(workflow, '$') from vreplication
select *
select id from vreplication where
select id from vreplication limit -1
select id from vreplication limit 1.5
select id from vreplication limit 1 + 1
select id from vreplication limit '1'
select id from vreplication limit all
select id from vreplication offset 1
select id from vreplication fetch first 1 rows only
select id from vreplication order by id nulls last
select id from vreplication where id == 1
select id from vreplication where id in ()
select id from vreplication where workflow ilike 's%'
select id::char from vreplication
select id, from vreplication
select top 1 id from vreplication
select id, * from vreplication
select id from vreplication where id = 1 end
select id from vreplication a full outer join vreplication b on 1
select id from vreplication)
select 'unclosed from vreplication
select id from vreplication limit all
select id from vreplication order by id nulls last
select id from vreplication limit 1 offset 1 rows
select id from (vreplication) v
select id from vreplication as 'v'
