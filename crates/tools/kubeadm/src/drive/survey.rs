//! The checks that change nothing, which end in a plan.

use quorate_proto::{
    etcdserverpb::{MemberListRequest, StatusRequest},
    quoratepb::Role,
};

use super::Options;
use crate::{
    error::{Context, Error, Result, refuse},
    host::{
        api::Api,
        data::Data,
        programs,
        store::{self, Store},
    },
    plan::{Facts, Goal, Image, ImageSettings, Manifest, Member, Plan},
};

/// `None` where there is nothing to do.
pub(super) async fn survey(options: &Options, manifest: Manifest, api: &Api) -> Result<Option<Plan>> {
    let (store, data) = (Store::new(&manifest)?, Data::of(&manifest)?);
    let url = manifest.config.advertise_client_urls.first().map(ToString::to_string).unwrap_or_default();
    let (own, _) = store.greet(&url).await.map_err(unwell)?;
    if own.is_etcd() && options.goal == Goal::Revert {
        return Ok(None);
    }
    let status = own.call(StatusRequest {}).await.cannot("ask for the member's status")?;
    if let Some(alarm) = status.errors.first() {
        return Err(unwell(Error(format!("the member at {url} reports {alarm}"))));
    }
    let listed = own
        .call(MemberListRequest { linearizable: true })
        .await
        .cannot("list the members")
        .map_err(unwell)?;
    let members = Vec::from_iter(listed.members.into_iter().map(|member| Member {
        id: member.id,
        client_url: member.client_ur_ls.first().cloned().unwrap_or_default(),
        name: member.name,
        peer_urls: member.peer_ur_ls,
        is_learner: member.is_learner,
    }));
    for member in members.iter().filter(|member| !member.is_learner) {
        check_member(&store, member).await.map_err(unwell)?;
    }
    let facts = Facts {
        manifest,
        runs_etcd: own.is_etcd(),
        own_id: status.header.unwrap_or_default().member_id,
        members,
        pods: api.etcd_pods().await?,
        configuration: api.configuration().await?,
    };
    let (image, settings) = match &options.image {
        Some(image) => (image.clone(), image.into()),
        None => former_etcd(&facts)?,
    };
    let snapshot_dir = std::path::absolute(&options.snapshot_dir).cannot("use --snapshot-dir")?;
    let plan = Plan::new(options.goal, image, settings, &facts, snapshot_dir)?;
    if plan.swaps_pod() {
        data.check_room(status.db_size.unsigned_abs(), &plan.snapshot_dir)?;
    } else if facts.configuration.recording(&plan)?.is_none() {
        return Ok(None);
    }
    Ok(Some(plan))
}

async fn check_member(store: &Store, Member { id, client_url, .. }: &Member) -> Result<()> {
    if client_url.is_empty() {
        return refuse(format!("the member {id:x} has never started"));
    }
    let (member, standing) = store.greet(client_url).await?;
    if standing.role() != Role::Primary {
        return refuse(format!("the member at {client_url} takes no writes, being fenced or a standby"));
    }
    store::revision(&member).await.map(drop)
}

fn unwell(cause: Error) -> Error {
    Error(format!("{cause}; all members must be well first, so mend that one or remove it"))
}

/// The image that kubeadm would run today if quorate had never come, and the settings that lead to it.
fn former_etcd(facts: &Facts) -> Result<(Image, ImageSettings)> {
    let configuration = &facts.configuration;
    let settings = configuration.etcd_settings(facts.manifest.image());
    let default_tag = match settings.image_tag {
        Some(_) => String::new(),
        None => kubeadms_tag(configuration.kubernetes_version()).map_err(|error| {
            Error(format!("cannot ask kubeadm for etcd's version: {error}; give --image"))
        })?,
    };
    Ok((configuration.image(&settings, &default_tag), settings))
}

fn kubeadms_tag(kubernetes_version: &str) -> Result<String> {
    let version = format!("--kubernetes-version={kubernetes_version}");
    let images = programs::run("kubeadm", &["config", "images", "list", &version])?;
    let found = images.lines().find_map(|line| line.parse::<Image>().ok());
    found.map_or_else(|| refuse("it names no image of etcd"), |image| Ok(image.tag))
}
