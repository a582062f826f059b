//! The fuzz targets for flags, variables and the configuration file. They open no file and look up no name.

use std::path::Path;

use quorate_fuzz::{Outcome, Target};

use crate::value::Kind;
use crate::{Config, Error, command_line, environment, file, flags};

/// Each line of the input is an argument, or a variable if it starts with `ETCD_`.
pub const FLAGS: Target = Target::of_text("flags", read_flags, starting_flags);
/// Aliases may expand a small file, up to a fixed weight.
pub const CONFIG_FILE: Target =
    Target { memory_bytes: 16 << 20, ..Target::of_text("config_file", read_file, starting_files) };

const MEMBER: [(&str, &str); 8] = [
    ("name", "a"),
    ("listen-client-urls", "http://127.0.0.1:2379,unix://client:0"),
    ("advertise-client-urls", "https://[::1]:2379"),
    ("initial-cluster", "a=http://localhost:2380,b=http://127.0.0.2:2380"),
    ("auth-token", "jwt,priv-key=k,sign-method=RS256,ttl=1m30s"),
    ("feature-gates", "InitialCorruptCheck=true"),
    ("log-outputs", "a.log,stderr"),
    ("log-rotation-config-json", r#"{"maxsize":2,"maxage":1,"maxbackups":3}"#),
];

/// A member's settings, then every flag by itself.
fn starting_settings() -> impl Iterator<Item = Vec<(&'static str, &'static str)>> {
    let example = |flag: &flags::Flag| match flag.kind {
        Kind::Switch => "true",
        _ if !flag.default.is_empty() => flag.default,
        Kind::Interval => "1h0.5s",
        Kind::Urls => "http://127.0.0.1:2381",
        Kind::OneOf(choices) => choices[0],
        _ => "0x10",
    };
    let alone =
        flags::all().flat_map(move |flag| flag.spellings().map(move |name| vec![(name, example(flag))]));
    let member = [&MEMBER[..], &[("enable-log-rotation", "true")]].concat();
    std::iter::repeat_n(member, 30).chain(alone)
}

fn variable(flag: &str) -> String {
    format!("ETCD_{}", flag.to_ascii_uppercase().replace('-', "_"))
}

fn starting_flags() -> Vec<Vec<u8>> {
    let spell = |(style, settings): (usize, Vec<(&str, &str)>)| {
        let line = |(name, text): (&str, &str)| match style % 4 {
            0 => format!("{}={text}\n", variable(name)),
            1 if text != "true" => format!("-{name}\n{text}\n"),
            _ => format!("--{name}={text}\n"),
        };
        settings.into_iter().map(line).collect::<String>().into()
    };
    starting_settings().enumerate().map(spell).collect()
}

fn starting_files() -> Vec<Vec<u8>> {
    let nested = "\
# A member
quota-backend-bytes: 8.589934592e+09
listen-peer-urls: >
  http://127.0.0.2:2380,
  http://127.0.0.1:2380
cors: &all [a, \"b\\t\", ~]
unknown: [*all, *all]
socket-options: {reuse-port: yes}
client-transport-security: &tls
  auto-tls: on
peer-transport-security:
  <<: *tls
  allowed-cn:
    - 'Doe, John'
";
    let utf16 = format!("\u{feff}{nested}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let plain = starting_settings().map(|settings| {
        settings.iter().map(|(name, text)| format!("{name}: {text:?}\n")).collect::<String>().into()
    });
    plain.chain(std::iter::repeat_n(nested.into(), 60)).chain([utf16]).collect()
}

fn from_flags(args: &[String], env: &[(String, String)]) -> Option<Result<Config, Error>> {
    let settings = command_line::read(args).transpose()?;
    Some(settings.and_then(|mut settings| {
        environment::read(env, &mut settings)?;
        Config::from_settings(settings)
    }))
}

fn from_file(bytes: &[u8]) -> Result<Config, Error> {
    file::read_from(Ok(bytes), Path::new("member.yaml")).and_then(Config::from_settings)
}

/// Without what names the source of a setting.
fn meaning(config: &Result<Config, Error>) -> Option<Config> {
    config.clone().ok().map(|config| Config { notices: Vec::new(), ..config })
}

/// No input may put a line of its own into the log.
fn judge(config: Result<Config, Error>) -> Outcome {
    let assert_one_line =
        |line: &str| assert!(!line.is_empty() && !line.contains(char::is_control), "{line:?}");
    // A member that joins resolves no names.
    let members = config.and_then(|config| {
        config.notices.iter().for_each(|notice| assert_one_line(notice));
        Config { join_existing: true, ..config }.initial_cluster()
    });
    match members {
        Ok(members) => {
            for url in members.values().flatten() {
                assert_eq!(url.to_string().parse().ok().as_ref(), Some(url));
            }
            Outcome::Accepted
        }
        Err(error) => {
            assert_one_line(&error.to_string());
            Outcome::Refused
        }
    }
}

fn read_flags(input: &[u8]) -> Outcome {
    let text = String::from_utf8_lossy(input);
    let (env, args): (Vec<_>, Vec<_>) =
        text.lines().map(str::to_owned).partition(|line| line.starts_with("ETCD_"));
    let pair = |line: &String| line.split_once('=').map(|(name, text)| (name.to_owned(), text.to_owned()));
    let env: Vec<_> = env.iter().filter_map(pair).collect();
    if let Some((name, text)) = args.first().and_then(|argument| argument.strip_prefix("--")?.split_once('='))
    {
        compare_sources(name, text);
    }
    from_flags(&args, &env).map_or(Outcome::Refused, judge)
}

/// A setting means the same as a flag and as a variable, and in a file if it is valid at all.
fn compare_sources(name: &str, text: &str) {
    // By itself, the last is refused as a flag and taken for somebody else's as a variable.
    let exceptions = ["config-file", "version", "cluster-size"];
    let is_shared = flags::find_flag(name).is_some_and(|flag| !exceptions.contains(&flag.name()));
    if !is_shared || text.is_empty() {
        return;
    }
    let as_flag = meaning(&from_flags(&[format!("--{name}={text}")], &[]).unwrap());
    assert_eq!(meaning(&from_flags(&[], &[(variable(name), text.into())]).unwrap()), as_flag);
    if as_flag.is_some() {
        let escaped: String =
            text.chars().map(|character| format!("\\U{:08x}", u32::from(character))).collect();
        assert_eq!(meaning(&from_file(format!("{name}: \"{escaped}\"").as_bytes())), as_flag);
    }
}

fn read_file(input: &[u8]) -> Outcome {
    let config = from_file(input);
    if let Some(text) = str::from_utf8(input).ok().filter(|text| !text.starts_with('\u{feff}')) {
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
        assert_eq!(from_file(&utf16), config);
    }
    judge(config)
}
