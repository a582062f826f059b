//! From the flags of backup and standby to the threads that do that work while this member leads.

use std::{convert::Infallible, io, path::PathBuf, sync::Arc, time::Duration};

use quorate_backup::{Backup, Key, Policy, Vault};
use quorate_client::{Access, Login};
use quorate_config::Config;
use quorate_lifecycle::{BackupCheck, Node};
use quorate_net::Dialer;
use quorate_runtime::start_thread;
use quorate_standby::{Source, Standby};
use tokio::time::timeout;

use crate::Failure;

const FLUSH_TIME: Duration = Duration::from_secs(2);

pub struct Duties {
    backup: Option<Arc<Backup>>,
    source: Option<Source>,
}

impl Duties {
    /// Checks the files and the URL, and calls nobody.
    pub fn prepare(config: &Config) -> Result<Self, Failure> {
        let (backup, source) = (backup(&config.backup)?.map(Arc::new), source(&config.standby)?);
        Ok(Self { backup, source })
    }

    pub async fn run(&self, node: &Node, data_dir: PathBuf) -> io::Result<Infallible> {
        if let Some(backup) = self.backup.clone() {
            let node = node.clone();
            start_thread("backup", async move || backup.run(&node).await)?;
        }
        let standby = Standby { node: node.clone(), source: self.source.clone(), data_dir };
        standby.needed().await;
        start_thread("standby", async move || standby.run().await)?;
        std::future::pending().await
    }

    /// So that the backup of a cluster that is shut down has its last writes.
    pub async fn finish(&self, node: &Node) {
        if let Some(backup) = &self.backup {
            timeout(FLUSH_TIME, backup.flush(node)).await.ok();
        }
    }
}

/// A standby answers nothing while it is empty, and has to be founded before it can copy its source.
pub fn backup_check(config: &Config) -> Result<Option<BackupCheck>, Failure> {
    // Not the backup's own, whose connections would then be run by Raft's thread.
    let vault = vault(&config.backup)?.filter(|_| config.standby.source_urls.is_empty());
    let fresh_start = config.backup.fresh_start.clone();
    Ok(vault.map(|vault| -> BackupCheck {
        Box::new(move || {
            let (vault, fresh_start) = (vault.clone(), fresh_start.clone());
            Box::pin(async move { vault.objection_to_founding(fresh_start.as_deref()).await })
        })
    }))
}

fn vault(flags: &quorate_config::Backup) -> Result<Option<Vault>, Failure> {
    let Some(url) = &flags.url else { return Ok(None) };
    let key = flags.key_file.as_deref().map(Key::read).transpose()?;
    Ok(Some(Vault::open(url, key).map_err(|error| format!("cannot use --backup-to: {error}"))?))
}

fn backup(flags: &quorate_config::Backup) -> Result<Option<Backup>, Failure> {
    let Some(vault) = vault(flags)? else { return Ok(None) };
    Ok(Some(Backup::new(
        vault,
        Policy { retention: flags.retention, snapshot_interval: flags.snapshot_interval },
    )))
}

fn source(flags: &quorate_config::Standby) -> Result<Option<Source>, Failure> {
    if flags.source_urls.is_empty() {
        return Ok(None);
    }
    let login = Login::from_flags("standby", &flags.user, flags.password_file.as_deref())?;
    let access = Access { dialer: Dialer::for_client(flags.tls.clone())?, login };
    Ok(Some(Source { urls: flags.source_urls.clone(), access }))
}
