//! Where connections come from.

use std::io;

use crate::{Connection, Listener};

/// A [`Listener`], or what stands for one in a simulation.
pub trait Port: Send + 'static {
    /// Waits for a caller. The future that it returns completes the handshake, and so belongs in a task of its own.
    fn next_caller(&mut self) -> impl Future<Output = Handshake> + Send;
}

pub type Handshake = std::pin::Pin<Box<dyn Future<Output = io::Result<Connection>> + Send>>;

impl Port for Listener {
    async fn next_caller(&mut self) -> Handshake {
        Box::pin(self.accept().await.establish())
    }
}
