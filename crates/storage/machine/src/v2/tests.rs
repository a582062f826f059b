//! What depends on the clock or on sizes. The differential test covers the rest against etcd.

use super::*;

fn new_store() -> Arc<Store> {
    Arc::new(Store::restore(Saved::default()))
}

fn set(key: &str, ttl_seconds: Option<u64>) -> Write {
    Write { key: key.into(), value: "v".into(), ttl_seconds, ..Write::default() }
}

fn write(store: &mut Arc<Store>, write: Write) -> Result<Arc<Event>, Problem> {
    Arc::make_mut(store).write(write, 0).map_err(|refusal| refusal.problem)
}

fn pass(store: &mut Arc<Store>, ms: u64) {
    store.advance_clock(ms, 0);
    store.expire(usize::MAX);
}

fn keys(store: &Store) -> Vec<&str> {
    store.tree.nodes().map(|node| str::from_utf8(&node.key).unwrap()).collect()
}

fn first_index(store: &Store, key: &'static str, index: u64) -> Result<Option<u64>, Problem> {
    let found = store.first_event(&Interest { key: key.into(), recursive: true }, index);
    found.map(|event| event.map(|event| event.index())).map_err(|refusal| refusal.problem)
}

#[test]
fn a_directory_expires_with_all_it_holds_in_one_event() {
    let mut store = new_store();
    write(&mut store, Write { directory: true, ..set("/d", Some(2)) }).unwrap();
    write(&mut store, set("/d/e/f", Some(60))).unwrap();
    let last = write(&mut store, set("/dd", None)).unwrap().index();
    pass(&mut store, 2000);
    assert_eq!(keys(&store), ["/d", "/dd", "/d/e", "/d/e/f"]);
    pass(&mut store, 250);
    assert_eq!((keys(&store), store.index(), store.next_expiry()), (vec!["/dd"], last + 1, None));
    assert_eq!(first_index(&store, "/d/e/f", last + 1), Ok(Some(last + 1)));
    assert_eq!(first_index(&store, "/dd", last + 1), Ok(None));
}

#[test]
fn a_refresh_restarts_the_time_and_wakes_nobody() {
    let mut store = new_store();
    write(&mut store, set("/k", Some(2))).unwrap();
    pass(&mut store, 2000);
    let refresh = write(&mut store, Write { refresh: true, value: vec![], ..set("/k", Some(2)) }).unwrap();
    assert_eq!(refresh.node.value, Some(Bytes::from("v")));
    pass(&mut store, 2000);
    assert_eq!((keys(&store), first_index(&store, "/k", refresh.index())), (vec!["/k"], Ok(None)));
    write(&mut store, Write { action: Action::Update.into(), ..set("/k", None) }).unwrap();
    assert_eq!(store.next_expiry(), None);
}

#[test]
fn a_slow_commit_delays_only_the_keys_that_may_have_been_in_it() {
    let mut store = new_store();
    write(&mut store, set("/old", Some(1))).unwrap();
    (0..STEPS_IN_FLIGHT).for_each(|_| pass(&mut store, 0));
    write(&mut store, set("/new", Some(1))).unwrap();
    store.advance_clock(900, 900);
    pass(&mut store, 1000);
    assert_eq!(keys(&store), ["/new"]);
    pass(&mut store, 250);
    assert!(keys(&store).is_empty());
}

#[test]
fn a_restored_store_goes_on_as_the_original() {
    let mut store = new_store();
    for number in 0..1100 {
        write(&mut store, set(&format!("/d/{}", number % 50), Some(number % 7 + 1))).unwrap();
    }
    pass(&mut store, 1500);
    let mut restored = Arc::new(Store::restore(Saved::decode(&*store.save().encode_to_vec()).unwrap()));
    for store in [&mut store, &mut restored] {
        pass(store, 2000);
        let oldest = store.index() - 999;
        assert_eq!(first_index(store, "", oldest), Ok(Some(oldest)));
        assert_eq!(first_index(store, "", oldest - 1), Err(Problem::EventsCleared));
    }
    assert!(store.save() == restored.save() && store.tally(Action::Expire).succeeded > 10);
}

#[test]
fn a_full_store_refuses_only_growth() {
    let mut store = new_store();
    let value = Bytes::from(vec![0; 1 << 20]);
    for number in 0..511 {
        let key = format!("/{number}").into();
        Arc::make_mut(&mut store).tree.insert(Node { key, value: Some(value.clone()), ..Node::default() });
    }
    let large = |key| Write { value: value.to_vec(), ..set(key, None) };
    assert_eq!(write(&mut store, large("/new/key")).err(), Some(Problem::Full));
    assert!(store.get(&"/new".into()).is_err());
    for _ in 0..40 {
        write(&mut store, large("/7")).unwrap();
    }
    assert_eq!(first_index(&store, "/7", store.index() - 39), Err(Problem::EventsCleared));
    write(&mut store, Write { action: Action::Delete.into(), ..set("/8", None) }).unwrap();
    write(&mut store, large("/new/key")).unwrap();
}
