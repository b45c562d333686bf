//! A network between the sides and the MySQL servers. It adds a delay to every round trip, and can
//! take a statement through its round trips one at a time, to count them.
//!
//! The tests' relay would not do: it delays each piece of an answer after the piece before it.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::client::payload_length;
use crate::support::{block_on, runtime};

/// After this much silence, the proxy is taken to be waiting for the requests that are held.
const QUIET: Duration = Duration::from_millis(40);

/// A packet from a client.
pub struct Request {
    /// The client's end of its connection.
    pub from: SocketAddr,
    packet: Vec<u8>,
}

impl Request {
    /// The command's code and its argument, unless the packet is part of a login.
    fn command(&self) -> Option<(u8, &[u8])> {
        match &self.packet[3..] {
            [0, code, argument @ ..] => Some((*code, argument)),
            _ => None,
        }
    }

    /// All but COM_QUIT, COM_STMT_SEND_LONG_DATA and COM_STMT_CLOSE are answered.
    fn is_answered(&self) -> bool {
        !matches!(self.command(), Some((0x01 | 0x18 | 0x19, _)))
    }

    /// How many statements it runs, as a COM_QUERY or a COM_STMT_EXECUTE.
    pub fn statements(&self) -> usize {
        match self.command() {
            Some((0x03, text)) => count_statements(&String::from_utf8_lossy(text)),
            Some((0x17, _)) => 1,
            _ => 0,
        }
    }
}

fn count_statements(text: &str) -> usize {
    let (mut quote, mut escaped) = (None, false);
    let is_end = |character| {
        match (quote, character) {
            _ if escaped => escaped = false,
            (None, ';') => return true,
            (None, '\'' | '"' | '`') => quote = Some(character),
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
        false
    };
    text.split(is_end).filter(|statement| !statement.trim().is_empty()).count()
}

/// The state that the relays share while they count round trips.
struct Gate {
    held: Vec<(Request, oneshot::Sender<()>)>,
    unanswered: HashSet<SocketAddr>,
    last_traffic: Instant,
}

type SharedGate = Arc<Mutex<Option<Gate>>>;

pub struct Network {
    delay: Duration,
    gate: SharedGate,
    listeners: JoinSet<()>,
}

impl Network {
    pub fn new(delay: Duration) -> Self {
        Self { delay, gate: SharedGate::default(), listeners: JoinSet::new() }
    }

    /// Returns an address that leads to `server`.
    pub fn relay(&mut self, server: SocketAddr) -> SocketAddr {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, delay, gate) =
            (listener.local_addr().unwrap(), self.delay, self.gate.clone());
        let accept = async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, server, delay, gate.clone()));
            }
        };
        self.listeners.spawn_on(accept, runtime().handle());
        address
    }

    /// Runs `job`, and returns its requests, a list for each round trip in a row.
    ///
    /// Requests are held until all is quiet, and then let through together. One that depends on an
    /// answer thus always falls in a later list. A stall can make the count too high, never too low.
    pub fn observe(&self, job: impl FnOnce() + Send) -> Vec<Vec<Request>> {
        let gate =
            Gate { held: Vec::new(), unanswered: HashSet::new(), last_traffic: Instant::now() };
        *self.gate.lock().unwrap() = Some(gate);
        let mut trips = Vec::new();
        std::thread::scope(|scope| {
            let job = scope.spawn(job);
            while !job.is_finished() {
                std::thread::sleep(QUIET / 10);
                let requests = self.gate.lock().unwrap().as_mut().unwrap().open_if_quiet();
                trips.extend(Some(requests).filter(|requests| !requests.is_empty()));
            }
        });
        *self.gate.lock().unwrap() = None;
        trips
    }
}

impl Gate {
    fn open_if_quiet(&mut self) -> Vec<Request> {
        if !self.unanswered.is_empty() || self.last_traffic.elapsed() < QUIET {
            return Vec::new();
        }
        // Dropping its sender lets a request go.
        let requests = self.held.drain(..).map(|(request, _)| request);
        let requests: Vec<_> = requests.filter(Request::is_answered).collect();
        self.unanswered.extend(requests.iter().map(|request| request.from));
        requests
    }
}

async fn carry(
    mut client: TcpStream,
    server: SocketAddr,
    delay: Duration,
    gate: SharedGate,
) -> std::io::Result<()> {
    let (from, mut server) = (client.peer_addr()?, TcpStream::connect(server).await?);
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let (queue, mut queued) = mpsc::unbounded_channel();

    let take_requests = async {
        let mut from_client = BufReader::new(from_client);
        loop {
            let mut header = [0; 4];
            from_client.read_exact(&mut header).await?;
            let mut packet = header.to_vec();
            packet.resize(4 + payload_length(header), 0);
            from_client.read_exact(&mut packet[4..]).await?;
            let hold = gate.lock().unwrap().as_mut().map(|gate| {
                let (release, hold) = oneshot::channel();
                gate.held.push((Request { from, packet: packet.clone() }, release));
                gate.last_traffic = Instant::now();
                hold
            });
            queue.send((packet, Instant::now() + delay, hold)).unwrap();
        }
    };
    let pass_requests = async {
        while let Some((packet, due, hold)) = queued.recv().await {
            if let Some(hold) = hold {
                let _ = hold.await;
            }
            if !delay.is_zero() {
                sleep_until(due).await;
            }
            to_server.write_all(&packet).await?;
        }
        Ok(())
    };
    let pass_answers = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from_server.read(&mut buffer).await?;
            if let Some(gate) = gate.lock().unwrap().as_mut() {
                gate.unanswered.remove(&from);
                gate.last_traffic = Instant::now();
            }
            if length == 0 {
                return Ok(());
            }
            to_client.write_all(&buffer[..length]).await?;
        }
    };
    tokio::select! {
        end = take_requests => end,
        end = pass_requests => end,
        end = pass_answers => end,
    }
}
