//! `SHOW`: a listing, filtered by its LIKE in the proxy or by its WHERE like any query.

use super::like::like;
use super::{Run, Session, help, query};
use crate::catalog::{Listing, show};
use crate::error::{Result, bail, excerpt};
use crate::plan::{Scope, plan_listing};
use crate::row::Type::{Int, LongText, Name, Varchar};
use crate::row::{ColumnDef, Level, Reply, Rows, UTF8MB4, Value};
use crate::statement::{Show, ShowFilter, Statement, Subject};

const NAME_AND_VALUE: [ColumnDef; 2] =
    [ColumnDef::new("Variable_name", Name(64)), ColumnDef::nullable("Value", Name(1024))];

/// Whether a statement reports on the last one, and so keeps its warnings.
pub(super) fn is_diagnostic(statement: &Statement) -> bool {
    matches!(statement, Statement::Show(Show { subject: Subject::Warnings { .. }, .. }))
}

/// A plan as a result, a row for each line.
pub(super) fn lines(plan: &str) -> Reply {
    let lines = plan.lines().map(|line| vec![line.into()]).collect();
    Reply::Rows(Rows::new(&[ColumnDef::new("EXPLAIN", LongText)], lines))
}

pub(super) async fn show(
    session: &Session,
    Show { subject, filter }: &Show,
    run: &Run,
) -> Result<Rows> {
    let topology = match subject {
        Subject::Warnings { .. } | Subject::ProcessList { .. } | Subject::Help(_) => {
            Default::default()
        }
        _ => query::any_topology(run).await,
    };
    let caller = session.caller(run);
    let scope = caller.scope(&topology);
    let Listing { columns, mut rows } = listing(session, subject, &scope, run)?;
    let mut answer = match filter {
        Some(ShowFilter::Where(query)) => {
            let plan = plan_listing(query, &columns)?;
            query::filter(&plan, rows.into_iter().collect(), &topology, &caller, run).await?
        }
        Some(ShowFilter::Like(pattern)) => {
            rows.retain(|row| matches!(&row[0], Value::Bytes(name) if like(pattern, name)));
            Rows::new(&columns, rows)
        }
        None => Rows::new(&columns, rows),
    };
    let heading = &mut answer.fields[0].name;
    if let Subject::Tables { database, .. } = subject {
        let schema = scope.schema(database.as_deref())?;
        *heading = format!("Tables_in_{}", schema.name).into_bytes().into();
    }
    if let Subject::Grants(_) = subject {
        heading.to_mut().extend(format!("{}@%", run.user.name).bytes());
    }
    if let (Subject::Tables { .. } | Subject::Databases, Some(ShowFilter::Like(pattern))) =
        (subject, filter)
    {
        heading.to_mut().extend(format!(" ({})", excerpt(pattern)).bytes());
    }
    Ok(answer)
}

fn listing(session: &Session, subject: &Subject, scope: &Scope, run: &Run) -> Result<Listing> {
    let table = |name| scope.table(name).map(|(table, _)| table.definition());
    let listing = |columns: &[ColumnDef], rows| Listing { columns: columns.to_vec(), rows };
    Ok(match subject {
        Subject::Databases => show::databases(&scope.schemas()),
        Subject::Tables { database, full } => {
            show::tables(&scope.schema(database.as_deref())?, *full)
        }
        Subject::TableStatus(database) => show::table_status(&scope.schema(database.as_deref())?),
        Subject::Columns { table: name, full } => show::columns(table(name)?, *full, run.user.role),
        Subject::Index(name) => show::index(table(name)?),
        Subject::CreateTable(name) => show::create_table(table(name)?),
        Subject::CreateDatabase(name) => show::create_database(&scope.schema(Some(name))?),
        Subject::CharacterSets => show::character_sets(),
        Subject::Collations => show::collations(),
        Subject::Engines => show::engines(),
        Subject::Empty(kind) => {
            show::empty(kind).unwrap_or_else(|| listing(&NAME_AND_VALUE, vec![]))
        }
        Subject::Variables { global: false } => listing(&NAME_AND_VALUE, session.variables.rows()),
        Subject::Variables { global: true } => listing(
            &NAME_AND_VALUE,
            session.variables.renewed(UTF8MB4, run.backends.shards.limits()).rows(),
        ),
        Subject::Status => listing(&NAME_AND_VALUE, status_rows(session)),
        Subject::ProcessList { full } => session.proxy.clients().process_list(&run.user, *full),
        Subject::Grants(Some(other)) if *other != run.user.name => bail!(
            Denied,
            "SHOW GRANTS shows only your own. The role of '{}' is in the configuration file.",
            excerpt(other)
        ),
        Subject::Grants(_) => show::grants(&run.user, &scope.schemas()),
        Subject::Help(pattern) => help::listing(pattern),
        Subject::Warnings { errors_only, offset, limit } => {
            let count = |count: u64| usize::try_from(count).unwrap_or(usize::MAX);
            let wanted =
                session.warnings.iter().filter(|it| !errors_only || it.level == Level::Error);
            let rows =
                wanted.skip(count(*offset)).take(limit.map_or(usize::MAX, count)).map(|it| {
                    vec![
                        format!("{:?}", it.level).into(),
                        Value::Int(it.code.into()),
                        it.message.as_str().into(),
                    ]
                });
            let columns = [
                ColumnDef::new("Level", Varchar(7)),
                ColumnDef::new("Code", Int),
                ColumnDef::new("Message", Varchar(4096)),
            ];
            listing(&columns, rows.collect())
        }
    })
}

fn status_rows(session: &Session) -> Vec<Vec<Value>> {
    let clients = session.proxy.clients();
    [
        // mycli's `status` fails without the three that are always zero.
        ("Open_tables", "0".into()),
        ("Opened_tables", "0".into()),
        ("Questions", clients.questions().to_string()),
        ("Slow_queries", "0".into()),
        ("Ssl_cipher", session.login.cipher.clone().unwrap_or_default()),
        ("Threads_connected", clients.count().to_string()),
        ("Uptime", clients.uptime().as_secs().to_string()),
    ]
    .map(|(name, value)| vec![name.into(), value.into()])
    .into()
}
