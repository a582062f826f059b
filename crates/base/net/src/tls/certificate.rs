//! The facts that we need from an X.509 certificate, of any version.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer, UnixTime};
use x509_parser::asn1_rs::Tag;
use x509_parser::oid_registry as oids;
use x509_parser::prelude::{
    ASN1Time, AlgorithmIdentifier, FromDer, GeneralName, ParsedExtension, SubjectPublicKeyInfo,
    X509Certificate, X509Name, X509Version,
};
use x509_parser::public_key::PublicKey;
use x509_parser::signature_algorithm::SignatureAlgorithm;

use super::watched::Contents;
use crate::Error;

pub const SUPPORTED_KEYS: &str = "RSA of 2048 to 8192 bits, ECDSA on P-256, P-384 or P-521, or Ed25519";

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
    /// All that follows that: the signature's algorithm, and the signature.
    pub trailer: Vec<u8>,
    pub signature: Vec<u8>,
    pub common_name: Option<String>,
    pub dns_names: Vec<String>,
    pub addresses: Vec<IpAddr>,
    pub is_version_1: bool,
    pub is_ca: bool,
    pub max_intermediates: Option<u32>,
    pub has_unknown_critical_extension: bool,
    pub has_name_constraints: bool,
    pub is_signed_with_weak_hash: bool,
    /// What is wrong with its key, as in "has an RSA key of 1024 bits".
    pub key_flaw: Option<String>,
    /// Its subject and its issuer, quoted for messages.
    pub title: String,
    pub issuer_title: String,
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
            trailer: der[parsed.tbs_certificate.as_ref().as_ptr_range().end.addr() - der.as_ptr().addr()..]
                .to_vec(),
            signature: parsed.signature_value.data.to_vec(),
            common_name: common_name(parsed.subject()),
            dns_names,
            addresses,
            is_version_1: parsed.version() == X509Version::V1,
            is_ca: constraints.is_some_and(|constraints| constraints.ca),
            max_intermediates: constraints.and_then(|constraints| constraints.path_len_constraint),
            has_unknown_critical_extension: critical
                .any(|extension| !is_understood(extension.parsed_extension())),
            has_name_constraints: parsed.name_constraints().ok()?.is_some(),
            is_signed_with_weak_hash: is_weak(&parsed.signature_algorithm),
            key_flaw: key_flaw(parsed.public_key()),
            title: title(parsed.subject()),
            issuer_title: title(parsed.issuer()),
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

    /// What is wrong with its dates.
    pub fn date_flaw(&self, now: UnixTime) -> Option<String> {
        let date = |seconds| ASN1Time::from_timestamp(seconds).map(|it| it.to_string()).unwrap_or_default();
        let (start, end) = self.valid_seconds.clone().into_inner();
        (!self.is_valid_at(now)).then(|| match now.as_secs() as i64 > end {
            true => format!("has expired, on {}; renew it, or correct the clock", date(end)),
            false => format!("is not valid before {}; correct the clock", date(start)),
        })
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

    pub fn has_no_names(&self) -> bool {
        self.addresses.is_empty() && self.dns_names.is_empty()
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

fn title(name: &X509Name<'_>) -> String {
    let organization = || Some(name.iter_organization().next()?.as_str().ok()?.to_owned());
    common_name(name)
        .or_else(organization)
        .map_or_else(|| "without a name".into(), |name| format!("{name:?}"))
}

/// Policies restrict nothing until a CA demands one.
fn is_understood(extension: &ParsedExtension<'_>) -> bool {
    use ParsedExtension::*;
    match extension {
        BasicConstraints(_)
        | KeyUsage(_)
        | ExtendedKeyUsage(_)
        | SubjectAlternativeName(_)
        | NameConstraints(_)
        | CRLDistributionPoints(_)
        | CertificatePolicies(_)
        | PolicyMappings(_)
        | InhibitAnyPolicy(_) => true,
        PolicyConstraints(constraints) => constraints.require_explicit_policy.is_none(),
        _ => false,
    }
}

fn is_weak(signature: &AlgorithmIdentifier<'_>) -> bool {
    const ECDSA_WITH_SHA1: &str = "1.2.840.10045.4.1";
    match SignatureAlgorithm::try_from(signature) {
        Ok(SignatureAlgorithm::RSASSA_PSS(parameters)) => {
            *parameters.hash_algorithm_oid() == oids::OID_HASH_SHA1
        }
        _ => {
            [oids::OID_PKCS1_SHA1WITHRSA, oids::OID_SHA1_WITH_RSA, oids::OID_PKCS1_MD5WITHRSAENC]
                .contains(&signature.algorithm)
                || signature.algorithm.to_id_string() == ECDSA_WITH_SHA1
        }
    }
}

fn key_flaw(key: &SubjectPublicKeyInfo<'_>) -> Option<String> {
    let curve = key.algorithm.parameters.as_ref().and_then(|parameters| parameters.as_oid().ok());
    let curves = [oids::OID_EC_P256, oids::OID_NIST_EC_P384, oids::OID_NIST_EC_P521];
    let kind = match key.parsed() {
        Ok(PublicKey::RSA(key)) => {
            let (bytes, leading) =
                (key.modulus.len(), key.modulus.iter().position(|byte| *byte != 0).unwrap_or(0));
            let bits = 8 * (bytes - leading)
                - key.modulus.get(leading).map_or(0, |byte| byte.leading_zeros() as usize);
            (!(2048..=8192).contains(&bits)).then(|| format!("an RSA key of {bits} bits"))?
        }
        Ok(PublicKey::EC(_)) if curve.is_some_and(|curve| curves.contains(&curve)) => return None,
        _ if key.algorithm.algorithm == oids::OID_SIG_ED25519 => return None,
        _ => "a kind of key that is not supported".to_owned(),
    };
    Some(format!("has {kind}; issue it again with {SUPPORTED_KEYS}"))
}
