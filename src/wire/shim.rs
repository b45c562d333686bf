//! The crate's callbacks: each runs the parked request on the session, and writes the answer with
//! its patches queued.

use std::iter::repeat_n;
use std::mem::take;
use std::sync::LazyLock;

use async_trait::async_trait;
use opensrv_mysql::{
    AsyncMysqlShim, Column, ErrorKind, InitWriter, OkResponse, ParamParser, QueryResultWriter,
    StatementMetaWriter,
};

use super::client::{Client, Shared, shutting_down};
use super::link::{Closed, Link};
use super::outbox::{Outbox, Patch};
use super::packets::{self, End};
use super::row::{self, Protocol};
use super::{Answer, Prepared, Session};
use crate::error::{Error, Kind, Result, bail};
use crate::row::{ColumnFlags, ColumnType, Field, Parameter, Reply, Rows, UTF8MB4};

/// The crate only counts these: every definition is replaced, and rows go past it.
static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
    let column = Column {
        table: String::new(),
        column: String::new(),
        coltype: opensrv_mysql::ColumnType::MYSQL_TYPE_NULL,
        colflags: opensrv_mysql::ColumnFlags::empty(),
    };
    vec![column; Rows::MOST_FIELDS]
});

type Results<'a> = QueryResultWriter<'a, Outbox>;

pub(super) struct Shim<'a, S>(pub Shared<'a, S>);

#[async_trait]
impl<S: Session> AsyncMysqlShim<Outbox> for Shim<'_, S> {
    type Error = Closed;

    async fn on_query<'a>(&'a mut self, _: &'a str, results: Results<'a>) -> Result<(), Closed> {
        let mut client = self.0.lock().await;
        let sql = take(&mut client.parked).text;
        let ranges = client.session.split(&sql);
        if ranges.len() > 1 && !client.multi_statements {
            let error = Kind::Syntax.error(
                "Several statements in one query; none was run. Send them one at a time, or \
                 connect with multi-statements switched on.",
            );
            return client.fail(results, &error).await;
        }
        let statements = ranges.into_iter().map(|range| &sql[range]);
        client.run(statements, None, results).await
    }

    async fn on_execute<'a>(
        &'a mut self,
        _: u32,
        _: ParamParser<'a>,
        results: Results<'a>,
    ) -> Result<(), Closed> {
        let mut client = self.0.lock().await;
        let request = take(&mut client.parked);
        client.run([&*request.text].into_iter(), Some(&request.parameters), results).await
    }

    async fn on_prepare<'a>(
        &'a mut self,
        _: &'a str,
        writer: StatementMetaWriter<'a, Outbox>,
    ) -> Result<(), Closed> {
        let client = &mut *self.0.lock().await;
        let sql = take(&mut client.parked).text;
        let room = client.statements.check_room(&sql, &client.link.limits());
        let prepare = async {
            room?;
            let prepared = client.session.prepare(&sql).await?;
            Ok((columns(&prepared.fields)?, prepared))
        };
        match attended(client.link, prepare).await? {
            Ok((columns, Prepared { parameters, fields })) => {
                let id = client.statements.insert(&sql, parameters);
                let (outbox, end) = (&client.link.outbox, client.session.status().into());
                outbox.expect(Patch::Keep);
                expect_definitions(outbox, repeat_n(&placeholder(), parameters.into()), end);
                expect_definitions(outbox, fields.iter(), end);
                Ok(writer.reply(id, repeat_n(&COLUMNS[0], parameters.into()), columns).await?)
            }
            Err(error) => Ok(writer.error(client.expect_error(&error), b"").await?),
        }
    }

    async fn on_close<'a>(&'a mut self, id: u32) {
        self.0.lock().await.statements.close(id);
    }

    async fn on_init<'a>(
        &'a mut self,
        _: &'a str,
        writer: InitWriter<'a, Outbox>,
    ) -> Result<(), Closed> {
        let client = &mut *self.0.lock().await;
        let name = take(&mut client.parked).text;
        match attended(client.link, client.session.use_database(&name)).await? {
            Ok(()) => {
                client.link.outbox.expect(Patch::Replace(packets::ok(client.session.status())));
                Ok(writer.ok().await?)
            }
            Err(error) => Ok(writer.error(client.expect_error(&error), b"").await?),
        }
    }
}

impl<S: Session> Client<'_, S> {
    /// Runs statements in turn, up to the first that fails. Each is answered before the next begins.
    async fn run(
        &mut self,
        mut statements: impl ExactSizeIterator<Item = &[u8]>,
        parameters: Option<&[Parameter]>,
        mut results: Results<'_>,
    ) -> Result<(), Closed> {
        let protocol = if parameters.is_some() { Protocol::Binary } else { Protocol::Text };
        while let Some(sql) = statements.next() {
            let reply = attended(self.link, self.session.execute(sql, parameters)).await?;
            let end = End { status: self.session.status(), more: statements.len() > 0 };
            results = match reply {
                Ok(Answer { reply: Reply::Done(done), .. }) => {
                    let info = self.session.encode(&done.info);
                    self.link.outbox.preempt(&packets::done(end, done.rows_affected, &info));
                    results.complete_one(OkResponse::default()).await?
                }
                Ok(Answer { reply: Reply::Rows(rows), memory: _memory }) => {
                    match self.send_rows(rows, protocol, end, results).await? {
                        Some(results) => results,
                        None => return Ok(()),
                    }
                }
                Err(error) => return self.fail(results, &error).await,
            };
            if end.more {
                self.link.flush().await?;
                if self.shutdown.is_cancelled() {
                    return self.fail(results, &shutting_down()).await;
                }
            }
        }
        Ok(results.no_more_results().await?)
    }

    /// Gives the writer back, unless the result has ended in an error.
    async fn send_rows<'w>(
        &mut self,
        Rows { fields, rows }: Rows,
        protocol: Protocol,
        end: End,
        results: Results<'w>,
    ) -> Result<Option<Results<'w>>, Closed> {
        let columns = match columns(&fields) {
            Ok([]) => Err(Kind::Internal.error("A result has no columns.")),
            columns => columns,
        };
        let writer = match columns {
            Ok(columns) => {
                let outbox = &self.link.outbox;
                outbox.preempt(&packets::column_count(fields.len()));
                fields.iter().for_each(|field| outbox.send(&packets::definition(field)));
                outbox.expect(Patch::Discard);
                outbox.preempt(&packets::eof(end));
                results.start(&columns[..1]).await?
            }
            Err(error) => return self.fail(results, &error).await.map(|()| None),
        };
        let mut packet = Vec::new();
        for row in rows.rows() {
            if let Err(error) = row::encode(&mut packet, row, &fields, protocol) {
                writer.finish_error(self.expect_error(&error), b"").await?;
                return Ok(None);
            }
            self.link.outbox.send(&packet);
            self.link.relieve().await?;
        }
        self.link.outbox.preempt(&packets::eof(end));
        Ok(Some(writer.finish_one().await?))
    }

    async fn fail(&mut self, results: Results<'_>, error: &Error) -> Result<(), Closed> {
        Ok(results.error(self.expect_error(error), b"").await?)
    }

    /// Queues the true error, and returns one for the crate, which panics on the numbers it lacks.
    fn expect_error(&self, error: &Error) -> ErrorKind {
        self.link.outbox.expect(Patch::Replace(self.error_packet(error)));
        ErrorKind::ER_UNKNOWN_ERROR
    }
}

/// Does the session's work for as long as its client is there.
async fn attended<T>(link: &mut Link, work: impl Future<Output = T>) -> Result<T, Closed> {
    tokio::select! {
        biased;
        outcome = work => Ok(outcome),
        closed = link.hung_up() => Err(closed),
    }
}

fn columns(fields: &[Field]) -> Result<&'static [Column]> {
    match COLUMNS.get(..fields.len()) {
        Some(columns) => Ok(columns),
        None => bail!(TooBig, "A result may have at most {} columns.", Rows::MOST_FIELDS),
    }
}

/// Queues the patches for a list of definitions and its EOF. The crate writes no empty list.
fn expect_definitions<'a>(
    outbox: &Outbox,
    fields: impl ExactSizeIterator<Item = &'a Field>,
    end: End,
) {
    let eof = (fields.len() > 0).then(|| packets::eof(end));
    for packet in fields.map(packets::definition).chain(eof) {
        outbox.expect(Patch::Replace(packet));
    }
}

/// How a `?` is described: it takes a value of any type.
fn placeholder() -> Field {
    Field {
        schema: Vec::new(),
        table: Vec::new(),
        original_table: Vec::new(),
        name: b"?".to_vec(),
        original_name: Vec::new(),
        collation: UTF8MB4,
        length: u16::MAX.into(),
        ty: ColumnType::MYSQL_TYPE_VAR_STRING,
        flags: ColumnFlags::empty(),
        decimals: 0,
    }
}
