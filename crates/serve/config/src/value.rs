//! The types that flags have, and values of those types.

use std::collections::BTreeSet;
use std::time::Duration;

use quorate_net::Endpoint;

use crate::go_syntax;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Switch,
    /// An integer that cannot be negative.
    Count,
    Integer,
    Interval,
    Text,
    OneOf(&'static [&'static str]),
    List,
    Urls,
    /// Stands alone like a switch, but takes any value.
    Anything,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Switch(bool),
    Number(i128),
    Interval(Duration),
    Text(String),
    List(Vec<String>),
    /// Sorted and without repeats, as in etcd.
    Urls(Vec<Endpoint>),
}

impl Kind {
    /// Whether the next argument is this flag's value, when it has no `=`.
    pub(crate) fn needs_value(self) -> bool {
        !matches!(self, Self::Switch | Self::Anything)
    }

    /// Reads a value as the command line writes it. The error says what was expected.
    pub(crate) fn parse(self, text: &str) -> Result<Value, String> {
        let number_within = |least: i128, most: i128| {
            go_syntax::integer(text).filter(|number| (least..=most).contains(number)).map(Value::Number)
        };
        match self {
            Self::Switch => go_syntax::boolean(text).map(Value::Switch).ok_or("use true or false".into()),
            Self::Count => number_within(0, u64::MAX.into()).ok_or("use a whole number, 0 or more".into()),
            Self::Integer => {
                number_within(i64::MIN.into(), i64::MAX.into()).ok_or("use a whole number".into())
            }
            Self::Interval => go_syntax::nanoseconds(text)
                .map(|nanoseconds| Value::Interval(go_syntax::duration(nanoseconds)))
                .ok_or("use a duration such as 500ms, 5s or 1h30m".into()),
            Self::Text | Self::Anything => Ok(Value::Text(text.to_owned())),
            Self::OneOf(_) if text.is_empty() => Ok(Value::Text(String::new())),
            Self::OneOf(choices) => match choices.iter().find(|choice| choice.eq_ignore_ascii_case(text)) {
                Some(choice) => Ok(Value::Text((*choice).to_owned())),
                None => Err(format!("use one of {}", choices.join(", "))),
            },
            Self::List | Self::Urls => self.parse_items(text.split(',')),
        }
    }

    /// Reads a list that is already split, so that an item can hold a comma.
    pub(crate) fn parse_items<'a>(self, items: impl Iterator<Item = &'a str>) -> Result<Value, String> {
        let items = items.map(str::trim).filter(|item| !item.is_empty());
        match self {
            Self::List => Ok(Value::List(items.map(str::to_owned).collect())),
            Self::Urls => match items.map(str::parse).collect::<Result<BTreeSet<Endpoint>, _>>() {
                Ok(urls) => Ok(Value::Urls(urls.into_iter().collect())),
                Err(error) => Err(error.to_string()),
            },
            _ => Err("use one value, not a list".into()),
        }
    }
}

impl Value {
    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Urls(urls) => urls.is_empty(),
            Self::Switch(_) | Self::Number(_) | Self::Interval(_) => false,
        }
    }
}
