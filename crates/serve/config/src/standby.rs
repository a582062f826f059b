//! The flags of a standby. Files are checked where they are loaded.

use std::path::PathBuf;

use quorate_net::{ClientFiles, Endpoint};

use crate::settings::Settings;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standby {
    /// The cluster to follow. If this is empty the member is no standby, and the other fields have no effect.
    pub source_urls: Vec<Endpoint>,
    pub tls: ClientFiles,
    pub user: String,
    pub password_file: Option<PathBuf>,
}

impl Standby {
    pub(crate) fn read(settings: &Settings) -> Self {
        let file = |flag: &'static str| (flag, settings.path(flag));
        Self {
            source_urls: settings.urls("standby-of"),
            tls: ClientFiles {
                certificate: file("standby-cert-file"),
                key: file("standby-key-file"),
                authorities: file("standby-trusted-ca-file"),
            },
            user: settings.text("standby-user"),
            password_file: settings.path("standby-password-file"),
        }
    }
}
