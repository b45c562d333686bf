//! A TCP relay on loopback that stands for a network: it can cut, hang and delay, and it sees what
//! passes.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::{block_on, runtime};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToServer,
    ToClient,
}

/// What becomes of bytes that [`Relay::intercept`] has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    /// Lose them, and close this connection.
    Close,
    /// Lose them, as if [`Relay::cut`] had just been called.
    Cut,
    /// Hold them, as if [`Relay::hang`] had just been called.
    Hang,
    /// Hold them until [`Relay::heal`], while the other connections go on.
    Strand,
}

#[derive(Clone, Copy, Debug, Default)]
struct Network {
    down: bool,
    hung: bool,
    delay: Duration,
    /// How often it has gone down, so that no connection misses a short cut.
    cuts: usize,
    heals: usize,
}

type Interceptor = Box<dyn FnMut(usize, Direction, &mut [u8]) -> Verdict + Send>;

struct Shared {
    target: Mutex<SocketAddr>,
    network: watch::Sender<Network>,
    interceptor: Mutex<Interceptor>,
    connections: AtomicUsize,
    sent: Mutex<Vec<u8>>,
}

pub struct Relay {
    address: SocketAddr,
    shared: Arc<Shared>,
    listener: tokio::task::JoinHandle<()>,
}

impl Relay {
    pub fn to(target: SocketAddr) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let shared = Arc::new(Shared {
            target: Mutex::new(target),
            network: watch::Sender::default(),
            interceptor: Mutex::new(Box::new(|_, _, _| Verdict::Pass)),
            connections: AtomicUsize::new(0),
            sent: Mutex::default(),
        });
        let listener = runtime().spawn(shared.clone().accept(listener));
        Self { address, shared, listener }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes every connection, and each new one at once.
    pub fn cut(&self) {
        self.shared.cut();
    }

    /// Accepts connections, and passes on nothing, not even a close.
    pub fn hang(&self) {
        self.shared.hang();
    }

    /// Holds everything for this long, each way.
    pub fn delay(&self, delay: Duration) {
        self.shared.network.send_modify(|network| network.delay = delay);
    }

    /// Ends a hang, and goes on intercepting.
    pub fn resume(&self) {
        self.shared.network.send_modify(|network| network.hung = false);
    }

    /// Ends a cut, a hang or a delay, and any interception. What a hang held is delivered.
    pub fn heal(&self) {
        self.intercept(|_, _, _| Verdict::Pass);
        self.shared.network.send_modify(|now| {
            *now = Network { cuts: now.cuts, heals: now.heals + 1, ..<_>::default() };
        });
    }

    /// Drops the open connections without a word, as a firewall does. New ones work.
    pub fn forget_connections(&self) {
        let first_new = self.connections();
        self.intercept(
            move |it, _, _| if it < first_new { Verdict::Strand } else { Verdict::Pass },
        );
    }

    /// Sends new connections to another server, as a failover does.
    pub fn retarget(&self, target: SocketAddr) {
        *self.shared.target.lock().unwrap() = target;
    }

    /// Asks `judge` about each piece that is read, with the number of its connection. The judge
    /// may alter the bytes. It must be quick, and cannot use the blocking helpers.
    pub fn intercept(
        &self,
        judge: impl FnMut(usize, Direction, &mut [u8]) -> Verdict + Send + 'static,
    ) {
        *self.shared.interceptor.lock().unwrap() = Box::new(judge);
    }

    /// How many connections have been attempted.
    pub fn connections(&self) -> usize {
        self.shared.connections.load(Ordering::SeqCst)
    }

    /// What clients have sent since the last call, in lower case.
    pub fn take_sent(&self) -> String {
        let sent = std::mem::take(&mut *self.shared.sent.lock().unwrap());
        String::from_utf8_lossy(&sent).to_lowercase()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.listener.abort();
        self.cut();
    }
}

impl Shared {
    fn cut(&self) {
        self.network.send_modify(|now| *now = Network { down: true, cuts: now.cuts + 1, ..*now });
    }

    fn hang(&self) {
        self.network.send_modify(|now| *now = Network { down: false, hung: true, ..*now });
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        while let Ok((client, _)) = listener.accept().await {
            let number = self.connections.fetch_add(1, Ordering::SeqCst);
            tokio::spawn(self.clone().carry(number, client));
        }
    }

    async fn carry(self: Arc<Self>, number: usize, mut client: TcpStream) -> std::io::Result<()> {
        let mut network = self.network.subscribe();
        let at_start = *network.borrow();
        if at_start.down {
            return Ok(());
        }
        let target = *self.target.lock().unwrap();
        let mut server = TcpStream::connect(target).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        tokio::select! {
            biased;
            _ = network.wait_for(|network| network.cuts != at_start.cuts) => Ok(()),
            end = self.pump(number, Direction::ToServer, from_client, to_server) => end,
            end = self.pump(number, Direction::ToClient, from_server, to_client) => end,
        }
    }

    async fn pump(
        &self,
        number: usize,
        direction: Direction,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
    ) -> std::io::Result<()> {
        let mut network = self.network.subscribe();
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            let bytes = &mut buffer[..length];
            if direction == Direction::ToServer {
                self.sent.lock().unwrap().extend_from_slice(bytes);
            }
            if length > 0 {
                let heals = network.borrow().heals;
                let verdict = self.interceptor.lock().unwrap()(number, direction, bytes);
                match verdict {
                    Verdict::Pass => {}
                    Verdict::Strand => drop(network.wait_for(|it| it.heals != heals).await),
                    Verdict::Hang => self.hang(),
                    Verdict::Close => return Ok(()),
                    Verdict::Cut => {
                        self.cut();
                        return Ok(());
                    }
                }
            }
            let delay = network.wait_for(|network| !network.hung).await.unwrap().delay;
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            if length == 0 {
                return Ok(());
            }
            to.write_all(bytes).await?;
        }
    }
}
