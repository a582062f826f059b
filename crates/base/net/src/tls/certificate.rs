//! The facts that we need from an X.509 certificate, of any version.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{CertificateError, OtherError};
use x509_parser::asn1_rs::Tag;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509Certificate, X509Name, X509Version};

use super::watched::Contents;
use crate::Error;

#[derive(Clone, Copy, Debug)]
pub enum Usage {
    Server,
    Client,
}

#[derive(Debug)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    /// Big-endian, without leading zeros.
    pub serial: Vec<u8>,
    pub subject: Vec<u8>,
    pub issuer: Vec<u8>,
    pub public_key: SubjectPublicKeyInfoDer<'static>,
    pub signed_part: Vec<u8>,
    pub signature: Vec<u8>,
    pub common_name: Option<String>,
    pub dns_names: Vec<String>,
    pub addresses: Vec<IpAddr>,
    pub is_version_1: bool,
    pub is_ca: bool,
    pub max_intermediates: Option<u32>,
    pub has_unknown_critical_extension: bool,
    valid_seconds: RangeInclusive<i64>,
    key_may_sign_certificates: bool,
    is_for_servers: bool,
    is_for_clients: bool,
}

impl Certificate {
    pub fn parse(der: &[u8]) -> Option<Self> {
        let (_, parsed) = X509Certificate::from_der(der).ok().filter(|(rest, _)| rest.is_empty())?;
        let constraints = parsed.basic_constraints().ok()?.map(|extension| extension.value);
        let key_usage = parsed.key_usage().ok()?.map(|extension| extension.value);
        let purposes = parsed.extended_key_usage().ok()?.map(|extension| extension.value);
        let alternative_names = parsed.subject_alternative_name().ok()?;
        let (mut dns_names, mut addresses) = (Vec::new(), Vec::new());
        for name in alternative_names.iter().flat_map(|extension| &extension.value.general_names) {
            match name {
                GeneralName::DNSName(name) => dns_names.push(name.to_ascii_lowercase()),
                GeneralName::IPAddress(octets) => addresses.push(address_from(octets)?),
                _ => {}
            }
        }
        let mut critical = parsed.extensions().iter().filter(|extension| extension.critical);
        Some(Self {
            der: der.to_vec().into(),
            serial: parsed.serial.to_bytes_be(),
            subject: parsed.subject().as_raw().to_vec(),
            issuer: parsed.issuer().as_raw().to_vec(),
            public_key: parsed.public_key().raw.to_vec().into(),
            signed_part: parsed.tbs_certificate.as_ref().to_vec(),
            signature: parsed.signature_value.data.to_vec(),
            common_name: common_name(parsed.subject()),
            dns_names,
            addresses,
            is_version_1: parsed.version() == X509Version::V1,
            is_ca: constraints.is_some_and(|constraints| constraints.ca),
            max_intermediates: constraints.and_then(|constraints| constraints.path_len_constraint),
            has_unknown_critical_extension: critical
                .any(|extension| !is_understood(extension.parsed_extension())),
            valid_seconds: parsed.validity().not_before.timestamp()..=parsed.validity().not_after.timestamp(),
            key_may_sign_certificates: key_usage.is_none_or(|usage| usage.key_cert_sign()),
            is_for_servers: purposes.is_none_or(|purposes| purposes.any || purposes.server_auth),
            is_for_clients: purposes.is_none_or(|purposes| purposes.any || purposes.client_auth),
        })
    }

    /// The file's certificates in order, or an error if it has none.
    pub fn parse_pem(Contents { file, bytes }: Contents<'_>) -> Result<Vec<Self>, Error> {
        let certificates: Option<Vec<_>> =
            CertificateDer::pem_slice_iter(bytes).map(|der| Self::parse(&der.ok()?)).collect();
        match certificates {
            None => Err(file.error("holds a damaged or incomplete certificate; copy or issue it again")),
            Some(certificates) if certificates.is_empty() => {
                Err(file.error("holds no PEM certificate; give a file with a BEGIN CERTIFICATE block"))
            }
            Some(certificates) => Ok(certificates),
        }
    }

    /// In seconds since 1970.
    pub fn expiry(&self) -> i64 {
        *self.valid_seconds.end()
    }

    pub fn is_valid_at(&self, time: UnixTime) -> bool {
        i64::try_from(time.as_secs()).is_ok_and(|seconds| self.valid_seconds.contains(&seconds))
    }

    pub fn is_for(&self, usage: Usage) -> bool {
        match usage {
            Usage::Server => self.is_for_servers,
            Usage::Client => self.is_for_clients,
        }
    }

    /// Whether this may sign other certificates. Version 1 has no way to say "CA", so any trusted one of that version
    /// may.
    pub fn may_issue(&self) -> bool {
        (self.is_ca || self.is_version_1) && self.key_may_sign_certificates
    }

    /// Whether a SAN matches this name or IP address. As in Go, the CN never counts, and a wildcard stands
    /// for one label under any suffix: webpki would refuse the `*.etcd` of a Kubernetes headless service.
    pub fn covers(&self, host: &str) -> bool {
        if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
            return self.addresses.contains(&address.to_canonical());
        }
        let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        let wildcard = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        self.dns_names.iter().any(|name| *name == host || Some(name) == wildcard.as_ref())
    }

    /// The SANs, for messages.
    pub fn names(&self) -> String {
        let addresses = self.addresses.iter().map(IpAddr::to_string);
        quote_all(&Vec::from_iter(self.dns_names.iter().cloned().chain(addresses)))
    }
}

/// A list for a message. Each name is quoted, since a stranger may have chosen it.
pub fn quote_all(names: &[String]) -> String {
    match names {
        [] => "no name".into(),
        _ => Vec::from_iter(names.iter().map(|name| format!("{name:?}"))).join(", "),
    }
}

fn address_from(octets: &[u8]) -> Option<IpAddr> {
    let address =
        <[u8; 4]>::try_from(octets).map(IpAddr::from).or(<[u8; 16]>::try_from(octets).map(IpAddr::from));
    Some(address.ok()?.to_canonical())
}

/// Of several common names Go takes the last. It becomes a user name, so we must take the same.
fn common_name(subject: &X509Name<'_>) -> Option<String> {
    let attribute = subject.iter_common_name().last()?;
    let name = match attribute.attr_value().tag() {
        // What older OpenSSL writes for a name with an underscore or a star.
        Tag::T61String => str::from_utf8(attribute.as_slice()).ok()?,
        _ => attribute.as_str().ok()?,
    };
    (!name.is_empty()).then(|| name.to_owned())
}

fn is_understood(extension: &ParsedExtension<'_>) -> bool {
    matches!(
        extension,
        ParsedExtension::BasicConstraints(_)
            | ParsedExtension::KeyUsage(_)
            | ParsedExtension::ExtendedKeyUsage(_)
            | ParsedExtension::SubjectAlternativeName(_)
    )
}

/// Refuses a certificate for a reason that reaches our log. The other side sees only an alert.
pub fn refusal(reason: impl Into<String>) -> rustls::Error {
    CertificateError::Other(OtherError(Arc::new(Error(reason.into())))).into()
}
