//! The rest of MySQL 8.4's session variables, with its defaults. Tools read and set these as a matter of
//! course, and the proxy has nothing that they could apply to.

use super::definitions::{ANY, Definition, Effect, variables};
use super::parse::{self, one_of};
use super::value::SystemValue::{self, Flag, Number, Real};

const FLAG: Effect = Effect::Session(parse::flag);
const NUMBER: Effect = Effect::Session(parse::number::<0, ANY>);
const REAL: Effect = Effect::Session(parse::real);

/// In the order of their names.
pub(super) const STANDARD: &[Definition] = variables! { |limits, endpoint|
    big_tables = Flag(false), FLAG;
    binlog_direct_non_transactional_updates = Flag(false), FLAG;
    binlog_rows_query_log_events = Flag(false), FLAG;
    binlog_transaction_compression = Flag(false), FLAG;
    binlog_transaction_compression_level_zstd = Number(3), NUMBER;
    bulk_insert_buffer_size = Number(8_388_608), NUMBER;
    connection_memory_chunk_size = Number(8192), NUMBER;
    connection_memory_limit = Number(ANY), NUMBER;
    default_table_encryption = Flag(false), FLAG;
    default_tmp_storage_engine = SystemValue::text("InnoDB"), Session(parse::engine);
    end_markers_in_json = Flag(false), FLAG;
    eq_range_index_dive_limit = Number(200), NUMBER;
    explicit_defaults_for_timestamp = Flag(true), FLAG;
    generated_random_password_length = Number(20), NUMBER;
    global_connection_memory_tracking = Flag(false), FLAG;
    histogram_generation_max_mem_size = Number(20_000_000), NUMBER;
    immediate_server_version = Number(999_999), NUMBER;
    innodb_ddl_buffer_size = Number(1_048_576), NUMBER;
    innodb_ddl_threads = Number(4), NUMBER;
    innodb_ft_enable_stopword = Flag(true), FLAG;
    innodb_parallel_read_threads = Number(4), NUMBER;
    innodb_strict_mode = Flag(true), FLAG;
    innodb_table_locks = Flag(true), FLAG;
    internal_tmp_mem_storage_engine = SystemValue::text("TempTable"),
        Session(|text| one_of(text, &["TempTable", "MEMORY"]));
    join_buffer_size = Number(262_144), NUMBER;
    keep_files_on_create = Flag(false), FLAG;
    long_query_time = Real(10.0), REAL;
    low_priority_updates = Flag(false), FLAG;
    max_delayed_threads = Number(20), NUMBER;
    max_heap_table_size = Number(16_777_216), NUMBER;
    max_insert_delayed_threads = Number(20), NUMBER;
    max_length_for_sort_data = Number(4096), NUMBER;
    max_seeks_for_key = Number(ANY), NUMBER;
    max_sp_recursion_depth = Number(0), NUMBER;
    min_examined_row_limit = Number(0), NUMBER;
    myisam_sort_buffer_size = Number(8_388_608), NUMBER;
    myisam_stats_method = SystemValue::text("nulls_unequal"),
        Session(|text| one_of(text, &["nulls_unequal", "nulls_equal", "nulls_ignored"]));
    net_retry_count = Number(10), NUMBER;
    old_alter_table = Flag(false), FLAG;
    optimizer_max_subgraph_pairs = Number(100_000), NUMBER;
    optimizer_prune_level = Number(1), NUMBER;
    optimizer_search_depth = Number(62), NUMBER;
    optimizer_trace_limit = Number(1), NUMBER;
    optimizer_trace_max_mem_size = Number(1_048_576), NUMBER;
    original_commit_timestamp = Number(36_028_797_018_963_968), NUMBER;
    original_server_version = Number(999_999), NUMBER;
    parser_max_mem_size = Number(ANY), NUMBER;
    preload_buffer_size = Number(32_768), NUMBER;
    print_identified_with_as_hex = Flag(false), FLAG;
    profiling_history_size = Number(15), NUMBER;
    pseudo_replica_mode = Flag(false), FLAG;
    pseudo_slave_mode = Flag(false), FLAG;
    query_alloc_block_size = Number(8192), NUMBER;
    query_prealloc_size = Number(8192), NUMBER;
    range_alloc_block_size = Number(4096), NUMBER;
    range_optimizer_max_mem_size = Number(8_388_608), NUMBER;
    rbr_exec_mode = SystemValue::text("STRICT"),
        Session(|text| one_of(text, &["STRICT", "IDEMPOTENT"]));
    read_buffer_size = Number(131_072), NUMBER;
    read_rnd_buffer_size = Number(262_144), NUMBER;
    require_row_format = Flag(false), FLAG;
    restrict_fk_on_non_standard_key = Flag(true), FLAG;
    secondary_engine_cost_threshold = Real(100_000.0), REAL;
    select_into_buffer_size = Number(131_072), NUMBER;
    select_into_disk_sync = Flag(false), FLAG;
    select_into_disk_sync_delay = Number(0), NUMBER;
    set_operations_buffer_size = Number(262_144), NUMBER;
    show_create_table_skip_secondary_engine = Flag(false), FLAG;
    show_gipk_in_create_table_and_information_schema = Flag(true), FLAG;
    sort_buffer_size = Number(262_144), NUMBER;
    sql_buffer_result = Flag(false), FLAG;
    sql_generate_invisible_primary_key = Flag(false), FLAG;
    sql_require_primary_key = Flag(false), FLAG;
    terminology_use_previous = SystemValue::text("NONE"),
        Session(|text| one_of(text, &["NONE", "BEFORE_8_0_26", "BEFORE_8_2_0"]));
    tmp_table_size = Number(16_777_216), NUMBER;
    transaction_alloc_block_size = Number(8192), NUMBER;
    transaction_allow_batching = Flag(false), FLAG;
    transaction_prealloc_size = Number(4096), NUMBER;
    updatable_views_with_limit = SystemValue::text("YES"),
        Session(|text| one_of(text, &["YES", "NO"]));
    use_secondary_engine = SystemValue::text("ON"),
        Session(|text| one_of(text, &["ON", "OFF", "FORCED"]));
    xa_detach_on_prepare = Flag(true), FLAG;
};
