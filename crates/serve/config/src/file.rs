//! `--config-file`: which key sets which flag, and the looser forms that values take there.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::Error;
use crate::flags;
use crate::go_syntax;
use crate::settings::{Origin, Settings};
use crate::value::{Kind, Value};
use crate::yaml::{self, Field, Node};

const MAX_BYTES: u64 = 1 << 20;

const SECTIONS: [&str; 7] = [
    "client-transport-security",
    "peer-transport-security",
    "socket-options",
    "discovery-config",
    "discovery-config.client",
    "discovery-config.client.secure",
    "discovery-config.client.auth",
];

pub(crate) fn read(path: &Path) -> Result<Settings, Error> {
    read_from(File::open(path), path)
}

pub(crate) fn read_from(opened: io::Result<impl Read>, path: &Path) -> Result<Settings, Error> {
    let text = opened
        .and_then(read_text)
        .map_err(|error| Error::new(format!("cannot read the configuration file {path:?}: {error}")))?;
    let fields = yaml::parse(&text).map_err(|error| {
        Error::new(format!("invalid YAML on line {} of {path:?}: {}", error.line, error.problem))
    })?;
    let mut settings = Settings::default();
    read_section("", &fields, path, &mut settings)?;
    Ok(settings)
}

fn read_text(file: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB; check the path"));
    }
    // A byte-order mark overrides UTF-8, and is removed.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    // The parser would take a NUL for the end of the file, and silently drop the rest.
    if is_malformed || text.contains('\0') {
        return Err(io::Error::other("it is not text; save it as UTF-8"));
    }
    Ok(text.into_owned())
}

fn read_section(section: &str, fields: &[Field], file: &Path, settings: &mut Settings) -> Result<(), Error> {
    for (index, Field { key, line, value }) in fields.iter().enumerate() {
        // etcd matches keys in any case, and the last of a repeated key wins.
        if fields[index + 1..].iter().any(|later| later.key.eq_ignore_ascii_case(key)) {
            continue;
        }
        let key = key.to_ascii_lowercase();
        let full_key = if section.is_empty() { key.clone() } else { format!("{section}.{key}") };
        let origin = Origin::Key { key: full_key.clone(), line: *line, file: file.to_owned() };
        let invalid = |problem: String| Error::new(format!("invalid value for {origin}: {problem}"));
        let spelling = spelling_of(section, &key);
        let flag =
            flags::find_flag(&spelling).filter(|flag| !matches!(flag.name(), "config-file" | "version"));
        match (flag, value) {
            (Some(_), Node::Null) => {}
            (Some(flag), _) => parse(flag.kind, value)
                .and_then(|value| settings.set(flag, &spelling, value, origin.clone()))
                .map_err(invalid)?,
            (None, Node::Scalar(_) | Node::Sequence(_))
                if section.ends_with("-transport-security") && !is_superseded(&key, fields) =>
            {
                return Err(Error::new(format!(
                    "unknown key {origin}, without which strangers may be let in; correct or remove it"
                )));
            }
            (None, _) if !SECTIONS.contains(&full_key.as_str()) => {
                settings.notice(format!("ignoring unknown key {origin}"));
            }
            (None, Node::Null) => {}
            (None, Node::Mapping(fields)) => read_section(&full_key, fields, file, settings)?,
            (None, _) => return Err(invalid("use indented `key: value` lines beneath it".into())),
        }
    }
    Ok(())
}

/// Whether `key` is the old `ca-file` beside its successor `trusted-ca-file`. Files written for etcd 3.3 often have
/// both.
fn is_superseded(key: &str, fields: &[Field]) -> bool {
    key == "ca-file"
        && fields.iter().any(|field| field.key == "trusted-ca-file" && !matches!(field.value, Node::Null))
}

/// The flag that a key would stand for.
fn spelling_of(section: &str, key: &str) -> String {
    let prefix = match (section, key) {
        ("", "experimental-snapshot-catch-up-entries") => {
            return "experimental-snapshot-catchup-entries".into();
        }
        ("client-transport-security", "allowed-cn" | "allowed-hostname") => "client-cert-",
        ("client-transport-security", "crl-file") => "client-",
        ("peer-transport-security", "allowed-cn" | "allowed-hostname") => "peer-cert-",
        ("peer-transport-security", _) if !key.starts_with("peer-") => "peer-",
        ("socket-options", _) => "socket-",
        ("discovery-config.client.auth", "username") => return "discovery-user".into(),
        _ if section.starts_with("discovery-config") => "discovery-",
        _ => "",
    };
    format!("{prefix}{key}")
}

fn parse(kind: Kind, node: &Node) -> Result<Value, String> {
    match node {
        _ if kind == Kind::Anything => kind.parse(""),
        Node::Scalar(text) => {
            parse_scalar(kind, text).map_err(|problem| format!("found {text:?}; {problem}"))
        }
        Node::Sequence(items) => {
            let texts = items.iter().map(|item| match item {
                Node::Scalar(text) => Ok(text.as_str()),
                Node::Null => Ok(""),
                _ => Err("use a list of plain values"),
            });
            kind.parse_items(texts.collect::<Result<Vec<_>, _>>()?.into_iter())
        }
        Node::Null | Node::Mapping(_) => Err("use a value, not nested keys".into()),
    }
}

fn parse_scalar(kind: Kind, text: &str) -> Result<Value, String> {
    let trimmed = text.trim();
    match (kind, trimmed.to_ascii_lowercase().as_str(), whole_number(trimmed)) {
        // etcd reads YAML 1.1, where these are booleans.
        (Kind::Switch, "yes" | "y" | "on", _) => Ok(Value::Switch(true)),
        (Kind::Switch, "no" | "n" | "off", _) => Ok(Value::Switch(false)),
        (Kind::Count | Kind::Integer, _, Some(number)) => kind.parse(&number.to_string()),
        (Kind::Interval, _, Some(number)) => kind.parse(&format!("{number}ns")),
        (Kind::Text, ..) => kind.parse(text),
        _ => kind.parse(trimmed),
    }
}

/// Helm and other templates write large integers as floats: `8.589934592e+09`.
fn whole_number(text: &str) -> Option<i128> {
    const EXACT_UP_TO: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    go_syntax::integer(text).or_else(|| {
        let float: f64 = text.parse().ok()?;
        (float.fract() == 0.0 && float.abs() <= EXACT_UP_TO).then_some(float as i128)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crate::testing::{config, invoke, served};
    use crate::{AutoCompaction, Config, LogOutput};

    /// Messages have the file's path replaced by `FILE`.
    fn load_with(bytes: &[u8], args: &str, env: &[(&str, &str)]) -> Result<Config, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let path = file.path().to_str().unwrap();
        let hide_path = |message: &String| message.replace(&format!("{path:?}"), "FILE");
        let env = [env, &[("ETCD_CONFIG_FILE", path)]].concat();
        let mut config = served(invoke(args, &env)).map_err(|error| hide_path(&error.to_string()))?;
        config.notices = config.notices.iter().map(hide_path).collect();
        Ok(config)
    }

    fn load(text: &str) -> Result<Config, String> {
        load_with(text.as_bytes(), "", &[])
    }

    const MEMBER: &str = "\
# A member
name: 007
data-dir:
cors: ''
proxy: off
strict-reconfig-check: no
Max-Txn-Ops: '256'
quota-backend-bytes: 8.589934592e+09
auto-compaction-retention: 2
watch-progress-notify-interval: 5s
grpc-keepalive-timeout: 3000000000
listen-client-urls: >
  http://127.0.0.2:2379,
  http://127.0.0.1:2379
log-outputs: [
  stdout, /var/log/member.log
]
socket-options: {reuse-port: true}
client-transport-security: &tls
  cert-file: server.crt
  client-cert-auth: true
peer-transport-security:
  cert-file: peer.crt
  <<: *tls
  allowed-cn:
    - Doe, John
";

    #[test]
    fn values_as_people_write_them() {
        let member = load(MEMBER).unwrap();
        assert_eq!(member.data_dir.to_str(), Some("007.quorate"));
        assert!(member.cors.is_empty());
        assert!(!member.strict_reconfig_check && member.socket.reuse_port);
        assert_eq!(member.max_txn_ops, 256);
        assert_eq!(member.quota_backend_bytes, Some(8_589_934_592));
        assert_eq!(member.auto_compaction, Some(AutoCompaction::Periodic(Duration::from_secs(7200))));
        assert_eq!(member.watch_progress_notify_interval, Duration::from_secs(5));
        assert_eq!(member.grpc_keepalive_timeout, Duration::from_secs(3));
        assert_eq!(member.listen_client_urls[1].to_string(), "http://127.0.0.2:2379");
        assert_eq!(member.log_outputs, [LogOutput::Stdout, LogOutput::File("/var/log/member.log".into())]);
        assert_eq!(member.client_tls.cert_file, Some("server.crt".into()));
        assert_eq!(member.peer_tls.cert_file, Some("peer.crt".into()));
        assert!(member.client_tls.client_cert_auth && member.peer_tls.client_cert_auth);
        assert_eq!(member.peer_tls.allowed_cns, ["Doe, John"]);
        assert!(member.notices.is_empty());
    }

    #[test]
    fn files_saved_on_windows() {
        let text = format!("\u{feff}{}", MEMBER.replace('\n', "\r\n"));
        assert_eq!(load(&text), load(MEMBER));
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(load_with(&utf16, "", &[]), load(MEMBER));
    }

    #[test]
    fn bytes_that_are_no_text_are_refused() {
        let refusal = "cannot read the configuration file FILE: it is not text; save it as UTF-8";
        for (flaw, bytes) in [
            ("Latin-1", &b"name: caf\xe9"[..]),
            ("UTF-16 without its mark", b"a\0:\0"),
            ("half a unit of UTF-16", b"\xff\xfea\0:"),
            ("half a surrogate pair", b"\xfe\xff\xd8\x00\x00a"),
            ("UTF-32", b"\xff\xfe\0\0a\0\0\0"),
        ] {
            assert_eq!(load_with(bytes, "", &[]), Err(refusal.into()), "{flaw}");
        }
    }

    #[test]
    fn json_and_empty_files() {
        let json = "{\n\t\"name\":\"a\",\n\t\"wal-dir\": null,\n\t\"feature-gates\": \"InitialCorruptCheck=true\"\n}";
        assert_eq!(load(json), Ok(config("--name=a --experimental-initial-corrupt-check")));
        assert_eq!(load(""), Ok(config("")));
        assert_eq!(load("---\n# nothing\n"), Ok(config("")));
    }

    #[test]
    fn the_file_replaces_flags_and_variables() {
        let env = [("ETCD_NAME", "b"), ("ETCD_PORT", "1")];
        let member = load_with(b"colour: red\n", "--name=a --enable-v2", &env).unwrap();
        assert_eq!(member.name, "default");
        assert_eq!(
            member.notices,
            [
                "ignoring unknown key \"colour\" on line 1 of FILE",
                "ignoring --name, --enable-v2, ETCD_NAME: only the file FILE counts"
            ]
        );
    }

    #[test]
    fn no_protection_is_dropped_in_silence() {
        let lost =
            "would not protect this member, since only the file FILE counts; move it there, or remove it";
        assert_eq!(
            load_with(b"name: a", "--client-cert-auth", &[]),
            Err(format!("--client-cert-auth {lost}"))
        );
        let env = [("ETCD_MAX_TXN_OPS", "many"), ("ETCD_PEER_TRUSTED_CA_FILE", "ca.crt")];
        assert_eq!(load_with(b"name: a", "", &env), Err(format!("ETCD_PEER_TRUSTED_CA_FILE {lost}")));
        load_with(b"name: a", "--client-cert-auth=false --trusted-ca-file=", &[]).unwrap();
        load_with(MEMBER.as_bytes(), "--client-cert-auth", &[]).unwrap();

        let section = |keys: &str| load(&format!("client-transport-security: {{{keys}}}"));
        for keys in ["trusted-ca: ca.crt", "ca-file: ca.crt", "alowed-cn: [a]"] {
            assert!(
                section(keys).unwrap_err().starts_with("unknown key \"client-transport-security."),
                "{keys}"
            );
        }
        section("ca-file: ").unwrap();
        section("ca-file: ca.crt, trusted-ca-file: ca.crt").unwrap();
    }

    #[test]
    fn mistakes_name_the_key_and_line() {
        for (text, start) in [
            (
                "\nelection-timeout: 1.5",
                "invalid value for \"election-timeout\" on line 2 of FILE: found \"1.5\";",
            ),
            ("max-concurrent-streams: 5e9", "invalid value for \"max-concurrent-streams\" on line 1 of FILE"),
            ("name: [a]", "invalid value for \"name\" on line 1 of FILE: use one value, not a list"),
            (
                "peer-transport-security:\n  auto-tls: maybe",
                "invalid value for \"peer-transport-security.auto-tls\" on line 2 of FILE",
            ),
            ("peer-transport-security: true", "invalid value for \"peer-transport-security\" on line 1"),
            ("proxy: readonly", "\"proxy\" on line 1 of FILE is not supported yet"),
            (
                "discovery-config:\n token: t\n client:\n  auth:\n   username: u\n  endpoints: [a]",
                "invalid value for \"discovery-config.client.endpoints\" on line 6",
            ),
            ("name: a\n  debug: true", "invalid YAML on line 2 of FILE"),
            ("ETCD_NAME=a\nETCD_DEBUG=true", "invalid YAML on line 1 of FILE: expected lines of the form"),
            ("name: a\n---\nauto-tls: true", "invalid YAML on line 3 of FILE: a second document"),
            ("a: &a [*a]", "invalid YAML on line 1 of FILE"),
            ("name: a\n\0auto-tls: true", "cannot read the configuration file FILE: it is not text"),
        ] {
            let error = load(text).unwrap_err();
            assert!(error.starts_with(start), "{error}");
        }
    }

    #[test]
    fn nesting_and_aliases_are_bounded() {
        assert!(load(&format!("a:\n{}x", "- ".repeat(100_000))).unwrap_err().ends_with("nested too deeply"));
        let doubling: String = (0..64).map(|n| format!("k{n}: &a{} [*a{n}, *a{n}]\n", n + 1)).collect();
        assert!(load(&format!("k: &a0 x\n{doubling}")).unwrap_err().ends_with("too many values"));
    }
}
