//! The one place that makes clients of object stores, for the continuous backup and for the operator's snapshots.
//!
//! Callers differ only in where their settings come from: a backup has a URL, and the operator a resource and a Secret.
//! Both turn those into object_store's named options, which override the provider's usual environment variables.
//! Opening a store calls nobody.

use std::{path::Path, sync::Arc, time::Duration};

use object_store::{
    ObjectStore, RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder, local::LocalFileSystem,
};

const DEFAULT_OPTIONS: [(&str, &str); 2] = [
    // This limits whole requests, and a large download outlasts the library's default. Callers limit each wait instead.
    ("timeout", "24h"),
    // A user who writes an endpoint with `http://` means it.
    ("allow_http", "true"),
];
/// Few, so that a failure shows soon. Callers try again themselves.
const MOST_RETRIES: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the option {0:?} is unknown")]
    UnknownOption(String),
    #[error(transparent)]
    Store(#[from] object_store::Error),
}

#[derive(Clone, Copy)]
pub enum Cloud {
    /// Amazon's, or any store that speaks its protocol.
    S3,
    Google,
    Azure,
}

/// How to reach one bucket, which Azure calls a container.
pub struct Bucket<'a> {
    pub cloud: Cloud,
    /// Such as `s3://BUCKET`. Without it, an option must name the bucket.
    pub url: Option<&'a str>,
    /// By object_store's names. Of two with the same name, the later counts.
    pub options: Vec<(&'a str, String)>,
    /// How long after its first attempt a request may still be tried again.
    pub retry_timeout: Duration,
}

impl Bucket<'_> {
    pub fn open(self) -> Result<Arc<dyn ObjectStore>, Error> {
        quorate_net::install_cryptography();
        let Self { cloud, url, options, retry_timeout } = self;
        let retry = RetryConfig { max_retries: MOST_RETRIES, retry_timeout, ..RetryConfig::default() };
        let options =
            DEFAULT_OPTIONS.map(|(name, value)| (name, value.to_owned())).into_iter().chain(options);
        // The three builders have the same methods, but share no trait.
        macro_rules! build {
            ($builder:ty) => {{
                let mut builder = <$builder>::from_env().with_retry(retry);
                if let Some(url) = url {
                    builder = builder.with_url(url);
                }
                for (name, value) in options {
                    let key = name.parse().map_err(|_| Error::UnknownOption(name.into()))?;
                    builder = builder.with_config(key, value);
                }
                Ok(Arc::new(builder.build()?))
            }};
        }
        match cloud {
            Cloud::S3 => build!(AmazonS3Builder),
            Cloud::Google => build!(GoogleCloudStorageBuilder),
            Cloud::Azure => build!(MicrosoftAzureBuilder),
        }
    }
}

/// A store whose objects are the files below `root`, which must exist. Each write is synced.
pub fn open_folder(root: &Path) -> Result<Arc<dyn ObjectStore>, Error> {
    Ok(Arc::new(LocalFileSystem::new_with_prefix(root)?.with_fsync(true)))
}
