//! `quorate kubeadm switch`.

use quorate_backup::format_time;
use quorate_client::Code;
use quorate_proto::quoratepb::{PromoteRequest, PromoteResponse, ReportResponse};

use super::{
    checks::describe,
    control_plane::{API_SERVER, ControlPlane},
    install::{finish_installing, install_files},
    keeper,
    kit::Kit,
    readiness::{self, is_promoted, refuse_any},
    record::{ADMIN_CONF, Record, SUCCESSOR, Upkeep, kit_path},
    succession::Succession,
};
use crate::{
    error::{Context, Error, Result, refuse},
    host::{
        api::Api,
        manifests::{self, Manifests},
        programs,
        progress::{SOON, carry_out, say, until},
        store::Store,
    },
};

pub struct SwitchOptions {
    /// The master is gone, and its last writes may be lost.
    pub force: bool,
    pub move_address: Option<String>,
    pub apply: bool,
}

pub async fn switch(options: SwitchOptions) -> Result<()> {
    let _lock = Manifests::lock_new()?;
    let has_started = manifests::path_of(API_SERVER).exists();
    let record = &match Record::load()? {
        Some(record) if record.is_standby => record,
        Some(_) => return refuse("a restore is not finished; run `quorate kubeadm restore` again"),
        None if has_started => {
            say("There is nothing to do: this machine is a master.");
            return if options.apply { Record::remove() } else { Ok(()) };
        }
        None => return refuse("this machine is no standby; first run `quorate kubeadm standby`"),
    };
    let (kit, move_address) = (&Kit::load(&kit_path())?, options.move_address.as_deref());
    let succession = Succession { kit, record, move_address };
    let (own, old) = (&succession.own(), &kit.control_plane.machine.node);
    let store = &Store::trusting(&own.store_authority())?;
    finish_installing(kit)?;
    // After a reboot it takes a moment to start.
    let has_leader = async || match readiness::report(store, &own.store_url()).await? {
        report if report.duties.is_some() => Ok(report),
        _ => refuse("it is starting"),
    };
    let report = until("this machine's store", SOON, has_leader).await?;
    let has_begun = is_promoted(&report);
    let first_step = match (has_begun, options.force) {
        (true, _) => "The store has been promoted. The plan is to finish the switch:\n".into(),
        (false, true) => {
            refuse_any(&readiness::of_paths(kit))?;
            describe("warning", &readiness::of_programs(own)) + &describe_loss(old, &report)?
        }
        (false, false) => {
            let hint = |error| Error(format!("{error}; if {old} is gone for good, add --force"));
            refuse_any(&readiness::of_switch(record, kit).await?).map_err(hint)?;
            format!(
                "The plan is to take over from {old}, and lose nothing:\n  - Stop its writes, promote the store here, and stop its control plane.\n"
            )
        }
    };
    let work = async {
        let mut kit = kit.clone();
        if !has_begun && !options.force {
            say(format!("Reading the files of {old} once more."));
            let api = Api::at(ADMIN_CONF.as_ref(), Some(&kit.control_plane.api_url())).await?;
            kit = keeper::fetch_once(&api, record, &kit.control_plane, &kit.endpoint()).await?;
            refuse_any(&readiness::of_paths(&kit))?;
            keeper::store(&kit)?;
        }
        if !has_started {
            say("Making certificates.");
            install_files(&kit, record)?;
        }
        if !has_begun {
            Succession { kit: &kit, ..succession }.refuse_rivals(false).await?;
        }
        programs::run("systemctl", &["start", "kubelet"])?;
        say("Promoting the store.");
        let promoted = promote(store, own, options.force).await?;
        let (succession, old_is_gone) =
            (Succession { kit: &kit, ..succession }, options.force || !promoted.is_lossless);
        succession.start_api_server(!promoted.is_lossless)?;
        say(match promoted.is_lossless {
            true => {
                format!("The store has all that {old} wrote, up to revision {}.", promoted.copied_revision)
            }
            false => format!("Whatever {old} wrote after revision {} is lost.", promoted.copied_revision),
        });
        succession
            .complete(old_is_gone)
            .await
            .map_err(|error| Error(format!("{error}. To finish, run this again")))
    };
    carry_out(options.apply, &(first_step + &succession.describe()), work).await
}

fn describe_loss(old: &str, report: &ReportResponse) -> Result<String> {
    let in_step =
        report.duties.as_ref().and_then(|it| it.standby.as_ref()).map_or(0, |it| it.in_step_unix_ms);
    let at = |unix_ms: u64| if unix_ms == 0 { "an unknown time".into() } else { format_time(unix_ms) };
    Ok(format!(
        "Whatever {old} wrote after revision {} may be lost. The stores were last in step at {}, and the keys and \
         configuration at {}.\nThe plan is to take over all the same:\n  - Promote the store here, and fence the old one should it come back.\n",
        report.revision,
        at(in_step),
        at(Upkeep::load(SUCCESSOR)?.current_unix as u64 * 1000),
    ))
}

/// The store does the work, so asking again only waits for it, or tells how it went.
async fn promote(store: &Store, own: &ControlPlane, force: bool) -> Result<PromoteResponse> {
    let ask = async || match store
        .greet(&own.store_url())
        .await?
        .0
        .call_slow(PromoteRequest { force, overrule: false })
        .await
    {
        Err(error) if error.code() == Some(Code::FAILED_PRECONDITION) => Ok(refuse(format!(
            "not promoted: {}",
            error.own_reason().map_or_else(|| error.to_string(), Into::into)
        ))),
        answer => answer.cannot("promote the store").map(Ok),
    };
    until("the promotion", SOON, ask).await?
}
