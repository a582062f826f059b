//! What the helper pods run. A command of one release may start the image of another, so the names and arguments of these
//! tasks must stay as they are.

pub use super::fencing::Orders;
use super::{backup, courier, fencing, helpers::HOST, keeper};
use crate::error::{Context, Result};

pub async fn courier(node: &str, reader: &str, post: Option<&str>) -> Result<()> {
    enter_host()?;
    courier::deliver(node, reader, post).await
}

pub async fn keep() -> Result<()> {
    match keeper::keep().await? {}
}

pub async fn sentinel(orders: &Orders, endpoint: &str) -> Result<()> {
    fencing::stand_sentinel(orders, endpoint).await?;
    await_removal().await
}

pub async fn guard(orders: &Orders) -> Result<()> {
    fencing::guard(orders).await?;
    await_removal().await
}

pub async fn carry(node: &str) -> Result<()> {
    enter_host()?;
    match backup::carry(node).await? {}
}

pub fn with_backup_settings(arguments: &[String]) -> Result<()> {
    match backup::run_with_settings(arguments)? {}
}

/// A container that ended would be started again.
async fn await_removal() -> Result<()> {
    std::future::pending().await
}

/// Paths and links then mean what they do on the machine.
fn enter_host() -> Result<()> {
    rustix::process::chroot(HOST).cannot("enter the machine's root folder")?;
    std::env::set_current_dir("/").cannot("enter the machine's root folder")
}
