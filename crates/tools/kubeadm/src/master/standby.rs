//! `quorate kubeadm standby`.

use std::path::{Path, PathBuf};

use quorate_proto::quoratepb::Role;
use serde_json::Value;

use super::{
    checks::{self, Obstacle, describe, obstacle},
    control_plane::{API_SERVER, ControlPlane, KUBERNETES},
    fencing::{control_plane_pods, retire},
    helpers::{self, KEEPER},
    install::{install_files, start_kubelet, stop_pods},
    keeper,
    kit::endpoint_url,
    nodes,
    readiness::{self, refuse_any},
    record::{BACKUP, Identity, KUBELET_CONF, RETIRED, Record, SUCCESSOR},
};
use crate::{
    error::{Error, Result, refuse},
    host::{
        api::Api,
        data::Data,
        files,
        manifests::{self, Manifests},
        progress::{SOON, WHENEVER, carry_out, require, say, until},
        store::Store,
    },
    plan::{
        Image,
        pods::ETCD,
        yaml::{self, text},
    },
    task::is_in_use,
};

pub struct StandbyOptions {
    pub kubeconfig: PathBuf,
    pub image: Option<Image>,
    pub identity: Identity,
    pub apply: bool,
}

pub async fn stand_by(options: StandbyOptions) -> Result<()> {
    let _lock = Manifests::lock_new()?;
    let (api, earlier) = (&Api::new(&options.kubeconfig).await?, Record::load()?);
    let (cluster, master) = (api.configuration().await?.cluster, &find_master(api).await?);
    let image = checks::choose_image(options.image.or(earlier.as_ref().map(|it| it.image.clone())), master)?;
    let record = &Record::new(true, options.identity, image, master.machine.address, earlier.as_ref())?;
    if record.machine.node == master.machine.node || record.machine.address == master.machine.address {
        return refuse(format!(
            "this is the master {} itself, or has its name; run this on the new machine",
            master.machine.node
        ));
    }
    let (own, endpoint) = (
        &master.on(&record.machine, &record.image, Some(&master.store_url())),
        endpoint_url(&cluster, master),
    );
    let was_master = examine_machine(api, own, earlier.as_ref(), record).await?;

    let mut obstacles = checks::of_endpoint(&cluster, master, &kubeconfigs(api).await?);
    if obstacles.is_empty() {
        obstacles.extend(call_by_endpoint(&options.kubeconfig, &endpoint).await);
    }
    obstacles.extend(checks::of_pods(&cluster, master).into_iter().chain(readiness::of_programs(master)));
    refuse_any(&obstacles)?;

    let (old, new) = (&master.machine.node, &record.machine.node);
    let mut retirement = String::from(
        "\n  - Stop what is left of this machine's own control plane, set its data aside, and delete its Node.",
    );
    if let left @ [_, ..] = &nodes::workloads(api, new).await?[..] {
        retirement += &format!("\n  - Delete the pods that are still here: {}.", left.join(", "));
    }
    let plan = format!(
        "{}The plan is to make {new}, at {}, a standby of the master {old}:{}
  - Copy the keys and configuration of {old}, by pods of {} there. They are encrypted on the way.
  - Leave a static pod on {old}, which stops that control plane once this one has taken over.
  - Make this machine's certificates, start its kubelet, and pull the images of Kubernetes {}.
  - Follow the store at {}, and keep the files current, in static pods.",
        describe("advice", &checks::advice(&cluster, master)),
        record.machine.address,
        if was_master { &retirement } else { "" },
        record.image,
        master.version(),
        master.store_url(),
    );
    let work = async {
        say(format!("Reading the files of {old}."));
        let kit = &keeper::fetch_once(api, record, master, &endpoint).await?;
        refuse_any(&readiness::of_paths(kit))?;
        let own = &kit.control_plane.on(&record.machine, &record.image, Some(&master.store_url()));
        if was_master {
            leave_office(api, own).await?;
        }
        files::create_folder(SUCCESSOR.as_ref())?;
        keeper::store(kit)?;
        record.save()?;
        say("Making certificates.");
        install_files(kit, record)?;
        replace_pods([
            (ETCD, yaml::print(&own.etcd)?),
            (KEEPER, helpers::keeper(&record.image.to_string()).to_string()),
        ])
        .await?;
        start_kubelet(kit, record)?;
        say("Copying the store.");
        until("the standby", WHENEVER, async || readiness::first(readiness::of_switch(record, kit).await?))
            .await?;
        say(
            "This machine is a standby. `quorate status` says whether a switch would work, and `quorate kubeadm switch` makes one.",
        );
        Ok(())
    };
    carry_out(options.apply, &plan, work).await
}

async fn find_master(api: &Api) -> Result<ControlPlane> {
    let node = match &nodes::masters(api).await?[..] {
        [node] => node.clone(),
        [] => {
            return refuse(
                "no node has the label node-role.kubernetes.io/control-plane; give it to the master",
            );
        }
        several => {
            let several = several.join(", ");
            return refuse(format!(
                "the cluster has the masters {several}; move one by `kubeadm join --control-plane` and `kubeadm reset`"
            ));
        }
    };
    let mut mirrors = Value::Null;
    for pod in KUBERNETES.into_iter().chain([ETCD]) {
        let mirror = api.mirror(pod, &node).await?;
        mirrors[pod] = mirror.ok_or_else(|| {
            Error(format!("kube-system has no pod {pod}-{node}; see that the kubelet there runs"))
        })?;
        (mirrors[pod]["metadata"]["name"], mirrors[pod]["metadata"]["uid"]) = (pod.into(), Value::Null);
    }
    ControlPlane::new(&node, |pod| Ok(mirrors[pod].clone()))
}

/// Refuses a machine that is in use. Returns whether it has been a master of this cluster.
async fn examine_machine(
    api: &Api,
    own: &ControlPlane,
    earlier: Option<&Record>,
    record: &Record,
) -> Result<bool> {
    let authority = api.config_map("kube-root-ca.crt").await?.unwrap_or_default();
    let own_authority = files::read(&own.pki().join("ca.crt"))?;
    let is_kin = own_authority
        .as_ref()
        .map(|it| authority["data"]["ca.crt"].as_str().is_some_and(|all| all.contains(it.trim())));
    let takes_writes = async {
        let (_, standing) =
            Store::trusting(&own.store_authority()).ok()?.greet(&own.store_url()).await.ok()?;
        Some(standing.role() == Role::Primary)
    };
    let reset = "run `kubeadm reset` here first, which deletes its data";
    let has_switched = earlier.is_some_and(|it| !it.is_standby || manifests::path_of(API_SERVER).exists());
    if has_switched || takes_writes.await == Some(true) {
        return refuse(format!(
            "this machine has become a master, or its store takes writes; if it is not to be the one, {reset}"
        ));
    }
    let is_used = Path::new(KUBELET_CONF).exists() || Data::of(&own.manifest()?)?.is_used();
    match earlier {
        Some(earlier) if earlier.machine != record.machine => {
            refuse(format!("this standby has another name or address; {reset}"))
        }
        // The cluster's CA may have been replaced since. The store follows no other cluster in any case.
        Some(_) => Ok(false),
        None if is_kin == Some(true) && own.pki().join("ca.key").exists() => Ok(true),
        None if is_used || is_kin == Some(false) => {
            refuse(format!("this machine is a node already, or holds a store's data; {reset}"))
        }
        None if api.get(&nodes::path(&record.machine.node)).await?.is_some() => refuse(format!(
            "the cluster has a node {}; delete that, or give another --node-name",
            record.machine.node
        )),
        None => Ok(false),
    }
}

async fn kubeconfigs(api: &Api) -> Result<Vec<(&'static str, String)>> {
    let proxy = api.config_map("kube-proxy").await?.unwrap_or_default();
    let info = api.get("/api/v1/namespaces/kube-public/configmaps/cluster-info").await?.unwrap_or_default();
    Ok(vec![
        ("kube-proxy", text(&proxy["data"]["kubeconfig.conf"]).into()),
        ("cluster-info", text(&info["data"]["kubeconfig"]).into()),
    ])
}

async fn call_by_endpoint(kubeconfig: &Path, url: &str) -> Option<Obstacle> {
    let failure = async { Api::at(kubeconfig, Some(url)).await?.own_address().await }.await.err()?;
    Some(obstacle(
        format!("controlPlaneEndpoint, {url}, does not work from here: {failure}"),
        "make it lead to the master; if the certificate lacks that name, add it to apiServer.certSANs and make that anew",
    ))
}

async fn leave_office(api: &Api, own: &ControlPlane) -> Result<()> {
    say("Stopping this machine's old pods.");
    nodes::remove(api, &own.machine.node).await?;
    let pods = control_plane_pods()?;
    stop_pods(&pods).await?;
    pods.iter().try_for_each(|pod| retire(pod))?;
    let data = Data::of(&own.manifest()?)?;
    if data.is_used() {
        let address = own.manifest()?.peer_address()?;
        until("the old store to stop", SOON, async || require(!is_in_use(&address), "its peer port is open"))
            .await?;
        say(format!(
            "The old store's files are in {}. Remove them once all is well.",
            data.set_aside()?.display()
        ));
    }
    // A later sentinel would take those manifests for its own work.
    [RETIRED, BACKUP].iter().try_for_each(|folder| files::remove(folder.as_ref()))
}

async fn replace_pods(wanted: [(&str, String); 2]) -> Result<()> {
    for (pod, manifest) in wanted {
        if files::read(&manifests::path_of(pod))?.as_ref() != Some(&manifest) {
            stop_pods(&[pod.into()]).await?;
            manifests::write(pod, &manifest)?;
        }
    }
    Ok(())
}
