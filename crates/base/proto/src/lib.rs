//! etcd's wire messages, generated from the declarations in `proto/`.

/// Requests and responses of etcd's v3 services.
pub mod etcdserverpb {
    include!(concat!(env!("OUT_DIR"), "/etcdserverpb.rs"));
}

/// Users and roles.
pub mod authpb {
    include!(concat!(env!("OUT_DIR"), "/authpb.rs"));
}

/// Keys and events.
pub mod mvccpb {
    include!(concat!(env!("OUT_DIR"), "/mvccpb.rs"));
}

/// The Lock service.
pub mod v3lockpb {
    include!(concat!(env!("OUT_DIR"), "/v3lockpb.rs"));
}

/// The Election service.
pub mod v3electionpb {
    include!(concat!(env!("OUT_DIR"), "/v3electionpb.rs"));
}

/// quorate's own services.
pub mod quoratepb {
    include!(concat!(env!("OUT_DIR"), "/quoratepb.rs"));

    /// A fence on etcd is an alarm in a member's name, and these first bits tell it from etcd's own.
    const FENCE_MARK: u64 = u64::from_be_bytes(*b"QRT\0\0\0\0\0");
    const RANDOM_BITS: u64 = (1 << 40) - 1;

    pub fn fence_token(random: u64) -> u64 {
        FENCE_MARK | random & RANDOM_BITS
    }

    pub fn is_fence_token(id: u64) -> bool {
        id == fence_token(id)
    }
}

/// Spans for OpenTelemetry.
pub mod otlp {
    include!(concat!(env!("OUT_DIR"), "/otlp.rs"));

    impl Attribute {
        pub fn new(key: &str, value: value::Kind) -> Self {
            Self { key: key.into(), value: Some(Value { kind: Some(value) }) }
        }
    }
}

/// gRPC's standard health service.
pub mod health {
    include!(concat!(env!("OUT_DIR"), "/grpc.health.v1.rs"));
}

/// Every message above as an encoded `FileDescriptorSet`, for translating to and from JSON.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
