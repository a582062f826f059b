//! Each check passes a sound history, and bites when that is doctored.

mod script;

use script::{Script, delete, get, put, unknown};

use crate::{
    History, Kind, Summary,
    history::{Answer, Call, Event, News, Outcome, Refusal, Reply, Request, Step, Txn},
    keys::{Entry, Key, Span, Value},
};

const A: Key = Key(10);
const B: Key = Key(11);
const C: Key = Key(20);
const LEASE: i64 = 9;

/// Revision 2 puts A, 3 puts A and B, 4 deletes A and 5 puts C. Then comes `rest`.
fn history(rest: impl FnOnce(&mut Script)) -> History {
    let mut script = Script::new();
    script.run([put(A, 1)]);
    script.run([put(A, 2), put(B, 3)]);
    script.run([delete(Span::One(A))]);
    script.run([put(C, 4)]);
    rest(&mut script);
    script.end()
}

#[track_caller]
fn passes(rest: impl FnOnce(&mut Script)) -> Summary {
    history(rest).check().unwrap()
}

#[track_caller]
fn fails<T>(kind: Kind, rest: impl FnOnce(&mut Script) -> T) {
    assert_violates(kind, &history(|script| drop(rest(script))));
}

#[track_caller]
fn assert_violates(kind: Kind, history: &History) {
    let violation = history.check().unwrap_err();
    assert_eq!(violation.kind, kind, "{violation}");
}

fn reply(call: &mut Call) -> &mut Reply {
    let Outcome::Answered { reply, .. } = &mut call.outcome else { panic!("no reply") };
    reply
}

fn found(call: &mut Call) -> &mut Vec<Entry> {
    let Answer::Found { entries, .. } = &mut reply(call).answers[0] else { panic!("no range") };
    entries
}

fn give_up_on(script: &mut Script, steps: impl Into<Vec<Step>>) {
    script.call(Request::Keys(Txn::of(steps)), unknown());
}

/// A watch from `start` that gets these revisions, each in a response of its own, and then `last`.
fn watch(script: &mut Script, start: i64, revisions: &[i64], last: impl Into<Option<News>>) {
    let events: Vec<_> = revisions.iter().map(|revision| News::Events(script.events(*revision))).collect();
    script.watch(start, events.into_iter().chain(last.into()));
}

#[test]
fn a_sound_history_passes_and_is_counted() {
    let summary = passes(|script| {
        script.run([get(None, false)]);
        script.run_at(3, [get(None, true)]);
        script.compact(4);
        script.run([get(Some(4), false)]);
        script.refuse([get(Some(3), false)], Refusal::Compacted);
        script.refuse([get(Some(6), false)], Refusal::FutureRevision);
        watch(script, 4, &[4, 5], News::Progress(5));
        watch(script, 3, &[], News::Compacted(4));
    });
    let Summary {
        acknowledged_writes, reads, serializable_reads, past_reads, compacted_reads, events, ..
    } = summary;
    assert_eq!(
        [acknowledged_writes, reads, serializable_reads, past_reads, compacted_reads, events],
        [4, 3, 1, 1, 1, 7]
    );
}

#[test]
fn an_unknown_write_takes_effect_late_or_never() {
    let summary = passes(|script| {
        give_up_on(script, [put(A, 5)]);
        give_up_on(script, [put(A, 6)]);
        script.run([put(B, 7)]);
        script.run_unasked([put(A, 5)]);
    });
    assert_eq!((summary.unknown_writes, summary.unknown_writes_applied), (2, 1));
}

#[test]
fn unknown_deletes_are_paired_so_that_all_fit() {
    passes(|script| {
        // Either fits the first deletion, and only the wide one the second.
        give_up_on(script, [delete(Span::Around(B))]);
        give_up_on(script, [delete(Span::One(B))]);
        script.run_unasked([delete(Span::One(B))]);
        script.run([put(A, 5)]);
        script.run_unasked([delete(Span::One(A))]);
    });
}

#[test]
fn acknowledged_writes_are_there_whole() {
    let acknowledge_but_apply = |applied: Vec<Step>| {
        move |script: &mut Script| {
            let steps = [put(A, 5), put(B, 6)];
            script.run(applied).request = Request::Keys(Txn::of(steps));
        }
    };
    fails(Kind::LostWrite, acknowledge_but_apply(vec![put(A, 5)]));
    fails(Kind::LostWrite, acknowledge_but_apply(vec![put(A, 7), put(B, 8)]));
    fails(Kind::LostWrite, |script| reply(script.run([put(A, 5)])).revision += 1);
}

#[test]
fn every_change_has_one_request() {
    fails(Kind::PhantomWrite, |script| script.run_unasked([put(C, 4)]));
    fails(Kind::PhantomWrite, |script| script.run_unasked([delete(Span::One(C))]));
    fails(Kind::PhantomWrite, |script| {
        give_up_on(script, [put(A, 5)]);
        script.run_unasked([put(A, 5)]);
        script.run_unasked([put(A, 5)]);
    });
    fails(Kind::PhantomWrite, |script| {
        give_up_on(script, [put(A, 5), put(B, 6)]);
        script.run_unasked([put(A, 5)]);
    });
    fails(Kind::PhantomWrite, |script| {
        script.run([put(A, 5)]).outcome = Outcome::Refused(Refusal::Declined("too many requests".to_owned()));
    });
    fails(Kind::PhantomWrite, |script| {
        script.run_unasked([delete(Span::One(C))]);
        give_up_on(script, [delete(Span::One(C))]);
    });
}

#[test]
fn revisions_never_go_back() {
    fails(Kind::RevisionWentBack, |script| _ = script.run_at(4, [get(None, false)]));
    fails(Kind::RevisionWentBack, |script| _ = script.run_at(4, [put(A, 5)]));
    fails(Kind::RevisionWentBack, |script| reply(script.run([get(None, true)])).revision += 1);
}

#[test]
fn answers_fit_one_order_of_the_calls() {
    fails(Kind::NotLinearizable, |script| found(script.run([get(None, false)])).pop());
    fails(Kind::NotLinearizable, |script| reply(script.run([put(C, 5)])).answers = vec![Answer::Put(None)]);
    fails(Kind::NotLinearizable, |script| script.refuse([get(Some(5), false)], Refusal::FutureRevision));
    // A guard that held is said to have failed.
    fails(Kind::NotLinearizable, |script| {
        let call = script.run([get(None, false)]);
        let txn = Txn { guard: Some((C, 5)), then: vec![put(C, 5)], otherwise: vec![get(None, false)] };
        (call.request, reply(call).guard_failed) = (Request::Keys(txn), true);
    });
}

#[test]
fn a_wrong_answer_is_named_among_many_concurrent_calls() {
    let doctored = history(|script| {
        for _ in 0..200 {
            script.run([get(None, false)]).ended.tick += 1000;
        }
        script.run([put(A, 5)]);
        found(script.run([get(None, false)])).pop();
    });
    let violation = doctored.check().unwrap_err();
    assert_eq!(violation.kind, Kind::NotLinearizable);
    assert!(violation.text.contains(&doctored.calls.last().unwrap().to_string()), "{violation}");
}

#[test]
fn reads_of_the_past_show_it_as_it_was() {
    let revive_a = |call: &mut Call| {
        let revived = Entry { key: A, ..found(call)[0] };
        found(call).insert(0, revived);
    };
    fails(Kind::WrongRead, |script| revive_a(script.run([get(Some(4), false)])));
    fails(Kind::WrongRead, |script| revive_a(script.run_at(4, [get(None, true)])));
    fails(Kind::WrongRead, |script| reply(script.run_at(3, [get(None, true)])).revision = 5);
}

#[test]
fn what_is_compacted_is_refused_and_nothing_else() {
    let after_compaction = |rest: fn(&mut Script)| {
        fails(Kind::Compaction, |script| {
            script.compact(4);
            rest(script);
        })
    };
    after_compaction(|script| _ = script.run([get(Some(3), false)]));
    after_compaction(|script| _ = script.run([put(A, 5), get(Some(3), false)]));
    after_compaction(|script| script.refuse([get(Some(4), false)], Refusal::Compacted));
    after_compaction(|script| script.compact(4));
    after_compaction(|script| watch(script, 4, &[], News::Compacted(4)));
    after_compaction(|script| watch(script, 2, &[], News::Compacted(5)));
    after_compaction(|script| {
        script.run([put(A, 5)]);
        script.run([get(Some(3), true)]);
    });
    after_compaction(|script| {
        script.run([put(A, 5)]);
        watch(script, 3, &[3], None);
    });
}

#[test]
fn an_unknown_compaction_holds_once_it_has_shown() {
    let show = |script: &mut Script| {
        script.call(Request::Compact(4), unknown());
        script.run([get(Some(3), false)]);
        script.refuse([get(Some(3), false)], Refusal::Compacted);
    };
    passes(show);
    fails(Kind::Compaction, |script| {
        show(script);
        script.run([get(Some(3), false)]);
    });
}

#[test]
fn a_watch_gets_each_event_once_and_in_order() {
    for (start, revisions) in [(2, &[2, 4][..]), (2, &[2, 2]), (2, &[3, 2]), (4, &[5]), (4, &[3]), (9, &[5])]
    {
        fails(Kind::WatchEvents, |script| watch(script, start, revisions, None));
    }
    fails(Kind::WatchEvents, |script| {
        let halves = script.events(3).into_iter().map(|event| News::Events(vec![event]));
        script.watch(3, halves);
    });
    fails(Kind::WatchEvents, |script| script.history.watches[0].news.remove(1));
}

#[test]
fn only_a_compaction_excuses_a_missing_previous_value() {
    let without_previous = |script: &mut Script| {
        let event = Event { previous: None, ..script.events(4)[0] };
        script.watch(4, [News::Events(vec![event])]);
    };
    fails(Kind::WatchEvents, without_previous);
    passes(|script| {
        script.compact(4);
        without_previous(script);
    });
}

#[test]
fn notices_neither_run_ahead_nor_go_back() {
    for (start, revisions, notice) in [(4, &[4][..], 5), (4, &[4, 5], 4), (9, &[], 5), (6, &[], 7)] {
        fails(Kind::WatchProgress, |script| watch(script, start, revisions, News::Progress(notice)));
    }
}

#[test]
fn a_lease_lasts_from_its_last_renewal() {
    let end_after = |millis| {
        move |script: &mut Script| {
            script.grant(LEASE);
            script.attach(A, LEASE);
            script.wait(1500);
            script.renew(LEASE);
            script.wait(millis);
            script.end_lease(LEASE);
        }
    };
    assert_eq!(passes(end_after(2000)).expiries, 1);
    fails(Kind::LeaseEndedEarly, end_after(1999));
    fails(Kind::LeaseEndedEarly, |script| {
        script.grant(LEASE);
        script.call(Request::Renew(LEASE), Outcome::Refused(Refusal::LeaseNotFound));
    });
    let revoked = passes(|script| {
        script.grant(LEASE);
        script.call(Request::Revoke(LEASE), unknown());
        script.end_lease(LEASE);
    });
    assert_eq!(revoked.expiries, 0);
}

#[test]
fn a_lease_ends_whole_and_for_good() {
    let when_due = |rest: fn(&mut Script)| {
        fails(Kind::LeaseOutlived, |script| {
            script.grant(LEASE);
            script.attach(A, LEASE);
            script.wait(3000);
            rest(script);
        })
    };
    when_due(|_| {});
    when_due(|script| script.run_unasked([delete(Span::One(Key::anchor(LEASE)))]));
    when_due(|script| {
        script.answer(Request::Revoke(LEASE), Vec::new());
        script.end_lease(LEASE);
    });
    when_due(|script| {
        script.end_lease(LEASE);
        script.renew(LEASE);
    });
    when_due(|script| {
        script.end_lease(LEASE);
        script.attach(A, LEASE);
        script.run([delete(Span::One(A))]);
    });
}

#[test]
fn members_end_alike() {
    let doctored = |kind, doctor: fn(&mut History)| {
        let mut history = history(|script| {
            script.compact(4);
            script.run([put(A, 5)]);
        });
        let digest = history.digest();
        doctor(&mut history);
        assert_violates(kind, &history);
        assert_ne!(history.digest(), digest);
    };
    doctored(Kind::MembersDiffer, |history| history.endings[1].hash += 1);
    doctored(Kind::MembersDiffer, |history| history.endings[1].entries.clear());
    doctored(Kind::Compaction, |history| history.endings[1].compacted = 0);
    doctored(Kind::LeaseOutlived, |history| history.endings[1].leases.push(LEASE));
    doctored(Kind::Stuck, |history| history.endings.clear());
    doctored(Kind::Stuck, |history| history.unfinished.push("a watcher never caught up".to_owned()));
}

#[test]
fn a_garbled_value_is_nobodys() {
    let value = Value { id: 0x0102, bytes: 11 };
    let mut encoded = value.encode();
    assert_eq!(Value::decode(&encoded), value);
    encoded[9] ^= 1;
    assert_eq!(Value::decode(&encoded).id, 0);
}
