//! `spec.TLS.issued`: a CA for each cluster, and certificates that are renewed in place. Members read their files anew
//! at each handshake, so none is restarted.

use std::{collections::BTreeMap, time::Duration};

use chrono::Utc;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde_json::{Value, json};
use x509_parser::pem::parse_x509_pem;

use super::context::Cluster;
use crate::{
    Error,
    api::{Kind, digest, secret_values},
    owner::DIGEST,
    resources::{MOST_VALIDITY_HOURS, Party},
};

const HOUR: i64 = 60 * 60;
const YEAR: i64 = MOST_VALIDITY_HOURS as i64 * HOUR;
const DEFAULT_VALIDITY_HOURS: u64 = 90 * 24;

type Files = BTreeMap<String, String>;

impl Cluster {
    pub(super) async fn issue_certificates(&self) -> Result<(), Error> {
        let Some(issued) = &self.spec.tls.issued else { return Ok(()) };
        let validity = issued.validity_hours.unwrap_or(DEFAULT_VALIDITY_HOURS) as i64 * HOUR;
        let (now, name) = (Utc::now().timestamp(), format!("{}-ca", self.name()));
        let unmade = |error| Error::failed("issue a certificate", error);
        let stored = self.owner.get_own(Kind::SECRET, &name).await?.unwrap_or_default();
        let authority = advance_authority(secret_values(&stored), now).map_err(unmade)?;
        if authority != secret_values(&stored) {
            self.store(&name, &stored, &authority, "").await?;
        }
        for party in Party::ALL {
            let (name, hosts) = (self.spec.secret(self.name(), party).unwrap_or_default(), self.hosts(party));
            let stored = self.owner.get_own(Kind::SECRET, &name).await?.unwrap_or_default();
            let inputs = digest(&json!([hosts, validity, bundle(&authority)]));
            if stored["metadata"]["annotations"][DIGEST] != inputs
                || is_due(&secret_values(&stored), party, validity, now)
            {
                let files = issue(&authority, party, hosts, validity, now).map_err(unmade)?;
                self.store(&name, &stored, &files, &inputs).await?;
            }
        }
        Ok(())
    }

    fn hosts(&self, party: Party) -> Vec<String> {
        let (addressing, service, namespace) =
            (&self.record.addressing, self.service_name(), &self.owner.api.name);
        let mut hosts = match party {
            Party::Client => Vec::new(),
            Party::Peer => vec![addressing.host("*")],
            Party::Server => {
                let own = [addressing.host("*"), addressing.service_host(), format!("{service}.{namespace}")];
                let stems = [format!("*.{}.{namespace}", self.name()), format!("{service}.{namespace}")];
                let usual = stems
                    .iter()
                    .flat_map(|stem| [format!("{stem}.svc"), format!("{stem}.svc.cluster.local")]);
                usual.chain(own).chain([service, "localhost".into(), "127.0.0.1".into()]).collect()
            }
        };
        hosts.sort();
        hosts.dedup();
        hosts
    }

    async fn store(&self, name: &str, stored: &Value, files: &Files, inputs: &str) -> Result<(), Error> {
        let mut metadata = self.owner.metadata(name, json!({}));
        for field in ["resourceVersion", "annotations"] {
            metadata[field] = stored["metadata"][field].clone();
        }
        metadata["annotations"][DIGEST] = inputs.into();
        self.owner.api.put(Kind::SECRET, json!({"metadata": metadata, "stringData": files})).await?;
        self.owner.announce("CertificateIssued", &format!("wrote the Secret {name}")).await;
        Ok(())
    }
}

/// Creates or renews the CA. One lasts ten years. Its successor is made and trusted in the ninth, and does the signing
/// from the tenth on, so that no certificate outlives its CA.
fn advance_authority(mut files: Files, now: i64) -> Result<Files, rcgen::Error> {
    let left = expiry(files.get("tls.crt")).map(|expiry| expiry - now);
    let mut rename = |from: &str, to: &str| files.remove(from).and_then(|text| files.insert(to.into(), text));
    match left {
        Some(left) if left < YEAR && rename("next.key", "tls.key").is_some() => {
            rename("tls.crt", "previous.crt");
            rename("next.crt", "tls.crt");
        }
        Some(left) if left >= 2 * YEAR || files.contains_key("next.crt") => {}
        _ => {
            let mut params = parameters(Vec::new(), &format!("quorate CA {now}"), 10 * YEAR, now)?;
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            let (key, stem) = (KeyPair::generate()?, if left.is_some() { "next" } else { "tls" });
            files.insert(format!("{stem}.crt"), params.self_signed(&key)?.pem());
            files.insert(format!("{stem}.key"), key.serialize_pem());
        }
    }
    Ok(files)
}

fn bundle(authority: &Files) -> String {
    authority.iter().filter(|(name, _)| name.ends_with(".crt")).map(|(_, text)| &text[..]).collect()
}

fn is_due(files: &Files, party: Party, validity: i64, now: i64) -> bool {
    expiry(files.get(party.keys()[0])).is_none_or(|expiry| expiry - now < validity / 3)
}

fn issue(
    authority: &Files,
    party: Party,
    hosts: Vec<String>,
    validity: i64,
    now: i64,
) -> Result<Files, rcgen::Error> {
    let file = |name: &str| authority.get(name).map_or("", String::as_str);
    let issuer = Issuer::from_ca_cert_pem(file("tls.crt"), KeyPair::from_pem(file("tls.key"))?)?;
    // With auth on, a client is the user that its certificate names.
    let mut params =
        parameters(hosts, if party == Party::Client { "root" } else { party.name() }, validity, now)?;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
        .extended_key_usages
        .extend((party != Party::Client).then_some(ExtendedKeyUsagePurpose::ServerAuth));
    params
        .extended_key_usages
        .extend((party != Party::Server).then_some(ExtendedKeyUsagePurpose::ClientAuth));
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let texts = [params.signed_by(&key, &issuer)?.pem(), key.serialize_pem(), bundle(authority)];
    Ok(party.keys().map(str::to_owned).into_iter().zip(texts).collect())
}

fn parameters(
    hosts: Vec<String>,
    name: &str,
    validity: i64,
    now: i64,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    let at = |seconds: i64| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds.unsigned_abs());
    // Nodes' clocks may be behind.
    (params.not_before, params.not_after) = (at(now - HOUR), at(now + validity));
    Ok(params)
}

fn expiry(certificate: Option<&String>) -> Option<i64> {
    let (_, pem) = parse_x509_pem(certificate?.as_bytes()).ok()?;
    Some(pem.parse_x509().ok()?.validity().not_after.timestamp())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rustls::{
        RootCertStore,
        crypto::aws_lc_rs::default_provider,
        pki_types::{CertificateDer, UnixTime, pem::PemObject},
        server::WebPkiClientVerifier,
    };

    use super::*;

    fn trusts(verifier: &Files, caller: &Files, now: i64) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(verifier["peer-ca.crt"].as_bytes()).flatten(),
        );
        let verifier =
            WebPkiClientVerifier::builder_with_provider(Arc::new(roots), default_provider().into())
                .build()
                .unwrap();
        let certificate = CertificateDer::from_pem_slice(caller["peer.crt"].as_bytes()).unwrap();
        verifier
            .verify_client_cert(
                &certificate,
                &[],
                UnixTime::since_unix_epoch(Duration::from_secs(now as u64)),
            )
            .is_ok()
    }

    #[test]
    fn for_thirty_years_a_member_with_last_months_files_and_one_with_todays_trust_each_other() {
        let (mut authority, mut files, mut signers) = (Files::new(), Files::new(), Vec::new());
        for now in (30 * 12..60 * 12).map(|month| month * YEAR / 12) {
            let (old_bundle, old_files) = (bundle(&authority), files.clone());
            authority = advance_authority(authority, now).unwrap();
            if bundle(&authority) != old_bundle || is_due(&files, Party::Peer, YEAR, now) {
                files = issue(&authority, Party::Peer, vec!["*.a.b.svc".into()], YEAR, now).unwrap();
            }
            assert!(
                old_files.is_empty() || (trusts(&files, &old_files, now) && trusts(&old_files, &files, now)),
                "{now}"
            );
            signers.push(authority["tls.key"].clone());
        }
        signers.dedup();
        assert_eq!(signers.len(), 4);
    }
}
