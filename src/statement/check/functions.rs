//! The functions that a query may call: MySQL's built-in ones that compute a value from their
//! arguments. Locks, files, replication and loadable functions are thereby out of reach.
//!
//! A function whose value can be much longer than its arguments also belongs in `plan/cost/shape/growth.rs`.

use std::collections::HashSet;
use std::sync::LazyLock;

const AGGREGATES: &str = "avg bit_and bit_or bit_xor count group_concat json_arrayagg \
    json_objectagg max min st_collect std stddev stddev_pop stddev_samp sum var_pop var_samp \
    variance grouping cume_dist dense_rank first_value lag last_value lead nth_value ntile \
    percent_rank rank row_number";

const SCALARS: &str = "abs acos adddate addtime aes_decrypt aes_encrypt any_value ascii asin atan \
    atan2 benchmark bin bin_to_uuid bit_count bit_length cast ceil ceiling char char_length \
    character_length charset coalesce coercibility collation compress concat concat_ws conv \
    convert convert_tz cos cot crc32 curdate current_date current_time current_timestamp curtime \
    date date_add date_format date_sub datediff day dayname dayofmonth dayofweek dayofyear degrees \
    elt exp export_set extract extractvalue field find_in_set floor format format_bytes \
    format_pico_time from_base64 from_days from_unixtime get_format greatest gtid_subset \
    gtid_subtract hex hour if ifnull inet6_aton inet6_ntoa inet_aton inet_ntoa insert instr \
    is_ipv4 is_ipv4_compat is_ipv4_mapped is_ipv6 is_uuid isnull json_array json_array_append \
    json_array_insert json_contains json_contains_path json_depth json_extract json_insert \
    json_keys json_length json_merge json_merge_patch json_merge_preserve json_object \
    json_overlaps json_pretty json_quote json_remove json_replace json_schema_valid \
    json_schema_validation_report json_search json_set json_storage_free json_storage_size \
    json_table json_type json_unquote json_valid json_value last_day lcase least left length ln \
    localtime localtimestamp locate log log10 log2 lower lpad ltrim make_set makedate maketime md5 \
    microsecond mid minute month monthname name_const now nullif oct octet_length ord period_add \
    period_diff pi position pow power quarter quote radians rand random_bytes regexp_instr \
    regexp_like regexp_replace regexp_substr repeat replace reverse right round rpad rtrim \
    sec_to_time second sha sha1 sha2 sign sin sleep soundex space sqrt str_to_date strcmp subdate \
    substr substring substring_index subtime sysdate tan time time_format time_to_sec timediff \
    timestamp timestampadd timestampdiff to_base64 to_days to_seconds trim truncate ucase \
    uncompress uncompressed_length unhex unix_timestamp updatexml upper utc_date utc_time \
    utc_timestamp uuid uuid_to_bin week weekday weekofyear weight_string year yearweek \
    point linestring polygon has_tag tag_add tag_remove override_set override_remove";

/// Keywords and types that a parenthesis may follow inside a function's arguments.
const KEYWORDS: &str = "all and any between binary both by case columns datetime dec decimal \
    distinct div double else escape exists float for from in interval leading like mod nchar not \
    numeric of or over regexp rlike row some then trailing when xor bigint int integer mediumint \
    smallint tinyint bit enum set text blob varbinary varchar";

fn contains(words: &HashSet<&str>, word: &str) -> bool {
    words.contains(word.to_ascii_lowercase().as_str())
}

/// Whether a function works across rows: an aggregate or a window function.
pub(crate) fn is_aggregate(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| AGGREGATES.split(' ').collect());
    contains(&NAMES, name)
}

pub(crate) fn is_function(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| SCALARS.split(' ').collect());
    let spatial = name.get(..3).is_some_and(|prefix| prefix.eq_ignore_ascii_case("st_"));
    contains(&NAMES, name) || is_aggregate(name) || spatial
}

/// The names of all the functions but the spatial ones.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    SCALARS.split(' ').chain(AGGREGATES.split(' '))
}

pub(crate) fn is_keyword(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| KEYWORDS.split(' ').collect());
    contains(&WORDS, word)
}

/// The refusal of any other function.
pub(crate) fn unknown(name: &str) -> crate::Error {
    crate::error::Kind::NotSupported.error(format!(
        "Function {} is not available. vrproxy runs MySQL's built-in functions, but for those that \
         lock, wait, read files or tell of the server; and has_tag, tag_add, tag_remove, \
         override_set and override_remove.",
        crate::error::excerpt(name)
    ))
}
