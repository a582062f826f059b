//! Where a snapshot lies, as a resource names it, and the client for that place.

use std::{fs, net::IpAddr, sync::Arc, time::Duration};

use chrono::{DateTime, NaiveDateTime, Utc};
use object_store::{
    ClientOptions, ObjectMeta, ObjectStore, RetryConfig, StaticCredentialProvider,
    aws::AmazonS3Builder,
    azure::MicrosoftAzureBuilder,
    gcp::{GcpCredential, GoogleCloudStorageBuilder},
    local::LocalFileSystem,
    path::Path,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Error,
    api::Namespace,
    error::invalid,
    pod::{claim_volume, mount, secret_volume},
};

const SECRET_DIR: &str = "/etc/quorate/store";
const VOLUME_DIR: &str = "/var/backups";
const TIME_FORMAT: &str = "%Y-%m-%d-%H:%M:%S";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Provider {
    #[default]
    S3,
    Abs,
    Gcs,
    Oss,
    /// The claim that the first part of the path names.
    Volume,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Store {
    pub(crate) provider: Provider,
    /// `BUCKET/OBJECT`.
    pub(crate) path: String,
    /// Without one, the pod's own identity is used.
    #[serde(alias = "awsSecret", alias = "absSecret", alias = "gcpSecret", alias = "ossSecret")]
    pub(crate) secret: String,
    pub(crate) endpoint: String,
    pub(crate) force_path_style: bool,
}

/// The fields of which a storage type chooses one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Stores {
    s3: Option<Store>,
    abs: Option<Store>,
    gcs: Option<Store>,
    oss: Option<Store>,
}

impl Stores {
    pub(crate) fn choose(self, storage_type: &str) -> Result<Store, Error> {
        let (provider, store) = match storage_type {
            "S3" => (Provider::S3, self.s3),
            "ABS" => (Provider::Abs, self.abs),
            "GCS" => (Provider::Gcs, self.gcs),
            "OSS" => (Provider::Oss, self.oss),
            other => {
                return invalid(format!("the storage type {other:?} is unknown; use S3, ABS, GCS or OSS"));
            }
        };
        let missing = || Error::Invalid(format!("spec.{} is missing; add it", storage_type.to_lowercase()));
        let store = Store { provider, ..store.ok_or_else(missing)? };
        store.split().map(drop).map(|()| store)
    }
}

impl Store {
    /// A pod whose Secret is missing would wait without a word.
    pub(crate) async fn check(&self, api: &Namespace) -> Result<(), Error> {
        self.split()?;
        if self.secret.is_empty() { Ok(()) } else { api.secret(&self.secret, []).await.map(drop) }
    }

    pub(super) fn equip(&self, spec: &mut Value, container: &mut Value) {
        if let (Provider::Volume, Ok((claim, _))) = (self.provider, self.split()) {
            mount(spec, container, VOLUME_DIR, claim_volume(claim));
        } else if !self.secret.is_empty() {
            mount(spec, container, SECRET_DIR, secret_volume(&self.secret));
        }
    }

    fn split(&self) -> Result<(&str, Path), Error> {
        let parts =
            self.path.split_once('/').and_then(|(bucket, rest)| Some((bucket, Path::parse(rest).ok()?)));
        let parts = parts.filter(|(bucket, path)| !bucket.is_empty() && path.filename().is_some());
        parts.ok_or_else(|| {
            Error::Invalid(format!("the path {:?} is not BUCKET/OBJECT; correct it", self.path))
        })
    }

    pub(super) fn open(&self) -> Result<Place, Error> {
        let (bucket, path) = self.split()?;
        let limit = Duration::from_secs(30);
        let retry = RetryConfig { max_retries: 3, retry_timeout: limit, ..RetryConfig::default() };
        // The library's limit is on whole requests, which no large download fits.
        let options =
            ClientOptions::new().with_allow_http(true).with_timeout_disabled().with_read_timeout(limit);
        macro_rules! built {
            ($builder:expr) => {
                $builder.with_retry(retry).with_client_options(options).build().map(|it| Arc::new(it) as _)
            };
        }
        let objects = match self.provider {
            Provider::S3 | Provider::Oss => built!(self.s3(bucket)?),
            Provider::Abs => built!(self.abs()?.with_container_name(bucket)),
            Provider::Gcs => built!(self.gcs()?.with_bucket_name(bucket)),
            Provider::Volume => {
                LocalFileSystem::new_with_prefix(VOLUME_DIR).map(|it| Arc::new(it.with_fsync(true)) as _)
            }
        };
        Ok(Place { objects: objects.map_err(|error| Error::failed("open the store", error))?, path })
    }

    fn read(&self, key: &str) -> Result<String, Error> {
        let text = fs::read_to_string(format!("{SECRET_DIR}/{key}")).map(|text| text.trim().to_owned());
        text.or_else(|_| invalid(format!("the Secret {:?} lacks {key:?}; add it", self.secret)))
    }

    fn s3(&self, bucket: &str) -> Result<AmazonS3Builder, Error> {
        let (mut builder, mut endpoint) =
            (AmazonS3Builder::from_env().with_bucket_name(bucket), self.endpoint.clone());
        if self.provider == Provider::Oss {
            endpoint = if endpoint.is_empty() { "oss-cn-hangzhou.aliyuncs.com".into() } else { endpoint };
            builder = builder.with_access_key_id(self.read("accessKeyID")?);
            builder = builder.with_secret_access_key(self.read("accessKeySecret")?);
        } else if !self.secret.is_empty() {
            let files = [self.read("credentials")?, self.read("config").unwrap_or_default()];
            let setting = |name: &str| files.iter().find_map(|file| default_profile(file, name));
            let (Some(id), Some(key)) = (setting("aws_access_key_id"), setting("aws_secret_access_key"))
            else {
                return invalid(format!(
                    "the Secret {:?} has no keys in its [default] profile; add them",
                    self.secret
                ));
            };
            builder = builder.with_access_key_id(id).with_secret_access_key(key);
            builder = setting("aws_session_token").into_iter().fold(builder, AmazonS3Builder::with_token);
            builder = setting("region").into_iter().fold(builder, AmazonS3Builder::with_region);
            endpoint =
                setting("endpoint_url").filter(|_| endpoint.is_empty()).map_or(endpoint, str::to_owned);
        }
        if !endpoint.is_empty() {
            let (url, is_virtual) = bucket_url(&endpoint, bucket, self.force_path_style);
            builder = builder.with_endpoint(url).with_virtual_hosted_style_request(is_virtual);
        }
        Ok(builder)
    }

    fn abs(&self) -> Result<MicrosoftAzureBuilder, Error> {
        let (builder, account) = (MicrosoftAzureBuilder::new(), self.read("storage-account")?);
        let domain = match &self.read("cloud").unwrap_or_default().to_lowercase()[..] {
            "" | "azurepubliccloud" => "windows.net",
            "azurechinacloud" => "chinacloudapi.cn",
            "azureusgovernmentcloud" => "usgovcloudapi.net",
            other => {
                return invalid(format!(
                    "the cloud {other:?} is unknown; correct the Secret {:?}",
                    self.secret
                ));
            }
        };
        let builder = builder.with_endpoint(format!("https://{account}.blob.core.{domain}"));
        Ok(builder.with_account(account).with_access_key(self.read("storage-key")?))
    }

    fn gcs(&self) -> Result<GoogleCloudStorageBuilder, Error> {
        let builder = GoogleCloudStorageBuilder::from_env();
        Ok(match self.read("access-token") {
            _ if self.secret.is_empty() => builder,
            Ok(bearer) => {
                builder.with_credentials(Arc::new(StaticCredentialProvider::new(GcpCredential { bearer })))
            }
            Err(_) => builder.with_service_account_key(self.read("credentials.json")?),
        })
    }
}

/// A setting from one of AWS's two files.
fn default_profile<'a>(file: &'a str, name: &str) -> Option<&'a str> {
    let lines =
        file.lines().map(str::trim).skip_while(|line| !["[default]", "[profile default]"].contains(line));
    let mut settings =
        lines.skip(1).take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    settings.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// Also whether the bucket is in the host's name.
fn bucket_url(endpoint: &str, bucket: &str, force_path_style: bool) -> (String, bool) {
    let (scheme, host) = endpoint.split_once("://").unwrap_or(("https", endpoint));
    let is_address =
        host.starts_with('[') || host.split([':', '/']).next().is_some_and(|it| it.parse::<IpAddr>().is_ok());
    match force_path_style || is_address {
        true => (format!("{scheme}://{host}"), false),
        false => (format!("{scheme}://{bucket}.{host}"), true),
    }
}

pub(super) struct Place {
    pub(super) objects: Arc<dyn ObjectStore>,
    pub(super) path: Path,
}

impl Place {
    pub(super) fn periodic_path(&self, revision: i64, time: DateTime<Utc>) -> Result<Path, Error> {
        let path = Path::parse(format!("{}_v{revision}_{}", self.path, time.format(TIME_FORMAT)));
        path.map_err(|error| Error::failed("name the snapshot", error))
    }

    /// The oldest first. Revisions say nothing of that, since a cluster may have been made anew.
    pub(super) async fn periodic(&self) -> Result<Vec<ObjectMeta>, Error> {
        let listed = self.objects.list_with_delimiter(self.path.parent().as_ref()).await;
        let mut objects = listed.map_err(|error| Error::failed("list the snapshots", error))?.objects;
        let taken_at = |object: &ObjectMeta| {
            let suffix = object.location.as_ref().strip_prefix(self.path.as_ref())?.strip_prefix("_v")?;
            let (_, time) = suffix.split_once('_').filter(|(revision, _)| revision.parse::<i64>().is_ok())?;
            NaiveDateTime::parse_from_str(time, TIME_FORMAT).ok()
        };
        objects.retain(|object| taken_at(object).is_some());
        objects.sort_by_key(taken_at);
        Ok(objects)
    }
}

#[cfg(test)]
mod tests {
    use object_store::{ObjectStoreExt, memory::InMemory};

    use super::*;

    #[test]
    fn only_the_default_profile_counts() {
        let file = "[other]\nregion = a\n[default]\n# region = b\nkey=x=y\n[last]\nregion = c\n";
        assert_eq!([default_profile(file, "region"), default_profile(file, "key")], [None, Some("x=y")]);
    }

    #[test]
    fn the_bucket_goes_into_a_name_and_never_into_an_address() {
        assert_eq!(bucket_url("s3.test", "b", false), ("https://b.s3.test".into(), true));
        assert_eq!(bucket_url("http://s3.test:9", "b", true), ("http://s3.test:9".into(), false));
        assert_eq!(bucket_url("http://10.0.0.1:9", "b", false), ("http://10.0.0.1:9".into(), false));
    }

    #[tokio::test]
    async fn periodic_snapshots_are_in_order_of_time_and_leave_out_their_neighbours() {
        let place = Place { objects: Arc::new(InMemory::new()), path: "db".into() };
        let [old, new] = ["db_v900_2026-01-01-10:00:00", "db_v7_2026-01-02-09:00:00"];
        for name in [new, old, "db", "db_v2", "db_v1_x_v7_2026-01-02-09:00:00", "db2_v7_2026-01-02-09:00:00"]
        {
            place.objects.put(&Path::parse(name).unwrap(), "x".into()).await.unwrap();
        }
        let found = place.periodic().await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|object| object.location.as_ref())), [old, new]);
    }
}
