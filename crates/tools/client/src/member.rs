//! One connection, and logging in on it.

use std::{sync::OnceLock, time::Duration};

use bytes::{BufMut, Bytes};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use quorate_net::{Dialer, Endpoint};
use quorate_proto::etcdserverpb::AuthenticateRequest;
use tokio::{sync::Mutex, task::JoinSet, time::timeout};

use crate::{Error, EtcdError, Rpc, Stream};

/// Longer than a member takes to give up on its cluster, so that its own reason is heard.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// etcd counts faster pings against a client.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
const LONGEST_PAGE_BYTES: usize = 1 << 20;

/// How to reach a cluster, and who to be there.
#[derive(Clone)]
pub struct Access {
    pub dialer: Dialer,
    pub login: Option<Login>,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl Login {
    /// From `--PURPOSE-user` and `--PURPOSE-password-file`.
    pub fn from_flags(
        purpose: &str,
        user: &str,
        password_file: Option<&std::path::Path>,
    ) -> Result<Option<Self>, String> {
        let read = |path| match std::fs::read_to_string(path) {
            Ok(text) => Ok(Self { user: user.into(), password: text.trim_end_matches(['\r', '\n']).into() }),
            Err(error) => Err(format!("--{purpose}-password-file {path:?} cannot be read: {error}")),
        };
        password_file.map(read).transpose()
    }
}

pub struct Member {
    url: Endpoint,
    access: Access,
    sender: http2::SendRequest<Full<Bytes>>,
    token: Mutex<Option<HeaderValue>>,
    requires_leader: bool,
    time_limit: Duration,
    pub(crate) is_etcd: OnceLock<()>,
    has_answered: OnceLock<()>,
    /// The connection ends when this is dropped.
    _driver: JoinSet<()>,
}

impl Member {
    pub async fn connect(url: &Endpoint, access: &Access) -> Result<Self, Error> {
        let socket = TokioIo::new(access.dialer.connect(url).await.map_err(Error::of_dialing)?);
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL).keep_alive_timeout(TIME_LIMIT);
        // So that streams which are not being read cannot hold up other calls.
        builder
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(8 * STREAM_WINDOW_BYTES);
        let (sender, connection) = match builder.handshake(socket).await {
            Ok(halves) => halves,
            Err(error) => return Err(explain_break(url, access, error).await),
        };
        let mut _driver = JoinSet::new();
        _driver.spawn(async { drop(connection.await) });
        let (url, access, token, is_etcd) = (url.clone(), access.clone(), Mutex::default(), OnceLock::new());
        Ok(Self {
            url,
            access,
            sender,
            token,
            requires_leader: false,
            time_limit: TIME_LIMIT,
            is_etcd,
            has_answered: OnceLock::new(),
            _driver,
        })
    }

    /// Its calls then fail at once while the member has no leader.
    pub fn requiring_leader(self) -> Self {
        Self { requires_leader: true, ..self }
    }

    /// For each [`Member::call`]. `None` keeps the usual one.
    pub fn with_time_limit(self, limit: Option<Duration>) -> Self {
        Self { time_limit: limit.unwrap_or(self.time_limit), ..self }
    }

    pub fn url(&self) -> &Endpoint {
        &self.url
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub async fn call<R: Rpc>(&self, request: R) -> Result<R::Response, Error> {
        timeout(self.time_limit, self.call_slow(request)).await.unwrap_or(Err(Error::Late(self.time_limit)))
    }

    /// Waits for as long as the member answers pings.
    pub async fn call_slow<R: Rpc>(&self, request: R) -> Result<R::Response, Error> {
        let token = self.token.lock().await.clone();
        match (self.unary(&request, token.clone()).await, &self.access.login) {
            (Err(refusal), Some(login)) if refusal.is_denial() => {
                self.unary(&request, self.log_in(login, token).await?).await
            }
            (answer, _) => answer,
        }
    }

    /// Logs in now, if it has a login. Old etcds answer most calls without one, and then refuse a stream.
    pub async fn introduce(&self) -> Result<(), Error> {
        let Some(login) = &self.access.login else { return Ok(()) };
        timeout(TIME_LIMIT, self.log_in(login, None)).await.unwrap_or(Err(Error::Late(TIME_LIMIT))).map(drop)
    }

    /// Sends one request, with the token that the last call has left.
    pub async fn open<R: Rpc>(&self, request: R) -> Result<Stream<R::Response>, Error> {
        let token = self.token.lock().await.clone();
        self.send(&request, token).await
    }

    /// A page over HTTP/1.1, on a connection of its own. `None` where there is no such page for this caller.
    pub async fn page(&self, path: &str) -> Result<Option<Bytes>, Error> {
        let fetch = async {
            let socket =
                self.access.dialer.clone().for_http1().connect(&self.url).await.map_err(Error::of_dialing)?;
            let (mut sender, connection) =
                http1::handshake(TokioIo::new(socket)).await.map_err(Error::broken)?;
            let mut driver = JoinSet::new();
            driver.spawn(connection);
            let request = Request::get(path).header("host", "localhost").body(Full::<Bytes>::default());
            // A port that serves only gRPC hangs up.
            let response = sender.send_request(request.map_err(Error::broken)?).await.ok();
            let Some(response) = response.filter(|response| response.status() == StatusCode::OK) else {
                return Ok(None);
            };
            let body = Limited::new(response.into_body(), LONGEST_PAGE_BYTES).collect().await;
            Ok(Some(body.map_err(|error| Error::broken(&*error))?.to_bytes()))
        };
        timeout(TIME_LIMIT, fetch).await.unwrap_or(Err(Error::Late(TIME_LIMIT)))
    }

    /// Once for all the calls that `stale` has failed.
    async fn log_in(&self, login: &Login, stale: Option<HeaderValue>) -> Result<Option<HeaderValue>, Error> {
        let mut token = self.token.lock().await;
        if *token == stale {
            let request = AuthenticateRequest { name: login.user.clone(), password: login.password.clone() };
            *token = match self.unary(&request, None).await {
                Err(refusal) if refusal.is(EtcdError::AuthNotEnabled) => None,
                answer => Some(answer?.token.try_into().map_err(Error::broken)?),
            };
        }
        Ok(token.clone())
    }

    async fn unary<R: Rpc>(&self, request: &R, token: Option<HeaderValue>) -> Result<R::Response, Error> {
        let mut responses = self.send(request, token).await?;
        let response = responses.next().await?.ok_or_else(|| Error::Broken("the answer is empty".into()))?;
        responses.next().await.map(|_| response)
    }

    async fn send<R: Rpc>(
        &self,
        message: &R,
        token: Option<HeaderValue>,
    ) -> Result<Stream<R::Response>, Error> {
        let mut body = vec![0];
        body.put_u32(message.encoded_len() as u32);
        message.encode_raw(&mut body);
        let scheme = if self.url.is_tls() { "https" } else { "http" };
        let mut request = Request::post(format!("{scheme}://localhost{}", R::PATH))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        if self.requires_leader {
            request = request.header("hasleader", "true");
        }
        if let Some(token) = token {
            request = request.header("token", token);
        }
        let request = request.body(Full::from(body)).map_err(Error::broken)?;
        let (head, body) = match self.sender.clone().send_request(request).await {
            Ok(response) => response.into_parts(),
            Err(error) if self.has_answered.get().is_some() => return Err(Error::broken(error)),
            Err(error) => return Err(explain_break(&self.url, &self.access, error).await),
        };
        self.has_answered.get_or_init(|| ());
        match Error::outcome(&head.headers) {
            Some(Err(refusal)) => Err(refusal),
            _ if head.status != StatusCode::OK => {
                Err(Error::Broken(format!("it answers {}, not gRPC", head.status)))
            }
            _ => Ok(Stream::new(body)),
        }
    }
}

/// For a connection that has broken before its first answer.
async fn explain_break(url: &Endpoint, access: &Access, error: hyper::Error) -> Error {
    access.dialer.diagnose(url).await.map_or_else(|| Error::broken(error), Error::broken)
}
