//! A blocking MySQL client, for the proxy and for the shards alike.

use std::time::Instant;

use mysql_async::prelude::{Protocol, Queryable};
use mysql_async::{Column, Conn, OptsBuilder, Params, QueryResult, Row, Value};

use super::{PATIENCE, block_on, runtime, wait_for};

/// A value as the command-line client shows it: `NULL` for NULL.
pub fn text(value: &Value) -> String {
    match value {
        Value::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        other => other.as_sql(true).trim_matches('\'').to_owned(),
    }
}

/// The reply to a statement that returns no rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Done {
    pub affected: u64,
    /// As `Rows matched: 2  Changed: 2  Warnings: 0`.
    pub info: String,
    pub warnings: u16,
}

/// The reply to any statement. Of several, it is the last one's.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub columns: Vec<Column>,
    pub values: Vec<Vec<Value>>,
    pub done: Done,
}

impl Table {
    pub fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name_str().into_owned()).collect()
    }

    pub fn rows(&self) -> Vec<Vec<String>> {
        self.values.iter().map(|row| row.iter().map(text).collect()).collect()
    }

    /// Each row as its values joined by `|`.
    pub fn lines(&self) -> Vec<String> {
        self.rows().iter().map(|row| row.join("|")).collect()
    }
}

/// An error packet, or with code 0 a broken connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub code: u16,
    pub sqlstate: String,
    pub message: String,
}

impl Failure {
    /// Asserts that the message holds `words`.
    #[track_caller]
    pub fn mentions(&self, words: &str) -> &Self {
        assert!(self.message.contains(words), "{words:?} is not in {self:?}");
        self
    }
}

impl From<mysql_async::Error> for Failure {
    fn from(error: mysql_async::Error) -> Self {
        match error {
            mysql_async::Error::Server(error) => {
                Self { code: error.code, sqlstate: error.state, message: error.message }
            }
            other => Self { code: 0, sqlstate: String::new(), message: other.to_string() },
        }
    }
}

/// A row of `SHOW WARNINGS`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub code: u16,
    pub message: String,
}

/// One connection. Dropping it disconnects.
#[derive(Debug)]
pub struct Client(Option<Conn>);

impl Client {
    /// Logs in, and sends no query of its own.
    #[track_caller]
    pub fn connect(options: OptsBuilder) -> Result<Self, Failure> {
        let options = options.max_allowed_packet(Some(1 << 30)).wait_timeout(Some(28_800));
        patiently("logging in", Conn::new(options)).map(|conn| Self(Some(conn)))
    }

    /// The driver's connection, for use with [`block_on`].
    pub fn conn(&mut self) -> &mut Conn {
        self.0.as_mut().unwrap()
    }

    /// The connection's id, for `KILL`.
    pub fn id(&mut self) -> u32 {
        self.conn().id()
    }

    /// Sends a statement as text.
    #[track_caller]
    pub fn run(&mut self, sql: &str) -> Result<Table, Failure> {
        patiently(sql, async { collect(self.conn().query_iter(sql).await?).await })
    }

    /// Prepares a statement, or reuses it, and executes it with `parameters`: `()` or `("a", 1)`.
    #[track_caller]
    pub fn prepared(&mut self, sql: &str, parameters: impl Into<Params>) -> Result<Table, Failure> {
        let parameters = parameters.into();
        patiently(sql, async { collect(self.conn().exec_iter(sql, parameters).await?).await })
    }

    /// The reply to a statement that must succeed.
    #[track_caller]
    pub fn table(&mut self, sql: &str) -> Table {
        match self.run(sql) {
            Ok(table) => table,
            Err(failure) => panic!("{sql:.500}\nfailed: {failure:?}"),
        }
    }

    #[track_caller]
    pub fn execute(&mut self, sql: &str) -> Done {
        self.table(sql).done
    }

    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<Vec<String>> {
        self.table(sql).rows()
    }

    /// Each row as its values joined by `|`.
    #[track_caller]
    pub fn lines(&mut self, sql: &str) -> Vec<String> {
        self.table(sql).lines()
    }

    /// Waits until a query has these [`Self::lines`].
    #[track_caller]
    pub fn wait_for_lines(&mut self, sql: &str, expected: &[&str]) {
        let start = Instant::now();
        let lines = wait_for(sql, || {
            Some(self.lines(sql)).filter(|it| it == expected || start.elapsed() > PATIENCE * 9 / 10)
        });
        assert_eq!(lines, expected, "{sql}");
    }

    /// The first value of each row.
    #[track_caller]
    pub fn column(&mut self, sql: &str) -> Vec<String> {
        self.rows(sql).into_iter().map(|mut row| row.swap_remove(0)).collect()
    }

    /// The first value of the only row.
    #[track_caller]
    pub fn value(&mut self, sql: &str) -> String {
        let mut column = self.column(sql);
        assert_eq!(column.len(), 1, "{sql:.500}\ngave {column:?}");
        column.remove(0)
    }

    /// Asserts that a statement fails with `code`.
    #[track_caller]
    pub fn refused(&mut self, code: u16, sql: &str) -> Failure {
        match self.run(sql) {
            Err(failure) if failure.code == code => failure,
            Err(failure) => panic!("{sql:.500}\nshould fail with {code}, not {failure:?}"),
            Ok(table) => {
                panic!("{sql:.500}\nshould fail with {code}: {:?} {:?}", table.done, table.lines())
            }
        }
    }

    #[track_caller]
    pub fn warnings(&mut self) -> Vec<Warning> {
        let warning =
            |row: &Vec<String>| Warning { code: row[1].parse().unwrap(), message: row[2].clone() };
        self.rows("show warnings").iter().map(warning).collect()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some(conn) = self.0.take() {
            runtime().spawn(conn.disconnect());
        }
    }
}

#[track_caller]
fn patiently<T>(
    what: &str,
    work: impl Future<Output = mysql_async::Result<T>>,
) -> Result<T, Failure> {
    match block_on(async { tokio::time::timeout(PATIENCE, work).await }) {
        Ok(outcome) => Ok(outcome?),
        Err(_) => panic!("no answer to {what:.500}"),
    }
}

async fn collect<P: Protocol>(mut result: QueryResult<'_, '_, P>) -> mysql_async::Result<Table> {
    loop {
        let columns = result.columns_ref().to_vec();
        let values = result.collect::<Row>().await?.into_iter().map(Row::unwrap).collect();
        if result.is_empty() {
            let (affected, warnings) = (result.affected_rows(), result.warnings());
            let done = Done { affected, warnings, info: result.info().into_owned() };
            // The error of a later statement shows only here.
            return result.drop_result().await.map(|()| Table { columns, values, done });
        }
    }
}
