//! `quorate completions`: a shell's script for the commands and for a member's flags.

use clap::{Arg, ArgAction, Command, ValueHint, builder::PossibleValuesParser};
use quorate_config::{Operand, Suggestion};

use crate::{Failure, print};

/// Replaces the generated function, which gives up after a flag that still lacks its value. Only the first
/// argument can be a command.
const FISH_COMMAND_FINDER: &str = "
function __fish_quorate_needs_command
    not string match --invert -- '-*' (commandline -opc)[2]
end
";

#[derive(clap::Args)]
pub struct Options {
    shell: Shell,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub fn run(options: Options, commands: Command) -> Result<(), Failure> {
    let shell = match options.shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
    };
    let mut everything = commands.args(quorate_config::suggestions().map(member_flag));
    // The generator panics where it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut everything, "quorate", &mut script);
    if shell == clap_complete::Shell::Fish {
        script.extend(FISH_COMMAND_FINDER.as_bytes());
    }
    print(&String::from_utf8_lossy(&script))
}

/// clap only describes these. A member reads them itself, in Go's syntax.
fn member_flag(Suggestion { name, effect, operand }: Suggestion) -> Arg {
    let flag = Arg::new(name).long(name).help(effect);
    match operand {
        None => flag.action(ArgAction::SetTrue),
        Some(Operand::Path) => flag.value_name("PATH").value_hint(ValueHint::AnyPath),
        Some(Operand::OneOf(choices)) => flag.value_parser(PossibleValuesParser::new(choices)),
        Some(Operand::Other(word)) => flag.value_name(word).value_hint(ValueHint::Other),
    }
}
