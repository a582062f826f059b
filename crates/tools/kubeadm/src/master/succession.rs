//! From a store that takes writes to an ordinary master. A switch and a restore both end with this.

use std::{path::Path, process::Command, time::Duration};

use futures_util::future::join_all;
use quorate_proto::etcdserverpb::DeleteRangeRequest;
use serde_json::Value;
use tokio::time::timeout;

use super::{
    backup,
    control_plane::{API_SERVER, ControlPlane, KUBERNETES, flag, image_of},
    helpers::{self, GUARD, IMAGES, KEEPER},
    install::{kubeadm_phase, start_kubelet},
    kit::Kit,
    nodes,
    record::{ADMIN_CONF, Record, host_name},
};
use crate::{
    error::{Context, Error, Result, refuse},
    host::{
        api::Api,
        files, manifests,
        progress::{SOON, WHENEVER, require, say, until},
        store::{Store, is_listening},
    },
    plan::yaml,
};

const KUBELET_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
const KUBELET_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
/// For asking an address that may be silent, while the API is away.
const GLANCE: Duration = Duration::from_millis(500);
/// The sentinel needs a few seconds, and a kubelet up to half a minute more.
const STOP_TIME: Option<Duration> = Some(Duration::from_secs(2 * 60));

pub(super) struct Succession<'a> {
    pub(super) kit: &'a Kit,
    pub(super) record: &'a Record,
    /// A shell command that makes `controlPlaneEndpoint` lead here.
    pub(super) move_address: Option<&'a str>,
}

impl Succession<'_> {
    pub(super) fn own(&self) -> ControlPlane {
        self.kit.control_plane.on(&self.record.machine, &self.record.image, None)
    }

    /// The steps, for a plan.
    pub(super) fn describe(&self) -> String {
        let (old, own, endpoint) =
            (&self.kit.control_plane.machine.node, &self.record.machine, self.kit.endpoint());
        let address = match self.move_address {
            Some(_) => format!("Run --move-address, and wait until {endpoint} leads to {}.", own.address),
            None => format!("Wait until you have made {endpoint} lead to {}.", own.address),
        };
        let mut text = format!(
            "  - Start Kubernetes {} here, make {} the master, and have kubeadm name {}.\n  - {address}\n",
            self.kit.control_plane.version(),
            own.node,
            self.record.image
        );
        text.extend(
            (*old != own.node).then(|| format!("  - Cordon {old}, move its pods, and take its role away.\n")),
        );
        text + if self.kit.backup.is_some() { "  - Go on with the backup from here.\n" } else { "" }
    }

    /// Refuses where a store that this succession would not stop may take writes. Until the files are installed,
    /// it cannot ask `controlPlaneEndpoint`.
    pub(super) async fn refuse_rivals(&self, also_the_old: bool) -> Result<()> {
        let old = &self.kit.control_plane;
        let stores = Vec::from_iter(
            self.kit.other_stores.iter().cloned().chain(also_the_old.then(|| old.store_url())),
        );
        let by_endpoint = timeout(GLANCE, async { Api::new(ADMIN_CONF.as_ref()).await?.own_address().await });
        let (answers, found) =
            tokio::join!(join_all(stores.iter().map(|url| is_listening(url))), by_endpoint);
        let found = found.ok().and_then(Result::ok).filter(|it| *it != old.api_address().to_string());
        match stores.into_iter().zip(answers).find_map(|(url, answers)| answers.then_some(url)).or(found) {
            Some(rival) => refuse(format!(
                "a master still answers at {rival}, and two must not take writes; turn it off, or use `quorate kubeadm standby` \
                 or `kubeadm join` with it"
            )),
            None => Ok(()),
        }
    }

    /// This comes first, since the API is away until it runs.
    pub(super) fn start_api_server(&self, old_is_gone: bool) -> Result<()> {
        let (old, own) = (&self.kit.control_plane, self.own());
        manifests::write(API_SERVER, &yaml::print(own.api_server())?)?;
        if old_is_gone && old.machine.address != own.machine.address {
            manifests::write(GUARD, &helpers::guard(&self.record.image.to_string(), old, &own).to_string())?;
        }
        Ok(())
    }

    pub(super) async fn complete(&self, old_is_gone: bool) -> Result<()> {
        let (kit, record, own) = (self.kit, self.record, &self.own());
        let (api, node) = (&Api::at(ADMIN_CONF.as_ref(), Some(&own.api_url())).await?, &own.machine.node);
        say("Starting the control plane.");
        until("the store", SOON, async || self.forget_old_api_server(own).await).await?;
        until("the API server", SOON, async || api.send("GET", "/readyz", &Value::Null).await).await?;
        self.await_address(own).await?;

        say(format!("The API is served from here. Making {node} the master."));
        until("kubeadm's configuration", SOON, async || self.name_image(api).await).await?;
        let (old, socket) = (&kit.control_plane.machine.node, cri_socket()?);
        until("this node", SOON, async || nodes::appoint(api, node, old, socket.as_deref()).await).await?;
        // Only now, since the controller manager would evict the pods of workers that cannot reach it.
        for (name, pod) in KUBERNETES.iter().zip(&own.kubernetes).skip(1) {
            manifests::write(name, &yaml::print(pod)?)?;
        }
        for pod in [manifests::named(IMAGES)?, vec![KEEPER.into()]].concat() {
            files::remove(&manifests::path_of(&pod))?;
        }
        // A restart, which ends the kubelet's long pauses between tries.
        start_kubelet(kit, record)?;
        // First, since it needs nothing that could keep this command waiting.
        kit.backup.iter().try_for_each(|settings| backup::resume(settings, &record.image, own))?;
        // Pods that are evicted must be made anew at once.
        if !old_is_gone {
            self.await_node(api).await?;
            until("the controllers to take over", SOON, async || {
                nodes::require_leading(api, &host_name()).await
            })
            .await?;
        }
        for old in until("the old master", SOON, async || nodes::masters(api).await)
            .await?
            .iter()
            .filter(|it| *it != node)
        {
            say(format!("Moving the pods of {old}."));
            nodes::drain(api, old, old_is_gone).await?;
            if !old_is_gone {
                self.await_old_store().await;
            }
            until("the old master", SOON, async || nodes::dismiss(api, old).await).await?;
            say(format!(
                "{old} is a cordoned node now. Make it the standby, or run `kubectl delete node {old}`."
            ));
            if old_is_gone {
                say(
                    "Its StatefulSets' pods start elsewhere only after one of those, since they must never run twice.",
                );
            }
        }
        if kit.kubelet["rotateCertificates"] != false {
            let is_issued = async || {
                require(Path::new(KUBELET_CERTIFICATE).exists(), "the controller manager has yet to sign it")
            };
            until("the kubelet's own certificate", SOON, is_issued).await?;
            kubeadm_phase(kit, record, &["kubelet-finalize", "all"])?;
        }
        self.await_node(api).await?;
        Record::remove()
    }

    /// Otherwise the Service `kubernetes` would send pods to the old address until that key's lease ends.
    async fn forget_old_api_server(&self, own: &ControlPlane) -> Result<()> {
        let (member, _) = Store::trusting(&own.store_authority())?.greet(&own.store_url()).await?;
        let (old, prefix) = (self.kit.control_plane.machine.address, flag(own.api_server(), "etcd-prefix"));
        let key =
            format!("/{}/masterleases/{old}", prefix.as_deref().unwrap_or("registry").trim_matches('/'));
        if old != own.machine.address {
            member
                .call(DeleteRangeRequest { key: key.into(), ..Default::default() })
                .await
                .cannot("delete a key")?;
        }
        Ok(())
    }

    async fn await_address(&self, own: &ControlPlane) -> Result<()> {
        let (endpoint, wanted) = (self.kit.endpoint(), own.api_address().to_string());
        // A new client each time, since one would keep its connection.
        let leads_here = async || {
            let found = Api::new(ADMIN_CONF.as_ref()).await?.own_address().await?;
            require(found == wanted, &format!("it leads to {found}"))
        };
        // A rerun must not run the command again.
        if matches!(timeout(GLANCE, leads_here()).await, Ok(Ok(()))) {
            return Ok(());
        }
        if let Some(command) = self.move_address {
            say("Moving the address.");
            let addresses = [
                ("OLD_ADDRESS", self.kit.control_plane.machine.address),
                ("NEW_ADDRESS", own.machine.address),
            ];
            let mut shell = Command::new("sh");
            shell.args(["-c", command]).envs(addresses.map(|(name, address)| (name, address.to_string())));
            let status = shell.status().cannot("run --move-address")?;
            require(status.success(), &format!("--move-address has failed with {status}"))?;
        } else {
            say(format!("Now make {endpoint} lead to {}. The API is away until then.", own.machine.address));
        }
        until(&format!("{endpoint} to lead here"), WHENEVER, leads_here).await
    }

    async fn name_image(&self, api: &Api) -> Result<()> {
        let (configuration, old_image) = (api.configuration().await?, image_of(&self.kit.control_plane.etcd));
        let former =
            configuration.etcd_settings(if self.kit.control_plane.runs_quorate() { old_image } else { "" });
        match configuration.naming(&(&self.record.image).into(), Some(former))? {
            Some(config_map) => api.replace_configuration(&config_map).await,
            None => Ok(()),
        }
    }

    async fn await_node(&self, api: &Api) -> Result<()> {
        until("this node to be ready", SOON, async || {
            nodes::require_ready(api, &self.record.machine.node).await
        })
        .await
    }

    async fn await_old_store(&self) {
        let url = self.kit.control_plane.store_url();
        let has_stopped = async || require(!is_listening(&url).await, "it still answers");
        if let Err(Error(reason)) = until("the old store to stop", STOP_TIME, has_stopped).await {
            say(format!(
                "Going on, though this {reason}. It takes no writes; move the manifests there away to stop it."
            ));
        }
    }
}

/// Where kubeadm gives it to the kubelet as a flag.
fn cri_socket() -> Result<Option<String>> {
    let flags = files::read(KUBELET_FLAGS.as_ref())?.unwrap_or_default();
    Ok(flags
        .split([' ', '"'])
        .find_map(|word| word.strip_prefix("--container-runtime-endpoint="))
        .map(Into::into))
}
