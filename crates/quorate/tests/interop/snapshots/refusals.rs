//! Folders that must not be started on, and are left as they were.

use std::{collections::BTreeMap, fs};

use super::*;

/// Each file's first megabyte, since etcd's log is mostly zeros.
pub fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(contents(&path));
        } else {
            let mut start = std::io::Read::take(fs::File::open(&path).unwrap(), 1 << 20);
            std::io::copy(&mut start, files.entry(path).or_default()).unwrap();
        }
    }
    files
}

pub async fn refusal(member: &mut Member) -> String {
    let before = contents(&member.data_dir);
    let finished = member.spawn().finish().await;
    assert!(finished.status.code() == Some(1) && contents(&member.data_dir) == before, "{finished:?}");
    finished.stderr.lines().last().unwrap().to_owned()
}

#[tokio::test]
async fn cut_off_and_damaged_files() {
    let (file, _source) = small_snapshot("value").await;
    let mut cluster = restored(programs::quorate(), 1, &file, &[]).await;
    let files = contents(&cluster[0].data_dir);
    assert_eq!(files.len(), 3);
    for (path, whole) in &files {
        let mut flipped = whole.clone();
        flipped[70] ^= 1;
        let cut = if path.ends_with("db") { 5 * 4096 } else { 100 };
        for damaged in [&whole[..0], &whole[..cut], &flipped] {
            fs::write(path, damaged).unwrap();
            let message = refusal(&mut cluster[0]).await;
            assert!(message.contains(path.to_str().unwrap()) && message.contains("damaged"), "{message}");
        }
        fs::write(path, whole).unwrap();
    }
    cluster[0].start().await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("value"));
    assert!(contents(&cluster[0].path("before-quorate")).into_values().eq(files.into_values()));
}

#[tokio::test]
async fn a_restore_put_beside_our_own_data() {
    let (file, mut cluster) = small_snapshot("value").await;
    cluster[0].kill();
    let other = restored(programs::quorate(), 1, &file, &[]).await;
    for name in ["snap", "wal"] {
        fs::remove_dir_all(cluster[0].path(name)).unwrap();
        fs::rename(other[0].path(name), cluster[0].path(name)).unwrap();
        let message = refusal(&mut cluster[0]).await;
        assert!(message.contains("holds both"), "{message}");
    }
}

#[tokio::test]
async fn an_import_that_was_interrupted_is_done_again() {
    let (file, _source) = small_snapshot("value").await;
    let mut cluster = restored(programs::quorate(), 1, &file, &[]).await;
    let dir = cluster[0].path("");
    fs::create_dir(dir.join("store")).unwrap();
    fs::write(dir.join("unfinished"), "").unwrap();
    fs::write(dir.join("store/0000000000000000.seg"), "half a segment").unwrap();
    cluster[0].start().await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("value"));
}
