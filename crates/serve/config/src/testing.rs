//! Shorthand for tests, which write a command line as one string.

use crate::{Config, Error, Invocation};

pub(crate) fn invoke(args: &str, env: &[(&str, &str)]) -> Result<Invocation, Error> {
    let args: Vec<_> = args.split(' ').filter(|argument| !argument.is_empty()).map(str::to_owned).collect();
    let env: Vec<_> = env.iter().map(|&(name, text)| (name.to_owned(), text.to_owned())).collect();
    crate::parse(&args, &env)
}

pub(crate) fn served(invocation: Result<Invocation, Error>) -> Result<Config, Error> {
    match invocation? {
        Invocation::Serve(config) => Ok(*config),
        other => panic!("expected to serve, got {other:?}"),
    }
}

pub(crate) fn try_config(args: &str) -> Result<Config, Error> {
    served(invoke(args, &[]))
}

pub(crate) fn config(args: &str) -> Config {
    try_config(args).unwrap()
}

pub(crate) fn error(args: &str) -> String {
    try_config(args).unwrap_err().to_string()
}
