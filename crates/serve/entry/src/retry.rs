//! Asking one server after another, for as long as there is hope.

use std::{fmt::Display, time::Duration};

use quorate_client::{Error, EtcdError};
use quorate_lifecycle::Waiting;
use tokio::time::{Instant, sleep};

use crate::Failure;

const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);

pub(super) enum Obstacle {
    Passing(String),
    Lasting(String),
}

impl Obstacle {
    /// `remedy` is for a caller that was not let in.
    pub(super) fn of(error: &Error, remedy: &str) -> Self {
        match error.is_denial() || error.is(EtcdError::LoginFailed) {
            true => Self::Lasting(format!("{error}; {remedy}")),
            false => Self::Passing(error.to_string()),
        }
    }
}

pub(super) async fn persist<Server: Display, T>(
    waiting: &Waiting,
    aim: &str,
    servers: &[Server],
    ask: impl AsyncFn(&Server) -> Result<T, Obstacle>,
) -> Result<T, Failure> {
    let mut next_complaint = Instant::now();
    loop {
        let mut obstacles = Vec::new();
        for server in servers {
            match ask(server).await {
                Ok(answer) => return Ok(answer),
                Err(Obstacle::Passing(obstacle)) => obstacles.push(format!("{server}: {obstacle}")),
                Err(Obstacle::Lasting(obstacle)) => {
                    return Err(format!("cannot {aim} through {server}: {obstacle}").into());
                }
            }
        }
        if Instant::now() >= next_complaint {
            waiting.report(&format!("waiting to {aim}"), &obstacles);
            next_complaint = Instant::now() + COMPLAINT_INTERVAL;
        }
        sleep(RETRY_INTERVAL).await;
    }
}
