//! `get`, `put`, `del` and `member list`, with etcdctl's flags and output. They work on etcd too.

pub mod get;
pub mod member_list;
mod printer;
pub mod write;

use std::{ffi::OsString, os::unix::ffi::OsStrExt};

use quorate_client::{EtcdError, Member, Rpc};
use quorate_rewind::Span;

use self::printer::{Form, Printer};
use super::connection::{Connection, explain};
use crate::Failure;

#[derive(clap::Args)]
pub struct Common {
    /// The form of the output
    #[arg(long, short = 'w', env = "ETCDCTL_WRITE_OUT", value_enum, default_value = "simple")]
    write_out: Form,
    #[command(flatten)]
    connection: Connection,
}

impl Common {
    async fn connect(&self) -> Result<Member, Failure> {
        Ok(self.connection.prepare().await?.any().await?)
    }

    fn printer(&self) -> Result<Printer, Failure> {
        Ok(Printer::new(self.write_out, self.connection.wants_hex()?))
    }
}

#[derive(clap::Args)]
pub struct Keys {
    #[arg(id = "KEY")]
    key: OsString,
    /// All keys from KEY up to this one, which is left out
    #[arg(conflicts_with_all = ["prefix", "from_key"])]
    range_end: Option<OsString>,
    /// All keys that begin with KEY
    #[arg(long, conflicts_with = "from_key")]
    prefix: bool,
    /// All keys from KEY on
    #[arg(long)]
    from_key: bool,
}

impl Keys {
    fn span(&self) -> Span {
        let (key, range_end) =
            (self.key.as_bytes(), self.range_end.as_deref().unwrap_or_default().as_bytes());
        match (self.prefix, self.from_key) {
            (true, _) => Span::prefix(key),
            (_, true) => Span::from_key(key),
            _ => Span { key: key.to_vec().into(), range_end: range_end.to_vec().into() },
        }
    }
}

async fn call<R: Rpc>(member: &Member, request: R) -> Result<R::Response, String> {
    member.call(request).await.map_err(|error| match error.is(EtcdError::Compacted) {
        true => format!("{error}; add --from with a backup or a snapshot file"),
        false => explain(member.url(), &error),
    })
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Consistency {
    #[value(name = "l")]
    Linearizable,
    #[value(name = "s")]
    Serializable,
}
