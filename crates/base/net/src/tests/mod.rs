//! The crate's API over real loopback sockets.

mod any_authority;
mod certificates;
mod configuration;
mod pki;
mod reloading;
mod sockets;

use std::io;
use std::path::Path;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{Connection, Dialer, Endpoint, Error, Listener, Role, SocketOptions, Tls, TlsOptions};

fn endpoint(url: &str) -> Endpoint {
    url.parse().unwrap()
}

fn try_load(options: &TlsOptions, role: Role) -> Result<Option<Tls>, Error> {
    Tls::load(options, role, Path::new("unused"), &[])
}

fn load(options: &TlsOptions, role: Role) -> Tls {
    try_load(options, role).unwrap().unwrap()
}

fn bind(urls: &[&str], tls: Option<&Tls>) -> Result<Vec<Listener>, Error> {
    let endpoints: Vec<_> = urls.iter().map(|url| endpoint(url)).collect();
    Listener::bind(&endpoints, tls, SocketOptions::default())
}

/// Dials `url` and passes a byte each way. Returns the listener's end, or the errors of both ends.
async fn exchange(listener: &mut Listener, dialer: &Dialer, url: &str) -> Result<Connection, String> {
    let serve = async {
        let mut connection = listener.accept().await.establish().await?;
        let byte = connection.read_u8().await?;
        connection.write_u8(byte).await?;
        connection.flush().await?;
        io::Result::Ok(connection)
    };
    let call = async {
        let mut connection = dialer.connect(&endpoint(url)).await?;
        connection.write_u8(b'G').await?;
        connection.flush().await?;
        connection.read_u8().await
    };
    match tokio::join!(serve, call) {
        (Ok(connection), Ok(b'G')) => Ok(connection),
        (served, called) => Err(format!("listener: {}; dialer: {}", outcome(served), outcome(called))),
    }
}

fn outcome<T>(result: io::Result<T>) -> String {
    result.map_or_else(|error| error.to_string(), |_| "fine".to_owned())
}

async fn meet(server: &Tls, client: &Tls) -> Result<Connection, String> {
    let mut listener = bind(&["https://127.0.0.1:0"], Some(server)).unwrap().remove(0);
    let url = format!("https://{}", listener.address());
    exchange(&mut listener, &Dialer::new(Some(client.clone())), &url).await
}

async fn meet_as(role: Role, server: &TlsOptions, client: &TlsOptions) -> Result<Connection, String> {
    meet(&load(server, role), &load(client, role)).await
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, impl ToString>, expected: &[&str]) {
    let message = result.expect_err("should have failed").to_string();
    assert!(expected.iter().all(|part| message.contains(part)), "{message:?} lacks one of {expected:?}");
}
