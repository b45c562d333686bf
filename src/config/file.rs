//! The configuration file: its sections and keys, and the rules that span several of them.

use std::collections::{BTreeSet, HashMap};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use secrecy::ExposeSecret;

use super::address::{self, GRPC_PORT, is_private};
use super::limits::{self, LIMITS};
use super::shards::{self, SHARD};
use super::table::{Checked, Document, Mistake, Section, TomlTable, TomlValue, nearest};
use super::{
    Account, Config, JournalLocation, ListenerTls, MonitorSettings, MysqlServer, NewAccounts,
    TopologySource, secrets,
};
use crate::cluster::{Role, User};
use crate::error::{Error, Kind, Result};

const LISTEN_PORT: u16 = 15307;
const METRICS_PORT: u16 = 15308;

macro_rules! sections {
    ($($name:ident $header:literal: $($key:ident)*;)*) => {
        $(static $name: Section = Section { header: $header, keys: &[$(stringify!($key)),*] };)*

        /// Every section there is.
        pub(super) static SECTIONS: &[&Section] = &[$(&$name,)* &SHARD, &LIMITS];
    };
}

sections! {
    TOP "": listen insecure metrics journal evaluator tls users mysql vitess tablets shards monitor limits;
    TLS "[tls]": cert key required;
    USER "[[users]]": name password password_env password_file role keyspaces;
    MYSQL "[mysql]": user password password_env password_file create_account account_host tls;
    MYSQL_TLS "[mysql.tls]": ca cert key server_name mode;
    VITESS "[vitess]": vtctld exclude_keyspaces user password password_env password_file credentials_file tls;
    VITESS_TLS "[vitess.tls]": ca cert key server_name;
    TABLETS "[tablets]": user password password_env password_file credentials_file tls;
    TABLETS_TLS "[tablets.tls]": ca cert key server_name;
    MONITOR "[monitor]": interval carry_tags reverse_tags;
    JOURNAL "[journal]": url password password_env password_file tls;
    JOURNAL_TLS "[journal.tls]": ca cert key server_name mode;
    EVALUATOR "[evaluator]": url password password_env password_file tls;
    EVALUATOR_TLS "[evaluator.tls]": ca cert key server_name mode;
}

impl Config {
    /// Reads a configuration file, and the passwords and certificates that it names. Its relative
    /// paths start from its own folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let folder = absolute.parent().unwrap_or(&absolute);
        secrets::read_text(path)
            .and_then(|text| config(&text, folder))
            .map_err(|fault| fault.within(&path.display().to_string()))
    }

    /// Reads a configuration from its text. Its relative paths start from the current folder.
    pub fn parse(text: &str) -> Result<Self> {
        config(text, Path::new(".")).map_err(|fault| fault.within("The configuration"))
    }

    /// The same for a text that nobody has seen, so that a fault has no line worth telling.
    pub(crate) fn generated(text: &str) -> Result<Self> {
        config(text, Path::new(".")).map_err(|fault| Kind::Internal.error(fault.cause))
    }
}

impl Mistake {
    fn within(self, name: &str) -> Error {
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        Kind::Internal.error(format!("{name}{line}: {}", self.cause))
    }
}

fn config(text: &str, folder: &Path) -> Checked<Config> {
    let source = &Document { text, folder, sections: SECTIONS };
    let entries = source.parse()?;
    let top = TomlTable::open(source, &TOP, &entries, None)?;
    let listen = top.optional("listen", |value| address::local(value, LISTEN_PORT))?;
    let listen = listen.unwrap_or((Ipv4Addr::LOCALHOST, LISTEN_PORT).into());
    let tablets = |value: TomlValue| secrets::grpc(&value.table(&TABLETS)?, &TABLETS_TLS);
    let default_journal = || JournalLocation::Sqlite(folder.join("vrproxy.db"));
    Ok(Config {
        listen,
        metrics: top.optional("metrics", |value| metrics(value, listen))?,
        journal: top.optional("journal", journal)?.unwrap_or_else(default_journal),
        evaluator: top.optional("evaluator", evaluator)?,
        users: top.optional("users", |list| users(list, listen))?.unwrap_or_default(),
        tablets: top.optional("tablets", tablets)?.unwrap_or_default(),
        monitor: top.optional("monitor", monitor)?.unwrap_or_default(),
        limits: top.optional("limits", limits::read)?.unwrap_or_default(),
        mysql: account(&top)?,
        new_accounts: new_accounts(&top.required("mysql")?.table(&MYSQL)?)?,
        topology: topology(&top)?,
        excluded_keyspaces: excluded_keyspaces(&top)?,
        tls: listener_tls(&top, listen)?,
    })
}

fn metrics(value: TomlValue, listen: SocketAddr) -> Checked<SocketAddr> {
    match address::local(value, METRICS_PORT)? {
        same if same == listen && same.port() != 0 => {
            Err(value.fault("needs another port than `listen`."))
        }
        address => Ok(address),
    }
}

fn monitor(value: TomlValue) -> Checked<MonitorSettings> {
    let (table, default) = (value.table(&MONITOR)?, MonitorSettings::default());
    let interval = |value| limits::duration(value, Duration::ZERO..=Duration::from_hours(24));
    Ok(MonitorSettings {
        interval: table.optional("interval", interval)?.unwrap_or(default.interval),
        carry_tags: table.optional("carry_tags", TomlValue::boolean)?.unwrap_or(default.carry_tags),
        reverse_tags: table
            .optional("reverse_tags", TomlValue::boolean)?
            .unwrap_or(default.reverse_tags),
    })
}

/// No statement crosses a network in the clear unless the file says so.
fn listener_tls(top: &TomlTable, listen: SocketAddr) -> Checked<Option<ListenerTls>> {
    let plain_allowed =
        top.optional("insecure", TomlValue::boolean)? == Some(true) || is_private(listen);
    let Some(table) = top.optional("tls", |value| value.table(&TLS))? else {
        if plain_allowed {
            return Ok(None);
        }
        let cause = "is open to other machines. Add a [tls] section, or insecure = true.";
        return Err(top.required("listen")?.fault(cause));
    };
    let required = table.optional("required", |value| match value.boolean()? {
        false if !plain_allowed => {
            Err(value.fault("can be false only on loopback, or with insecure = true."))
        }
        required => Ok(required),
    })?;
    Ok(Some(ListenerTls {
        identity: secrets::identity(&table)?,
        required: required != Some(false),
    }))
}

fn users(list: TomlValue, listen: SocketAddr) -> Checked<Vec<User>> {
    let mut names = HashMap::new();
    let read = |item| {
        let table = TomlValue::table(item, &USER)?;
        let name = table.required("name")?;
        if let Some(first) = names.insert(name.text()?, name) {
            return Err(name.fault(format_args!("repeats line {}.", first.line())));
        }
        let password = secrets::password(&table)?;
        if password.expose_secret().is_empty() && !is_private(listen) {
            return Err(table.required("password")?.fault("can be empty only on loopback."));
        }
        Ok(User {
            name: name.string()?,
            password,
            role: role(table.required("role")?)?,
            keyspaces: table.optional("keyspaces", keyspaces)?,
        })
    };
    list.items().into_iter().map(read).collect()
}

fn role(value: TomlValue) -> Checked<Role> {
    match value.text()?.to_ascii_lowercase().as_str() {
        "reader" => Ok(Role::Reader),
        "tagger" => Ok(Role::Tagger),
        "operator" => Ok(Role::Operator),
        "admin" => Ok(Role::Admin),
        other => {
            let near = nearest(other, &["reader", "tagger", "operator", "admin"]);
            let hint = near.map(|near| format!(" Did you mean \"{near}\"?")).unwrap_or_default();
            Err(value.fault(format_args!("must be reader, tagger, operator or admin.{hint}")))
        }
    }
}

fn keyspaces(list: TomlValue) -> Checked<Vec<String>> {
    let names = list.items().into_iter().map(shards::name).collect::<Checked<Vec<_>>>()?;
    if names.is_empty() || names.iter().any(|name| is_pattern(name)) {
        return Err(list.fault("must list keyspaces by name. Leave it out to allow them all."));
    }
    Ok(names)
}

fn excluded_keyspaces(top: &TomlTable) -> Checked<BTreeSet<String>> {
    let vitess = top.optional("vitess", |value| value.table(&VITESS))?;
    let items = vitess.and_then(|it| it.get("exclude_keyspaces")).map(TomlValue::items);
    let name = |item: TomlValue| match shards::name(item)? {
        name if is_pattern(&name) => Err(item.fault("must list keyspaces by name.")),
        name => Ok(name),
    };
    items.into_iter().flatten().map(name).collect()
}

fn is_pattern(name: &str) -> bool {
    name.contains(['*', '%'])
}

fn account(top: &TomlTable) -> Checked<Account> {
    let missing = || top.fault("needs a [mysql] section, with the account on the shards.");
    let table = top.get("mysql").ok_or_else(missing)?.table(&MYSQL)?;
    Ok(Account {
        user: table.required("user")?.string()?,
        password: secrets::password(&table)?,
        tls: secrets::mysql_tls(&table, &MYSQL_TLS)?,
    })
}

fn new_accounts(mysql: &TomlTable) -> Checked<NewAccounts> {
    let host = |value: TomlValue| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".:-_%/".contains(&byte);
        if value.text()?.bytes().all(allowed) {
            return value.string();
        }
        Err(value.fault(r#"must be one host as MySQL writes it: "10.0.0.5", "10.0.%" or "%"."#))
    };
    Ok(NewAccounts {
        automatic: mysql.optional("create_account", TomlValue::boolean)? == Some(true),
        host: mysql.optional("account_host", host)?,
    })
}

fn topology(top: &TomlTable) -> Checked<TopologySource> {
    let Some(vitess) = top.optional("vitess", |value| value.table(&VITESS))? else {
        let missing = || top.fault("needs [vitess] with `vtctld`, or a list of [[shards]].");
        return shards::read(top.get("shards").ok_or_else(missing)?).map(TopologySource::Listed);
    };
    if let Some(listed) = top.get("shards") {
        return Err(vitess.fault(format_args!(
            "and [[shards]] on line {} exclude each other: the shards are either discovered or \
             listed. TLS and credentials for listed tablets go under [tablets].",
            listed.line()
        )));
    }
    Ok(TopologySource::Vtctld {
        address: address::remote(vitess.required("vtctld")?, GRPC_PORT)?,
        grpc: secrets::grpc(&vitess, &VITESS_TLS)?,
    })
}

fn journal(value: TomlValue) -> Checked<JournalLocation> {
    // A mistyped URL must not become a file that only this proxy sees.
    let is_path = |text: &str| text.starts_with(['/', '.']) || !text.contains([':', '@']);
    if !value.is_table() && is_path(value.text()?) {
        return value.path().map(JournalLocation::Sqlite);
    }
    match server(value, &JOURNAL, &JOURNAL_TLS)? {
        (server, Some(database)) => Ok(JournalLocation::Mysql { server, database }),
        (_, None) => Err(value.fault("needs a database: mysql://user@host/database.")),
    }
}

fn evaluator(value: TomlValue) -> Checked<MysqlServer> {
    server(value, &EVALUATOR, &EVALUATOR_TLS).map(|(server, _)| server)
}

/// A server and its database, from a URL alone or from a section with `url`.
fn server(
    value: TomlValue,
    section: &'static Section,
    tls: &'static Section,
) -> Checked<(MysqlServer, Option<String>)> {
    if !value.is_table() {
        return url(value, tls);
    }
    let table = value.table(section)?;
    let (mut server, database) = url(table.required("url")?, tls)?;
    if let Some(password) = secrets::optional_password(&table)? {
        if !server.account.password.expose_secret().is_empty() {
            return Err(table.fault("has a password both in `url` and beside it. Keep one."));
        }
        server.account.password = password;
    }
    server.account.tls = secrets::mysql_tls(&table, tls)?;
    Ok((server, database))
}

fn url(value: TomlValue, tls: &Section) -> Checked<(MysqlServer, Option<String>)> {
    let malformed = || {
        value.fault(format_args!(
            "is not a URL of the form mysql://user:password@host:port/database. Percent-encode \
             any of @ / ? # in a password. It takes no parameters: TLS goes under {}.",
            tls.header
        ))
    };
    let text = value.text()?;
    // With one of these unencoded, a piece of the password would be taken for the host, and logged.
    let database = text.splitn(4, '/').nth(3).unwrap_or_default();
    if text.contains(['?', '#']) || database.contains(['@', '/']) {
        return Err(malformed());
    }
    let url = mysql_async::Opts::from_url(text).map_err(|_| malformed())?;
    let address = address::parse(url.ip_or_hostname(), url.tcp_port()).map_err(|_| malformed())?;
    let account = Account {
        user: url.user().ok_or_else(malformed)?.into(),
        password: url.pass().unwrap_or_default().into(),
        tls: None,
    };
    Ok((MysqlServer { address, account }, url.db_name().map(String::from)))
}
