//! The life of one pod, from its binding to a node until its object is gone.

use std::{
    fs,
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    container::Container,
    image::{Image, Launch},
    kubelet::{Kubelet, TICK},
    objects::{list, namespace, text},
    sources,
    status::Reporter,
    volumes::Volumes,
};
use crate::{
    bridge::{GATEWAY, Sandbox},
    kubernetes::api::metadata,
};

pub struct Pod {
    kubelet: Rc<Kubelet>,
    object: Rc<Value>,
    node: String,
    uid: String,
    folder: PathBuf,
    /// Those for initialisation come first.
    containers: Vec<Container>,
    sandbox: Option<Sandbox>,
    volumes: Volumes,
    reporter: Reporter,
    started: Instant,
    terminating_since: Option<Instant>,
}

/// Shared by all pods that have had the name.
fn logs_of(root: &Path, namespace: &str, name: &str) -> PathBuf {
    root.join("logs").join(format!("{namespace}_{name}_"))
}

impl Pod {
    pub fn new(kubelet: Rc<Kubelet>, object: Rc<Value>) -> Self {
        let (node, uid) = (text(&object["spec"]["nodeName"]).to_owned(), metadata(&object, "uid"));
        let folder = kubelet.folder.join("pods").join(&uid);
        let logs = logs_of(&kubelet.folder, namespace(&object), &metadata(&object, "name"));
        [&folder, &logs].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        let mut containers = Vec::new();
        for (field, is_init) in [("initContainers", true), ("containers", false)] {
            let specs = list(&object["spec"][field]).iter();
            containers.extend(specs.map(|spec| Container::new(spec, is_init, &folder, &logs)));
        }
        Self {
            kubelet,
            object,
            node,
            uid,
            folder,
            containers,
            sandbox: None,
            volumes: Volumes::default(),
            reporter: Reporter::new(),
            started: Instant::now(),
            terminating_since: None,
        }
    }

    pub async fn run(mut self) {
        let name = metadata(&self.object, "name");
        while let Some(object) = self.kubelet.pods.get(namespace(&self.object), &name)
            && object["metadata"]["uid"] == self.uid
        {
            self.object = object;
            if self.kubelet.faults.lock().dead_nodes.contains(&self.node) {
                self.unplug().await;
            } else {
                self.step().await;
            }
            sleep(TICK).await;
        }
        self.unplug().await;
        fs::remove_dir_all(&self.folder).unwrap();
    }

    async fn step(&mut self) {
        let (object, kubelet) = (self.object.clone(), self.kubelet.clone());
        let seconds = |field: &Value| field.as_u64().map(Duration::from_secs);
        let deletion = seconds(&object["metadata"]["deletionGracePeriodSeconds"]);
        let deadline = seconds(&object["spec"]["activeDeadlineSeconds"]);
        let is_overdue = deadline.is_some_and(|deadline| self.started.elapsed() > deadline);
        if deletion.is_some() || is_overdue {
            self.terminate(deletion.or(seconds(&object["spec"]["terminationGracePeriodSeconds"])).unwrap());
        }
        let is_terminating = self.terminating_since.is_some();
        for container in &mut self.containers {
            let key = (self.uid.clone(), text(&container.spec["name"]).to_owned());
            // The lock is held until it is dead, since the test waits for the key to go.
            kubelet.faults.lock().to_kill.take(&key).inspect(|_| container.kill());
            container.reap(if is_terminating { "Never" } else { text(&object["spec"]["restartPolicy"]) });
            if let Some(sandbox) = &self.sandbox {
                container.probe(sandbox.address);
            }
        }

        let has_ended = matches!(self.phase(), "Succeeded" | "Failed");
        if has_ended {
            self.unplug().await;
        } else if !is_terminating {
            self.start_containers().await;
        }
        let mut status = json!({"phase": self.phase()});
        if let Some(Sandbox { address, .. }) = &self.sandbox {
            (status["podIP"], status["podIPs"]) = (json!(address), json!([{"ip": address}]));
        }
        if is_overdue && status["phase"] == "Failed" {
            status["reason"] = "DeadlineExceeded".into();
        }
        self.reporter.report(&kubelet.api, &object, status, &self.containers).await;
        if has_ended && deletion.is_some_and(|grace| !grace.is_zero()) {
            self.reporter.remove(&kubelet.api, &object).await;
        }
    }

    fn terminate(&mut self, grace: Duration) {
        match self.terminating_since {
            None => {
                self.containers.iter_mut().for_each(Container::terminate);
                self.terminating_since = Some(Instant::now());
            }
            Some(since) if since.elapsed() > grace => self.containers.iter_mut().for_each(Container::kill),
            Some(_) => {}
        }
    }

    fn phase(&self) -> &'static str {
        let all = |test: fn(&Container) -> bool| self.containers.iter().all(test);
        if all(|it| it.exit_code() == Some(0)) {
            "Succeeded"
        } else if all(|it| it.exit_code().is_some())
            || !all(|it| !it.is_init || it.exit_code().is_none_or(|code| code == 0))
            || self.terminating_since.is_some() && all(|it| !it.is_running())
        {
            "Failed"
        } else if all(Container::has_started) {
            "Running"
        } else {
            "Pending"
        }
    }

    async fn start_containers(&mut self) {
        let mounted = self.volumes.refresh(&self.kubelet, &self.object, &self.folder).await;
        if mounted.is_ok() && self.sandbox.is_none() {
            self.plug_in().await;
        }
        let mut is_held_up = false;
        for container in &mut self.containers {
            if container.is_due_to_start() {
                let image = text(&container.spec["image"]).to_owned();
                match (&mounted, Image::pull(&image), &self.sandbox) {
                    (Err(missing), _, None) => container.wait("ContainerCreating", missing),
                    _ if is_held_up => container.wait("PodInitializing", ""),
                    (_, Some(image), Some(sandbox)) => {
                        let mut pod = Value::clone(&self.object);
                        pod["status"]["podIP"] = json!(sandbox.address);
                        pod["status"]["hostIP"] = json!(GATEWAY);
                        fs::write(&container.termination_log, "").unwrap();
                        let launch = Launch {
                            pod: &pod,
                            container: &container.spec,
                            sandbox,
                            volumes: &self.volumes,
                            folder: &self.folder,
                            termination_log: &container.termination_log,
                        };
                        match sources::variables(&self.kubelet, &pod, &container.spec) {
                            Ok(variables) => container.start(&mut image.command(&launch, &variables)),
                            Err(missing) => container.wait("CreateContainerConfigError", &missing),
                        }
                    }
                    _ => container.wait("ErrImagePull", &format!("there is no image {image}")),
                }
            }
            is_held_up |= container.is_init && container.exit_code() != Some(0);
        }
    }

    async fn plug_in(&mut self) {
        self.kubelet.faults.lock().plugged.insert((self.node.clone(), self.uid.clone()));
        let (spec, domain) = (&self.object["spec"], format!("{}.svc.cluster.local", namespace(&self.object)));
        let hostname = text(spec.get("hostname").unwrap_or(&self.object["metadata"]["name"]));
        let sandbox = self.kubelet.bridge.add_sandbox(hostname).await;
        let full_name =
            spec["subdomain"].as_str().map(|subdomain| format!("{hostname}.{subdomain}.{domain} "));
        let hosts =
            format!("127.0.0.1 localhost\n{} {}{hostname}\n", sandbox.address, full_name.unwrap_or_default());
        let resolver = format!(
            "search {domain} svc.cluster.local cluster.local\nnameserver {GATEWAY}\noptions ndots:5\n"
        );
        fs::write(self.folder.join("hosts"), hosts).unwrap();
        fs::write(self.folder.join("resolv.conf"), resolver).unwrap();
        self.sandbox = Some(sandbox);
    }

    /// The cable goes first, so that nobody is told of the deaths.
    async fn unplug(&mut self) {
        let Some(sandbox) = self.sandbox.take() else { return };
        self.kubelet.bridge.unplug(&sandbox).await;
        self.containers.iter_mut().for_each(Container::kill);
        self.kubelet.faults.lock().plugged.remove(&(self.node.clone(), self.uid.clone()));
    }
}
