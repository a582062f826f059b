//! The groups that keys are counted in.

const KUBERNETES: &[u8] = b"/registry/";
const LONGEST_BYTES: usize = 128;

/// The part of a key that all of its group have: its first two folders, or for Kubernetes those of its resource.
pub(super) fn prefix_of(key: &[u8]) -> &[u8] {
    let key = &key[..key.len().min(LONGEST_BYTES)];
    let first = key.strip_prefix(KUBERNETES).and_then(|rest| rest.split(|byte| *byte == b'/').next());
    let folders = if first.is_some_and(|it| it.contains(&b'.') || it == b"services") { 3 } else { 2 };
    let ends = (1..key.len()).filter(|at| key[*at] == b'/');
    &key[..ends.take(folders).last().map_or(0, |at| at + 1)]
}

/// The folder just below `folder` that has the key, or else the key itself.
pub(super) fn child_of<'a>(folder: &[u8], key: &'a [u8]) -> &'a [u8] {
    let key = &key[..key.len().min(folder.len() + LONGEST_BYTES)];
    (folder.len()..key.len()).find(|at| key[*at] == b'/').map_or(key, |at| &key[..=at])
}

/// As kubectl calls it, or else the prefix itself.
pub(super) fn name_of(prefix: &[u8]) -> String {
    let resource = prefix.strip_prefix(KUBERNETES).map(String::from_utf8_lossy).unwrap_or_default();
    match &resource.trim_end_matches('/').split('/').collect::<Vec<_>>()[..] {
        _ if prefix.is_empty() => "(no folder)".into(),
        [""] => String::from_utf8_lossy(prefix).into(),
        ["minions"] => "nodes".into(),
        ["controllers"] => "replicationcontrollers".into(),
        ["services", "specs"] => "services".into(),
        ["services", name] | [name] => (*name).into(),
        parts => parts.iter().rev().copied().collect::<Vec<_>>().join("."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubernetes_resources_have_their_names() {
        for (key, name) in [
            ("/registry/pods/default/web", "pods"),
            ("/registry/pods/", "pods"),
            ("/registry/minions/a", "nodes"),
            ("/registry/services/specs/default/web", "services"),
            ("/registry/services/endpoints/default/web", "endpoints"),
            ("/registry/cert-manager.io/certificates/default/web", "certificates.cert-manager.io"),
            ("/registry/health", "/registry/"),
            ("/coreos.com/network/subnets/10.0.0.0-24", "/coreos.com/network/"),
            ("jobs/7", "jobs/"),
            ("compact_rev_key", "(no folder)"),
            ("/", "(no folder)"),
        ] {
            assert_eq!(name_of(prefix_of(key.as_bytes())), name, "{key}");
        }
    }
}
