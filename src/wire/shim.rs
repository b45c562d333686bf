//! opensrv-mysql's callbacks. Each runs the pending command on the session, and has the crate write
//! the response.

use std::sync::Arc;

use async_trait::async_trait;
use opensrv_mysql::{AsyncMysqlShim, ParamParser};
use tokio::sync::Mutex;

use super::command::Delivery;
use super::cursor::ResultCursor;
use super::frontend::{Frontend, PendingCommand};
use super::memory::reserve_response;
use super::opensrv::responses::{self, InitDbWriter, PrepareWriter, ResultWriter};
use super::opensrv::{Protocol, ResultStatus, SendBuffer, Sequel};
use super::transport::Disconnect;
use super::{Answer, Handler};
use crate::error::Error;
use crate::row::{Parameter, Reply};

/// The crate reads a command and then answers it, so its reader and its callbacks never want the
/// lock at once.
pub(super) struct Shim<'a, S>(pub Arc<Mutex<Frontend<'a, S>>>);

#[async_trait]
impl<S: Handler> AsyncMysqlShim<SendBuffer> for Shim<'_, S> {
    type Error = Disconnect;

    async fn on_query<'a>(
        &'a mut self,
        _: &'a str,
        writer: ResultWriter<'a>,
    ) -> Result<(), Disconnect> {
        let frontend = &mut *self.0.lock().await;
        match frontend.pending.take() {
            Some(PendingCommand::Query { sql, mut statements }) => {
                let range = statements.next().ok_or_else(out_of_step)?;
                let more_results = statements.len() > 0;
                let statement = Execution {
                    sql: &sql.bytes[range],
                    parameters: None,
                    delivery: Delivery::AtOnce,
                    sequel: if more_results { Sequel::MoreResults } else { Sequel::None },
                };
                if execute(frontend, statement, writer).await? == Sent::Result && more_results {
                    frontend.pending = Some(PendingCommand::Query { sql, statements });
                }
                Ok(())
            }
            Some(PendingCommand::FieldList(fields)) => {
                let (buffer, status) = (&frontend.transport.send_buffer, frontend.session.status());
                Ok(responses::write_field_list(writer, buffer, fields, status).await?)
            }
            Some(PendingCommand::Error(error)) => write_error(frontend, &error, writer).await,
            _ => Err(out_of_step()),
        }
    }

    async fn on_execute<'a>(
        &'a mut self,
        _: u32,
        _: ParamParser<'a>,
        writer: ResultWriter<'a>,
    ) -> Result<(), Disconnect> {
        let frontend = &mut *self.0.lock().await;
        match frontend.pending.take() {
            Some(PendingCommand::Execute(bound, delivery)) => {
                let (sql, parameters) = (&bound.sql[..], Some(&bound.parameters[..]));
                let statement = Execution { sql, parameters, delivery, sequel: Sequel::None };
                execute(frontend, statement, writer).await.map(drop)
            }
            Some(PendingCommand::Fetch { id, mut cursor, count }) => {
                let Frontend { transport, session, statements, .. } = frontend;
                let batch = cursor.advance(count);
                responses::write_batch(writer, transport, &cursor, &batch, session.status())
                    .await?;
                transport.flush().await?;
                if !batch.is_last {
                    statements.keep_cursor(id, cursor);
                }
                Ok(())
            }
            _ => Err(out_of_step()),
        }
    }

    async fn on_prepare<'a>(
        &'a mut self,
        _: &'a str,
        writer: PrepareWriter<'a>,
    ) -> Result<(), Disconnect> {
        let Frontend { transport, session, statements, pending, .. } = &mut *self.0.lock().await;
        let Some(PendingCommand::Prepare(sql)) = pending.take() else { return Err(out_of_step()) };
        let (limits, memory) = (transport.limits(), session.reservation(&sql.bytes));
        let prepare = async {
            statements.check_room(&sql.bytes, &limits)?;
            let prepared = session.prepare(&sql.bytes).await?;
            reserve_response(&memory, responses::check_prepared(&prepared)?).await?;
            Ok::<_, Error>((statements.insert(sql, prepared.parameters).await?, prepared))
        };
        let outcome = transport.unless_hung_up(prepare).await?;
        let buffer = &transport.send_buffer;
        match outcome {
            Ok((id, prepared)) => {
                responses::write_prepared(writer, buffer, id, prepared, session.status()).await?;
            }
            Err(error) => {
                let message = session.encode(error.message());
                writer.error(responses::expect_error(buffer, &error), &message).await?;
            }
        }
        transport.flush().await
    }

    async fn on_close<'a>(&'a mut self, id: u32) {
        self.0.lock().await.statements.close(id);
    }

    async fn on_init<'a>(
        &'a mut self,
        _: &'a str,
        writer: InitDbWriter<'a>,
    ) -> Result<(), Disconnect> {
        let Frontend { transport, session, pending, .. } = &mut *self.0.lock().await;
        let Some(PendingCommand::InitDb(name)) = pending.take() else { return Err(out_of_step()) };
        let outcome = transport.unless_hung_up(session.use_database(&name.bytes)).await?;
        let buffer = &transport.send_buffer;
        match outcome {
            Ok(()) => {
                responses::expect_plain_ok(buffer, session.status());
                Ok(writer.ok().await?)
            }
            Err(error) => {
                let message = session.encode(error.message());
                Ok(writer.error(responses::expect_error(buffer, &error), &message).await?)
            }
        }
    }
}

/// One statement to run.
struct Execution<'a> {
    sql: &'a [u8],
    /// `None` in a `COM_QUERY`.
    parameters: Option<&'a [Parameter]>,
    delivery: Delivery,
    /// Whether another statement of the same query follows.
    sequel: Sequel,
}

/// What a client got for a statement.
#[derive(PartialEq, Eq)]
enum Sent {
    Result,
    Error,
}

/// Runs one statement and sends its response. The answer's memory stays reserved until it has left,
/// or until its cursor closes.
async fn execute<S: Handler>(
    frontend: &mut Frontend<'_, S>,
    Execution { sql, parameters, delivery, sequel }: Execution<'_>,
    writer: ResultWriter<'_>,
) -> Result<Sent, Disconnect> {
    let Frontend { transport, session, statements, .. } = frontend;
    let protocol = if parameters.is_some() { Protocol::Binary } else { Protocol::Text };
    let run = async {
        let answer = session.execute(sql, parameters).await?;
        if let Reply::Rows(rows) = &answer.reply {
            reserve_response(&answer.memory, responses::check_rows(rows, protocol)?).await?;
        }
        Ok::<_, Error>(answer)
    };
    let Answer { reply, memory } = match transport.unless_hung_up(run).await? {
        Ok(answer) => answer,
        Err(error) => return write_error(frontend, &error, writer).await.map(|()| Sent::Error),
    };
    let status = ResultStatus { session: session.status(), sequel };
    match (reply, delivery) {
        (Reply::Rows(rows), Delivery::Cursor(id)) => {
            let (buffer, cursor) = (&transport.send_buffer, ResultCursor::new(rows, memory.take()));
            responses::write_cursor(writer, buffer, &cursor, status.session).await?;
            statements.keep_cursor(id, cursor);
        }
        (Reply::Rows(rows), Delivery::AtOnce) => {
            responses::write_rows(writer, transport, rows, status).await?;
        }
        (Reply::Done(done), _) => {
            let (buffer, info) = (&transport.send_buffer, session.encode(&done.info));
            responses::write_ok(writer, buffer, done.rows_affected, info, status).await?;
        }
    }
    transport.flush().await?;
    drop(memory);
    Ok(Sent::Result)
}

async fn write_error<S: Handler>(
    frontend: &mut Frontend<'_, S>,
    error: &Error,
    writer: ResultWriter<'_>,
) -> Result<(), Disconnect> {
    let kind = responses::expect_error(&frontend.transport.send_buffer, error);
    Ok(writer.error(kind, &frontend.session.encode(error.message())).await?)
}

fn out_of_step() -> Disconnect {
    Disconnect::because("opensrv-mysql called back for another command than the pending one")
}
