//! The system variables that bear on the proxy: each one's name, its default, and what a SET of it does.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use super::parse::{self, Parser};
use super::value::SystemValue::{self, Flag, Number, Real};
use crate::config::Limits;
use crate::row::{Charset, DEFAULT_COLLATION};
use crate::wire::SERVER_VERSION;

/// How a session's client is connected. The library's has the default, which is no port.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Endpoint {
    /// Where the proxy listens.
    pub address: SocketAddr,
    pub requires_tls: bool,
    pub connection_id: u32,
}

impl Default for Endpoint {
    fn default() -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, 0).into(), requires_tls: false, connection_id: 0 }
    }
}

/// A system variable.
#[derive(Debug)]
pub(super) struct Definition {
    pub name: &'static str,
    /// The global value, with which a session starts.
    pub default: fn(&Limits, &Endpoint) -> SystemValue,
    pub effect: Effect,
}

/// What a SET does.
#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    /// The proxy obeys the value, or has nothing that it could apply to.
    Session(Parser),
    /// The value goes with each query to the MySQL server that evaluates it.
    Evaluator(Parser),
    /// A hint about resources that changes no answer. Drivers send these unasked, so the SET
    /// succeeds, and the variable goes on showing what the proxy really does.
    Hint,
    /// Any other value is refused.
    Fixed,
}

pub(super) const ANY: u64 = u64::MAX;
const ANY_32: u64 = u32::MAX as u64;
const UTF8MB4: SystemValue = SystemValue::Charset(Charset::Utf8mb4);
const SQL_MODE: &str = "ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,\
                        ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION";

/// Tells this process from others behind the same address, as a driver checks before its KILL.
static SERVER_UUID: LazyLock<String> = LazyLock::new(|| {
    let digits = format!("{:032x}", rand::random::<u128>());
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
});

fn hostname() -> SystemValue {
    SystemValue::Text(rustix::system::uname().nodename().to_string_lossy().into_owned().into())
}

fn default_collation() -> SystemValue {
    SystemValue::Collation(Charset::Utf8mb4.default_collation())
}

fn seconds(duration: Duration) -> SystemValue {
    Number(duration.as_secs().max(1))
}

macro_rules! variables {
    (|$limits:ident, $endpoint:ident| $($name:ident = $default:expr, $effect:expr;)*) => {
        &[$(Definition {
            name: stringify!($name),
            default: |#[allow(unused_variables)] $limits, #[allow(unused_variables)] $endpoint| {
                $default
            },
            effect: { #[allow(unused_imports)] use Effect::*; $effect },
        },)*]
    };
}
pub(super) use variables;

/// In the order of their names.
pub(super) const DEFINITIONS: &[Definition] = variables! { |limits, endpoint|
    auto_increment_increment = Number(1), Session(parse::number::<1, 65_535>);
    auto_increment_offset = Number(1), Session(parse::number::<1, 65_535>);
    autocommit = Flag(true), Session(parse::flag);
    bind_address = SystemValue::Text(endpoint.address.ip().to_string().into()), Fixed;
    binlog_format = SystemValue::text("ROW"), Fixed;
    binlog_row_image = SystemValue::text("FULL"), Fixed;
    binlog_row_value_options = SystemValue::text(""), Fixed;
    block_encryption_mode = SystemValue::text("aes-128-ecb"), Fixed;
    character_set_client = UTF8MB4, Session(parse::charset);
    character_set_connection = UTF8MB4, Session(parse::charset);
    character_set_database = UTF8MB4, Session(parse::charset);
    character_set_filesystem = SystemValue::Charset(Charset::Binary), Fixed;
    character_set_results = UTF8MB4, Session(parse::any_charset);
    character_set_server = UTF8MB4, Session(parse::charset);
    character_set_system = SystemValue::Charset(Charset::Utf8mb3), Fixed;
    collation_connection = default_collation(), Evaluator(parse::collation);
    collation_database = default_collation(), Session(parse::collation);
    collation_server = default_collation(), Session(parse::collation);
    completion_type = SystemValue::text("NO_CHAIN"), Fixed;
    connect_timeout = seconds(limits.login_timeout), Fixed;
    cte_max_recursion_depth = Number(1000), Evaluator(parse::number::<0, ANY_32>);
    default_collation_for_utf8mb4 = SystemValue::text(DEFAULT_COLLATION), Fixed;
    default_storage_engine = SystemValue::text("InnoDB"), Session(parse::engine);
    default_week_format = Number(0), Evaluator(parse::number::<0, 7>);
    div_precision_increment = Number(4), Evaluator(parse::number::<0, 30>);
    event_scheduler = SystemValue::text("OFF"), Fixed;
    explain_format = SystemValue::text("TRADITIONAL"), Fixed;
    explain_json_format_version = Number(1), Hint;
    foreign_key_checks = Flag(true), Session(parse::flag);
    global_connection_memory_limit = Number(limits.memory_bytes as u64), Fixed;
    group_concat_max_len = Number(1024), Evaluator(parse::number::<4, ANY>);
    group_replication_consistency = SystemValue::text("EVENTUAL"), Fixed;
    gtid_executed = SystemValue::text(""), Fixed;
    gtid_mode = SystemValue::text("OFF"), Fixed;
    gtid_next = SystemValue::text("AUTOMATIC"), Fixed;
    gtid_purged = SystemValue::text(""), Fixed;
    have_compress = SystemValue::text("YES"), Fixed;
    have_dynamic_loading = SystemValue::text("NO"), Fixed;
    have_profiling = SystemValue::text("NO"), Fixed;
    hostname = hostname(), Fixed;
    identity = Number(0), Fixed;
    information_schema_stats_expiry = Number(0), Hint;
    init_connect = SystemValue::text(""), Fixed;
    innodb_ft_user_stopword_table = SystemValue::text(""), Hint;
    innodb_lock_wait_timeout = seconds(limits.lock_timeout), Hint;
    innodb_tmpdir = SystemValue::text(""), Hint;
    innodb_version = SystemValue::text("8.4.0"), Fixed;
    insert_id = Number(0), Fixed;
    interactive_timeout = seconds(limits.idle_timeout), Hint;
    last_insert_id = Number(0), Fixed;
    lc_messages = SystemValue::text("en_US"), Hint;
    lc_time_names = SystemValue::text("en_US"), Evaluator(parse::locale);
    license = SystemValue::text(env!("CARGO_PKG_LICENSE")), Fixed;
    local_infile = Flag(false), Fixed;
    lock_wait_timeout = seconds(limits.lock_timeout), Hint;
    log_bin = Flag(false), Fixed;
    log_replica_updates = Flag(false), Fixed;
    log_slave_updates = Flag(false), Fixed;
    lower_case_file_system = Flag(false), Fixed;
    lower_case_table_names = Number(0), Fixed;
    max_allowed_packet = Number(limits.packet_bytes as u64), Fixed;
    max_connections = Number(limits.connections as u64), Fixed;
    max_error_count = Number(1024), Hint;
    max_execution_time = Number(0), Session(parse::number::<0, ANY_32>);
    max_join_size = Number(ANY), Hint;
    max_points_in_geometry = Number(65_536), Fixed;
    max_prepared_stmt_count = Number(limits.prepared_statements as u64), Fixed;
    max_sort_length = Number(1024), Fixed;
    max_user_connections = Number(0), Fixed;
    net_buffer_length = Number(16_384), Hint;
    net_read_timeout = seconds(limits.client_timeout), Hint;
    net_write_timeout = seconds(limits.client_timeout), Hint;
    optimizer_switch = SystemValue::text(""), Hint;
    optimizer_trace = SystemValue::text("enabled=off,one_line=off"), Hint;
    optimizer_trace_features = SystemValue::text(""), Hint;
    optimizer_trace_offset = Real(-1.0), Hint;
    performance_schema = Flag(false), Fixed;
    port = Number(endpoint.address.port().into()), Fixed;
    profiling = Flag(false), Hint;
    protocol_compression_algorithms = SystemValue::text("zlib,uncompressed"), Fixed;
    protocol_version = Number(10), Fixed;
    pseudo_thread_id = Number(endpoint.connection_id.into()), Fixed;
    read_only = Flag(false), Fixed;
    require_secure_transport = Flag(endpoint.requires_tls), Fixed;
    resultset_metadata = SystemValue::text("FULL"), Fixed;
    server_id = Number(1), Fixed;
    server_uuid = SystemValue::text(&SERVER_UUID), Fixed;
    session_track_gtids = SystemValue::text("OFF"), Hint;
    session_track_schema = Flag(false), Hint;
    session_track_state_change = Flag(false), Hint;
    session_track_system_variables = SystemValue::text(""), Hint;
    session_track_transaction_info = SystemValue::text("OFF"), Hint;
    show_create_table_verbosity = Flag(false), Fixed;
    skip_name_resolve = Flag(true), Fixed;
    socket = SystemValue::text(""), Fixed;
    sql_auto_is_null = Flag(false), Session(parse::flag);
    sql_big_selects = Flag(true), Hint;
    sql_log_bin = Flag(true), Fixed;
    sql_log_off = Flag(false), Hint;
    sql_mode = SystemValue::text(SQL_MODE), Evaluator(parse::sql_mode);
    sql_notes = Flag(true), Evaluator(parse::flag);
    sql_quote_show_create = Flag(true), Fixed;
    sql_safe_updates = Flag(true), Session(parse::flag);
    sql_select_limit = Number(ANY), Session(parse::number::<0, ANY>);
    sql_warnings = Flag(false), Session(parse::flag);
    super_read_only = Flag(false), Fixed;
    system_time_zone = SystemValue::text("UTC"), Fixed;
    time_zone = SystemValue::text("+00:00"), Evaluator(parse::time_zone);
    tls_version = SystemValue::text("TLSv1.2,TLSv1.3"), Fixed;
    transaction_isolation = SystemValue::text("READ-COMMITTED"), Session(parse::isolation);
    transaction_read_only = Flag(false), Session(parse::flag);
    unique_checks = Flag(true), Session(parse::flag);
    version = SystemValue::text(SERVER_VERSION), Fixed;
    version_comment = SystemValue::text("vrproxy"), Fixed;
    version_compile_machine = SystemValue::text(std::env::consts::ARCH), Fixed;
    version_compile_os = SystemValue::text(std::env::consts::OS), Fixed;
    vrproxy_ignore_locks = Flag(false), Session(parse::flag);
    vrproxy_partial_reads = Flag(false), Session(parse::flag);
    vrproxy_shortcuts = Flag(true), Session(parse::flag);
    wait_timeout = seconds(limits.idle_timeout), Hint;
    windowing_use_high_precision = Flag(true), Fixed;
};
