//! Real shells complete commands, flags and values with the scripts of `quorate completions`.

use std::{fs, path::PathBuf, process::Command};

use quorate_harness::Process;

use crate::programs;

/// What is typed, and the one word that completes it.
const CASES: [(&str, &str); 7] = [
    ("quorate hist", "history"),
    ("quorate member rep", "replace"),
    ("quorate status --endp", "--endpoints"),
    ("quorate grpc-proxy --listen-a", "--listen-addr"),
    ("quorate --initial-cluster-t", "--initial-cluster-token"),
    ("quorate --name m1 --auto-t", "--auto-tls"),
    ("quorate --initial-cluster-state ex", "existing"),
];

/// Each driver takes the lines as arguments, and prints a line for each that ends in its completion.
const BASH: &str = r#"
    source ./_quorate
    function=$(complete -p quorate | grep -o '_quorate')
    for line; do
        read -ra COMP_WORDS <<<"$line"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        $function quorate "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[*]}"
    done"#;

const FISH: &str = r"
    source ./_quorate
    for line in $argv
        # Looser matches follow the first.
        string match --regex '^\S+' -- (complete --do-complete $line)[1]
    end";

/// zsh completes only at a terminal. There the command is a function that records its arguments.
const ZSH: &str = r#"
    zmodload zsh/zpty
    zpty terminal "$SHELL" -f -i
    zpty -w terminal 'fpath=($PWD $fpath); autoload compinit; compinit -u -D; quorate() { print -r -- "$*" >>typed }'
    for line; do zpty -w terminal "$line"$'\t'; done
    zpty -w terminal exit
    zpty -r terminal >/dev/null
    cat typed"#;

async fn assert_completes(shell: &str, program: PathBuf, driver: &str) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("_quorate"), programs::tool().succeed(&["completions", shell]).await)
        .unwrap();
    fs::write(folder.path().join("driver"), driver).unwrap();
    let mut command = Command::new(&program);
    command.arg("driver").args(CASES.map(|(typed, _)| typed)).current_dir(&folder);
    let output = Process::output(command.env("HOME", folder.path()).env("SHELL", &program)).await;
    let words = output.lines().map(|line| line.rsplit(' ').next().unwrap().trim_end_matches('='));
    assert_eq!(Vec::from_iter(words), CASES.map(|(_, word)| word), "{output}");
}

#[tokio::test]
async fn in_bash() {
    assert_completes("bash", "bash".into(), BASH).await;
}

#[tokio::test]
async fn in_zsh() {
    assert_completes("zsh", programs::zsh(), ZSH).await;
}

#[tokio::test]
async fn in_fish() {
    assert_completes("fish", programs::fish(), FISH).await;
}
