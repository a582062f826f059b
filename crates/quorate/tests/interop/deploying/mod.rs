//! What is in `deploy`, as it is written there.

mod compose;
mod images;
mod kubernetes;
mod layouts;
mod monitoring;

fn path(file: &str) -> String {
    format!("{}/../../deploy/{file}", env!("CARGO_MANIFEST_DIR"))
}

/// The test node takes any tag.
#[test]
fn the_files_name_the_present_versions() {
    let (version, rust) = (env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_RUST_VERSION"));
    let image = format!("image: quorate:{version}\n");
    for (file, text) in [
        ("../Dockerfile", &format!("RUST_IMAGE=rust:{rust}-")),
        ("../docs/guides/kubeadm.md", &format!("/etcd:3.7.0-{version} ")),
        ("chart/Chart.yaml", &format!("appVersion: {version}\n")),
        ("examples/compose.yaml", &image),
        ("examples/kubernetes-discovery.yaml", &image),
        ("examples/sidecar.yaml", &image),
        ("examples/statefulset.yaml", &image),
    ] {
        assert!(std::fs::read_to_string(path(file)).unwrap().contains(text), "{file} lacks {text}");
    }
}
