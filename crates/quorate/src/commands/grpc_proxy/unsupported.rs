//! The flags of etcd's proxy that this one has no use for. Those that would change what clients read are refused.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use tracing::warn;

use self::{Fate::*, Form::*};
use crate::Failure;

enum Form {
    Switch,
    Text,
    Number,
}

enum Fate {
    /// With the remedy.
    Refused(&'static str),
    /// With the reason.
    Ignored(&'static str),
}

const NO_REGISTER: Fate = Refused("remove it, and give clients the address of each proxy");
const OWN_KEEPALIVE: Fate = Ignored("the proxy has keepalives of its own, and answers every ping");
const MEMBERS_LIMITS: Fate = Ignored("only the members' limits on sizes apply");

static FLAGS: [(&str, Form, Fate); 16] = [
    ("namespace", Text, Refused("remove it, and have clients put the prefix on their keys")),
    ("experimental-leasing-prefix", Text, Refused("remove it, and every read goes to a member")),
    ("experimental-serializable-ordering", Switch, Refused("remove it, and have clients read linearizably")),
    ("resolver-prefix", Text, NO_REGISTER),
    ("resolver-ttl", Number, NO_REGISTER),
    ("endpoints-auto-sync-interval", Text, Ignored("the member list is always read once a second")),
    ("dial-keepalive-time", Text, OWN_KEEPALIVE),
    ("dial-keepalive-timeout", Text, OWN_KEEPALIVE),
    ("permit-without-stream", Switch, OWN_KEEPALIVE),
    ("grpc-keepalive-min-time", Text, OWN_KEEPALIVE),
    ("grpc-keepalive-interval", Text, OWN_KEEPALIVE),
    ("grpc-keepalive-timeout", Text, OWN_KEEPALIVE),
    ("max-send-bytes", Number, MEMBERS_LIMITS),
    ("max-recv-bytes", Number, MEMBERS_LIMITS),
    ("enable-pprof", Switch, Ignored("there is no Go runtime to profile")),
    ("debug", Switch, Ignored("the proxy has one level of logging")),
];

/// Those that are set to something.
pub struct Unsupported(Vec<(&'static str, &'static Fate)>);

impl Unsupported {
    pub fn check(&self) -> Result<(), Failure> {
        for (name, fate) in &self.0 {
            match fate {
                Refused(remedy) => return Err(format!("--{name} is not supported; {remedy}").into()),
                Ignored(reason) => warn!("ignoring --{name}, since {reason}"),
            }
        }
        Ok(())
    }
}

impl Args for Unsupported {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.iter().map(|(name, form, _)| {
            let flag = Arg::new(*name).long(*name).hide(true);
            match form {
                Switch => flag.num_args(0..=1).require_equals(true).default_missing_value("true"),
                Text | Number => flag,
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Unsupported {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let set = FLAGS.iter().filter(|(name, form, _)| {
            let nothing = match form {
                Switch => "false",
                Text => "",
                Number => "0",
            };
            matches.get_one::<String>(name).is_some_and(|value| value != nothing)
        });
        Ok(Self(set.map(|(name, _, fate)| (*name, fate)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
