//! Bringing a master's kit to another machine, by way of a pod's log.
//!
//! Each pod encrypts for a key that only its reader's memory holds, and only until the log has been read. So nothing that
//! stays in the cluster, or in a collector of logs, can be decrypted later.

use std::time::Duration;

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    agreement::{EphemeralPrivateKey, UnparsedPublicKey, X25519, agree_ephemeral},
    hkdf::{HKDF_SHA256, Salt},
    rand::SystemRandom,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{helpers, kit::Kit};
use crate::{
    error::{Context, Error, Result, refuse},
    host::{
        api::{Api, SYSTEM},
        manifests,
        progress::{SOON, say, until},
    },
    plan::{
        mirror::{Condition, condition},
        yaml::text,
    },
};

const LOOK_INTERVAL: Duration = Duration::from_secs(5);

/// One side of an exchange. Its key is used for one message, so the nonce can be fixed.
pub(super) struct Party {
    private: EphemeralPrivateKey,
    pub(super) public: String,
}

impl Party {
    pub(super) fn new() -> Result<Self> {
        let private = EphemeralPrivateKey::generate(&X25519, &SystemRandom::new()).cannot("make a key")?;
        // The letter keeps it from passing for a flag.
        Ok(Self {
            public: format!("k{}", BASE64.encode(private.compute_public_key().cannot("make a key")?)),
            private,
        })
    }

    fn agree(self, other: &str) -> Option<(LessSafeKey, Nonce)> {
        let other = UnparsedPublicKey::new(&X25519, BASE64.decode(other.strip_prefix('k')?).ok()?);
        let secret = agree_ephemeral(self.private, other, (), |shared| {
            Ok(Salt::new(HKDF_SHA256, b"quorate kit").extract(shared))
        })
        .ok()?;
        let key = UnboundKey::from(secret.expand(&[], &AES_256_GCM).ok()?);
        Some((LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12])))
    }

    /// One line.
    pub(super) fn seal(self, reader: &str, mut content: Vec<u8>) -> Option<String> {
        let (public, (key, nonce)) = (self.public.clone(), self.agree(reader)?);
        key.seal_in_place_append_tag(nonce, Aad::empty(), &mut content).ok()?;
        Some(format!("{public} {}", BASE64.encode(content)))
    }

    pub(super) fn open(self, line: &str) -> Option<Vec<u8>> {
        let (writer, sealed) = line.split_once(' ')?;
        let ((key, nonce), mut sealed) = (self.agree(writer)?, BASE64.decode(sealed).ok()?);
        key.open_in_place(nonce, Aad::empty(), &mut sealed).ok().map(|content| content.to_vec())
    }
}

/// In the pod. It ends once the kit has changed, by which its reader knows to send another.
pub(super) async fn deliver(node: &str, reader: &str, post: Option<&str>) -> Result<()> {
    let kit = Kit::gather(node)?;
    if let Some(manifest) = post {
        let pod: Value = serde_json::from_str(manifest).cannot("read --post")?;
        manifests::write(text(&pod["metadata"]["name"]), manifest)?;
    }
    say(Party::new()?
        .seal(reader, kit.encode()?)
        .ok_or_else(|| Error("the reader's key is not valid".into()))?);
    while Kit::gather(node).is_ok_and(|now| now == kit) {
        sleep(LOOK_INTERVAL).await;
    }
    Ok(())
}

pub(super) struct Courier<'a> {
    pub(super) api: &'a Api,
    pub(super) name: String,
}

impl Courier<'_> {
    fn path(&self) -> String {
        format!("{SYSTEM}/pods/{}", self.name)
    }

    /// Leaves the pod running. The kit lacks the configuration.
    pub(super) async fn fetch(&self, image: &str, master: &str, sentinel: Option<&Value>) -> Result<Kit> {
        let (api, reader) = (self.api, Party::new()?);
        let node = api.get(&format!("/api/v1/nodes/{master}")).await?;
        let node = node
            .ok_or_else(|| Error(format!("the cluster has no node {master}; restart the kubelet there")))?;
        self.dismiss().await?;
        let pod = helpers::courier(&self.name, image, &node, &reader.public, sentinel);
        api.send("POST", &format!("{SYSTEM}/pods"), &pod).await?;
        let has_spoken = async || match condition(&api.get(&self.path()).await?.unwrap_or_default()) {
            Condition::Starting(reason) => refuse(reason),
            Condition::Failed(reason) => Ok(Err(reason)),
            Condition::Running | Condition::Succeeded => {
                let log =
                    api.send("GET", &format!("{}/log", self.path()), &Value::Null).await?.unwrap_or_default();
                match log.strip_suffix('\n').filter(|line| line.starts_with('k')) {
                    Some(line) => Ok(Ok(line.to_owned())),
                    None => refuse("it has printed nothing yet"),
                }
            }
        };
        let line = until(&format!("the pod {}", self.name), SOON, has_spoken).await?;
        let line = line.cannot(&format!("read the files of {master} with {image}"))?;
        Kit::decode(
            &reader
                .open(&line)
                .ok_or_else(|| Error(format!("the log of the pod {} is damaged", self.name)))?,
        )
    }

    /// Whether the kit that it has brought is still the master's.
    pub(super) async fn is_running(&self) -> Result<bool> {
        let pod = self.api.get(&self.path()).await?.unwrap_or_default();
        Ok(condition(&pod) == Condition::Running && pod["metadata"]["deletionTimestamp"].is_null())
    }

    pub(super) async fn dismiss(&self) -> Result<()> {
        self.api.send("DELETE", &self.path(), &json!({"gracePeriodSeconds": 0})).await.map(drop)
    }
}
