//! In the place of a container runtime: a root in memory, with this machine's libraries and the pod's volumes.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use super::{
    objects::{list, text},
    sources::{Variables, expand},
    volumes::Volumes,
};
use crate::{bridge::Sandbox, programs};

const LIBRARIES: [&str; 5] =
    ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ssl/certs/ca-certificates.crt"];
const KERNEL: [&str; 3] = ["/proc", "/dev/null", "/dev/urandom"];

pub struct Image {
    /// Run where a container has neither `command` nor `args`. There is no entry point.
    pub program: &'static str,
    pub working_folder: &'static str,
    pub user: u64,
    /// From where on this machine, and to where.
    files: Vec<(PathBuf, String)>,
}

/// One start of one container.
pub struct Launch<'a> {
    pub pod: &'a Value,
    pub container: &'a Value,
    pub sandbox: &'a Sandbox,
    pub volumes: &'a Volumes,
    /// The pod's own, with its `hosts` and `resolv.conf`.
    pub folder: &'a Path,
    pub termination_log: &'a Path,
}

impl Image {
    pub fn pull(name: &str) -> Option<Self> {
        let of_this_machine = |paths: &[&str]| -> Vec<_> {
            let paths = LIBRARIES.iter().chain(&KERNEL).chain(paths);
            paths.filter_map(|path| Some((fs::canonicalize(path).ok()?, path.to_string()))).collect()
        };
        match name.split_once(':')?.0 {
            "quorate" => {
                let (program, mut files) = ("/usr/local/bin/quorate", of_this_machine(&[]));
                let built = fs::canonicalize(programs::quorate()).unwrap();
                files.extend([program, "/usr/local/bin/etcd"].map(|path| (built.clone(), path.into())));
                Some(Self { program, working_folder: "/var/lib/quorate", user: 65532, files })
            }
            // A shell and curl, to stand for an application.
            "curlimages/curl" => {
                let files = of_this_machine(&["/bin", "/usr/bin"]);
                Some(Self { program: "curl", working_folder: "/", user: 100, files })
            }
            _ => None,
        }
    }

    /// Each program on the way replaces itself with the next, so a signal reaches the container's own.
    pub fn command(&self, launch: &Launch, variables: &Variables) -> Command {
        let Launch { pod, container, folder, .. } = launch;
        let id = |field: &str| {
            let contexts = [&container["securityContext"], &pod["spec"]["securityContext"]];
            contexts.iter().find_map(|context| context[field].as_u64()).unwrap_or(self.user)
        };
        let working_folder = container["workingDir"].as_str().unwrap_or(self.working_folder);
        let root = folder.join("root");
        fs::create_dir_all(&root).unwrap();

        let mut script = self.mount_script(launch, &root, working_folder);
        script += "exec env -i PATH=/usr/local/bin:/usr/bin:/bin \"HOSTNAME=$(hostname)\"";
        for (name, value) in variables {
            script += &format!(" {}", quoted(format!("{name}={value}")));
        }
        // A further user namespace gives the process its user id, and leaves it no capabilities.
        script += " \"$(command -v unshare)\" \"$@\"";
        let mut command = launch.sandbox.namespaces.enter();
        command.args(["unshare", "--mount", "sh", "-ec", &script, "container"]);
        command
            .args([format!("--map-user={}", id("runAsUser")), format!("--map-group={}", id("runAsGroup"))]);
        command.args([format!("--root={}", root.display()), format!("--wd={working_folder}"), "--".into()]);
        command.args(container.get("command").or(container.get("args")).is_none().then_some(self.program));
        let words = list(&container["command"]).iter().chain(list(&container["args"]));
        command.args(words.map(|word| expand(text(word), variables)));
        command
    }

    fn mount_script(&self, launch: &Launch, root: &Path, working_folder: &str) -> String {
        let Launch { container, folder, .. } = launch;
        let (mut mounts, mut read_only) = (self.files.clone(), Vec::new());
        mounts.extend(["hosts", "resolv.conf"].map(|file| (folder.join(file), format!("/etc/{file}"))));
        mounts.push((launch.termination_log.into(), text(&container["terminationMessagePath"]).into()));
        for mount in list(&container["volumeMounts"]) {
            let (volume, is_projected) = launch.volumes.folder(text(&mount["name"]));
            let (source, target) = (volume.join(text(&mount["subPath"])), text(&mount["mountPath"]));
            if !source.exists() {
                fs::create_dir_all(&source).unwrap();
            }
            mounts.push((source, target.into()));
            read_only.extend((is_projected || mount["readOnly"] == true).then_some(target));
        }
        read_only.extend((container["securityContext"]["readOnlyRootFilesystem"] == true).then_some("/"));
        // Outer folders first.
        mounts.sort_by(|one, other| one.1.cmp(&other.1));

        let inside = |path: &str| quoted(format!("{}{path}", root.display()));
        let mut script = format!("mount -n -t tmpfs root {}\n", inside(""));
        script += &format!("mkdir -p {} {}\n", inside("/tmp"), inside(working_folder));
        for (source, target) in mounts {
            let (parent, target) = (inside(target.rsplit_once('/').unwrap().0), inside(&target));
            script += &match source.is_dir() {
                true => format!("mkdir -p {target}\n"),
                false => format!("[ -d {parent} ] || mkdir -p {parent}; : >>{target}\n"),
            };
            script += &format!("mount -n --rbind {} {target}\n", quoted(source.display()));
        }
        script.extend(read_only.iter().map(|path| format!("mount -n -o remount,bind,ro {}\n", inside(path))));
        script
    }
}

fn quoted(word: impl ToString) -> String {
    format!("'{}'", word.to_string().replace('\'', r"'\''"))
}

#[test]
fn it_is_as_the_dockerfile_says() {
    let Image { program, working_folder, user, .. } = Image::pull("quorate:test").unwrap();
    let dockerfile = include_str!("../../../../../../Dockerfile");
    let last_stage: Vec<_> = dockerfile.rsplit_once("\nFROM ").unwrap().1.lines().collect();
    for line in
        [format!("USER {user}:{user}"), format!("WORKDIR {working_folder}"), format!("CMD [{program:?}]")]
    {
        assert!(last_stage.contains(&&line[..]), "the Dockerfile lacks {line}");
    }
    assert!(!dockerfile.contains("ENTRYPOINT"));
}
