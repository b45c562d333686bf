//! A client that has logged in: reads its commands, and tells opensrv-mysql which callback to run.

use std::ops::Range;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Handler;
use super::command::{self, Command, Delivery};
use super::cursor::ResultCursor;
use super::login::LONGEST_LOGIN_PACKET;
use super::opensrv::{Stub, responses};
use super::packet::{self, Packet, Payload};
use super::statements::{BoundStatement, PreparedStatements};
use super::transport::{Disconnect, Transport};
use crate::error::{Error, Kind, Result, bail};
use crate::row::Field;

/// The state of one logged-in connection.
pub(super) struct Frontend<'a, S> {
    pub transport: &'a mut Transport,
    pub session: S,
    pub statements: PreparedStatements,
    pub multi_statements: bool,
    /// Whether all that follows the OK of the login is compressed.
    pub compressed: bool,
    pub shutdown: CancellationToken,
    /// What the next callback is to do.
    pub pending: Option<PendingCommand>,
    /// Set when a command has ended the command loop in order to start a new one.
    pub restart: Option<Restart>,
}

/// A command that has been read, and waits for its callback.
pub(super) enum PendingCommand {
    /// With the statements of it that have not yet run.
    Query {
        sql: Payload,
        statements: std::vec::IntoIter<Range<usize>>,
    },
    Prepare(Payload),
    Execute(BoundStatement, Delivery),
    Fetch {
        id: u32,
        cursor: ResultCursor,
        count: u32,
    },
    InitDb(Payload),
    FieldList(Vec<Field>),
    /// A command that was refused.
    Error(Error),
}

/// A command that closes all prepared statements, which takes a new command loop.
pub(super) enum Restart {
    Reset,
    ChangeUser(Vec<u8>),
}

/// What is left to do for a command.
enum Handling {
    Nothing,
    Forward(Stub),
    EndLoop,
}

impl<S: Handler> Frontend<'_, S> {
    /// Reads commands until one is for opensrv-mysql. `None` ends its command loop.
    pub async fn next_stub(&mut self) -> Result<Option<Stub>, Disconnect> {
        // Only a query with further statements is still pending after its callback.
        if self.pending.is_some() {
            if self.shutdown.is_cancelled() {
                self.pending = Some(PendingCommand::Error(shutting_down()));
            }
            return Ok(Some(Stub::Query));
        }
        loop {
            self.transport.flush().await?;
            self.wait_for_command().await?;
            // Boxed, so that an idle client does not keep the memory of this future.
            match Box::pin(self.read_command()).await? {
                Handling::Nothing => {}
                Handling::Forward(stub) => return Ok(Some(stub)),
                Handling::EndLoop => return Ok(None),
            }
        }
    }

    async fn wait_for_command(&mut self) -> Result<(), Disconnect> {
        if self.compressed {
            self.transport.compress();
        }
        self.transport.restart_sequence();
        let idle = self.transport.limits().idle_timeout;
        tokio::select! {
            biased;
            () = self.shutdown.cancelled() => Err(shutting_down().into()),
            ready = timeout(idle, self.transport.readable()) => ready.map_err(|_| {
                Kind::IdleClient.error(format!(
                    "The proxy closed the connection after {idle:?} without a command \
                     (limits.idle_timeout). Connect again."
                ))
            })?,
        }
    }

    async fn read_command(&mut self) -> Result<Handling, Disconnect> {
        let Self { transport, session, statements, .. } = self;
        let reservation = |start: &[u8]| session.reservation(sql_of(start, statements));
        let packet = tokio::select! {
            biased;
            packet = packet::receive(transport, reservation) => packet?,
            () = self.shutdown.cancelled() => return Err(shutting_down().into()),
        };
        let expects_response = command::expects_response(&packet.payload.bytes);
        Ok(match self.dispatch(packet).await {
            Ok(dispatch) => dispatch,
            Err(error) if expects_response => {
                self.forward(Stub::Query, PendingCommand::Error(error))
            }
            Err(_) => Handling::Nothing,
        })
    }

    async fn dispatch(&mut self, packet: Packet) -> Result<Handling> {
        let bytes = packet.payload.bytes.clone();
        let (buffer, status) = (&self.transport.send_buffer, self.session.status());
        Ok(match Command::parse(&bytes)? {
            Command::Query { sql } => {
                let query = self.split(packet.complete()?.narrow(sql)).await?;
                self.forward(Stub::Query, query)
            }
            Command::Prepare { sql } => {
                self.forward(Stub::Prepare, PendingCommand::Prepare(packet.complete()?.narrow(sql)))
            }
            Command::InitDb { name } => {
                self.forward(Stub::InitDb, PendingCommand::InitDb(packet.complete()?.narrow(name)))
            }
            Command::Execute { id, delivery, parameters } => {
                let bound = self.statements.bind(id, packet.narrow(parameters)).await?;
                self.forward(Stub::Execute { id }, PendingCommand::Execute(bound, delivery))
            }
            Command::Fetch { id, count } => {
                let cursor = self.statements.take_cursor(id)?;
                self.forward(Stub::Execute { id }, PendingCommand::Fetch { id, cursor, count })
            }
            Command::FieldList { table } => {
                let fields = self.session.fields(&packet.complete()?.narrow(table).bytes)?;
                self.forward(Stub::Query, PendingCommand::FieldList(fields))
            }
            Command::LongData { id, parameter, data } => {
                let limits = self.transport.limits();
                self.statements.append(id, parameter, packet.narrow(data), &limits).await;
                Handling::Nothing
            }
            Command::Close { id } => Handling::Forward(Stub::Close { id }),
            Command::Ping => {
                responses::expect_plain_ok(buffer, status);
                Handling::Forward(Stub::Ping)
            }
            Command::ResetStatement { id } => {
                self.statements.reset(id)?;
                responses::expect_plain_ok(buffer, status);
                Handling::Forward(Stub::Ping)
            }
            Command::MultiStatements { on } => {
                self.multi_statements = on;
                responses::push_eof(buffer, status);
                Handling::Nothing
            }
            Command::Statistics => {
                buffer.push(self.session.statistics().as_bytes());
                Handling::Nothing
            }
            Command::ResetConnection => {
                self.restart = Some(Restart::Reset);
                Handling::EndLoop
            }
            Command::ChangeUser { body } => {
                // No more is kept than of a login. What is cut are connection attributes.
                let body = &body[..body.len().min(LONGEST_LOGIN_PACKET)];
                self.restart = Some(Restart::ChangeUser(body.to_vec()));
                Handling::EndLoop
            }
            Command::Quit => Handling::EndLoop,
        })
    }

    fn forward(&mut self, stub: Stub, pending: PendingCommand) -> Handling {
        self.pending = Some(pending);
        Handling::Forward(stub)
    }

    /// Finds the statements of a query.
    async fn split(&mut self, mut sql: Payload) -> Result<PendingCommand> {
        let statements = self.session.split(&sql.bytes);
        if statements.len() > 1 {
            if !self.multi_statements {
                bail!(
                    Syntax,
                    "Several statements in one query; none was run. Send them one at a time, or \
                     connect with multi-statements switched on."
                );
            }
            sql.memory.grow(size_of_val(&statements[..])).await?;
        }
        Ok(PendingCommand::Query { sql, statements: statements.into_iter() })
    }
}

/// The SQL that a packet is about, as far as the start of the packet tells.
fn sql_of<'a>(start: &'a [u8], statements: &'a PreparedStatements) -> &'a [u8] {
    match Command::parse(start) {
        Ok(Command::Query { sql } | Command::Prepare { sql }) => sql,
        Ok(Command::Execute { id, .. } | Command::LongData { id, .. }) => statements.sql(id),
        _ => &[],
    }
}

pub(super) fn shutting_down() -> Error {
    Kind::ShuttingDown.error("The proxy is shutting down; nothing more was run. Connect again.")
}
