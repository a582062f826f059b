//! Arguments in the syntax of Go's `flag` package.

use crate::error::Error;
use crate::flags;
use crate::settings::{Origin, Settings};

/// Returns `None` if help is asked for.
pub(crate) fn read(args: &[String]) -> Result<Option<Settings>, Error> {
    let mut settings = Settings::default();
    let mut args = args.iter().map(String::as_str);
    while let Some(argument) = args.next() {
        if argument == "--" {
            return args.next().map_or(Ok(Some(settings)), |stray| Err(not_a_flag(stray)));
        }
        let Some(body) = argument.strip_prefix('-').filter(|body| !body.is_empty()) else {
            return Err(not_a_flag(argument));
        };
        let body = body.strip_prefix('-').unwrap_or(body);
        let (spelling, attached) =
            body.split_once('=').map_or((body, None), |(name, text)| (name, Some(text)));
        if matches!(spelling, "h" | "help") {
            return Ok(None);
        }
        let flag = flags::find_flag(spelling).ok_or_else(|| {
            let spelling = spelling.escape_debug();
            Error::usage(format!("flag provided but not defined: -{spelling}; --help lists the flags"))
        })?;
        let text = match attached {
            Some(text) => text,
            None if !flag.kind.needs_value() => "true",
            None => args.next().ok_or_else(|| {
                Error::usage(format!("flag needs an argument: -{spelling}; write --{spelling}=VALUE"))
            })?,
        };
        flag.kind
            .parse(text)
            .and_then(|value| settings.set(flag, spelling, value, Origin::Flag(spelling.to_owned())))
            .map_err(|problem| {
                Error::usage(format!("invalid value {text:?} for flag -{spelling}: {problem}"))
            })?;
    }
    Ok(Some(settings))
}

fn not_a_flag(argument: &str) -> Error {
    Error::new(format!("{argument:?} is not a valid flag: write --NAME=VALUE, for a boolean too"))
}

#[cfg(test)]
mod tests {
    use crate::Invocation;
    use crate::testing::{config, invoke};

    #[test]
    fn go_syntax() {
        let config =
            config("-name a --name -b=c -unsafe-no-fsync --strict-reconfig-check=F -max-txn-ops=0x10 --");
        assert_eq!(config.name, "-b=c");
        assert!(config.unsafe_no_fsync && !config.strict_reconfig_check);
        assert_eq!(config.max_txn_ops, 16);
    }

    #[test]
    fn help_and_version_come_before_validation() {
        assert!(matches!(invoke("--enable-v2 -h --nonsense", &[]), Ok(Invocation::Help)));
        assert!(matches!(invoke("--config-file=missing --version", &[]), Ok(Invocation::Version)));
    }

    #[test]
    fn mistakes() {
        for (args, exit_code, start) in [
            ("--nonsense=1", 2, "flag provided but not defined: -nonsense;"),
            ("--InitialCorruptCheck", 2, "flag provided but not defined: -InitialCorruptCheck;"),
            ("---name=a", 2, "flag provided but not defined: --name;"),
            ("--name", 2, "flag needs an argument: -name;"),
            (
                "--election-timeout=1s",
                2,
                "invalid value \"1s\" for flag -election-timeout: use a whole number",
            ),
            ("--max-wals=-1", 2, "invalid value \"-1\" for flag -max-wals"),
            ("--auto-tls=yes", 2, "invalid value \"yes\" for flag -auto-tls: use true or false"),
            ("--auto-tls false", 1, "\"false\" is not a valid flag"),
            ("-- --name=a", 1, "\"--name=a\" is not a valid flag"),
            ("-", 1, "\"-\" is not a valid flag"),
        ] {
            let error = invoke(args, &[]).unwrap_err();
            assert!(error.to_string().starts_with(start), "{error}");
            assert_eq!(error.exit_code(), exit_code, "{error}");
        }
    }

    #[test]
    fn arguments_cannot_forge_log_lines() {
        for args in
            ["a\nb", "--a\nb", "--listen-peer-urls=a\nb", "--feature-gates=a\nb", "--config-file=a\nb"]
        {
            assert!(!invoke(args, &[]).unwrap_err().to_string().contains('\n'), "{args:?}");
        }
    }
}
