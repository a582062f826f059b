//! Flags given as `ETCD_*` variables.

use std::path::PathBuf;

use crate::error::Error;
use crate::flags::{self, Flag};
use crate::settings::{Origin, Settings};

/// Adds the variables to the settings of the command line.
pub(crate) fn read(env: &[(String, String)], settings: &mut Settings) -> Result<(), Error> {
    for (name, text) in env.iter().filter(|(name, _)| name.starts_with("ETCD_")) {
        let Some((flag, spelling)) = flag_of(name) else {
            settings.notice(format!("ignoring unrecognized environment variable {name:?}"));
            continue;
        };
        if text.is_empty() {
            continue;
        }
        if settings.was_spelled(spelling) {
            return Err(Error::new(format!(
                "conflicting environment variable is shadowed by corresponding command-line flag: \
                 unset {name} or remove --{spelling}"
            )));
        }
        flag.kind
            .parse(text)
            .and_then(|value| settings.set(flag, spelling, value, Origin::Variable(name.clone())))
            .map_err(|problem| Error::new(format!("invalid value {text:?} for {name}: {problem}")))?;
    }
    Ok(())
}

pub(crate) fn config_file(env: &[(String, String)]) -> Option<PathBuf> {
    env.iter()
        .find(|(name, text)| name == "ETCD_CONFIG_FILE" && !text.is_empty())
        .map(|(_, text)| text.into())
}

/// The names of the variables that set any flag but `except`.
pub(crate) fn recognised_except(except: &str, env: &[(String, String)]) -> Vec<String> {
    let is_other = |name| flag_of(name).is_some_and(|(flag, _)| flag.name() != except);
    env.iter()
        .filter(|(name, text)| !text.is_empty() && is_other(name))
        .map(|(name, _)| name.clone())
        .collect()
}

fn flag_of(variable: &str) -> Option<(&'static Flag, &'static str)> {
    // Install scripts and images set ETCD_VERSION for their own ends.
    let suffix = variable.strip_prefix("ETCD_").filter(|suffix| *suffix != "VERSION")?;
    flags::all().flat_map(|flag| flag.spellings().map(move |spelling| (flag, spelling))).find(
        |(_, spelling)| {
            !flags::is_gate(spelling) && spelling.to_ascii_uppercase().replace('-', "_") == suffix
        },
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::{invoke, served};

    #[test]
    fn variables_set_flags_and_strangers_only_warn() {
        let env = [
            ("ETCD_NAME", "n3"),
            ("ETCD_INITIAL_CLUSTER_STATE", "existing"),
            ("ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK", "true"),
            ("ETCD_MAX_TXN_OPS", ""),
            ("ETCD_PORT", "tcp://10.0.0.1:2379"),
            ("ETCD_VERSION", "3.5.30"),
            ("ETCDCTL_API", "3"),
        ];
        let config = served(invoke("--max-txn-ops=5", &env)).unwrap();
        assert_eq!((config.name.as_str(), config.max_txn_ops), ("n3", 5));
        assert!(config.join_existing && config.initial_corrupt_check);
        assert_eq!(
            config.notices,
            [
                "ignoring unrecognized environment variable \"ETCD_PORT\"",
                "ignoring unrecognized environment variable \"ETCD_VERSION\""
            ]
        );
    }

    #[test]
    fn mistakes_name_the_variable() {
        let error = |args, variable| invoke(args, &[variable]).unwrap_err().to_string();
        assert_eq!(
            error("--name=a", ("ETCD_NAME", "a")),
            "conflicting environment variable is shadowed by corresponding command-line flag: \
             unset ETCD_NAME or remove --name"
        );
        assert_eq!(error("", ("ETCD_DEBUG", "on")), "invalid value \"on\" for ETCD_DEBUG: use true or false");
        assert!(error("", ("ETCD_PROXY", "on")).starts_with("ETCD_PROXY is not supported yet"));
    }
}
