//! buildah builds both images from the Dockerfile, on bases that are made of this machine's files, and runs them.
//! It needs root.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use quorate_harness::Process;
use serde_json::Value;
use tempfile::TempDir;

use super::path;
use crate::programs;

/// Compiling again would take longer than all other tests, so this hands over the binary that is under test.
const CARGO: &str = r#"#!/bin/sh -e
test "$*" = "build --release --locked -p quorate"
test -f Cargo.lock -a -f Cargo.toml -a -f crates/quorate/src/main.rs -a -f crates/quorate/LICENSE -a ! -e target
install -D /compiled/quorate target/release/quorate
"#;

/// buildah runs itself again with no variables, so its libraries must be where the loader looks anyway.
const WITH_LIBRARIES: &str = r#"
    usual=/$(readlink "$0/libraries")
    mount -n -t overlay -o "lowerdir=$usual:$0/libraries" overlay "$usual"
    exec "$0/usr/bin/buildah" "$@""#;

/// With a store of images of its own.
struct Buildah(TempDir);

impl Buildah {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("policy.json"), r#"{"default": [{"type": "insecureAcceptAnything"}]}"#)
            .unwrap();
        fs::write(folder.path().join("registries.conf"), "").unwrap();
        Self(folder)
    }

    async fn run(&self, arguments: &[&str]) -> String {
        let (tree, folder) = (programs::tree("buildah"), self.0.path());
        let mut command = Command::new("unshare");
        command
            .args(["--mount", "sh", "-ec", WITH_LIBRARIES])
            .arg(tree)
            .current_dir(folder)
            .env("TMPDIR", folder);
        command.env("BUILDAH_ISOLATION", "chroot").env("CONTAINERS_REGISTRIES_CONF", "registries.conf");
        command.arg("--root").arg(folder.join("images")).arg("--runroot").arg(folder.join("run"));
        Process::output(command.arg("--storage-driver=vfs").args(arguments)).await.trim().into()
    }

    async fn build(&self, name: &str, context: &str, flags: &[&str]) {
        let policy = format!("--signature-policy={}", self.0.path().join("policy.json").display());
        let fixed =
            ["build", "--pull-never", "--disable-compression", "--format=docker", &policy, "--tag", name];
        self.run(&[&fixed, flags, &[context]].concat()).await;
    }

    /// An image of these files, each from where and to where, and of the libraries that `linked` need.
    async fn base(&self, name: &str, files: &[(&Path, &str)], linked: &[&Path]) {
        let context = self.0.path().join(name);
        let copy = |from: &Path, to: &str| {
            let to = context.join("root").join(to.trim_start_matches('/'));
            fs::create_dir_all(to.parent().unwrap()).unwrap();
            fs::copy(from, to).unwrap();
        };
        files.iter().for_each(|(from, to)| copy(from, to));
        for program in linked {
            let listed = Process::output(Command::new("ldd").arg(program)).await;
            listed.split_whitespace().filter(|it| it.starts_with('/')).for_each(|it| copy(it.as_ref(), it));
        }
        fs::write(context.join("Dockerfile"), "FROM scratch\nCOPY root/ /\nENV PATH=/usr/local/bin:/bin\n")
            .unwrap();
        self.build(&format!("localhost/{name}"), name, &[]).await;
    }

    /// Its user, its command, and a container of it.
    async fn start(&self, image: &str) -> (Value, Value, String) {
        let about: Value =
            serde_json::from_str(&self.run(&["inspect", "--type=image", image]).await).unwrap();
        let config = &about["Docker"]["config"];
        assert_eq!(config["Entrypoint"][0], Value::Null);
        let container = self.run(&["from", "--pull-never", "--signature-policy=policy.json", image]).await;
        (config["User"].clone(), config["Cmd"][0].clone(), container)
    }
}

#[tokio::test]
async fn both_are_built_from_the_dockerfile() {
    let (buildah, quorate) = (Buildah::new(), programs::quorate());
    let (cargo, compiled) = (buildah.0.path().join("cargo"), buildah.0.path().join("quorate"));
    fs::write(&cargo, CARGO).unwrap();
    fs::set_permissions(&cargo, fs::Permissions::from_mode(0o755)).unwrap();
    // Every layer is copied several times, and a debug build is large.
    Process::output(Command::new("strip").arg("--strip-debug").arg("-o").arg(&compiled).arg(&quorate)).await;
    let tools = ["/bin/sh", "/bin/install", "/bin/strip", "/bin/ln", "/bin/mkdir"];
    let mut files = Vec::from(tools.map(|path| (Path::new(path), path)));
    files.extend([(&*cargo, "/bin/cargo"), (&compiled, "/compiled/quorate")]);
    buildah.base("rust", &files, &tools.map(Path::new)).await;
    buildah.base("base", &[], &[&quorate]).await;
    let [etcdctl, etcdutl] = ["etcdctl", "etcdutl"].map(|name| programs::tree("etcd-3.7").join(name));
    buildah
        .base("etcd", &[(&etcdctl, "/usr/local/bin/etcdctl"), (&etcdutl, "/usr/local/bin/etcdutl")], &[])
        .await;

    let bases = [
        "--build-arg=RUST_IMAGE=localhost/rust",
        "--build-arg=BASE_IMAGE=localhost/base",
        "--build-arg=ETCD_IMAGE=localhost/etcd",
    ];
    buildah.build("localhost/plain", &path(".."), &bases).await;
    buildah.build("localhost/for-kubeadm", &path(".."), &[&bases[..], &["--target=etcd"]].concat()).await;
    let version = format!("quorate Version: {}", env!("CARGO_PKG_VERSION"));

    let (user, command, plain) = buildah.start("localhost/plain").await;
    assert_eq!((user, command), ("65532:65532".into(), "/usr/local/bin/quorate".into()));
    assert!(buildah.run(&["run", &plain, "etcd", "--version"]).await.contains(&version));
    let data = Path::new(&buildah.run(&["mount", &plain]).await).join("var/lib/quorate");
    assert_eq!(std::os::unix::fs::MetadataExt::uid(&fs::metadata(data).unwrap()), 65532);

    let (user, command, stand_in) = buildah.start("localhost/for-kubeadm").await;
    assert_eq!((user, command), ("0:0".into(), "/usr/local/bin/etcd".into()));
    for program in ["etcd", "quorate"] {
        assert!(buildah.run(&["run", &stand_in, program, "--version"]).await.contains(&version));
    }
    for tool in ["etcdctl", "etcdutl"] {
        assert!(
            buildah
                .run(&["run", &stand_in, tool, "version"])
                .await
                .contains(&format!("{tool} version: 3.7."))
        );
    }
}
