//! The flags that were given, whatever their source.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use quorate_net::Endpoint;

use crate::error::Error;
use crate::flags::{self, Disposition, Flag};
use crate::go_syntax;
use crate::value::Value;

/// Where a value came from, so that a message points at what the administrator wrote.
#[derive(Clone)]
pub(crate) enum Origin {
    Flag(String),
    Variable(String),
    Key { key: String, line: usize, file: PathBuf },
    Gate { name: String, within: Box<Origin> },
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(spelling) => write!(formatter, "--{spelling}"),
            Self::Variable(name) => write!(formatter, "{name}"),
            Self::Key { key, line, file } => write!(formatter, "{key:?} on line {line} of {file:?}"),
            Self::Gate { name, within } => write!(formatter, "{name} in {within}"),
        }
    }
}

struct Setting {
    flag: &'static Flag,
    spelling: String,
    value: Value,
    origin: Origin,
}

#[derive(Default)]
pub(crate) struct Settings {
    given: Vec<Setting>,
    notices: Vec<String>,
}

impl Settings {
    /// A repeat replaces the earlier value, except that lists of feature gates add up.
    /// The error says what is wrong with the value.
    pub(crate) fn set(
        &mut self,
        flag: &'static Flag,
        spelling: &str,
        value: Value,
        origin: Origin,
    ) -> Result<(), String> {
        if let ("feature-gates", Value::List(gates)) = (flag.name(), &value) {
            gates.iter().try_for_each(|gate| self.set_gate(gate, &origin))?;
        }
        self.given.retain(|earlier| earlier.spelling != spelling);
        self.given.push(Setting { flag, spelling: spelling.to_owned(), value, origin });
        Ok(())
    }

    fn set_gate(&mut self, gate: &str, within: &Origin) -> Result<(), String> {
        let (name, state) = gate.split_once('=').unwrap_or((gate, ""));
        let name = name.trim();
        let flag = flags::find(name)
            .filter(|_| flags::is_gate(name))
            .ok_or_else(|| format!("unrecognized feature gate: {name:?}; --help lists the gates"))?;
        let is_on = go_syntax::boolean(state.trim())
            .ok_or_else(|| format!("missing bool value for {name}; use {name}=true or {name}=false"))?;
        let origin = Origin::Gate { name: name.to_owned(), within: Box::new(within.clone()) };
        self.set(flag, name, Value::Switch(is_on), origin)
    }

    pub(crate) fn notice(&mut self, line: String) {
        self.notices.push(line);
    }

    /// Stops at a refused flag or at spellings that disagree. Otherwise returns the lines to log.
    pub(crate) fn admit(&self) -> Result<Vec<String>, Error> {
        let mut notices = self.notices.clone();
        for Setting { flag, value, origin, .. } in &self.given {
            // Values are left out: some are secrets.
            match flag.disposition {
                Disposition::Ignored => notices.push(format!("ignoring {origin}: {}", flag.note)),
                Disposition::Refused if !value.is_empty() && *value != default_of(flag) => {
                    return Err(Error::new(format!("{origin} is not supported yet: {}", flag.note)));
                }
                Disposition::Refused => {}
                Disposition::Honoured => {
                    if let Some(other) = self.find(flag.name()).filter(|other| other.value != *value) {
                        return Err(Error::new(format!(
                            "cannot set {} and {origin} at the same time to different values: remove one",
                            other.origin
                        )));
                    }
                }
            }
        }
        Ok(notices)
    }

    pub(crate) fn was_spelled(&self, spelling: &str) -> bool {
        self.given.iter().any(|setting| setting.spelling == spelling)
    }

    pub(crate) fn origin(&self, name: &str) -> Option<&Origin> {
        self.find(name).map(|setting| &setting.origin)
    }

    pub(crate) fn origins_except(&self, name: &str) -> Vec<String> {
        let others = self.given.iter().filter(|setting| setting.flag.name() != name);
        others.map(|setting| setting.origin.to_string()).collect()
    }

    /// An error about the value of `name`, which points at where it was given.
    pub(crate) fn invalid(&self, name: &str, problem: &str) -> Error {
        let origin = self.origin(name).cloned().unwrap_or_else(|| Origin::Flag(name.to_owned()));
        Error::new(format!("invalid value for {origin}: {problem}"))
    }

    pub(crate) fn is_given(&self, name: &str) -> bool {
        self.find(name).is_some_and(|setting| !setting.value.is_empty())
    }

    /// Whether its value is not the default.
    pub(crate) fn is_changed(&self, name: &str) -> bool {
        self.find(name).is_some_and(|setting| self.value(name) != default_of(setting.flag))
    }

    pub(crate) fn is_given_empty(&self, name: &str) -> bool {
        self.find(name).is_some_and(|setting| setting.value.is_empty())
    }

    fn find(&self, name: &str) -> Option<&Setting> {
        self.given.iter().find(|setting| setting.flag.name() == name)
    }

    /// An empty value means the default, because templates write those for what they leave unset.
    fn value(&self, name: &str) -> Value {
        match self.find(name) {
            Some(setting) if !setting.value.is_empty() => setting.value.clone(),
            _ => default_of(flags::find(name).expect("only flags in the table are read")),
        }
    }
}

/// The typed getters. They panic at a wrong name or type, which is a bug that no input causes and any test finds, since
/// every start reads every honoured flag.
impl Settings {
    pub(crate) fn is_on(&self, name: &str) -> bool {
        let Value::Switch(is_on) = self.value(name) else { unreachable!("{name} is not a switch") };
        is_on
    }

    pub(crate) fn number<T: TryFrom<i128>>(&self, name: &str) -> Result<T, Error> {
        let Value::Number(number) = self.value(name) else { unreachable!("{name} is not a number") };
        T::try_from(number).map_err(|_| self.invalid(name, &format!("{number} is too large; use less")))
    }

    /// For the flags where zero or less leaves the choice to the server.
    pub(crate) fn positive(&self, name: &str) -> Result<Option<u64>, Error> {
        Ok(u64::try_from(self.number::<i128>(name)?).ok().filter(|number| *number > 0))
    }

    pub(crate) fn interval(&self, name: &str) -> Duration {
        let Value::Interval(interval) = self.value(name) else { unreachable!("{name} is not an interval") };
        interval
    }

    pub(crate) fn text(&self, name: &str) -> String {
        let Value::Text(text) = self.value(name) else { unreachable!("{name} is not text") };
        text
    }

    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        Some(self.text(name)).filter(|text| !text.is_empty()).map(PathBuf::from)
    }

    pub(crate) fn list(&self, name: &str) -> Vec<String> {
        let Value::List(items) = self.value(name) else { unreachable!("{name} is not a list") };
        items
    }

    pub(crate) fn urls(&self, name: &str) -> Vec<Endpoint> {
        let Value::Urls(urls) = self.value(name) else { unreachable!("{name} is not a list of URLs") };
        urls
    }
}

fn default_of(flag: &Flag) -> Value {
    flag.kind.parse(flag.default).expect("the table's defaults are valid")
}

#[cfg(test)]
mod tests {
    use crate::testing::{config, error};

    #[test]
    fn refusals_and_notices_name_the_flag_but_not_its_value() {
        assert_eq!(
            error("--discovery=secret"),
            "--discovery is not supported yet: remove it and use --discovery-endpoints, --discover or --initial-cluster"
        );
        assert_eq!(
            config("--discovery-proxy=secret --discovery-proxy=again").notices,
            ["ignoring --discovery-proxy: it matters only with v2 discovery, which is not built"]
        );
        config("--enable-v2 --enable-v2=false --corrupt-check-time=0 --auth-token=");
    }

    #[test]
    fn gates_add_up() {
        let gates = "--feature-gates=InitialCorruptCheck=true --feature-gates=LeaseCheckpoint=true,";
        assert!(config(gates).initial_corrupt_check);
        assert!(!config(&format!("{gates}InitialCorruptCheck=false")).initial_corrupt_check);
        assert!(error("--feature-gates=name=true").contains("unrecognized feature gate: \"name\""));
        assert!(error("--feature-gates=AllBeta").contains("missing bool value for AllBeta"));
    }

    #[test]
    fn two_spellings_must_agree() {
        config("--watch-progress-notify-interval=1m --experimental-watch-progress-notify-interval=60s");
        assert_eq!(
            error("--experimental-initial-corrupt-check --feature-gates=InitialCorruptCheck=false"),
            "cannot set --experimental-initial-corrupt-check and InitialCorruptCheck in --feature-gates \
             at the same time to different values: remove one"
        );
    }
}
