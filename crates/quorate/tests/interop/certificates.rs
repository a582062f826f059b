//! Certificates that OpenSSL makes, shown to quorate and to etcd 3.7.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use quorate_harness::{Authority, Cluster, Credentials, READY_LINE, eventually, setting};

use crate::programs::{self, Release, plan};

const WEAK_KEY: &str = "rsa1024";
const WEAK_DIGEST: &str = "-sha1";
/// CAs have only the first six, since etcd does not start on a CA whose key it cannot read.
const KEYS: [(&str, &str); 11] = [
    (WEAK_KEY, "RSA -pkeyopt rsa_keygen_bits:1024"),
    ("rsa2048", "RSA -pkeyopt rsa_keygen_bits:2048"),
    ("p256", "EC -pkeyopt ec_paramgen_curve:P-256"),
    ("p384", "EC -pkeyopt ec_paramgen_curve:P-384"),
    ("p521", "EC -pkeyopt ec_paramgen_curve:P-521"),
    ("ed25519", "ED25519"),
    ("rsa2560", "RSA -pkeyopt rsa_keygen_bits:2560"),
    ("rsa4096", "RSA -pkeyopt rsa_keygen_bits:4096"),
    ("pss", "RSA-PSS"),
    ("ed448", "ED448"),
    ("k256", "EC -pkeyopt ec_paramgen_curve:secp256k1"),
];
const DIGESTS: [&str; 6] = [
    WEAK_DIGEST,
    "-sha224",
    "-sha256",
    "-sha384",
    "-sha512",
    "-sha256 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest",
];
/// With none, OpenSSL 3.0 makes a certificate of version 1.
const EXTENSIONS: [&str; 8] = [
    "",
    "basicConstraints=CA:FALSE",
    "basicConstraints=critical,CA:TRUE",
    "extendedKeyUsage=serverAuth,clientAuth\nkeyUsage=critical,digitalSignature",
    "extendedKeyUsage=serverAuth",
    "extendedKeyUsage=critical,anyExtendedKeyUsage",
    "certificatePolicies=critical,1.3.6.1.4.1.32473.1",
    "1.3.6.1.4.1.32473.2=critical,ASN1:NULL",
];
const INTERMEDIATE: &str = "basicConstraints=critical,CA:TRUE\nextendedKeyUsage=anyExtendedKeyUsage\ncertificatePolicies=critical,2.5.29.32.0";

struct Pki(tempfile::TempDir);

impl Pki {
    fn new() -> Self {
        let pki = Self(tempfile::tempdir().unwrap());
        for (name, algorithm) in KEYS {
            pki.openssl(&format!("genpkey -out {name}.key -algorithm {algorithm}"));
            pki.openssl(&format!("req -new -key {name}.key -subj /CN=leaf -out {name}.csr"));
        }
        let mut roots = String::new();
        for (name, _) in &KEYS[..6] {
            pki.openssl(&format!("req -x509 -key {name}.key -subj /CN=root-{name} -out root-{name}.crt"));
            pki.openssl(&format!("req -new -key {name}.key -subj /CN=middle-{name} -out middle.csr"));
            fs::write(
                pki.path(&format!("middle-{name}.crt")),
                pki.sign("middle", name, "root", "", INTERMEDIATE),
            )
            .unwrap();
            roots += &fs::read_to_string(pki.path(&format!("root-{name}.crt"))).unwrap();
        }
        fs::write(pki.path("roots.crt"), roots).unwrap();
        pki
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("openssl");
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command
    }

    fn openssl(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn sign(&self, request: &str, ca: &str, issuer: &str, digest: &str, extensions: &str) -> String {
        fs::write(self.path("extensions"), extensions).unwrap();
        let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
        self.openssl(&format!(
            "x509 -req -in {request}.csr -CA {issuer}-{ca}.crt -CAkey {ca}.key {digest} {extensions}"
        ))
    }

    /// Whether a client with these options gets an answer.
    fn is_served(&self, cluster: &Cluster, options: &str) -> bool {
        let port = cluster[0].endpoint.port;
        let mut client = self.command(&format!(
            "s_client -quiet -cipher DEFAULT@SECLEVEL=0 -connect 127.0.0.1:{port} {options}"
        ));
        let mut client =
            client.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        client.stdin.take().unwrap().write_all(b"GET /version HTTP/1.0\r\n\r\n").ok();
        String::from_utf8_lossy(&client.wait_with_output().unwrap().stdout).contains("etcdserver")
    }
}

/// Its clients use TLS, and its peers do not.
fn lay_out(server: PathBuf, certificate: &Path, key: &Path) -> Cluster {
    let mut cluster =
        plan(server, 1).flag("cert-file", certificate.display()).flag("key-file", key.display()).lay_out();
    let url = cluster[0].endpoint.url().replace("http", "https");
    cluster[0].set_flag("listen-client-urls", &url);
    cluster[0].set_flag("advertise-client-urls", &url);
    cluster[0].set_flag("enable-grpc-gateway", false);
    cluster
}

#[tokio::test]
async fn a_client_is_admitted_where_etcd_admits_it_unless_its_chain_is_weak() {
    let (pki, authority) = (Pki::new(), Authority::new("servers"));
    let Credentials { certificate, key, .. } = authority.issue("member");
    let mut servers =
        [Release::V3_7.etcd(), programs::quorate()].map(|server| lay_out(server, &certificate, &key));
    for cluster in &mut servers {
        cluster[0].set_flag("trusted-ca-file", pki.path("roots.crt").display());
        cluster.start_all().await;
    }
    let mut combinations = Vec::new();
    for (ca, _) in &KEYS[..6] {
        let digests = match &ca[..1] {
            "r" => &DIGESTS[..],
            "p" => &DIGESTS[..5],
            _ => &[""],
        };
        for (digest, (leaf, _)) in digests.iter().flat_map(|digest| KEYS.map(|key| (digest, key))) {
            let shapes = EXTENSIONS
                .iter()
                .flat_map(|extensions| ["root", "middle"].map(|issuer| (extensions, issuer)));
            combinations.extend(shapes.map(|(extensions, issuer)| (ca, digest, leaf, extensions, issuer)));
        }
    }
    // A prime, so that the sample goes through every value of every part.
    let (stride, mut admitted) = (setting("QUORATE_TEST_STRIDE").unwrap_or(17) as usize, 0);
    for (number, combination) in combinations.iter().step_by(stride).enumerate() {
        let &(ca, digest, leaf, extensions, issuer) = combination;
        fs::write(pki.path("leaf.crt"), pki.sign(leaf, ca, issuer, digest, extensions)).unwrap();
        let version = ["-tls1_3", "-tls1_2", "-tls1_3"][number % 3];
        let options = format!("{version} -cert leaf.crt -key {leaf}.key -cert_chain middle-{ca}.crt");
        let [by_etcd, by_quorate] = servers.each_ref().map(|cluster| pki.is_served(cluster, &options));
        let is_weak = [*ca, leaf].contains(&WEAK_KEY) || *digest == WEAK_DIGEST;
        assert_eq!(by_quorate, by_etcd && !is_weak, "{combination:?} {version}");
        admitted += usize::from(by_quorate);
    }
    println!("{admitted} of {} were admitted", combinations.len().div_ceil(stride));
    assert!(admitted * stride > combinations.len() / 8);
    for words in ["is signed with SHA-1", "has an RSA key of 1024 bits"] {
        servers[1][0].process().wait_for(words).await;
    }
}

#[tokio::test]
async fn a_member_serves_with_each_key_that_etcd_serves_with_and_names_a_weak_one() {
    let pki = Pki::new();
    for (name, _) in KEYS {
        fs::write(
            pki.path("leaf.crt"),
            pki.sign(name, "p521", "root", "-sha512", "subjectAltName=IP:127.0.0.1"),
        )
        .unwrap();
        let mut outcomes = Vec::new();
        for server in [Release::V3_7.etcd(), programs::quorate()] {
            let mut cluster = lay_out(server, &pki.path("leaf.crt"), &pki.path(&format!("{name}.key")));
            let process = cluster[0].spawn();
            let has_settled = async || {
                (process.stderr().contains(READY_LINE) || !process.is_running()).then_some(()).ok_or(())
            };
            eventually("a start or a refusal", has_settled).await;
            let log = process.stderr();
            outcomes.push((["-tls1_2", "-tls1_3"].map(|version| pki.is_served(&cluster, version)), log));
        }
        let [(by_etcd, _), (by_quorate, log)] = &outcomes[..] else { unreachable!() };
        match name {
            WEAK_KEY => {
                assert!(log.contains("has an RSA key of 1024 bits") && *by_quorate == [false; 2], "{log}")
            }
            _ => assert_eq!(by_quorate, by_etcd, "{name}: {log}"),
        }
    }
    let mut cluster = lay_out(programs::quorate(), &pki.path("root-p256.crt"), &pki.path("p256.key"));
    cluster[0].set_flag("trusted-ca-file", pki.path("root-rsa1024.crt").display());
    assert!(cluster[0].spawn().finish().await.stderr.contains("holds no usable CA"));
}

#[tokio::test]
async fn an_etcd_that_still_runs_under_auto_tls_is_seen() {
    let mut cluster = plan(Release::V3_7.etcd(), 2).flag("peer-auto-tls", true).lay_out();
    for member in &mut cluster.members {
        for flag in ["listen-peer-urls", "initial-advertise-peer-urls", "initial-cluster"] {
            member.set_flag(flag, member.flags[flag].replace("http", "https"));
        }
    }
    cluster.start_all().await;
    cluster[0].process().terminate().await;
    cluster[0].server = programs::quorate();
    cluster[0].spawn().wait_for("etcd still runs at").await;
}
