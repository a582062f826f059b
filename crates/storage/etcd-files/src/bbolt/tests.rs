use bytes::Bytes;

use super::{writer::PAGE_BYTES, *};
use crate::error::Problem;

type Entries = Vec<(Bytes, Bytes)>;

fn entries(count: usize, key_bytes: usize, value_bytes: impl Fn(usize) -> usize) -> Entries {
    (0..count)
        .map(|at| (format!("{at:0key_bytes$}").into(), vec![at as u8; value_bytes(at)].into()))
        .collect()
}

fn write(buckets: &[(&'static str, &Entries)]) -> Vec<u8> {
    let mut writer = Writer::new();
    for (name, entries) in buckets {
        entries.iter().for_each(|(key, value)| writer.put(key, value));
        writer.close_bucket(name);
    }
    let layout = writer.finish();
    let file = [layout.head(), writer.out].concat();
    assert_eq!(file.len() as u64, layout.file_bytes());
    file
}

fn read(file: &[u8], bucket: &str) -> Result<Option<Entries>, Problem> {
    let mut entries = Vec::new();
    let exists = Reader::open(file)?.for_each(bucket, |key, value| {
        entries.push((key, value));
        Ok(())
    })?;
    Ok(exists.then_some(entries))
}

/// The offset and header of each node.
fn nodes(file: &[u8]) -> Vec<(usize, Header)> {
    let node_at = |offset: usize| Some((offset, Header::decode(&file[offset..])?));
    let next =
        |(offset, header): &(usize, Header)| node_at(offset + (header.overflow as usize + 1) * PAGE_BYTES);
    std::iter::successors(node_at(3 * PAGE_BYTES), next).collect()
}

#[test]
fn buckets_read_back_whatever_their_order_and_size() {
    let (none, few) = (Vec::new(), entries(3, 1, |_| 0));
    let mixed = entries(400, 17, |at| [0, 100, 4063, 4064, 9000, 70_000][at % 6]);
    let file = write(&[("z", &few), ("empty", &none), ("mixed", &mixed)]);
    for (name, expected) in [("z", Some(few)), ("empty", Some(none)), ("mixed", Some(mixed)), ("other", None)]
    {
        assert!(read(&file, name).unwrap() == expected, "{name}");
    }
}

#[test]
fn every_branch_has_two_children_at_every_size_of_tree() {
    // Long keys make for few children a branch, and so for many levels.
    for (key_bytes, count) in
        [900, 5000].into_iter().flat_map(|bytes| (0..130).map(move |count| (bytes, count)))
    {
        let expected = entries(count, key_bytes, |_| 3000);
        let file = write(&[("b", &expected)]);
        assert!(read(&file, "b").unwrap() == Some(expected), "{count}");
        assert!(nodes(&file).iter().all(|(_, header)| header.kind == LEAF || header.count >= 2), "{count}");
    }
}

#[test]
fn little_space_is_wasted_at_any_size_of_value() {
    for value_bytes in [10, 1400, 2100, 4100, 8200, 40_000] {
        let file = write(&[("b", &entries(2_000_000 / (value_bytes + 33), 17, |_| value_bytes))]);
        assert!(file.len() < 2_400_000, "{value_bytes}: {}", file.len());
    }
}

#[test]
fn a_file_cut_off_anywhere_is_refused() {
    let file = write(&[("b", &entries(200, 8, |_| 100))]);
    for length in (0..file.len()).step_by(509).chain([file.len() - 1]) {
        assert!(matches!(read(&file[..length], "b"), Err(Problem::Damage(_))), "{length}");
    }
}

#[test]
fn damage_to_the_structure_never_loses_or_adds_an_entry() {
    let expected = entries(24, 900, |at| at * 40);
    let mut file = write(&[("b", &expected)]);
    let metas = [0, PAGE_BYTES].map(|page| page + HEADER_BYTES..page + HEADER_BYTES + Meta::BYTES);
    let heads = nodes(&file).into_iter().map(|(at, header)| at..at + 16 * (1 + usize::from(header.count)));
    let (offsets, mut refused) = (metas.into_iter().chain(heads).flatten().collect::<Vec<_>>(), 0);
    for (offset, bit) in offsets.iter().flat_map(|offset| [1, 4, 0x80].map(|bit| (*offset, bit))) {
        file[offset] ^= bit;
        match read(&file, "b") {
            // Only the sizes of a leaf's last key and value have nothing to be checked against.
            Ok(Some(found)) => assert_eq!(found.len(), expected.len(), "byte {offset}"),
            Ok(None) => {}
            Err(problem) => refused += usize::from(matches!(problem, Problem::Damage(_))),
        }
        file[offset] ^= bit;
    }
    assert!(refused > offsets.len() * 3 * 9 / 10, "{refused} of {}", offsets.len() * 3);
}

#[test]
fn a_branch_that_leads_to_itself_is_refused() {
    let mut file = write(&[("b", &entries(200, 8, |_| 100))]);
    let (at, branch) = nodes(&file).into_iter().find(|(_, header)| header.kind == BRANCH).unwrap();
    file[at + HEADER_BYTES + 8..][..8].copy_from_slice(&branch.id.to_le_bytes());
    assert!(matches!(read(&file, "b"), Err(Problem::Damage(_))));
}
