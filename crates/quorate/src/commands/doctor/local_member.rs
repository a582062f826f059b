//! The settings of a member that does not answer.

use std::{fs, path::Path};

use quorate_config::{Config, Invocation};
use quorate_net::Endpoint;

use crate::Failure;

pub(super) fn from_flags(flags: &[String]) -> Result<Option<Config>, Failure> {
    if flags.is_empty() {
        return Ok(None);
    }
    match quorate_config::parse(flags, &crate::variables())? {
        Invocation::Serve(config) => Ok(Some(*config)),
        _ => Err("the flags after -- start no member; give those that one is started with".into()),
    }
}

pub(super) fn client_urls(config: &Config) -> &[Endpoint] {
    if config.lacks_address() { &config.listen_client_urls } else { &config.advertise_client_urls }
}

/// Of the member on this machine that has one of these client ports.
pub(super) fn running(ports: &[u16]) -> Option<Config> {
    let has_port = |config: &Config| {
        config.listen_client_urls.iter().any(|url| url.port().is_some_and(|it| ports.contains(&it)))
    };
    let start = std::env::current_dir().ok()?;
    let found =
        fs::read_dir("/proc").ok()?.flatten().find_map(|process| read(&process.path()).filter(has_port));
    if found.is_none() {
        std::env::set_current_dir(start).ok();
    }
    found
}

/// It moves to that process's folder, which the paths in its flags start from.
fn read(process: &Path) -> Option<Config> {
    let words = |file: &str| {
        let text = String::from_utf8(fs::read(process.join(file)).ok()?).ok()?;
        Some(Vec::from_iter(text.split_terminator('\0').map(str::to_owned)))
    };
    let command = words("cmdline")?;
    let (program, flags) = command.split_first()?;
    Path::new(program).file_name().filter(|name| *name == "quorate" || *name == "etcd")?;
    if flags.first().is_some_and(|first| !first.starts_with('-')) {
        return None;
    }
    let pair = |text: &String| text.split_once('=').map(|(name, value)| (name.into(), value.into()));
    let variables = Vec::from_iter(words("environ")?.iter().filter_map(pair));
    std::env::set_current_dir(process.join("cwd")).ok()?;
    match quorate_config::parse(flags, &variables).ok()? {
        Invocation::Serve(config) => Some(*config),
        _ => None,
    }
}
