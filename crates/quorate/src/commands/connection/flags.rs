//! etcdctl's connection flags and variables. As there, one that is empty counts as not given.

use std::{
    fs::File,
    io::{IsTerminal, stdin},
    path::{Path, PathBuf},
    time::Duration,
};

use clap::ArgAction;
use quorate_client::{Access, Login};
use quorate_net::{ClientFiles, Dialer, Endpoint, srv};

use super::{Cluster, parse_url};
use crate::Failure;

const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
const GREETING_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// Members to call, as HOST:PORT or URLs [default: 127.0.0.1:2379]
    #[arg(long, env = "ETCDCTL_ENDPOINTS", value_delimiter = ',')]
    endpoints: Vec<String>,
    /// A domain whose _etcd-client-ssl._tcp and _etcd-client._tcp SRV records take the place of --endpoints
    #[arg(long, short = 'd', env = "ETCDCTL_DISCOVERY_SRV")]
    discovery_srv: Option<String>,
    /// A suffix of those services' names
    #[arg(long, env = "ETCDCTL_DISCOVERY_SRV_NAME")]
    discovery_srv_name: Option<String>,
    /// With =false, use only the records with TLS
    #[arg(long, env = "ETCDCTL_INSECURE_DISCOVERY", value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure_discovery: Option<String>,
    /// With =false, use TLS even where no file for it is given
    #[arg(long, env = "ETCDCTL_INSECURE_TRANSPORT", value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure_transport: Option<String>,
    /// Do not check the members' certificates
    #[arg(long, env = "ETCDCTL_INSECURE_SKIP_TLS_VERIFY", value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure_skip_tls_verify: Option<String>,
    /// The CA that signed the members' certificates
    #[arg(long, env = "ETCDCTL_CACERT", value_hint = clap::ValueHint::FilePath)]
    cacert: Option<String>,
    /// A client certificate
    #[arg(long, env = "ETCDCTL_CERT", value_hint = clap::ValueHint::FilePath)]
    cert: Option<String>,
    /// The key of --cert
    #[arg(long, env = "ETCDCTL_KEY", value_hint = clap::ValueHint::FilePath)]
    key: Option<String>,
    /// NAME, or NAME:PASSWORD. A terminal is asked for a password that is missing
    #[arg(long, env = "ETCDCTL_USER", hide_env_values = true)]
    user: Option<String>,
    /// The password of --user
    #[arg(long, env = "ETCDCTL_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// How long connecting may take [default: 2s]
    #[arg(long, env = "ETCDCTL_DIAL_TIMEOUT", value_name = "DURATION")]
    dial_timeout: Option<String>,
    /// How long a short call may take [default: 3s for the first, then 10s]
    #[arg(long, env = "ETCDCTL_COMMAND_TIMEOUT", value_name = "DURATION")]
    command_timeout: Option<String>,
    /// For get, put, del and member list: print keys, values and ids in hexadecimal
    #[arg(long, env = "ETCDCTL_HEX", value_name = "BOOL", hide_short_help = true, overrides_with = "hex")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    hex: Option<String>,
    // These change nothing. They are taken so that one list of flags serves both programs.
    #[arg(long, hide = true, alias = "keepalive-timeout", action = ArgAction::Append)]
    keepalive_time: Vec<String>,
    #[arg(long, hide = true, action = ArgAction::Append)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    debug: Vec<String>,
}

impl Connection {
    pub fn wants_hex(&self) -> Result<bool, String> {
        Ok(switch("hex", &self.hex)?.unwrap_or(false))
    }

    pub async fn prepare(&self) -> Result<Cluster, Failure> {
        self.prepare_or(&[]).await
    }

    /// `usual` stands in for endpoints that are not given.
    pub async fn prepare_or(&self, usual: &[Endpoint]) -> Result<Cluster, Failure> {
        let trusts_any = switch("insecure-skip-tls-verify", &self.insecure_skip_tls_verify)?.unwrap_or(false);
        let given = |flag: &Option<String>, kubeadms: &str| {
            given(flag)
                .map(PathBuf::from)
                .or_else(|| self.kubeadms_files(usual).map(|folder| folder.join(kubeadms)))
        };
        let files = ClientFiles {
            certificate: ("cert", given(&self.cert, "healthcheck-client.crt")),
            key: ("key", given(&self.key, "healthcheck-client.key")),
            authorities: ("cacert", given(&self.cacert, "ca.crt")),
        };
        let has_files = files.authorities.1.is_some() || files.certificate.1.is_some();
        let is_plain = switch("insecure-transport", &self.insecure_transport)?.unwrap_or(true);
        let scheme = if has_files || trusts_any || !is_plain { "https" } else { "http" };
        let dialer = if trusts_any { Dialer::for_trusting_client(files) } else { Dialer::for_client(files) }?;
        let call_limit = duration("command-timeout", &self.command_timeout)?;
        let dial_limit = duration("dial-timeout", &self.dial_timeout)?.unwrap_or(DIAL_TIMEOUT);
        Ok(Cluster {
            urls: self.urls(scheme, usual).await?,
            access: Access { dialer, login: self.login()? },
            greeting_limit: dial_limit + call_limit.unwrap_or(GREETING_TIMEOUT),
            call_limit,
        })
    }

    /// On a machine where kubeadm's store has the default port, nothing else could answer a command without flags.
    fn kubeadms_files(&self, usual: &[Endpoint]) -> Option<&'static Path> {
        let (folder, flags) = (
            Path::new("/etc/kubernetes/pki/etcd"),
            [&self.cacert, &self.cert, &self.key, &self.discovery_srv],
        );
        let is_bare = flags.iter().all(|it| given(it).is_none())
            && self.endpoints.concat().is_empty()
            && usual.is_empty();
        let runs_store = || Path::new("/etc/kubernetes/manifests/etcd.yaml").exists();
        (is_bare && runs_store() && File::open(folder.join("healthcheck-client.key")).is_ok())
            .then_some(folder)
    }

    async fn urls(&self, scheme: &str, usual: &[Endpoint]) -> Result<Vec<Endpoint>, Failure> {
        if let Some(domain) = given(&self.discovery_srv) {
            let allows_plain = switch("insecure-discovery", &self.insecure_discovery)?.unwrap_or(true);
            let name = given(&self.discovery_srv_name).unwrap_or_default();
            let mut urls = srv::lookup("etcd-client", name, domain).await?;
            urls.retain(|url| allows_plain || url.is_tls());
            if urls.is_empty() {
                let problem = format!("the SRV records of {domain} name only members without TLS");
                return Err(format!("{problem}; drop --insecure-discovery=false to use them").into());
            }
            return Ok(urls);
        }
        let listed = Vec::from_iter(self.endpoints.iter().map(String::as_str).filter(|it| !it.is_empty()));
        match (&listed[..], usual) {
            ([], []) => Ok(vec![parse_url("--endpoints", scheme, "127.0.0.1:2379")?]),
            ([], usual) => Ok(usual.to_vec()),
            (listed, _) => listed.iter().map(|text| parse_url("--endpoints", scheme, text)).collect(),
        }
    }

    fn login(&self) -> Result<Option<Login>, Failure> {
        let Some(user) = given(&self.user) else { return Ok(None) };
        let (user, password) = match (given(&self.password), user.split_once(':')) {
            (Some(password), _) => (user, password.into()),
            (None, Some((user, password))) => (user, password.into()),
            (None, None) if stdin().is_terminal() => (user, rpassword::prompt_password("Password: ")?),
            (None, None) => return Err("--user has no password; add --password".into()),
        };
        Ok(Some(Login { user: user.into(), password }))
    }
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

fn switch(flag: &str, text: &Option<String>) -> Result<Option<bool>, String> {
    let invalid = |text| format!("invalid --{flag} {text:?}: give true or false");
    given(text).map(|text| quorate_config::parse_boolean(text).ok_or_else(|| invalid(text))).transpose()
}

fn duration(flag: &str, text: &Option<String>) -> Result<Option<Duration>, String> {
    let invalid = |text| format!("invalid --{flag} {text:?}: give a duration such as 500ms or 5s");
    given(text).map(|text| quorate_config::parse_duration(text).ok_or_else(|| invalid(text))).transpose()
}
