//! Making this machine what `kubeadm init` would have made of it, from a kit.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    file::File,
    kit::{Kit, OWN_CERTIFICATES, SHARED_KEYS},
    record::{KUBERNETES_FOLDER, Record, SUCCESSOR},
};
use crate::{
    error::{Context, Result},
    host::{
        files, manifests, programs,
        progress::{SOON, require, until},
    },
    plan::{
        manifest::words_of,
        yaml::{self, list, text},
    },
};

/// Folders of new certificates and kubeconfigs: while they are made, and once all are.
const DRAFT: &str = "draft";
const READY: &str = "ready";
/// For a process to end by itself.
const GRACE: Duration = Duration::from_secs(5);

/// The file for kubeadm's `--config`.
pub(super) fn configuration(kit: &Kit, record: &Record, pki: &Path) -> Result<String> {
    let (mut cluster, old) = (kit.cluster.clone(), &kit.control_plane);
    // The old certificate may have been given names by hand, which clients then rely on.
    let names = list(&cluster["apiServer"]["certSANs"]).iter().map(|it| text(it).to_owned());
    let more = kit
        .names
        .iter()
        .filter(|name| ![old.machine.node.clone(), old.machine.address.to_string()].contains(name));
    cluster["apiServer"]["certSANs"] = Value::from_iter(names.chain(more.cloned()));
    cluster["certificatesDir"] = json!(pki);
    let mut init = json!({
        "apiVersion": cluster["apiVersion"], "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": record.machine.address, "bindPort": old.api_address().port()},
        "nodeRegistration": {"name": record.machine.node},
    });
    if let Some(socket) = &record.cri_socket {
        init["nodeRegistration"]["criSocket"] = socket[..].into();
    }
    Ok([yaml::print(&init)?, yaml::print(&cluster)?, yaml::print(&kit.kubelet)?].join("\n---\n"))
}

/// Restarts it, and has it start with the machine. Not every package does that.
pub(super) fn start_kubelet(kit: &Kit, record: &Record) -> Result<()> {
    programs::run("systemctl", &["enable", "kubelet"])?;
    kubeadm_phase(kit, record, &["kubelet-start"])
}

pub(super) fn kubeadm_phase(kit: &Kit, record: &Record, phase: &[&str]) -> Result<()> {
    phase_with(&kit.control_plane.pki(), kit, record, phase)
}

fn phase_with(pki: &Path, kit: &Kit, record: &Record, phase: &[&str]) -> Result<()> {
    let path = Path::new(SUCCESSOR).join("kubeadm.yaml");
    files::write(&path, &configuration(kit, record, pki)?)?;
    programs::run(
        "kubeadm",
        &[&["init", "phase"], phase, &[&format!("--config={}", path.display())]].concat(),
    )
    .map(drop)
}

/// Writes the kit's files, and new certificates and kubeconfigs for this machine. Those are made aside and then replace the
/// old one by one, so that none is ever missing.
pub(super) fn install_files(kit: &Kit, record: &Record) -> Result<()> {
    let (pki, draft) = (kit.control_plane.pki(), Path::new(SUCCESSOR).join(DRAFT));
    for (path, file) in &kit.files {
        files::install(path, &file.bytes()?, file.mode)?;
    }
    finish_installing(kit)?;
    files::remove(&draft)?;
    SHARED_KEYS.iter().try_for_each(|name| copy(&pki.join(name), &draft.join("pki").join(name)))?;
    phase_with(&draft.join("pki"), kit, record, &["certs", "all"])?;
    phase_with(
        &draft.join("pki"),
        kit,
        record,
        &["kubeconfig", "all", &format!("--kubeconfig-dir={}", draft.display())],
    )?;
    let own = kit.control_plane.on(&record.machine, &record.image, None);
    point_kubelet_at(&draft.join("kubelet.conf"), &own.api_url())?;
    files::rename(&draft, &Path::new(SUCCESSOR).join(READY))?;
    finish_installing(kit)
}

/// A kill may have left a new key beside an old certificate.
pub(super) fn finish_installing(kit: &Kit) -> Result<()> {
    let (pki, draft) = (kit.control_plane.pki(), Path::new(SUCCESSOR).join(READY));
    if !draft.exists() {
        return Ok(());
    }
    for name in
        OWN_CERTIFICATES.iter().flat_map(|name| ["key", "crt"].map(|ending| format!("{name}.{ending}")))
    {
        copy(&draft.join("pki").join(&name), &pki.join(&name))?;
    }
    for path in files::list(&draft)?.iter().filter(|path| path.is_file()) {
        copy(path, &PathBuf::from(KUBERNETES_FOLDER).join(path.file_name().unwrap_or_default()))?;
    }
    // In one step, since half of it could not be installed.
    let spent = draft.with_file_name(DRAFT);
    files::remove(&spent)?;
    files::rename(&draft, &spent)?;
    files::remove(&spent)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let file = File::read(from)?;
    files::install(to, &file.bytes()?, file.mode)
}

pub(super) fn point_kubelet_at(kubeconfig: &Path, url: &str) -> Result<()> {
    let source = fs::read_to_string(kubeconfig).cannot_at("read", kubeconfig)?;
    let mut config = yaml::parse(&source).cannot_at("read", kubeconfig)?;
    for cluster in config["clusters"].as_array_mut().into_iter().flatten() {
        cluster["cluster"]["server"] = url.into();
    }
    files::write(kubeconfig, &yaml::print(&config)?)
}

/// Stops the kubelet, and then those static pods' processes. A kubelet that has seen no API server stops no pod itself.
pub(super) async fn stop_pods(pods: &[String]) -> Result<()> {
    let mut commands = Vec::new();
    for pod in pods {
        let manifest =
            files::read(&manifests::path_of(pod))?.and_then(|it| yaml::parse(&it).ok()).unwrap_or_default();
        commands.extend(
            list(&manifest["spec"]["containers"]).iter().map(words_of).filter(|words| words.len() > 1),
        );
    }
    if commands.is_empty() {
        return Ok(());
    }
    programs::run("systemctl", &["stop", "kubelet"])?;
    let began = Instant::now();
    let have_ended = async || {
        let signal = if began.elapsed() < GRACE { Signal::TERM } else { Signal::KILL };
        require(
            !programs::signal(signal, |words| commands.iter().any(|it| it == words))?,
            "they are still there",
        )
    };
    until("the old pods to end", SOON, have_ended).await
}
