//! Which spec to follow. One that is invalid is reported, and the last that was valid stays in force.

use quorate_config::Invocation;
use serde_json::Value;

use super::{
    addresses::Addressing,
    context::Cluster,
    objects::Objects,
    record::{Entry, Record, Stage},
};
use crate::{
    Error,
    api::{Kind, items, text},
    error::invalid,
    owner::{Owner, parse_spec},
    resources::{ClusterSpec, MOST_MEMBERS, MOST_VALIDITY_HOURS, Party, Recovery},
    task::LOGIN_KEYS,
};

/// Of a cluster. The name of its client Service adds `-client`, and may have 63 characters.
const LONGEST_NAME: usize = 56;
/// Flags that users must not set, in addition to those that the operator passes to each pod.
const RESERVED_FLAGS: [&str; 9] = [
    "config-file",
    "initial-cluster-state",
    "force-new-cluster",
    "wal-dir",
    "join",
    "discover",
    "discovery",
    "discovery-srv",
    "discovery-endpoints",
];

impl Cluster {
    /// Fails with [`Error::Invalid`] where there is no spec to follow.
    pub(super) async fn open(owner: Owner, image: &str) -> Result<Self, Error> {
        check_name(owner.name())?;
        let ((record, stored), objects) = (Record::load(&owner).await?, Objects::read(&owner).await?);
        let mut wanted = owner.object["spec"].clone();
        wanted.as_object_mut().map(|fields| fields.remove("paused"));
        let (is_new, record) = (record.is_none(), record.unwrap_or_default());
        let spec = parse_spec(&record.spec)?;
        let mut cluster = Self { owner, spec, image: image.into(), record, stored, objects, objection: None };
        if is_new {
            let addressing = Addressing::of(&cluster.owner, &parse_spec(&wanted)?);
            cluster.record = Record {
                addressing: addressing.clone(),
                ..cluster.objects.adopt(&cluster.owner, &addressing).await?
            };
        }
        if is_new || cluster.record.spec != wanted {
            let (spec, record) = (cluster.spec.clone(), cluster.record.clone());
            match cluster.accept(wanted).await {
                Ok(()) => {}
                Err(error) if is_new => return Err(error),
                Err(error) => {
                    (cluster.spec, cluster.record, cluster.objection) =
                        (spec, record, Some(error.to_string()))
                }
            }
        }
        // Pods that the record lacks can only have been made by an operator just as it lost its leadership.
        for name in cluster.objects.pods.keys() {
            if cluster.record.get(name).is_none() {
                cluster.record.members.push(Entry {
                    name: name.clone(),
                    stage: Stage::Abandoned,
                    has_claim: true,
                });
            }
        }
        Ok(cluster)
    }

    /// Makes `wanted` the spec to follow. After an error the caller must put the old spec and record back.
    async fn accept(&mut self, wanted: Value) -> Result<(), Error> {
        (self.spec, self.record.spec) = (parse_spec(&wanted)?, wanted);
        check_alone(&self.spec, self.name())?;
        let addressing = Addressing::of(&self.owner, &self.spec);
        if self.record.members.is_empty() {
            self.record.addressing = addressing;
        } else if addressing != self.record.addressing {
            return invalid(
                "TLS cannot be turned on or off, nor ClusterDomain changed; restore a backup into a new cluster",
            );
        } else if !self.spec.has_claims()
            && self.record.is_founded
            && self.record.current().any(|it| it.has_claim)
        {
            return invalid(
                "without persistentVolumeClaimSpec the members would lose their volumes; put it back",
            );
        }
        self.check_references().await?;
        let entry = self.new_entry(Stage::Joining);
        let pod = self.pod(&entry);
        self.check_environment(&entry, &pod)?;
        let claim = entry.has_claim.then(|| (Kind::CLAIM, self.claim(&entry)));
        let policy = self.network_policy().map(|policy| (Kind::NETWORK_POLICY, policy));
        for (kind, object) in [(Kind::POD, pod)].into_iter().chain(claim).chain(policy) {
            self.check_admission(kind, object).await?;
        }
        Ok(())
    }

    pub(super) async fn check_admission(&self, kind: Kind, object: Value) -> Result<(), Error> {
        match self.owner.api.rehearse(kind, object).await {
            // A full quota is no fault of the spec, least of all of one that shrinks the cluster.
            Err(Error::Refused { code: 400 | 403 | 422, message }) if !message.contains("exceeded quota") => {
                invalid(format!("the spec makes a {} that is refused: {message}", kind.name))
            }
            // An object is checked before its name is found to be taken.
            Err(Error::Refused { code: 403 | 409, .. }) | Ok(_) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn check_references(&self) -> Result<(), Error> {
        let (api, spec) = (&self.owner.api, &self.spec);
        for party in Party::ALL.into_iter().filter(|_| spec.tls.issued.is_none()) {
            self.credentials(party).await?;
        }
        if let Some(name) = &spec.root_secret {
            api.secret(name, LOGIN_KEYS).await?;
        }
        if let Some(backup) = &spec.continuous_backup {
            backup.check(api).await?;
        }
        if let Some(store) = self.snapshot_store()? {
            store.check(api).await?;
        }
        self.first_source().map(drop)
    }

    /// Parses the pod's flags and variables as the member would, leaving out values that only the kubelet can fill in.
    fn check_environment(&self, entry: &Entry, pod: &Value) -> Result<(), Error> {
        let container = &pod["spec"]["containers"][0];
        let arguments =
            Vec::from_iter(items(&container["args"]).iter().map(|it| text(it).replace("$$", "$")));
        let given =
            arguments.iter().filter_map(|argument| argument.trim_start_matches('-').split('=').next());
        for flag in given.chain(RESERVED_FLAGS) {
            let variable = format!("ETCD_{}", flag.to_uppercase().replace('-', "_"));
            if self.spec.pod.etcd_env.iter().any(|it| it["name"] == variable) {
                return invalid(format!(
                    "{variable} is the operator's to set; remove it from spec.pod.etcdEnv"
                ));
            }
        }
        let is_known =
            |variable: &&Value| variable["valueFrom"].is_null() && !text(&variable["value"]).contains("$(");
        let known = items(&container["env"]).iter().filter(is_known);
        let variables =
            Vec::from_iter(known.map(|it| (text(&it["name"]).to_owned(), text(&it["value"]).to_owned())));
        let initial =
            format!("--initial-cluster={}={}", entry.name, self.record.addressing.peer_url(&entry.name));
        match quorate_config::parse(&[arguments, vec![initial]].concat(), &variables) {
            Ok(Invocation::Serve(_)) => Ok(()),
            Ok(_) => invalid("spec.pod.etcdEnv would have a member print something and exit; correct it"),
            Err(error) => invalid(format!("a member would refuse its settings: {error}")),
        }
    }
}

fn check_name(name: &str) -> Result<(), Error> {
    match name.len() <= LONGEST_NAME && name.starts_with(char::is_alphabetic) && !name.contains('.') {
        true => Ok(()),
        false => invalid(format!(
            "the name is also a Service's; choose one of at most {LONGEST_NAME} characters, with a letter first and no dot"
        )),
    }
}

/// The checks that need nothing but the spec itself.
fn check_alone(spec: &ClusterSpec, name: &str) -> Result<(), Error> {
    let has = |party| spec.secret(name, party).is_some();
    let validity = spec.tls.issued.as_ref().and_then(|issued| issued.validity_hours);
    let is_reserved =
        |label: &String| label == "app" || ["etcd_", "quorate/"].iter().any(|it| label.starts_with(it));
    let has_backup = spec.backup.is_some() || spec.continuous_backup.is_some();
    let mistakes = [
        (
            !(1..=MOST_MEMBERS).contains(&spec.size),
            &format!("spec.size must be from 1 to {MOST_MEMBERS}; 3 or 5 is usual")[..],
        ),
        (
            spec.serves_v2().is_none(),
            "spec.version must be one of etcd's, such as \"3.5.21\"; an image goes in spec.image",
        ),
        (
            !spec.self_hosted.is_null(),
            "spec.selfHosted is not supported; run members as static pods with --join",
        ),
        (
            spec.pod.labels.keys().any(is_reserved),
            "the labels app, etcd_* and quorate/* are the operator's; remove them",
        ),
        (
            spec.tls.given.is_some() && spec.tls.issued.is_some(),
            "spec.TLS has both static and issued; remove one",
        ),
        (
            has(Party::Server) != has(Party::Client),
            "serverSecret and operatorSecret need each other; give both",
        ),
        (
            validity.is_some_and(|hours| !(1..=MOST_VALIDITY_HOURS).contains(&hours)),
            &format!("spec.TLS.issued.validityHours must be from 1 to {MOST_VALIDITY_HOURS}"),
        ),
        (
            spec.lost_after().as_secs() < 5,
            "spec.lostAfterSeconds must be at least 5, or an election would be a loss",
        ),
        (
            spec.recovery() == Recovery::SurvivorOrBackup && !has_backup,
            "spec.recovery names a backup, and there is none; add spec.continuousBackup or spec.backup",
        ),
    ]
    .map(|(is_made, remedy)| is_made.then(|| remedy.to_owned()));
    mistakes.into_iter().flatten().next().map_or(Ok(()), invalid)
}
