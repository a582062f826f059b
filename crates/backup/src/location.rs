//! From a URL and the environment to a client of its store.

use std::{path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use object_store::{
    ObjectStore, RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder, local::LocalFileSystem, path::Path,
};
use url::{Position, Url};

use crate::Error;

/// The library limits whole requests, which no large download fits. Each wait has a limit of our own instead.
const REQUEST_LIMIT: &str = "24h";

#[derive(Clone)]
pub(crate) struct Location {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) prefix: Path,
    /// Without its options, which may hold secrets.
    pub(crate) url: String,
    /// For `file://`.
    pub(crate) folder: Option<PathBuf>,
}

impl Location {
    /// It calls nobody yet.
    pub(crate) fn open(text: &str) -> Result<Self, Error> {
        let invalid = |problem: &dyn std::fmt::Display| {
            Error::Other(format!(
                "the backup's URL is not valid: {problem}; use file:///FOLDER, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX \
                 or az://CONTAINER/PREFIX"
            ))
        };
        let url = Url::parse(text).map_err(|error| invalid(&error))?;
        if url.password().is_some() || !url.username().is_empty() {
            return Err(invalid(&"credentials belong in the environment"));
        }
        let bare = &url[..Position::AfterPath];
        // The HTTP client takes the process's own. It is already there if this is the second call.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, as it does on every other port")]
        rustls::crypto::ring::default_provider().install_default().ok();
        macro_rules! cloud {
            ($builder:ty) => {{
                let mut builder = <$builder>::from_env().with_url(bare).with_retry(quick_retries());
                for (key, value) in options(&url)? {
                    builder = builder.with_config(key, value);
                }
                (Arc::new(builder.build().map_err(Error::store)?) as Arc<dyn ObjectStore>, None)
            }};
        }
        let (store, folder) = match url.scheme() {
            "file" if url.query().is_none() => {
                let folder = url.to_file_path().map_err(|()| invalid(&"its path is not absolute"))?;
                (Arc::new(LocalFileSystem::new().with_fsync(true)) as _, Some(folder))
            }
            "file" => return Err(invalid(&"a folder has no options")),
            "s3" => cloud!(AmazonS3Builder),
            "gs" => cloud!(GoogleCloudStorageBuilder),
            "az" => cloud!(MicrosoftAzureBuilder),
            other => return Err(invalid(&format!("{other}:// is not supported"))),
        };
        let prefix = Path::from_url_path(url.path()).map_err(|error| invalid(&error))?;
        Ok(Self { store, prefix, url: bare.into(), folder })
    }
}

/// Failures should show, and callers try again themselves.
fn quick_retries() -> RetryConfig {
    RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() }
}

/// An endpoint that is written with `http://` is meant so.
fn options<K: FromStr>(url: &Url) -> Result<Vec<(K, String)>, Error> {
    let defaults =
        [("timeout", REQUEST_LIMIT), ("allow_http", "true")].map(|(name, value)| (name.into(), value.into()));
    let parse = |(name, value): (String, String)| match name.parse() {
        Ok(key) => Ok((key, value)),
        Err(_) => Err(Error::Other(format!("the backup's URL has the unknown option {name:?}; remove it"))),
    };
    defaults.into_iter().chain(url.query_pairs().into_owned()).map(parse).collect()
}
