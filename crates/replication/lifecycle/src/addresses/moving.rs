//! Whether this member has moved to the peer URLs in its flags.
//!
//! One that has signs those URLs in its greetings, by which the others believe it there, and then publishes them.

use std::net::IpAddr;

use futures_util::future::join_all;
use quorate_consensus::greet;
use quorate_folder::advertised;
use quorate_machine::Member;
use quorate_net::Endpoint;
use quorate_protocol::{Hello, Inquiry, StateDigest, digest_of};
use tokio::time::timeout;
use tracing::{info, warn};

use crate::{error::Error, profile::Profile, settings::Settings};

/// Who answers at some URLs.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
enum Answerer {
    Stranger,
    ThisProcess,
    /// Another process with this member's identity.
    Twin,
}

struct Facts {
    at_listed: Answerer,
    at_given: Answerer,
    /// Since they were last heeded. `None` at the first start on this folder by a release that keeps them.
    have_flags_changed: Option<bool>,
    /// The folder was set up under other flags. etcd's was set up under flags that are not known.
    was_set_up_elsewhere: bool,
    /// The given URLs would lead each of the others to itself.
    is_given_local: bool,
    is_alone: bool,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Moved,
    /// `etcdctl member update` has overruled the flags.
    StaleFlags,
    Unusable,
    Copied,
}

fn decide(facts: Facts) -> Verdict {
    let is_gone = facts.at_listed != Answerer::ThisProcess;
    // A member may be unable to reach itself at a URL where the others do, so that alone moves only a lone one.
    let is_meant = facts.have_flags_changed.unwrap_or(is_gone && facts.was_set_up_elsewhere)
        || (is_gone && facts.is_alone);
    match () {
        // A copy of a lone member harms nobody, and is how people move or rehearse one.
        () if facts.at_listed == Answerer::Twin && !facts.is_alone => Verdict::Copied,
        () if !is_meant => Verdict::StaleFlags,
        () if facts.at_given == Answerer::ThisProcess && !facts.is_given_local => Verdict::Moved,
        () => Verdict::Unusable,
    }
}

/// Whether any is the address of all interfaces, and whether any is a loopback one.
fn locality(urls: &[String]) -> (bool, bool) {
    let hosts =
        || urls.iter().filter_map(|url| url.parse::<Endpoint>().ok()).map(|url| url.host().to_owned());
    let is = |test: fn(&IpAddr) -> bool| hosts().any(|host| host.parse().as_ref().is_ok_and(test));
    (is(IpAddr::is_unspecified), is(IpAddr::is_loopback) || hosts().any(|host| host == "localhost"))
}

/// Has the profile vouch for the peer URLs in the flags, if they are true. The peer port must be answering already.
pub(crate) async fn locate(settings: &Settings, profile: &Profile, members: &[Member]) -> Result<(), Error> {
    if !settings.are_peer_urls_given || settings.discovery.is_some() {
        return Ok(());
    }
    let (identity, given, folder) =
        (&profile.identity, settings.advertised_peer_urls(), &settings.places.member);
    let own_urls =
        |members: &[Member]| Some(members.iter().find(|it| it.id == identity.member.0)?.peer_urls.clone());
    let Some(listed) = own_urls(members).filter(|listed| *listed != given) else {
        profile.vouch_for_peer_urls(false);
        return Ok(advertised::keep(folder, &given)?);
    };
    let (at_listed, at_given) =
        tokio::join!(answerers(settings, profile, &listed), answerers(settings, profile, &given));
    let ((is_anywhere, is_loopback), (_, was_loopback)) = (locality(&given), locality(&listed));
    // After a power cut the log may be replayed only to before a move that the identity has on record.
    let is_on_record = own_urls(&identity.latest_members).as_ref() == Some(&given)
        && !at_listed.contains(&Answerer::ThisProcess);
    let verdict = decide(Facts {
        at_listed: at_listed.into_iter().max().unwrap_or(Answerer::Stranger),
        at_given: at_given.into_iter().max().unwrap_or(Answerer::Stranger),
        have_flags_changed: advertised::are_unchanged(folder, &given)
            .map(|are_unchanged| !are_unchanged || is_on_record),
        was_set_up_elsewhere: identity.founded_on != Some(StateDigest::TAKEOVER)
            && own_urls(&identity.members).as_ref() != Some(&given),
        is_given_local: is_anywhere || (is_loopback && !was_loopback),
        is_alone: members.len() == 1,
    });
    if verdict == Verdict::StaleFlags {
        advertised::keep(folder, &given)?;
    }
    let (listed, given) = (listed.join(","), given.join(","));
    match verdict {
        Verdict::Moved => {
            info!(from = listed, to = given, "this member has moved, and will update its peer URLs")
        }
        Verdict::StaleFlags => warn!(
            listed,
            given,
            "the stored peer URLs differ from --initial-advertise-peer-urls, and stay, since that flag is not new; correct \
             it, or run `etcdctl member update`"
        ),
        Verdict::Unusable => warn!(
            listed,
            given,
            "the stored peer URLs differ from --initial-advertise-peer-urls, and stay, since others could not reach this \
             member at the new ones; correct that flag, --listen-peer-urls or its certificate, or run `etcdctl member update`"
        ),
        Verdict::Copied => {
            return Err(Error::new(format!(
                "the data folder {:?} is a copy of that of the member which still runs at {listed}; to move that member \
                 here, run `quorate member replace`; to add one, give another --data-dir and --join",
                folder.path()
            )));
        }
    }
    if verdict == Verdict::Moved {
        profile.vouch_for_peer_urls(true);
    }
    Ok(())
}

async fn answerers(settings: &Settings, profile: &Profile, urls: &[String]) -> Vec<Answerer> {
    let (ours, me) = (profile.hello(), profile.identity.member);
    let question = Hello {
        inquiry: Some(Inquiry { asker: me, subject: None }),
        highest_level: ours.highest_level,
        ..Hello::default()
    };
    let own_digest = digest_of(&profile.hello_to(me).pass);
    let ask = async |url: &String| match timeout(
        settings.timing.election_timeout,
        greet(&settings.dialer, url, question.clone()),
    )
    .await
    {
        Ok(Ok((_, theirs))) if theirs.pass_digest == own_digest => Answerer::ThisProcess,
        Ok(Ok((_, theirs))) if theirs.member == Some(me) && ours.mismatch(&theirs).is_none() => {
            Answerer::Twin
        }
        _ => Answerer::Stranger,
    };
    let asked: Vec<_> = urls.iter().map(ask).collect();
    join_all(asked).await
}

#[cfg(test)]
mod tests {
    use super::{Answerer::*, *};

    fn changed() -> Facts {
        Facts {
            at_listed: Stranger,
            at_given: ThisProcess,
            have_flags_changed: Some(true),
            was_set_up_elsewhere: true,
            is_given_local: false,
            is_alone: false,
        }
    }

    #[test]
    fn flags_count_only_if_they_are_new_and_this_very_process_answers_there() {
        let (old, first) = (
            || Facts { have_flags_changed: Some(false), ..changed() },
            || Facts { have_flags_changed: None, ..changed() },
        );
        for (number, (facts, expected)) in [
            (changed(), Verdict::Moved),
            (Facts { at_listed: ThisProcess, ..changed() }, Verdict::Moved),
            (Facts { at_given: Stranger, ..changed() }, Verdict::Unusable),
            (Facts { is_given_local: true, ..changed() }, Verdict::Unusable),
            (Facts { at_listed: Twin, ..changed() }, Verdict::Copied),
            (Facts { at_listed: Twin, is_alone: true, ..changed() }, Verdict::Moved),
            (old(), Verdict::StaleFlags),
            (Facts { is_alone: true, ..old() }, Verdict::Moved),
            (Facts { is_alone: true, at_listed: ThisProcess, ..old() }, Verdict::StaleFlags),
            (first(), Verdict::Moved),
            (Facts { at_listed: ThisProcess, ..first() }, Verdict::StaleFlags),
            (Facts { was_set_up_elsewhere: false, ..first() }, Verdict::StaleFlags),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(decide(facts), expected, "{number}");
        }
    }

    #[test]
    fn local_addresses_are_told_from_others() {
        let found = ["0.0.0.0", "[::]", "localhost", "[::1]", "10.0.0.1", "m1"]
            .map(|host| locality(&[format!("http://{host}:1")]));
        assert_eq!(
            found,
            [(true, false), (true, false), (false, true), (false, true), (false, false), (false, false)]
        );
    }
}
