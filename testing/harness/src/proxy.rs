//! A TCP relay that a test can cut or stall, for all callers or for some.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{JoinHandle, JoinSet},
    time::sleep,
};

use crate::ports::loopback;

const BUFFER_BYTES: usize = 64 << 10;

/// What becomes of a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Passage {
    #[default]
    Open,
    /// It is reset, and what is in transit is lost.
    Reset,
    /// Nothing passes and neither end is told. What was sent arrives once the way is open, as TCP resends it.
    Silent,
    /// Silent on the way back to the caller only.
    Unanswered,
}

#[derive(Default)]
struct Rules {
    for_all: Passage,
    /// By the caller's peer URL.
    by_caller: BTreeMap<String, Passage>,
    port_is_closed: bool,
}

impl Rules {
    fn passage(&self, caller: &str) -> Passage {
        self.by_caller.get(caller).copied().filter(|_| self.for_all == Passage::Open).unwrap_or(self.for_all)
    }
}

pub struct Proxy {
    rules: watch::Sender<Rules>,
    /// Cloned for the acceptor, and for every open connection.
    holders: Arc<()>,
    acceptor: JoinHandle<()>,
}

impl Proxy {
    pub(crate) fn start(from_port: u16, to_port: u16) -> Self {
        let (rules, receiver) = watch::channel(Rules::default());
        let holders = Arc::new(());
        let acceptor = tokio::spawn(accept(listen(from_port).unwrap(), to_port, receiver, holders.clone()));
        Self { rules, holders, acceptor }
    }

    /// Resets every connection, and new ones too. Returns how many were open.
    pub fn cut(&self) -> usize {
        self.rules.send_modify(|rules| rules.for_all = Passage::Reset);
        Arc::strong_count(&self.holders) - 2
    }

    /// Like [`Proxy::cut`], but new connections are refused, as they are by a host whose member has died.
    pub fn close_port(&self) {
        self.cut();
        self.rules.send_modify(|rules| rules.port_is_closed = true);
    }

    /// Applies to the connections, old and new, of the member with this peer URL. It needs plain HTTP.
    pub fn set_passage(&self, caller_url: &str, passage: Passage) {
        self.rules.send_modify(|rules| {
            rules.by_caller.insert(caller_url.to_owned(), passage);
        });
    }

    /// Opens the way for everybody.
    pub fn restore(&self) {
        self.rules.send_replace(Rules::default());
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.acceptor.abort();
    }
}

fn listen(port: u16) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(loopback(port))?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

async fn accept(
    mut listener: TcpListener,
    to_port: u16,
    mut rules: watch::Receiver<Rules>,
    holders: Arc<()>,
) {
    let (port, mut relays) = (listener.local_addr().unwrap().port(), JoinSet::new());
    loop {
        let accepted = tokio::select! {
            biased;
            () = until(&mut rules, |rules| rules.port_is_closed) => None,
            accepted = listener.accept() => Some(accepted),
        };
        match accepted {
            Some(Ok((caller, _))) => {
                drop(relays.spawn(relay(caller, to_port, rules.clone(), holders.clone())))
            }
            // The caller has gone again.
            Some(Err(_)) => {}
            None => {
                drop(listener);
                until(&mut rules, |rules| !rules.port_is_closed).await;
                listener = loop {
                    // Another thread's fork can hold a copy of the old listener for a moment.
                    match listen(port) {
                        Ok(listener) => break listener,
                        Err(_) => sleep(Duration::from_millis(5)).await,
                    }
                };
            }
        }
        while relays.try_join_next().is_some() {}
    }
}

async fn relay(
    mut caller: TcpStream,
    to_port: u16,
    mut rules: watch::Receiver<Rules>,
    _holder: Arc<()>,
) -> io::Result<()> {
    let mut opening = [0; 2048];
    let length = caller.peek(&mut opening).await?;
    let url = first_url(&opening[..length]);
    let copy = async |caller: &mut TcpStream, rules: watch::Receiver<Rules>| {
        let mut callee = TcpStream::connect(loopback(to_port)).await?;
        caller.set_nodelay(true)?;
        callee.set_nodelay(true)?;
        let ((from_caller, to_caller), (from_callee, to_callee)) = (caller.split(), callee.split());
        let passes = |open: &'static [Passage]| |rules: &Rules| open.contains(&rules.passage(&url));
        tokio::try_join!(
            pump(from_caller, to_callee, rules.clone(), passes(&[Passage::Open, Passage::Unanswered])),
            pump(from_callee, to_caller, rules, passes(&[Passage::Open])),
        )
    };
    let own_rules = rules.clone();
    tokio::select! {
        biased;
        () = until(&mut rules, |rules| rules.passage(&url) == Passage::Reset) => {}
        copied = copy(&mut caller, own_rules) => return copied.map(drop),
    }
    caller.set_zero_linger()
}

/// Holds back the end of the stream, or its failure, just as it does bytes.
async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut rules: watch::Receiver<Rules>,
    passes: impl Fn(&Rules) -> bool,
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let read = from.read(&mut buffer).await;
        until(&mut rules, &passes).await;
        match read? {
            0 => return to.shutdown().await,
            length => to.write_all(&buffer[..length]).await?,
        }
    }
}

async fn until(rules: &mut watch::Receiver<Rules>, condition: impl Fn(&Rules) -> bool) {
    if rules.wait_for(condition).await.is_err() {
        // The proxy has been dropped, and is about to abort this task.
        std::future::pending().await
    }
}

/// Both quorate and etcd name their own peer URL, before any other, in the first bytes of a plain connection.
/// Empty if there is none.
fn first_url(opening: &[u8]) -> String {
    // Every port that the harness hands out has five digits.
    let (start, length) = (b"http://127.0.0.1:", "http://127.0.0.1:13000".len());
    let url = opening.windows(length).find(|window| window.starts_with(start));
    String::from_utf8_lossy(url.unwrap_or_default()).into_owned()
}
