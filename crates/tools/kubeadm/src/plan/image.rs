//! The name of an image, in the only form that kubeadm can be told.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// `REPOSITORY/etcd:TAG`. kubeadm takes the repository and the tag as settings, and always puts `etcd` between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub(crate) repository: String,
    pub(crate) tag: String,
}

impl Image {
    /// The major and minor version of etcd that kubeadm reads from the tag.
    pub(crate) fn etcd_version(&self) -> Option<(u32, u32)> {
        // kubeadm takes the first underscore for the plus of a semantic version, which a tag cannot hold.
        let (version, build) = self.tag.split_once('_').unwrap_or((&self.tag, "0"));
        let (core, prerelease) = version.split_once('-').unwrap_or((version, "0"));
        let is_word = |it: &str| !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let is_padded =
            |it: &str| it.len() > 1 && it.starts_with('0') && it.chars().all(|c| c.is_ascii_digit());
        let number = |it: &str| it.parse::<u32>().ok().filter(|_| is_word(it) && !is_padded(it));
        let numbers: Vec<_> =
            core.strip_prefix('v').unwrap_or(core).split('.').map(number).collect::<Option<_>>()?;
        let is_valid =
            prerelease.split('.').all(|it| is_word(it) && !is_padded(it)) && build.split('.').all(is_word);
        match numbers[..] {
            [major, minor, _] if is_valid => Some((major, minor)),
            _ => None,
        }
    }
}

impl FromStr for Image {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let example = concat!("registry.example.com/quorate/etcd:3.7.0-", env!("CARGO_PKG_VERSION"));
        let is_plain = |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:[]".contains(c));
        let image = text
            .rsplit_once("/etcd:")
            .filter(|(repository, _)| !repository.is_empty() && is_plain(text))
            .map(|(repository, tag)| Self { repository: repository.into(), tag: tag.into() })
            .ok_or(format!(
                "kubeadm can only name an image REPOSITORY/etcd:TAG, with no digest; tag it like {example}"
            ))?;
        match image.etcd_version() {
            Some(_) => Ok(image),
            None => Err(format!(
                "`kubeadm upgrade` needs a tag that is a semantic version; tag it like {example}"
            )),
        }
    }
}

impl fmt::Display for Image {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/etcd:{}", self.repository, self.tag)
    }
}
