//! Each product takes the other's JWTs, under every signing method.

use std::{path::Path, process::Command};

use quorate_harness::{Plan, Process, request};

use crate::programs;

async fn openssl(folder: &Path, arguments: &str) {
    Process::output(Command::new("openssl").current_dir(folder).args(arguments.split(' '))).await;
}

#[tokio::test]
async fn jwts_pass_between_quorate_and_etcd() {
    let folder = tempfile::tempdir().unwrap();
    for arguments in [
        "rand -out secret 40",
        "genrsa -out rsa-pkcs8 2048",
        "rsa -in rsa-pkcs8 -traditional -out rsa",
        "req -x509 -key rsa -subj /CN=signer -out rsa.crt",
        "pkey -in rsa -pubout -out rsa.pub",
        "ecparam -genkey -noout -name prime256v1 -out p256",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out p384",
        "ecparam -genkey -noout -name secp521r1 -out p521",
        "pkey -in p521 -pubout -out p521.pub",
    ] {
        openssl(folder.path(), arguments).await;
    }
    for (method, keys) in [
        ("HS256", "priv-key=./secret"),
        ("HS384", "priv-key=./secret"),
        ("HS512", "priv-key=./secret"),
        ("RS256", "priv-key=./rsa,pub-key=./rsa.crt"),
        ("RS384", "priv-key=./rsa-pkcs8"),
        ("RS512", "priv-key=./rsa,pub-key=./rsa.pub"),
        ("PS256", "priv-key=./rsa"),
        ("PS384", "priv-key=./rsa"),
        ("PS512", "priv-key=./rsa"),
        ("ES256", "priv-key=./p256"),
        ("ES384", "priv-key=./p384"),
        ("ES512", "priv-key=./p521,pub-key=./p521.pub"),
    ] {
        println!("{method}");
        let keys = keys.replace("./", &format!("{}/", folder.path().display()));
        let start = |server| {
            let plan = Plan::new(server, 1).flag("heartbeat-interval", 20).flag("election-timeout", 200);
            plan.flag("bcrypt-cost", 4).flag("auth-token", format!("jwt,sign-method={method},{keys}")).start()
        };
        let (etcd, quorate) = tokio::join!(start(programs::etcd()), start(programs::quorate()));
        let (etcd, quorate) = (etcd[0].client(), quorate[0].client());
        tokio::join!(etcd.enable_auth(), quorate.enable_auth());
        for (issuer, verifier) in [(&etcd, &quorate), (&quorate, &etcd)] {
            verifier.with_token(&issuer.token_of("root").await).call(request::put("key", "")).await;
        }
    }
}
