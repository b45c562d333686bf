//! The inbound half of the adapter: reads each command, and either answers it or hands the crate a
//! stub for it.
//!
//! A stub is a well-formed packet of a few bytes, and each read yields one. So the crate's reader,
//! which mishandles two packets in one read and keeps the largest buffer it has needed, is safe.

use std::io;

use bytes::{BufMut, Bytes};
use futures_util::{StreamExt, stream};
use tokio::io::AsyncRead;
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use super::client::{Client, Request, Restart, Shared, shutting_down};
use super::command::{self, Command};
use super::link::Closed;
use super::outbox::Patch;
use super::{Session, packets};
use crate::error::{Kind, Result};

/// What the crate reads: a login for it to accept, and then the stubs.
pub(super) fn reader<S: Session>(client: Shared<'_, S>) -> impl AsyncRead + Send + Unpin {
    // Protocol 4.1 with a one-byte token, so that the crate asks for no other.
    let login = stub(&[&[0x00, 0x82], &[0; 30], b"\0", &[1, 1]]);
    let stubs = stream::try_unfold(client, |client| async move {
        let stub = client.lock().await.next_stub().await.map_err(io::Error::other)?;
        io::Result::Ok(stub.map(|stub| (stub, client)))
    });
    StreamReader::new(stream::iter([Ok(login)]).chain(stubs).boxed())
}

fn stub(parts: &[&[u8]]) -> Bytes {
    let payload = parts.concat();
    let mut frame = Vec::new();
    frame.put_uint_le(payload.len() as u64, 3);
    frame.put_u8(0);
    frame.put_slice(&payload);
    frame.into()
}

/// Who deals with a command.
enum Route {
    /// The inbound half has.
    Done,
    Crate(Bytes),
    Restart(Restart),
    Quit,
}

impl<S: Session> Client<'_, S> {
    /// Serves commands until one is for the crate. `None` ends the crate's loop.
    async fn next_stub(&mut self) -> Result<Option<Bytes>, Closed> {
        loop {
            self.link.flush().await?;
            let packet = self.receive().await?;
            match Command::parse(&packet).and_then(|command| self.route(command)) {
                Ok(Route::Done) => {}
                Ok(Route::Crate(stub)) => return Ok(Some(stub)),
                Ok(Route::Restart(restart)) => {
                    self.restart = Some(restart);
                    return Ok(None);
                }
                Ok(Route::Quit) => return Ok(None),
                Err(error) if command::expects_answer(&packet) => {
                    self.link.outbox.send(&self.error_packet(&error));
                }
                Err(_) => {}
            }
        }
    }

    async fn receive(&mut self) -> Result<Vec<u8>, Closed> {
        self.link.outbox.set_sequence(0);
        let idle = self.link.limits().idle_timeout;
        tokio::select! {
            biased;
            () = self.shutdown.cancelled() => return Err(shutting_down().into()),
            ready = timeout(idle, self.link.readable()) => ready.map_err(|_| {
                let message = format!(
                    "The proxy closed the connection after {idle:?} without a command \
                     (limits.idle_timeout). Connect again."
                );
                Kind::IdleClient.error(message)
            })??,
        }
        let limits = self.link.limits();
        let patience = limits.client_timeout;
        tokio::select! {
            biased;
            packet = timeout(patience, self.link.receive(limits.packet_bytes)) => {
                packet.map_err(|_| {
                    let message = format!(
                        "A packet took more than {patience:?} to arrive (limits.client_timeout)."
                    );
                    Kind::SlowClient.error(message)
                })?
            }
            () = self.shutdown.cancelled() => Err(shutting_down().into()),
        }
    }

    fn route(&mut self, command: Command) -> Result<Route> {
        let (outbox, status) = (&self.link.outbox, self.session.status());
        match command {
            Command::Query { sql } => return Ok(self.park(command::QUERY, sql)),
            Command::Prepare { sql } => return Ok(self.park(command::STMT_PREPARE, sql)),
            Command::InitDb { name } => return Ok(self.park(command::INIT_DB, name)),
            Command::Execute { id, parameters } => {
                let (text, parameters) = self.statements.bind(id, parameters)?;
                self.parked = Request { text, parameters };
                let stub = stub(&[&[command::STMT_EXECUTE], &id.to_le_bytes(), &[0; 5]]);
                return Ok(Route::Crate(stub));
            }
            Command::Close { id } => {
                return Ok(Route::Crate(stub(&[&[command::STMT_CLOSE], &id.to_le_bytes()])));
            }
            Command::Ping => {
                outbox.expect(Patch::Replace(packets::ok(status)));
                return Ok(Route::Crate(stub(&[&[command::PING]])));
            }
            Command::ResetConnection => return Ok(Route::Restart(Restart::Reset)),
            Command::ChangeUser { body } => {
                return Ok(Route::Restart(Restart::ChangeUser(body.to_vec())));
            }
            Command::Quit => return Ok(Route::Quit),

            // The crate has no writer for these, or the wrong one.
            Command::LongData { id, parameter, data } => {
                self.statements.append(id, parameter, data, &self.link.limits());
            }
            Command::ResetStatement { id } => {
                self.statements.reset(id)?;
                outbox.send(&packets::ok(status));
            }
            Command::MultiStatements { on } => {
                self.multi_statements = on;
                outbox.send(&packets::eof(status.into()));
            }
            Command::Statistics => outbox.send(self.session.statistics().as_bytes()),
            Command::FieldList { table } => {
                for field in self.session.fields(table)? {
                    outbox.send(&packets::listed_definition(&field));
                }
                outbox.send(&packets::eof(status.into()));
            }
        }
        Ok(Route::Done)
    }

    fn park(&mut self, code: u8, text: &[u8]) -> Route {
        self.parked = Request { text: text.into(), parameters: Vec::new() };
        Route::Crate(stub(&[&[code]]))
    }
}
