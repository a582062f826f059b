//! From a URL and the environment to a client of its store.

use std::path::PathBuf;

use object_store::path::Path;
use quorate_buckets::{Bucket, Cloud, Store};
use url::{Position, Url};

use crate::Error;

#[derive(Clone)]
pub(crate) struct Location {
    pub(crate) store: Store,
    pub(crate) prefix: Path,
    /// The URL without its options, which may hold secrets.
    pub(crate) url: String,
    /// For `file://`.
    pub(crate) folder: Option<PathBuf>,
}

impl Location {
    /// Checks the URL and makes a client, without calling the store.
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
        let query = Vec::from_iter(url.query_pairs());
        let open_bucket = |cloud| {
            let options = query.iter().map(|(name, value)| (&name[..], value.to_string())).collect();
            Bucket { cloud, url: Some(bare), options }.open()
        };
        let (store, folder) = match url.scheme() {
            "file" if url.query().is_none() => {
                let folder = url.to_file_path().map_err(|()| invalid(&"its path is not absolute"))?;
                // The folder itself is made only by the first write.
                (Store::of_folder("/".as_ref()), Some(folder))
            }
            "file" => return Err(invalid(&"a folder has no options")),
            "s3" => (open_bucket(Cloud::S3), None),
            "gs" => (open_bucket(Cloud::Google), None),
            "az" => (open_bucket(Cloud::Azure), None),
            other => return Err(invalid(&format!("{other}:// is not supported"))),
        };
        let store = store.map_err(|error| match error {
            quorate_buckets::Error::UnknownOption(name) => {
                Error::Other(format!("the backup's URL has the unknown option {name:?}; remove it"))
            }
            error => error.into(),
        })?;
        let prefix = Path::from_url_path(url.path()).map_err(|error| invalid(&error))?;
        Ok(Self { store, prefix, url: bare.into(), folder })
    }
}
