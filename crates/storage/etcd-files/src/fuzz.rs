//! This crate's fuzz targets.

pub use crate::{
    bbolt::fuzz::BBOLT,
    folder::fuzz::{ETCD_JOURNAL, ETCD_LOG},
};
