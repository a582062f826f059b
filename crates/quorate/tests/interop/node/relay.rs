//! Passing TCP connections on.

use std::net::SocketAddr;

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};

/// A connection for which there is no target is closed.
pub async fn relay(listener: TcpListener, target: impl Fn() -> Option<SocketAddr>) {
    while let Ok((mut caller, _)) = listener.accept().await {
        let Some(target) = target() else { continue };
        tokio::spawn(async move {
            let mut callee = TcpStream::connect(target).await?;
            caller.set_nodelay(true)?;
            callee.set_nodelay(true)?;
            copy_bidirectional(&mut caller, &mut callee).await
        });
    }
}
