//! From options to a client of a cloud's bucket.

use std::time::Duration;

use object_store::{
    RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder, gcp::GoogleCloudStorageBuilder,
};

use crate::store::{Error, Store};

/// The library's own limits count from a request's start, however well it is going.
const UNLIMITED: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// Few, so that a store which is down shows soon.
const MOST_RETRIES: usize = 2;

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
}

impl Bucket<'_> {
    pub fn open(self) -> Result<Store, Error> {
        let Self { cloud, url, options } = self;
        let retry =
            RetryConfig { max_retries: MOST_RETRIES, retry_timeout: UNLIMITED, ..RetryConfig::default() };
        // The three builders have the same methods, but share no trait.
        macro_rules! build {
            ($builder:ty, $allow_http:literal, $endpoint:literal) => {{
                let key = |name: &str| name.parse().map_err(|_| Error::UnknownOption(name.into()));
                let mut builder = <$builder>::from_env().with_retry(retry);
                if let Some(url) = url {
                    builder = builder.with_url(url);
                }
                // A user who writes an endpoint with `http://` means it, unless they have said otherwise.
                let allow_http = std::env::var($allow_http).unwrap_or_else(|_| "true".into());
                let defaults = [("timeout", format!("{}s", UNLIMITED.as_secs())), ("allow_http", allow_http)];
                for (name, value) in defaults.into_iter().chain(options) {
                    builder = builder.with_config(key(name)?, value);
                }
                let setting = |name| {
                    key(name).map(|key| builder.get_config_value(&key).unwrap_or_default().to_lowercase())
                };
                if setting($endpoint)?.starts_with("http://")
                    && ["0", "false", "off", "no", "n"].contains(&&setting("allow_http")?[..])
                {
                    return Err(Error::HttpForbidden($allow_http));
                }
                Ok(Store::of_cloud(builder.build()?))
            }};
        }
        match cloud {
            Cloud::S3 => build!(AmazonS3Builder, "AWS_ALLOW_HTTP", "endpoint"),
            Cloud::Google => build!(GoogleCloudStorageBuilder, "GOOGLE_ALLOW_HTTP", "base_url"),
            Cloud::Azure => build!(MicrosoftAzureBuilder, "AZURE_ALLOW_HTTP", "endpoint"),
        }
    }
}
