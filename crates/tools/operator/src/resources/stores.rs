//! How an `EtcdBackup` or an `EtcdRestore` says where a snapshot lies.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Error,
    error::invalid,
    task::{Provider, Store},
};

/// The fields of which a storage type chooses one. Each `path` is `BUCKET/OBJECT`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Stores {
    s3: Option<S3>,
    abs: Option<Abs>,
    gcs: Option<Gcs>,
    oss: Option<Oss>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct S3 {
    path: String,
    #[serde(flatten)]
    access: S3Access,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct S3Access {
    aws_secret: String,
    endpoint: String,
    force_path_style: bool,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Abs {
    path: String,
    abs_secret: String,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Gcs {
    path: String,
    gcp_secret: String,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Oss {
    path: String,
    oss_secret: String,
    endpoint: String,
}

impl S3Access {
    pub(crate) fn store_at(self, path: String) -> Store {
        let Self { aws_secret: secret, endpoint, force_path_style } = self;
        Store { provider: Provider::S3, path, secret, endpoint, force_path_style }
    }
}

impl Stores {
    pub(crate) fn choose(self, storage_type: &str) -> Result<Store, Error> {
        let store = |provider, path, secret| Store { provider, path, secret, ..Store::default() };
        let chosen = match storage_type {
            "S3" => self.s3.map(|it| it.access.store_at(it.path)),
            "ABS" => self.abs.map(|it| store(Provider::Abs, it.path, it.abs_secret)),
            "GCS" => self.gcs.map(|it| store(Provider::Gcs, it.path, it.gcp_secret)),
            "OSS" => self
                .oss
                .map(|it| Store { endpoint: it.endpoint, ..store(Provider::Oss, it.path, it.oss_secret) }),
            other => {
                return invalid(format!("the storage type {other:?} is unknown; use S3, ABS, GCS or OSS"));
            }
        };
        let missing = || Error::Invalid(format!("spec.{} is missing; add it", storage_type.to_lowercase()));
        let store = chosen.ok_or_else(missing)?;
        store.split().map(drop).map(|()| store)
    }
}
