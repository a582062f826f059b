//! One write of a plan.

use bytes::Bytes;
use prost::Message;
use quorate_proto::mvccpb::KeyValue;

use crate::kubernetes::Owner;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Create,
    Change,
    Delete,
}

#[derive(Clone, PartialEq, Message)]
pub struct Step {
    #[prost(bytes = "bytes", tag = 1)]
    pub key: Bytes,
    /// `None` deletes the key.
    #[prost(bytes = "bytes", optional, tag = 2)]
    pub(crate) value: Option<Bytes>,
    #[prost(int64, tag = 3)]
    pub(crate) lease: i64,
    /// The key's last change when this was planned, or 0 if it did not exist.
    #[prost(int64, tag = 4)]
    pub(crate) planned_on: i64,
    /// Of a Kubernetes object. Where that is encrypted, the kind is its resource's name.
    #[prost(string, optional, tag = 5)]
    pub kind: Option<String>,
    /// With the namespace, if it has one.
    #[prost(string, optional, tag = 6)]
    pub name: Option<String>,
    #[prost(message, repeated, tag = 7)]
    pub(crate) owners: Vec<Owner>,
    /// Of the object that it writes, unless that is encrypted.
    #[prost(string, optional, tag = 8)]
    pub(crate) uid: Option<String>,
}

impl Step {
    pub fn action(&self) -> Action {
        match (&self.value, self.planned_on) {
            (None, _) => Action::Delete,
            (Some(_), 0) => Action::Create,
            (Some(_), _) => Action::Change,
        }
    }

    /// Whether the key is as this step would leave it.
    pub(crate) fn is_met_by(&self, found: Option<&KeyValue>) -> bool {
        found.map(|it| (&it.value, it.lease)) == self.value.as_ref().map(|value| (value, self.lease))
    }
}
