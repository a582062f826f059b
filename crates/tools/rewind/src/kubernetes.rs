//! The little that a rewind must know of Kubernetes' keys and objects. The field numbers are those of its API.

use prost::Message;
use serde_json::Value;

const PROTOBUF_MARK: &[u8] = b"k8s\0";
pub(crate) const SERVICES: &str = "services/specs";
pub(crate) const CLAIMS: &str = "persistentvolumeclaims";
pub(crate) const VOLUMES: &str = "persistentvolumes";
pub(crate) const DEFINITIONS: &str = "apiextensions.k8s.io/customresourcedefinitions";

/// The parts of an object's key.
#[derive(Clone, Copy)]
pub(crate) struct Path<'a> {
    /// Such as `pods`, or `example.com/widgets`.
    pub(crate) resource: &'a str,
    /// `NAMESPACE/NAME`, or `NAME`.
    pub(crate) name: &'a str,
}

impl<'a> Path<'a> {
    pub(crate) fn parse(root: &str, key: &'a [u8]) -> Option<Self> {
        let rest = str::from_utf8(key).ok()?.strip_prefix(root)?;
        let (first, after) = rest.split_once('/')?;
        let name = if first.contains('.') || first == "services" { after.split_once('/')?.1 } else { after };
        Some(Self { resource: &rest[..rest.len() - name.len() - 1], name })
    }

    /// The name of its CustomResourceDefinition, if it is a custom resource.
    pub(crate) fn definition(&self) -> Option<String> {
        let (group, plural) = self.resource.split_once('/')?;
        let is_built_in = ["services", "apiextensions.k8s.io", "apiregistration.k8s.io"].contains(&group);
        (!is_built_in).then(|| format!("{plural}.{group}"))
    }
}

#[derive(Default)]
pub(crate) struct Object {
    pub(crate) kind: String,
    pub(crate) uid: String,
    pub(crate) owners: Vec<Owner>,
    pub(crate) is_being_deleted: bool,
    /// What no two Services can share, such as `address 10.96.0.7` or `node port 30080`.
    pub(crate) allocations: Vec<String>,
    /// Of a PersistentVolumeClaim that is bound.
    pub(crate) volume: Option<String>,
}

impl Object {
    /// `None` where it is encrypted, or no object.
    pub(crate) fn read(value: &[u8]) -> Option<Self> {
        value.strip_prefix(PROTOBUF_MARK).map_or_else(|| Self::from_json(value), Self::from_protobuf)
    }

    fn from_json(value: &[u8]) -> Option<Self> {
        let object: Value = serde_json::from_slice(value).ok()?;
        let (metadata, text) = (&object["metadata"], |value: &Value| value.as_str().map(str::to_owned));
        let each = |list: &Value| list.as_array().cloned().unwrap_or_default().into_iter();
        let (spec, port) = (&object["spec"], |port: &Value| port.as_i64().unwrap_or(0) as i32);
        let service = ServiceSpec {
            ports: each(&spec["ports"]).map(|it| Port { node_port: port(&it["nodePort"]) }).collect(),
            health_check_node_port: port(&spec["healthCheckNodePort"]),
            cluster_ips: each(&spec["clusterIPs"]).filter_map(|it| text(&it)).collect(),
        };
        let owner =
            |it: Value| Some(Owner { name: text(&it["name"]).unwrap_or_default(), uid: text(&it["uid"])? });
        let is_core = |kind: &str| object["apiVersion"] == "v1" && object["kind"] == kind;
        Some(Self {
            kind: text(&object["kind"])?,
            uid: text(&metadata["uid"])?,
            owners: each(&metadata["ownerReferences"]).filter_map(owner).collect(),
            is_being_deleted: metadata["deletionTimestamp"].is_string(),
            allocations: if is_core("Service") { service.allocations() } else { Vec::new() },
            volume: text(&spec["volumeName"]).filter(|_| is_core("PersistentVolumeClaim")),
        })
    }

    fn from_protobuf(value: &[u8]) -> Option<Self> {
        let Wrapper { of_type: Type { kind }, raw } = Wrapper::decode(value).ok()?;
        let metadata = Any::decode(&raw[..]).ok()?.metadata;
        let spec = || WithSpec::decode(&raw[..]).ok().map(|it| it.spec);
        let mut object = Self {
            uid: metadata.uid,
            owners: metadata.owners,
            is_being_deleted: metadata.deletion_timestamp.is_some_and(|time| !time.is_empty()),
            ..Self::default()
        };
        match &kind[..] {
            "Service" => object.allocations = ServiceSpec::decode(&spec()?[..]).ok()?.allocations(),
            "PersistentVolumeClaim" => {
                object.volume =
                    Some(ClaimSpec::decode(&spec()?[..]).ok()?.volume).filter(|it| !it.is_empty());
            }
            _ => {}
        }
        Some(Self { kind, ..object })
    }
}

impl ServiceSpec {
    fn allocations(&self) -> Vec<String> {
        let addresses = self.cluster_ips.iter().filter(|it| *it != "None").map(|it| format!("address {it}"));
        let ports = self.ports.iter().map(|it| it.node_port).chain([self.health_check_node_port]);
        addresses.chain(ports.filter(|port| *port != 0).map(|port| format!("node port {port}"))).collect()
    }
}

#[derive(Message)]
struct Wrapper {
    #[prost(message, required, tag = 1)]
    of_type: Type,
    #[prost(bytes = "vec", tag = 2)]
    raw: Vec<u8>,
}

#[derive(Message)]
struct Type {
    #[prost(string, tag = 2)]
    kind: String,
}

#[derive(Message)]
struct Any {
    #[prost(message, required, tag = 1)]
    metadata: Metadata,
}

/// Apart from [`Any`], since other kinds have something else in this field.
#[derive(Message)]
struct WithSpec {
    #[prost(bytes = "vec", tag = 2)]
    spec: Vec<u8>,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = 5)]
    uid: String,
    #[prost(bytes = "vec", optional, tag = 9)]
    deletion_timestamp: Option<Vec<u8>>,
    #[prost(message, repeated, tag = 13)]
    owners: Vec<Owner>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Owner {
    #[prost(string, tag = 3)]
    pub(crate) name: String,
    #[prost(string, tag = 4)]
    pub(crate) uid: String,
}

#[derive(Message)]
struct ServiceSpec {
    #[prost(message, repeated, tag = 1)]
    ports: Vec<Port>,
    #[prost(int32, tag = 12)]
    health_check_node_port: i32,
    #[prost(string, repeated, tag = 18)]
    cluster_ips: Vec<String>,
}

#[derive(Message)]
struct Port {
    #[prost(int32, tag = 5)]
    node_port: i32,
}

#[derive(Message)]
struct ClaimSpec {
    #[prost(string, tag = 3)]
    volume: String,
}
