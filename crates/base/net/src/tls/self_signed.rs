//! The certificate behind `--auto-tls` and `--peer-auto-tls`.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::pki_types::UnixTime;
use rustls::sign::CertifiedKey;

use super::certificate::Certificate;
use super::watched::Watched;
use super::{Role, identity};
use crate::{Endpoint, Error};

const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
/// Keeps the end date within X.509's four-digit years.
const MAX_YEARS: u32 = 5000;
/// For clients that pin the certificate and whose clocks are behind ours.
const BACKDATING: Duration = Duration::from_secs(60 * 60);

/// Loads the certificate of an earlier start, or makes one if that is missing, expired or unusable.
pub fn keep(
    role: Role,
    auto_dir: &Path,
    hosts: &[Endpoint],
    years: u32,
) -> Result<Watched<CertifiedKey>, Error> {
    if years == 0 {
        return Err(Error("--self-signed-cert-validity is 0; give at least 1 year".to_owned()));
    }
    let directory = auto_dir.join(match role {
        Role::Client => "client",
        Role::Peer => "peer",
    });
    let files = ["cert.pem", "key.pem"].map(|name| role.file("auto-tls", &directory.join(name)));
    let load = || Watched::load(files.clone(), identity::parse);
    if let Ok(kept) = load()
        && Certificate::parse(&kept.current().cert[0]).is_some_and(|leaf| leaf.is_valid_at(UnixTime::now()))
    {
        return Ok(kept);
    }
    let [certificate_file, key_file] = &files;
    let (certificate, key) = generate(hosts, years.min(MAX_YEARS)).map_err(|error| {
        certificate_file
            .error(format!("cannot be generated: {error}; set {} instead", role.flag("cert-file")))
    })?;
    // No sync: whatever a crash leaves of the pair fails to load and is made again.
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&directory)
        .and_then(|()| replace(&key_file.path, &key, 0o600))
        .and_then(|()| replace(&certificate_file.path, &certificate, 0o644))
        .map_err(|error| {
            certificate_file.error(format!("cannot be written: {error}; make its directory writable"))
        })?;
    tracing::info!(path = %certificate_file.path.display(), "created a self-signed certificate");
    load()
}

fn generate(hosts: &[Endpoint], years: u32) -> Result<(String, String), rcgen::Error> {
    let mut names: Vec<_> =
        hosts.iter().map(Endpoint::host).filter(|host| !host.is_empty()).map(String::from).collect();
    names.sort();
    names.dedup();
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "quorate");
    params.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    let now = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(UnixTime::now().as_secs());
    (params.not_before, params.not_after) = (now - BACKDATING, now + YEAR * years);
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    Ok((params.self_signed(&key)?.pem(), key.serialize_pem()))
}

/// Writes a new file, since an old one would keep its permissions.
fn replace(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    if fs::symlink_metadata(path).is_ok() {
        fs::remove_file(path)?;
    }
    OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?.write_all(text.as_bytes())
}
