//! A client's socket, as whole packets under the limits of size and time.

use std::io::{self, Cursor};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::outbox::{FULL_FRAME, Outbox};
use super::{packets, tls};
use crate::config::{Config, Limits};
use crate::error::{Error, Kind};

/// The most that is asked of the socket at once.
const READ_BYTES: usize = 8 << 10;
/// A result leaves in pieces of this size, and a client may send this much ahead of its answers.
const PIECE_BYTES: usize = 64 << 10;
/// How long a client has to take the error that closes its connection.
const LINGER: Duration = Duration::from_secs(1);

/// A stream of bytes to and from a client.
pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub(super) enum Closed {
    /// There is nothing to tell the client, or no way to.
    #[error("{0}")]
    Quietly(io::Error),
    /// The client is told first.
    #[error("{0}")]
    With(#[from] Error),
}

/// Also takes back a [`Closed`] that had to pass through the crate as an I/O error.
impl From<io::Error> for Closed {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Quietly)
    }
}

impl Closed {
    pub fn because(reason: &'static str) -> Self {
        Self::Quietly(io::Error::other(reason))
    }
}

pub(super) struct Link {
    socket: Box<dyn Socket>,
    /// Read, but not yet part of a packet.
    ahead: BytesMut,
    pub outbox: Outbox,
    config: watch::Receiver<Arc<Config>>,
}

impl Link {
    pub fn new(socket: impl Socket, config: watch::Receiver<Arc<Config>>) -> Self {
        Self { socket: Box::new(socket), ahead: BytesMut::new(), outbox: Outbox::default(), config }
    }

    /// The limits as they stand now.
    pub fn limits(&self) -> Limits {
        self.config.borrow().limits.clone()
    }

    /// Starts TLS, and returns the cipher suite. What was read ahead goes to the TLS handshake, so
    /// that no plain byte can pass for an encrypted one.
    pub async fn encrypt(&mut self, acceptor: &TlsAcceptor) -> Result<Option<String>, Closed> {
        let plain = std::mem::replace(&mut self.socket, Box::new(tokio::io::empty()));
        let (reader, writer) = tokio::io::split(plain);
        let reader = AsyncReadExt::chain(Cursor::new(std::mem::take(&mut self.ahead)), reader);
        let socket = acceptor.accept(tokio::io::join(reader, writer)).await?;
        let cipher = tls::cipher(socket.get_ref().1);
        self.socket = Box::new(socket);
        Ok(cipher)
    }

    async fn read_ahead(&mut self) -> Result<(), Closed> {
        self.ahead.reserve(READ_BYTES);
        match self.socket.read_buf(&mut self.ahead).await? {
            0 => Err(Closed::because("the client hung up")),
            _ => Ok(()),
        }
    }

    /// Waits until there is a byte to read.
    pub async fn readable(&mut self) -> Result<(), Closed> {
        if self.ahead.is_empty() { self.read_ahead().await } else { Ok(()) }
    }

    /// Waits until the client hangs up, and keeps what it sends meanwhile.
    pub async fn hung_up(&mut self) -> Closed {
        while self.ahead.len() < PIECE_BYTES {
            if let Err(closed) = self.read_ahead().await {
                return closed;
            }
        }
        std::future::pending().await
    }

    /// Reads a packet. Memory is taken as bytes arrive, not as a header announces them.
    pub async fn receive(&mut self, longest: usize) -> Result<Vec<u8>, Closed> {
        let mut payload = Vec::new();
        loop {
            let length = self.receive_header().await?;
            let end = payload.len() + length;
            if end > longest {
                return Err(Closed::With(Kind::StatementTooLarge.error(format!(
                    "Got a packet bigger than {longest} bytes; it was not run, and the connection \
                     is closed. Send less at once, or raise limits.packet_bytes."
                ))));
            }
            while payload.len() < end {
                self.readable().await?;
                let count = self.ahead.len().min(end - payload.len());
                payload.extend_from_slice(&self.ahead[..count]);
                self.ahead.advance(count);
            }
            if length < FULL_FRAME {
                return Ok(payload);
            }
        }
    }

    async fn receive_header(&mut self) -> Result<usize, Closed> {
        while self.ahead.len() < 4 {
            self.read_ahead().await?;
        }
        let (length, sequence) = (self.ahead.get_uint_le(3), self.ahead.get_u8());
        let expected = self.outbox.sequence();
        self.outbox.set_sequence(sequence.wrapping_add(1));
        if sequence != expected {
            let message = format!("Got packets out of order: {sequence} in place of {expected}.");
            return Err(Kind::PacketOrder.error(message).into());
        }
        Ok(length as usize)
    }

    /// Sends all that waits in the outbox.
    pub async fn flush(&mut self) -> Result<(), Closed> {
        let patience = self.limits().client_timeout;
        for piece in self.outbox.take().chunks(PIECE_BYTES) {
            let sent = timeout(patience, async {
                self.socket.write_all(piece).await?;
                self.socket.flush().await
            });
            sent.await.map_err(|_| Closed::because("the client stopped reading its result"))??;
        }
        Ok(())
    }

    /// Flushes once a piece is full, so that a large result streams.
    pub async fn relieve(&mut self) -> Result<(), Closed> {
        if self.outbox.backlog() < PIECE_BYTES { Ok(()) } else { self.flush().await }
    }

    /// Ends the connection, as politely as the client allows.
    pub async fn close(mut self, reason: &Closed) {
        let farewell = async {
            let Closed::With(error) = reason else { return Ok(self.socket.shutdown().await?) };
            self.outbox.send(&packets::error(error, error.message().as_bytes()));
            self.flush().await?;
            self.socket.shutdown().await?;
            // To close with bytes unread would reset the connection, and could destroy the error.
            if error.kind() != Kind::ShuttingDown {
                tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await?;
            }
            Ok::<_, Closed>(())
        };
        let _ = timeout(LINGER, farewell).await;
    }
}
