//! Who makes a request. Tags are part of the stored format.

use prost::Message;

/// A user, as the member that took the request has verified it. The default is nobody.
#[derive(Clone, PartialEq, Message)]
pub struct Caller {
    #[prost(string, tag = 1)]
    pub user: String,
    /// The auth revision at which the token was issued; `None` for a certificate.
    #[prost(uint64, optional, tag = 2)]
    pub token_revision: Option<u64>,
    /// As in etcd, a JWT reaches no key once anything about auth has changed.
    #[prost(bool, tag = 3)]
    pub is_jwt: bool,
}
