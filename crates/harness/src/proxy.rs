//! A TCP relay that a test can cut.

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{JoinHandle, JoinSet},
};

use crate::ports::loopback;

pub struct Proxy {
    /// Every open connection holds one receiver.
    is_cut: watch::Sender<bool>,
    acceptor: JoinHandle<()>,
}

impl Proxy {
    pub(crate) fn start(from_port: u16, to_port: u16) -> Self {
        let listener = std::net::TcpListener::bind(loopback(from_port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let listener = TcpListener::from_std(listener).unwrap();
        let is_cut = watch::Sender::new(false);
        let state = is_cut.clone();
        let acceptor = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((caller, _)) = listener.accept().await {
                if !*state.borrow() {
                    relays.spawn(relay(caller, to_port, state.subscribe()));
                }
                while relays.try_join_next().is_some() {}
            }
        });
        Self { is_cut, acceptor }
    }

    /// Closes every connection, losing what is in transit, and turns new ones away. Returns how many were open.
    pub fn cut(&self) -> usize {
        self.is_cut.send_replace(true);
        self.is_cut.receiver_count()
    }

    pub fn restore(&self) {
        self.is_cut.send_replace(false);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.acceptor.abort();
    }
}

async fn relay(mut caller: TcpStream, to_port: u16, mut is_cut: watch::Receiver<bool>) {
    let copy = async {
        let mut callee = TcpStream::connect(loopback(to_port)).await?;
        caller.set_nodelay(true)?;
        callee.set_nodelay(true)?;
        copy_bidirectional(&mut caller, &mut callee).await
    };
    tokio::select! {
        biased;
        _ = is_cut.wait_for(|&cut| cut) => {}
        _ = copy => {}
    }
}
