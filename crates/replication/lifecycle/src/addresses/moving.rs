//! Whether this member has moved to the peer URLs in its flags.
//!
//! One that has signs those URLs in its greetings, by which the others believe it there, and then publishes them.

use futures_util::future::join_all;
use quorate_consensus::greet;
use quorate_machine::Member;
use quorate_protocol::{Hello, Inquiry, digest_of};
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
    /// The flags give the URLs that the folder was set up with, so it is the list that has been changed since.
    are_flags_original: bool,
    is_alone: bool,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Moved,
    /// `etcdctl member update` has overruled the flags.
    StaleFlags,
    Unanswered,
    Copied,
}

fn decide(Facts { at_listed, at_given, are_flags_original, is_alone }: Facts) -> Verdict {
    match (at_listed, at_given) {
        // A copy of a lone member harms nobody, and is how people move or rehearse one.
        (Answerer::Twin, _) if !is_alone => Verdict::Copied,
        (Answerer::ThisProcess, _) if are_flags_original => Verdict::StaleFlags,
        (_, Answerer::ThisProcess) => Verdict::Moved,
        _ => Verdict::Unanswered,
    }
}

/// The peer port must be answering already.
pub(crate) async fn has_moved(
    settings: &Settings,
    profile: &Profile,
    members: &[Member],
) -> Result<bool, Error> {
    let (identity, given) = (&profile.identity, settings.advertised_peer_urls());
    let own_urls =
        |members: &[Member]| Some(members.iter().find(|it| it.id == identity.member.0)?.peer_urls.clone());
    let may_move = settings.are_peer_urls_given && settings.discovery.is_none();
    let Some(listed) = own_urls(members).filter(|listed| may_move && *listed != given) else {
        return Ok(false);
    };
    let (at_listed, at_given) =
        tokio::join!(answerers(settings, profile, &listed), answerers(settings, profile, &given));
    let facts = Facts {
        at_listed: at_listed.into_iter().max().unwrap_or(Answerer::Stranger),
        at_given: at_given.into_iter().max().unwrap_or(Answerer::Stranger),
        are_flags_original: own_urls(&identity.members).as_ref() == Some(&given),
        is_alone: members.len() == 1,
    };
    let (verdict, listed, given) = (decide(facts), listed.join(","), given.join(","));
    match verdict {
        Verdict::Moved => {
            info!(from = listed, to = given, "this member has moved, and will update its peer URLs")
        }
        Verdict::StaleFlags => {
            info!(listed, given, "keeping the peer URLs that `etcdctl member update` has set")
        }
        Verdict::Unanswered => warn!(
            listed,
            given,
            "the stored peer URLs differ from --initial-advertise-peer-urls, and stay, since this member cannot reach \
             itself at the new ones; correct that flag, --listen-peer-urls or its certificate, or run `etcdctl member update`"
        ),
        Verdict::Copied => {
            return Err(Error::new(format!(
                "the data folder {:?} is a copy of that of the member which still runs at {listed}; to move that member \
                 here, stop it first and copy its folder again, and to add one, give another --data-dir and --join",
                settings.places.member.path()
            )));
        }
    }
    Ok(verdict == Verdict::Moved)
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

    #[test]
    fn flags_count_only_where_this_very_process_answers() {
        for (at_listed, at_given, are_flags_original, is_alone, expected) in [
            (Stranger, ThisProcess, false, false, Verdict::Moved),
            // Back to the first address, and a name in place of an address.
            (Stranger, ThisProcess, true, false, Verdict::Moved),
            (ThisProcess, ThisProcess, false, false, Verdict::Moved),
            (ThisProcess, ThisProcess, true, false, Verdict::StaleFlags),
            (ThisProcess, Stranger, false, false, Verdict::Unanswered),
            (Stranger, Stranger, true, false, Verdict::Unanswered),
            (Twin, ThisProcess, false, false, Verdict::Copied),
            (Twin, ThisProcess, false, true, Verdict::Moved),
        ] {
            let verdict = decide(Facts { at_listed, at_given, are_flags_original, is_alone });
            assert_eq!(verdict, expected, "{at_listed:?} {at_given:?} {are_flags_original} {is_alone}");
        }
    }
}
