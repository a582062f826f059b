//! Binding, accepting and dialing.

use std::net::Ipv4Addr;
use std::os::unix::net::UnixListener;

use tokio::io::AsyncWrite;

use super::pki::{Party, leaf};
use super::*;

#[tokio::test]
async fn http_and_https_share_an_address() {
    let ca = Party::ca();
    let member = ca.member();
    let tls = load(&member.trusting(&ca), Role::Client);
    let mut listeners = bind(&["http://localhost:0", "https://127.0.0.1:0"], Some(&tls)).unwrap();
    let [listener] = listeners.as_mut_slice() else { panic!("{listeners:?}") };
    for scheme in ["http", "https"] {
        let url = format!("{scheme}://{}", listener.address());
        let connection = exchange(listener, &Dialer::new(Some(tls.clone())), &url).await.unwrap();
        assert_eq!(connection.is_tls(), scheme == "https");
        assert!(connection.is_write_vectored());
    }
}

#[tokio::test]
async fn https_alone_refuses_plain_text() {
    let ca = Party::ca();
    let member = ca.member();
    let tls = load(&member.trusting(&ca), Role::Client);
    let mut listener = bind(&["https://127.0.0.1:0"], Some(&tls)).unwrap().remove(0);
    let url = endpoint(&format!("http://{}", listener.address()));
    let mut caller = Dialer::new(None).connect(&url).await.unwrap();
    caller.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    assert_fails(listener.accept().await.establish().await, &["does not speak TLS"]);
}

#[tokio::test]
async fn a_silent_caller_is_dropped() {
    let ca = Party::ca();
    let member = ca.member();
    let tls = load(&member.trusting(&ca), Role::Client);
    let mut listener = bind(&["https://127.0.0.1:0"], Some(&tls)).unwrap().remove(0);
    let _caller = std::net::TcpStream::connect(listener.address()).unwrap();
    let incoming = listener.accept().await;
    tokio::time::pause();
    assert_eq!(incoming.establish().await.unwrap_err().kind(), io::ErrorKind::TimedOut);
}

#[tokio::test]
async fn a_wildcard_listener_reports_ipv4_callers_as_ipv4() {
    let mut listener = bind(&["http://0.0.0.0:0"], None).unwrap().remove(0);
    let port = listener.address().parse::<std::net::SocketAddr>().unwrap().port();
    let connection = exchange(&mut listener, &Dialer::new(None), &format!("http://127.0.0.1:{port}")).await;
    assert_eq!(connection.unwrap().remote_address().unwrap().ip(), Ipv4Addr::LOCALHOST);
}

#[test]
fn a_connection_outlives_the_runtime_that_accepted_it() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut listener = bind(&["http://127.0.0.1:0"], None).unwrap().remove(0);
    let mut caller = std::net::TcpStream::connect(listener.address()).unwrap();
    let incoming = runtime().block_on(listener.accept());
    io::Write::write_all(&mut caller, b"G").unwrap();
    let read = async move { incoming.establish().await.unwrap().read_u8().await.unwrap() };
    assert_eq!(std::thread::spawn(move || runtime().block_on(read)).join().unwrap(), b'G');
}

#[tokio::test]
async fn a_port_is_exclusive_until_its_listener_is_gone() {
    let mut listener = bind(&["http://127.0.0.1:0"], None).unwrap().remove(0);
    let url = format!("http://{}", listener.address());
    assert_fails(bind(&[&url], None), &[&url, "in use"]);
    let _lingering = exchange(&mut listener, &Dialer::new(None), &url).await.unwrap();
    drop(listener);
    let refusal = Dialer::new(None).connect(&endpoint(&url)).await.unwrap_err();
    assert_eq!(refusal.kind(), io::ErrorKind::ConnectionRefused);
    bind(&[&url], None).unwrap();
}

#[test]
fn reuse_port_lets_listeners_share() {
    let options = SocketOptions { reuse_port: true };
    let first = Listener::bind(&[endpoint("http://127.0.0.1:0")], None, options).unwrap();
    Listener::bind(&[endpoint(&format!("http://{}", first[0].address()))], None, options).unwrap();
}

#[tokio::test]
async fn a_unix_socket_replaces_only_a_stale_socket() {
    let ca = Party::ca();
    let member = ca.issue(leaf("member", &["localhost"]));
    let tls = load(&member.trusting(&ca), Role::Peer);
    let path = ca.path("socket");
    let [plain, secure] = ["unix", "unixs"].map(|scheme| format!("{scheme}://{}", path.display()));
    drop(UnixListener::bind(&path).unwrap());

    let mut listener = bind(&[&plain, &secure], Some(&tls)).unwrap().remove(0);
    for url in [&plain, &secure] {
        let connection = exchange(&mut listener, &Dialer::new(Some(tls.clone())), url).await.unwrap();
        assert_eq!((connection.is_tls(), connection.remote_address()), (*url == secure, None));
    }
    assert_fails(bind(&[&plain], None), &["in use"]);
    assert!(path.exists());
    drop(listener);
    assert!(!path.exists());

    std::fs::write(&path, "precious").unwrap();
    assert_fails(bind(&[&plain], None), &["not a socket"]);
}

#[test]
fn futures_can_move_between_threads() {
    fn is_send(_: impl Send) {}
    let mut listener = bind(&["http://127.0.0.1:0"], None).unwrap().remove(0);
    is_send(async move { listener.accept().await.establish().await });
    is_send(async { Dialer::new(None).connect(&endpoint("http://127.0.0.1:0")).await });
}
