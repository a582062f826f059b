//! Where a snapshot lies, as a resource names it, and the client for that place.

use std::{fs, net::IpAddr};

use chrono::{DateTime, NaiveDateTime, Utc};
use object_store::{ObjectMeta, path::Path};
use quorate_buckets::{Bucket, Cloud};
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

/// By object_store's names.
type Options = Vec<(&'static str, String)>;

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

/// Where a snapshot lies, in the form that records and tasks hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Store {
    pub(crate) provider: Provider,
    /// `BUCKET/OBJECT`.
    pub(crate) path: String,
    /// The Secret with the credentials. If this is empty, the pod's own identity is used.
    pub(crate) secret: String,
    pub(crate) endpoint: String,
    pub(crate) force_path_style: bool,
}

impl Store {
    /// Checks the path and the Secret beforehand, since a pod whose Secret is missing would wait without a word.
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

    /// The bucket, and the path within it.
    pub(crate) fn split(&self) -> Result<(&str, Path), Error> {
        let parts =
            self.path.split_once('/').and_then(|(bucket, rest)| Some((bucket, Path::parse(rest).ok()?)));
        let parts = parts.filter(|(bucket, path)| !bucket.is_empty() && path.filename().is_some());
        parts.ok_or_else(|| {
            Error::Invalid(format!("the path {:?} is not BUCKET/OBJECT; correct it", self.path))
        })
    }

    pub(super) fn open(&self) -> Result<Place, Error> {
        let (bucket, path) = self.split()?;
        let open_bucket = |cloud, options: Options| Bucket { cloud, url: None, options }.open();
        let objects = match self.provider {
            Provider::S3 | Provider::Oss => open_bucket(Cloud::S3, self.s3_options(bucket)?),
            Provider::Abs => open_bucket(Cloud::Azure, self.abs_options(bucket)?),
            Provider::Gcs => open_bucket(Cloud::Google, self.gcs_options(bucket)?),
            Provider::Volume => quorate_buckets::Store::of_folder(VOLUME_DIR.as_ref()),
        };
        Ok(Place { store: objects.map_err(|error| Error::failed("open the store", error))?, path })
    }

    fn read(&self, key: &str) -> Result<String, Error> {
        let text = fs::read_to_string(format!("{SECRET_DIR}/{key}")).map(|text| text.trim().to_owned());
        text.or_else(|_| invalid(format!("the Secret {:?} lacks {key:?}; add it", self.secret)))
    }

    fn s3_options(&self, bucket: &str) -> Result<Options, Error> {
        let (mut options, mut endpoint) = (vec![("bucket", bucket.to_owned())], self.endpoint.clone());
        if self.provider == Provider::Oss {
            endpoint = if endpoint.is_empty() { "oss-cn-hangzhou.aliyuncs.com".into() } else { endpoint };
            options.push(("access_key_id", self.read("accessKeyID")?));
            options.push(("secret_access_key", self.read("accessKeySecret")?));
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
            options.extend([("access_key_id", id.to_owned()), ("secret_access_key", key.to_owned())]);
            options.extend(setting("aws_session_token").map(|token| ("session_token", token.to_owned())));
            options.extend(setting("region").map(|region| ("region", region.to_owned())));
            endpoint =
                setting("endpoint_url").filter(|_| endpoint.is_empty()).map_or(endpoint, str::to_owned);
        }
        if !endpoint.is_empty() {
            let (url, is_virtual) = bucket_url(&endpoint, bucket, self.force_path_style);
            options.extend([("endpoint", url), ("virtual_hosted_style_request", is_virtual.to_string())]);
        }
        Ok(options)
    }

    fn abs_options(&self, container: &str) -> Result<Options, Error> {
        let account = self.read("storage-account")?;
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
        Ok(vec![
            ("container_name", container.to_owned()),
            ("endpoint", format!("https://{account}.blob.core.{domain}")),
            ("account_name", account),
            ("access_key", self.read("storage-key")?),
        ])
    }

    fn gcs_options(&self, bucket: &str) -> Result<Options, Error> {
        let mut options = vec![("bucket", bucket.to_owned())];
        match self.read("access-token") {
            _ if self.secret.is_empty() => {}
            Ok(token) => options.push(("bearer_token", token)),
            Err(_) => options.push(("service_account_key", self.read("credentials.json")?)),
        }
        Ok(options)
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

/// The endpoint's URL, and whether the bucket is part of its host name.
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
    pub(super) store: quorate_buckets::Store,
    pub(super) path: Path,
}

impl Place {
    pub(super) fn periodic_path(&self, revision: i64, time: DateTime<Utc>) -> Result<Path, Error> {
        let path = Path::parse(format!("{}_v{revision}_{}", self.path, time.format(TIME_FORMAT)));
        path.map_err(|error| Error::failed("name the snapshot", error))
    }

    /// The periodic snapshots, the oldest first. They are ordered by time, since a cluster that is made anew starts its
    /// revisions again.
    pub(super) async fn periodic(&self) -> Result<Vec<ObjectMeta>, Error> {
        let folder = self.path.parent();
        let listed = self.store.ask(|| self.store.objects.list_with_delimiter(folder.as_ref())).await;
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
        let place = Place { store: quorate_buckets::Store::of_cloud(InMemory::new()), path: "db".into() };
        let [old, new] = ["db_v900_2026-01-01-10:00:00", "db_v7_2026-01-02-09:00:00"];
        for name in [new, old, "db", "db_v2", "db_v1_x_v7_2026-01-02-09:00:00", "db2_v7_2026-01-02-09:00:00"]
        {
            place.store.objects.put(&Path::parse(name).unwrap(), "x".into()).await.unwrap();
        }
        let found = place.periodic().await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|object| object.location.as_ref())), [old, new]);
    }
}
