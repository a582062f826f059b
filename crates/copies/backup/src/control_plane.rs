//! The objects that hold a control plane's keys and configuration. They are never written without encryption.

use crate::{Error, Vault};

const FOLDER: &str = "control-plane";

/// One state of the files. Each is whole by itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ControlPlaneObject {
    pub unix_ms: u64,
    key_id: u64,
}

impl ControlPlaneObject {
    fn name(self) -> String {
        format!("{FOLDER}/{:020}-{}", self.unix_ms, self.key_id)
    }

    fn parse(file_name: &str) -> Option<Self> {
        let (unix_ms, key_id) = file_name.split_once('-')?;
        let object = Self { unix_ms: unix_ms.parse().ok()?, key_id: key_id.parse().ok()? };
        // Anybody who can write to the store could forge one that is not encrypted.
        (object.key_id != 0).then_some(object)
    }
}

impl Vault {
    /// The oldest first, whatever their keys.
    pub async fn control_planes(&self) -> Result<Vec<ControlPlaneObject>, Error> {
        let mut objects = Vec::from_iter(
            self.file_names(FOLDER).await?.iter().filter_map(|it| ControlPlaneObject::parse(it)),
        );
        objects.sort();
        Ok(objects)
    }

    pub fn has_key_of(&self, object: ControlPlaneObject) -> bool {
        object.key_id == self.key_id()
    }

    pub async fn read_control_plane(&self, object: ControlPlaneObject) -> Result<Vec<u8>, Error> {
        self.read_whole(&object.name(), object.key_id).await
    }

    pub async fn write_control_plane(&self, unix_ms: u64, content: &[u8]) -> Result<(), Error> {
        if self.key_id() == 0 {
            return Err(Error::Other(
                "only an encrypted backup takes a control plane's keys; give --backup-key-file".into(),
            ));
        }
        self.write_whole(&ControlPlaneObject { unix_ms, key_id: self.key_id() }.name(), content)
            .await
            .map(drop)
    }
}
