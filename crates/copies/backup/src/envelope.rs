//! The bytes of an object: a header, then frames that are checksummed or encrypted. `docs/internals/formats.md` has the layout.
//!
//! Each frame is bound to the object's name, to its place and to whether it is the last, so that none can be swapped
//! or dropped unseen.

use std::{fs, path::Path};

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hkdf::{HKDF_SHA256, Prk, Salt},
    rand::{SecureRandom, SystemRandom},
};
use bytes::{Buf, Bytes, BytesMut};
use quorate_disk::{Fault, Format};

use crate::Error;

const FORMAT: Format = Format { magic: *b"QRT-BAK\n", version: 1 };
const SALT_BYTES: usize = 32;
const HEADER_BYTES: usize = Format::HEADER_BYTES + SALT_BYTES;
const FRAME_BYTES: usize = 1 << 20;
const LAST: u32 = 1 << 31;
const SHORTEST_SECRET_BYTES: usize = 32;

#[derive(Clone)]
pub struct Key {
    secret: Prk,
    /// Identifies the key in the names of objects, and tells nothing of the secret.
    pub(crate) id: u64,
}

impl Key {
    /// The secret is the whole file, without any white space at its end.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let unusable = |problem: String| Error::Other(format!("the key file {path:?} {problem}"));
        let bytes = fs::read(path).map_err(|error| unusable(format!("cannot be read: {error}")))?;
        let secret = bytes.trim_ascii_end();
        if secret.len() < SHORTEST_SECRET_BYTES {
            let problem =
                format!("has fewer than {SHORTEST_SECRET_BYTES} bytes; make one with `openssl rand -hex 32`");
            return Err(unusable(problem));
        }
        Ok(Self::of(secret))
    }

    fn of(secret: &[u8]) -> Self {
        let secret = Salt::new(HKDF_SHA256, b"quorate backup").extract(secret);
        let id = derive(&secret, b"id")[..8].iter().fold(0, |id, byte| id << 8 | u64::from(*byte));
        Self { secret, id: id.max(1) }
    }
}

fn derive(secret: &Prk, purpose: &[u8]) -> [u8; 32] {
    let mut derived = [0; 32];
    let filled = secret.expand(&[purpose], HKDF_SHA256).and_then(|material| material.fill(&mut derived));
    filled.map(|()| derived).expect("one digest's worth can be derived")
}

/// What guards the frames of one object.
struct Guard {
    /// The object's name and salt, which each frame's checksum or tag covers.
    context: Vec<u8>,
    /// Its key is derived for this object alone, so nonces can simply count the frames.
    cipher: Option<LessSafeKey>,
    frames: u64,
}

impl Guard {
    fn new(name: &str, key: Option<&Key>, salt: &[u8]) -> Self {
        let cipher =
            |key: &Key| UnboundKey::new(&AES_256_GCM, &derive(&key.secret, salt)).expect("it has 32 bytes");
        Self {
            context: [name.as_bytes(), salt].concat(),
            cipher: key.map(cipher).map(LessSafeKey::new),
            frames: 0,
        }
    }

    fn tag_bytes(&self) -> usize {
        if self.cipher.is_some() { AES_256_GCM.tag_len() } else { size_of::<u32>() }
    }

    fn next(&mut self, prefix: u32) -> ([u8; NONCE_LEN], Vec<u8>) {
        let mut nonce = [0; NONCE_LEN];
        nonce[..8].copy_from_slice(&self.frames.to_le_bytes());
        self.frames += 1;
        (nonce, [&self.context[..], &prefix.to_le_bytes()].concat())
    }
}

fn checksum(parts: [&[u8]; 3]) -> [u8; 4] {
    parts.into_iter().fold(0, crc32c::crc32c_append).to_le_bytes()
}

pub(crate) struct Sealer {
    guard: Guard,
    header: Vec<u8>,
}

impl Sealer {
    pub(crate) fn new(name: &str, key: Option<&Key>) -> Result<Self, Error> {
        let mut salt = [0; SALT_BYTES];
        SystemRandom::new()
            .fill(&mut salt)
            .map_err(|_| Error::Other("the system gives no randomness".into()))?;
        Ok(Self { guard: Guard::new(name, key, &salt), header: [&FORMAT.header()[..], &salt].concat() })
    }

    /// Turns `content` into the object's next bytes. `ends` adds the last frame.
    pub(crate) fn seal(&mut self, content: &[u8], ends: bool) -> Bytes {
        let mut out = std::mem::take(&mut self.header);
        content.chunks(FRAME_BYTES).for_each(|piece| self.frame(piece, 0, &mut out));
        if ends {
            self.frame(&[], LAST, &mut out);
        }
        out.into()
    }

    fn frame(&mut self, piece: &[u8], flag: u32, out: &mut Vec<u8>) {
        let prefix = piece.len() as u32 | flag;
        let ((nonce, bound), start) = (self.guard.next(prefix), out.len() + size_of::<u32>());
        out.extend_from_slice(&prefix.to_le_bytes());
        out.extend_from_slice(piece);
        match &self.guard.cipher {
            None => out.extend(checksum([&nonce, &bound, piece])),
            Some(cipher) => {
                let nonce = Nonce::assume_unique_for_key(nonce);
                let tag = cipher.seal_in_place_separate_tag(nonce, Aad::from(bound), &mut out[start..]);
                out.extend_from_slice(tag.expect("a frame is short").as_ref());
            }
        }
    }
}

pub(crate) struct Opener<'a> {
    name: &'a str,
    key: Option<&'a Key>,
    guard: Option<Guard>,
    unread: BytesMut,
    has_ended: bool,
}

impl<'a> Opener<'a> {
    pub(crate) fn new(name: &'a str, key: Option<&'a Key>) -> Self {
        Self { name, key, guard: None, unread: BytesMut::new(), has_ended: false }
    }

    /// Takes the object's next bytes, and hands on the content of each frame that they complete.
    pub(crate) fn open(
        &mut self,
        bytes: &[u8],
        mut take: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.unread.extend_from_slice(bytes);
        if self.guard.is_none() && self.unread.len() >= HEADER_BYTES {
            let header = self.unread.split_to(HEADER_BYTES);
            FORMAT.check(&header, Path::new(self.name)).map_err(|fault| match fault {
                Fault::Damaged { problem, .. } => Error::damaged(self.name, problem),
                other => other.into(),
            })?;
            self.guard = Some(Guard::new(self.name, self.key, &header[Format::HEADER_BYTES..]));
        }
        while let (Some(guard), Some(mut prefix)) = (&mut self.guard, self.unread.get(..size_of::<u32>())) {
            let (prefix, number) = (prefix.get_u32_le(), guard.frames);
            let (length, damaged) = ((prefix & !LAST) as usize, || {
                Error::damaged(self.name, format!("frame {number} is not valid"))
            });
            if length > FRAME_BYTES || self.has_ended {
                return Err(damaged());
            }
            let whole = size_of::<u32>() + length + guard.tag_bytes();
            if self.unread.len() < whole {
                break;
            }
            let (mut frame, (nonce, bound)) =
                (self.unread.split_to(whole).split_off(size_of::<u32>()), guard.next(prefix));
            let is_sound = match &guard.cipher {
                None => frame[length..] == checksum([&nonce, &bound, &frame[..length]]),
                Some(cipher) => cipher
                    .open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(bound), &mut frame)
                    .is_ok(),
            };
            if !is_sound {
                return Err(damaged());
            }
            self.has_ended = prefix & LAST != 0;
            take(&frame[..length])?;
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<(), Error> {
        match self.has_ended && self.unread.is_empty() {
            true => Ok(()),
            false => Err(Error::damaged(self.name, "it does not end where it should")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(name: &str, key: Option<&Key>, bytes: &[u8], at_once: usize) -> Result<Vec<u8>, Error> {
        let (mut opener, mut content) = (Opener::new(name, key), Vec::new());
        for piece in bytes.chunks(at_once) {
            opener.open(piece, |piece| {
                content.extend_from_slice(piece);
                Ok(())
            })?;
        }
        opener.finish().map(|()| content)
    }

    #[test]
    fn any_change_to_an_object_or_its_name_is_damage() {
        for key in [None, Some(&Key::of(b"secret"))] {
            let mut sealer = Sealer::new("name", key).unwrap();
            let bytes = [sealer.seal(b"first ", false), sealer.seal(b"second", true)].concat();
            assert_eq!(open("name", key, &bytes, 7).unwrap(), b"first second");
            assert_eq!(bytes.windows(5).any(|window| window == b"first"), key.is_none());
            let is_damage =
                |name, bytes: &[u8]| matches!(open(name, key, bytes, 64), Err(Error::Damaged { .. }));
            assert!(is_damage("other", &bytes) && is_damage("name", &[&bytes[..], &[0]].concat()));
            for at in 0..bytes.len() {
                let mut changed = bytes.clone();
                changed[at] ^= 1;
                assert!(is_damage("name", &changed) && is_damage("name", &bytes[..at]), "byte {at}");
            }
            let frame_bytes = 4 + 6 + sealer.guard.tag_bytes();
            assert!(is_damage(
                "name",
                &[&bytes[..HEADER_BYTES], &bytes[HEADER_BYTES + frame_bytes..]].concat()
            ));
        }
    }

    #[test]
    fn long_content_takes_many_frames_and_only_its_own_key() {
        let (key, content) = (Key::of(b"secret"), vec![7; 2 * FRAME_BYTES + 1]);
        let bytes = Sealer::new("name", Some(&key)).unwrap().seal(&content, true);
        assert!(open("name", Some(&key), &bytes, 100_000).unwrap() == content);
        assert!(open("name", Some(&Key::of(b"other")), &bytes, 100_000).is_err());
    }
}
