//! A client's socket, as whole packets under the limits of size and time.

use std::io::{self, Cursor};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::compression::Compression;
use super::opensrv::{FULL_FRAME, SendBuffer};
use super::{codec, tls};
use crate::config::{Config, Limits};
use crate::error::{Error, Kind};

/// The most that is asked of the socket at once.
const READ_BYTES: usize = 8 << 10;
/// A result is sent in chunks of this size, and a client may pipeline this much behind a statement.
pub(super) const CHUNK_BYTES: usize = 64 << 10;
/// How long a client has to take the error that closes its connection.
const LINGER: Duration = Duration::from_secs(1);

/// A stream of bytes to and from a client.
pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub(super) enum Disconnect {
    /// There is nothing to tell the client, or no way to.
    #[error("{0}")]
    Silent(io::Error),
    /// The client is told first.
    #[error("{0}")]
    Error(#[from] Error),
}

/// Unwraps a [`Disconnect`] that had to pass through opensrv-mysql as an I/O error.
impl From<io::Error> for Disconnect {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Silent)
    }
}

impl Disconnect {
    pub fn because(reason: &'static str) -> Self {
        Self::Silent(io::Error::other(reason))
    }
}

/// The packets to and from one client.
pub(super) struct Transport {
    socket: Box<dyn Socket>,
    /// Bytes from the client that are not yet part of a packet.
    received: BytesMut,
    compression: Option<Box<Compression>>,
    pub send_buffer: SendBuffer,
    config: watch::Receiver<Arc<Config>>,
}

impl Transport {
    pub fn new(socket: impl Socket, config: watch::Receiver<Arc<Config>>) -> Self {
        Self {
            socket: Box::new(socket),
            received: BytesMut::new(),
            compression: None,
            send_buffer: SendBuffer::default(),
            config,
        }
    }

    /// The limits of the current configuration.
    pub fn limits(&self) -> Limits {
        self.config.borrow().limits.clone()
    }

    /// Starts TLS, and returns the cipher suite. What was already read goes to the TLS handshake, so
    /// that no plain byte can pass for an encrypted one.
    pub async fn encrypt(&mut self, acceptor: &TlsAcceptor) -> Result<Option<String>, Disconnect> {
        let plain = std::mem::replace(&mut self.socket, Box::new(tokio::io::empty()));
        let (reader, writer) = tokio::io::split(plain);
        let reader = AsyncReadExt::chain(Cursor::new(std::mem::take(&mut self.received)), reader);
        let socket = acceptor.accept(tokio::io::join(reader, writer)).await?;
        let cipher = tls::cipher(socket.get_ref().1);
        self.socket = Box::new(socket);
        Ok(cipher)
    }

    /// Compresses from now on, in both directions. To do so again changes nothing.
    pub fn compress(&mut self) {
        self.compression.get_or_insert_with(|| Compression::new(self.received.split()).into());
    }

    /// Starts the sequence ids again, as each command does.
    pub fn restart_sequence(&mut self) {
        self.send_buffer.set_sequence(0);
        if let Some(compression) = &mut self.compression {
            compression.sequence = 0;
        }
    }

    async fn read_more(&mut self) -> Result<(), Disconnect> {
        let Self { socket, received, compression, send_buffer, .. } = self;
        let Some(compression) = compression else { return read(socket, received).await };
        loop {
            let unpacked = compression.unpack(received, READ_BYTES);
            send_buffer.set_sequence(compression.sequence);
            if unpacked? {
                // A few bytes may unpack to very many, with no wait for the socket between them.
                tokio::task::coop::consume_budget().await;
                return Ok(());
            }
            read(socket, &mut compression.received).await?;
        }
    }

    /// Waits until there is a byte to read.
    pub async fn readable(&mut self) -> Result<(), Disconnect> {
        if self.received.is_empty() { self.read_more().await } else { Ok(()) }
    }

    /// Runs `work`, and drops it if the client hangs up first.
    pub async fn unless_hung_up<T>(
        &mut self,
        work: impl Future<Output = T>,
    ) -> Result<T, Disconnect> {
        tokio::select! {
            biased;
            outcome = work => Ok(outcome),
            disconnect = self.hung_up() => Err(disconnect),
        }
    }

    /// Waits until the client hangs up, and keeps what it sends meanwhile.
    async fn hung_up(&mut self) -> Disconnect {
        // Nothing is unpacked, since the next command's frame would renumber this one's response.
        let received = self.compression.as_mut().map_or(&mut self.received, |it| &mut it.received);
        while received.len() < CHUNK_BYTES {
            if let Err(disconnect) = read(&mut self.socket, received).await {
                return disconnect;
            }
        }
        std::future::pending().await
    }

    /// Begins to read a packet of at most `longest` bytes.
    pub fn incoming(&mut self, longest: usize) -> IncomingPacket<'_> {
        IncomingPacket { transport: self, longest, announced: 0, unread: 0, in_last_frame: false }
    }

    async fn receive_header(&mut self) -> Result<usize, Disconnect> {
        while self.received.len() < 4 {
            self.read_more().await?;
        }
        let (length, sequence) = (self.received.get_uint_le(3), self.received.get_u8());
        if self.compression.is_some() {
            return Ok(length as usize); // As in MySQL, only the frames around it are counted.
        }
        let expected = self.send_buffer.sequence();
        self.send_buffer.set_sequence(sequence.wrapping_add(1));
        if sequence != expected {
            let message = format!("Got packets out of order: {sequence} in place of {expected}.");
            return Err(Kind::PacketOrder.error(message).into());
        }
        Ok(length as usize)
    }

    /// Sends the end of a response, or of one of its results.
    pub async fn flush(&mut self) -> Result<(), Disconnect> {
        self.send_part().await?;
        if let Some(compression) = &self.compression {
            // Drivers expect the next packet to be numbered like its frame, as it is by MySQL.
            self.send_buffer.set_sequence(compression.sequence);
        }
        Ok(())
    }

    /// Sends all that is in the send buffer.
    pub async fn send_part(&mut self) -> Result<(), Disconnect> {
        let limit = self.config.borrow().limits.client_timeout;
        for chunk in self.send_buffer.take().chunks(CHUNK_BYTES) {
            let sent = timeout(limit, async {
                match &mut self.compression {
                    None => self.socket.write_all(chunk).await?,
                    Some(compression) => self.socket.write_all(&compression.pack(chunk)?).await?,
                }
                self.socket.flush().await
            });
            sent.await
                .map_err(|_| Disconnect::because("the client stopped reading its result"))??;
        }
        Ok(())
    }

    /// Sends the error, if there is one, and closes the socket. Waits at most [`LINGER`].
    pub async fn close(mut self, reason: &Disconnect) {
        let shut_down = async {
            let Disconnect::Error(error) = reason else { return Ok(self.socket.shutdown().await?) };
            self.send_buffer.push(&codec::fatal_error(error));
            self.flush().await?;
            self.socket.shutdown().await?;
            // To close with bytes unread would reset the connection, and could destroy the error.
            if error.kind() != Kind::ShuttingDown {
                tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await?;
            }
            Ok::<_, Disconnect>(())
        };
        let _ = timeout(LINGER, shut_down).await;
    }
}

/// Waits for more bytes from the socket.
async fn read(socket: &mut Box<dyn Socket>, received: &mut BytesMut) -> Result<(), Disconnect> {
    received.reserve(READ_BYTES);
    match socket.read_buf(received).await? {
        0 => Err(Disconnect::because("the client hung up")),
        _ => Ok(()),
    }
}

/// A packet that is being read, which may span several frames.
pub(super) struct IncomingPacket<'a> {
    transport: &'a mut Transport,
    longest: usize,
    /// The length of its frames so far.
    announced: usize,
    /// What is left of the current frame.
    unread: usize,
    in_last_frame: bool,
}

impl IncomingPacket<'_> {
    /// Waits for the packet's next byte. Returns what is left of its frame, or 0 at the packet's end.
    pub async fn more(&mut self) -> Result<usize, Disconnect> {
        if self.unread == 0 && !self.in_last_frame {
            self.unread = self.transport.receive_header().await?;
            self.in_last_frame = self.unread < FULL_FRAME;
            self.announced += self.unread;
            if self.announced > self.longest {
                return Err(Disconnect::Error(Kind::StatementTooLarge.error(format!(
                    "Got a packet bigger than {} bytes; it was not run, and the connection is \
                     closed. Send less at once, or raise limits.packet_bytes.",
                    self.longest
                ))));
            }
        }
        if self.unread > 0 {
            self.transport.readable().await?;
        }
        Ok(self.unread)
    }

    /// Appends the next `count` bytes to `payload`, or fewer if the packet ends first.
    pub async fn read(&mut self, payload: &mut Vec<u8>, count: usize) -> Result<(), Disconnect> {
        let end = payload.len() + count;
        while payload.len() < end && self.more().await? > 0 {
            let wanted = self.unread.min(end - payload.len());
            payload.reserve_exact(wanted);
            let ready = wanted.min(self.transport.received.len());
            payload.extend_from_slice(&self.transport.received[..ready]);
            self.advance(ready);
        }
        Ok(())
    }

    /// Reads the rest of the packet without keeping it.
    pub async fn skip(&mut self) -> Result<(), Disconnect> {
        while self.more().await? > 0 {
            self.advance(self.unread.min(self.transport.received.len()));
        }
        Ok(())
    }

    fn advance(&mut self, count: usize) {
        self.transport.received.advance(count);
        self.unread -= count;
    }
}
