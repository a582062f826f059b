//! The least of a control plane that runs workloads, with its DNS server.

use std::{fs, path::Path, process::Command};

use quorate_harness::{ApiServer, Authority, Cluster, Plan, Process};

use crate::{
    bridge::GATEWAY,
    kubernetes::{control_plane::file_flag, kubeconfig},
    programs,
};

/// Not the one for the life of nodes, which would want heartbeats and take most of a minute to miss them.
const CONTROLLERS: &str = "clusterrole-aggregation,deployment,disruption,endpointslice,garbagecollector,job,\
    namespace,persistentvolume-binder,podgc,pv-protection,pvc-protection,replicaset,root-ca-cert-publisher,\
    serviceaccount,statefulset";

pub struct ControlPlane {
    _processes: [Process; 3],
    pub server: ApiServer,
    _store: Cluster,
    _store_authority: Authority,
}

impl ControlPlane {
    /// Also writes the admin's kubeconfig.
    pub async fn start(folder: &Path, admin: &Path) -> Self {
        let authority = Authority::new("store");
        let credentials = authority.issue("store");
        let mut store = Plan::new(programs::quorate(), 1).https(&credentials).lay_out();
        store[0].set_credentials(&credentials);
        store.start_all().await;

        let mut command = Command::new(programs::kubernetes("kube-apiserver"));
        command.args([
            "--disable-admission-plugins=TaintNodesByCondition",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--enable-priority-and-fairness=false",
        ]);
        let server =
            ApiServer::start(&mut command, &folder.join("kube-apiserver"), &store.urls(), &credentials).await;
        kubeconfig::write_for_admin(admin, &server.endpoint, &server.admin);

        let client = |program: &str, flags: &[String]| {
            let mut command = Command::new(programs::kubernetes(program));
            command.args(["--secure-port=0", "--leader-elect=false"]).arg(file_flag("kubeconfig", admin));
            command.args(["--kube-api-qps=500", "--kube-api-burst=500"]).args(flags);
            Process::spawn(&mut command, &folder.join(program))
        };
        let controllers = [
            format!("--controllers={CONTROLLERS}"),
            "--pvclaimbinder-sync-period=1s".into(),
            file_flag("root-ca-file", &server.admin.authority),
        ];
        let processes = [
            client("kube-controller-manager", &controllers),
            client("kube-scheduler", &[]),
            start_dns(folder, admin),
        ];
        Self { _processes: processes, server, _store: store, _store_authority: authority }
    }
}

fn start_dns(folder: &Path, admin: &Path) -> Process {
    let corefile = format!(
        "cluster.local in-addr.arpa {{
            bind {GATEWAY}
            kubernetes {{
                kubeconfig {} local
                pods insecure
                ttl 1
            }}
        }}
        . {{
            bind {GATEWAY}
            template ANY ANY {{
                rcode NXDOMAIN
            }}
        }}",
        admin.display()
    );
    fs::write(folder.join("Corefile"), corefile).unwrap();
    let mut command = Command::new(programs::coredns());
    Process::spawn(command.arg("-conf").arg(folder.join("Corefile")), &folder.join("coredns"))
}
