//! The flags that name an earlier state of the keys.

use std::path::PathBuf;

use chrono::DateTime;
use quorate_backup::{Archive, Target, Wanted, format_time};
use quorate_client::{Code, Member};
use quorate_proto::quoratepb::MomentRequest;
use quorate_rewind::{Excerpt, Scope};

use super::{connection::explain, meter::Bar};
use crate::Failure;

#[derive(clap::Args)]
pub struct Past {
    /// The keys as they were at this revision
    #[arg(long, visible_alias = "rev", conflicts_with = "time", value_parser = clap::value_parser!(i64).range(0..))]
    revision: Option<i64>,
    /// The keys as they were at this moment, such as 2026-12-24T18:30:00Z
    #[arg(long, value_parser = unix_ms)]
    time: Option<u64>,
    /// Read them from a backup's URL or a snapshot file. Without --revision or --time, its latest
    #[arg(long, value_name = "BACKUP")]
    from: Option<String>,
    /// One that `quorate backup list` shows, where there are several
    #[arg(long, requires = "from", value_parser = history_id)]
    history: Option<u64>,
    /// The secret that the backup was encrypted with
    #[arg(long, requires = "from")]
    backup_key_file: Option<PathBuf>,
}

pub fn unix_ms(text: &str) -> Result<u64, &'static str> {
    let time =
        DateTime::parse_from_rfc3339(text).ok().and_then(|time| time.timestamp_millis().try_into().ok());
    time.ok_or("write it with its zone, as in 2026-12-24T18:30:00Z or 2026-12-24T19:30:00.5+01:00")
}

pub fn history_id(text: &str) -> Result<u64, std::num::ParseIntError> {
    u64::from_str_radix(text, 16)
}

/// As in etcd, revision 0 is the latest.
pub fn target(revision: Option<i64>, time: Option<u64>) -> Target {
    revision.filter(|it| *it > 0).map(Target::Revision).or(time.map(Target::UnixMs)).unwrap_or(Target::Latest)
}

impl Past {
    pub fn is_given(&self) -> bool {
        self.from.is_some() || target(self.revision, self.time) != Target::Latest
    }

    /// `None` without `--from`.
    pub async fn excerpt(&self, scope: &Scope) -> Result<Option<Excerpt>, Failure> {
        let Some(source) = &self.from else { return Ok(None) };
        let archive = Archive::open(source, self.backup_key_file.as_deref())?;
        let wanted = Wanted { target: target(self.revision, self.time), history: self.history };
        Ok(Some(Excerpt::read(&archive, wanted, scope.clone(), &Bar::new()).await?))
    }

    /// In the cluster's own history, or 0 for the present.
    pub async fn revision_in(&self, member: &Member) -> Result<i64, Failure> {
        let Some(unix_ms) = self.time else { return Ok(self.revision.unwrap_or(0)) };
        let (url, time) = (member.url(), format_time(unix_ms));
        Err(match member.call(MomentRequest { unix_ms }).await {
            Ok(moment) if moment.revision > 0 => return Ok(moment.revision),
            Ok(_) => format!("the cluster's history does not reach back to {time}; add --from with a backup"),
            Err(error) if error.code() == Some(Code::UNIMPLEMENTED) => {
                format!("{url} is etcd or an older quorate, and cannot look up times; give --revision")
            }
            Err(error) => explain(url, &error),
        }
        .into())
    }
}
