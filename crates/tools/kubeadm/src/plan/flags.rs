//! Changes to the flags of kubeadm's etcd pod.

/// kubeadm spells these one way before etcd 3.6, and the other from then on.
const RESPELLED: [(&str, &str); 2] = [
    ("--experimental-initial-corrupt-check=true", "--feature-gates=InitialCorruptCheck=true"),
    ("--experimental-watch-progress-notify-interval=", "--watch-progress-notify-interval="),
];

/// Whether quorate has this flag and etcd does not. The proof finds any that this leaves out.
pub(crate) fn is_quorates_own(name: &str) -> bool {
    let limits = [
        "max-client-connections",
        "max-client-calls",
        "max-watchers",
        "max-buffer-bytes",
        "max-memory-bytes",
    ];
    let others = ["client-timeout", "fresh-start", "join", "discover", "cluster-size"];
    ["backup-", "standby-", "join-"].iter().any(|prefix| name.starts_with(prefix))
        || limits.contains(&name)
        || others.contains(&name)
}

pub(crate) fn name_of(word: &str) -> Option<&str> {
    word.strip_prefix('-')?.trim_start_matches('-').split('=').next()
}

/// Only for flags that take a value, which follows either an equals sign or as the next word.
pub(crate) fn without(words: &[String], is_unwanted: impl Fn(&str) -> bool) -> Vec<String> {
    let (mut words, mut kept) = (words.iter(), Vec::new());
    while let Some(word) = words.next() {
        if !name_of(word).is_some_and(&is_unwanted) {
            kept.push(word.clone());
        } else if !word.contains('=') {
            words.next();
        }
    }
    kept
}

/// The flags without quorate's own, and spelled as kubeadm would for that version of etcd.
pub(crate) fn for_etcd(words: &[String], version: (u32, u32)) -> Vec<String> {
    let has_gates = words.iter().any(|word| name_of(word) == Some("feature-gates"));
    let respell = |word: String| {
        let respelled = RESPELLED.iter().find_map(|&(old, new)| {
            let (from, to) = if version < (3, 6) { (new, old) } else { (old, new) };
            let rest = word.strip_prefix(from).filter(|rest| rest.is_empty() || from.ends_with('='))?;
            // A second list of gates would override the first.
            (!(has_gates && name_of(to) == Some("feature-gates"))).then(|| format!("{to}{rest}"))
        });
        respelled.unwrap_or(word)
    };
    without(words, is_quorates_own).into_iter().map(respell).collect()
}
