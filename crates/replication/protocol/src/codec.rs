//! Protobuf messages whose fields have this crate's types. prost's derive takes only bare numbers.
//!
//! A field's type decides its encoding: ids are `fixed64`, other numbers are varints, and a value that equals its
//! default is left out. A nested message that is no `Option` is always written. A message that needs another encoding,
//! a map or a oneof uses prost's derive.

use bytes::Bytes;
use prost::encoding::{self, message};
pub use prost::{
    DecodeError, Message,
    bytes::{Buf, BufMut},
    encoding::{DecodeContext, WireType, skip_field},
};
use quorate_machine::{Level, Member, MemberId};

use crate::ids::{Birth, ClusterId, LogIndex, Nonce, RaftId, ReplicaSetId, StateDigest, Term};

/// Declares a struct and its encoding. Each field is `TAG => name: Type`, in the order of the tags.
#[macro_export]
macro_rules! message {
    (
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$doc:meta])* $tag:literal => $field:ident: $type:ty,)* }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        const _: () = {
            use $crate::codec::*;

            impl Nested for $name {}

            impl Default for $name {
                fn default() -> Self {
                    Self { $($field: Field::absent(),)* }
                }
            }

            impl Message for $name {
                fn encode_raw(&self, out: &mut impl BufMut) {
                    $(self.$field.write($tag, out);)*
                }

                fn merge_field(
                    &mut self,
                    tag: u32,
                    wire_type: WireType,
                    input: &mut impl Buf,
                    context: DecodeContext,
                ) -> Result<(), DecodeError> {
                    match tag {
                        $($tag => self.$field.read(wire_type, input, context),)*
                        _ => skip_field(wire_type, tag, input, context),
                    }
                }

                fn encoded_len(&self) -> usize {
                    0 $(+ self.$field.length($tag))*
                }

                fn clear(&mut self) {
                    *self = Self::default();
                }
            }
        };
    };
}

pub trait Field {
    fn absent() -> Self;
    fn write(&self, tag: u32, out: &mut impl BufMut);
    fn length(&self, tag: u32) -> usize;
    fn read(
        &mut self,
        wire_type: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError>;
}

/// A message that can be a field of another.
pub trait Nested: Message + Default {}

impl Nested for Member {}

/// Each line gives a type, prost's module for its encoding, and the ways to and from the value that this takes.
macro_rules! scalars {
    ($($type:ty: $module:ident as $raw:ty, $to_raw:expr, $from_raw:expr;)*) => {$(
        impl Field for $type {
            fn absent() -> Self {
                $from_raw(<$raw>::default())
            }

            fn write(&self, tag: u32, out: &mut impl BufMut) {
                if *self != Self::absent() {
                    encoding::$module::encode(tag, &$to_raw(self), out);
                }
            }

            fn length(&self, tag: u32) -> usize {
                if *self == Self::absent() { 0 } else { encoding::$module::encoded_len(tag, &$to_raw(self)) }
            }

            fn read(&mut self, wire_type: WireType, input: &mut impl Buf, context: DecodeContext) -> Result<(), DecodeError> {
                let mut raw = <$raw>::default();
                encoding::$module::merge(wire_type, &mut raw, input, context)?;
                *self = $from_raw(raw);
                Ok(())
            }
        }
    )*};
}

scalars! {
    bool: bool as bool, bool::clone, bool::from;
    u64: uint64 as u64, u64::clone, u64::from;
    Term: uint64 as u64, |term: &Term| term.0, Term;
    LogIndex: uint64 as u64, |index: &LogIndex| index.0, LogIndex;
    Level: uint32 as u32, |level: &Level| level.to_field(), Level::from_number;
}

/// Unlike a number, these are written and read in place.
macro_rules! texts {
    ($($type:ty: $module:ident;)*) => {$(
        impl Field for $type {
            fn absent() -> Self {
                Self::new()
            }

            fn write(&self, tag: u32, out: &mut impl BufMut) {
                if !self.is_empty() {
                    encoding::$module::encode(tag, self, out);
                }
            }

            fn length(&self, tag: u32) -> usize {
                if self.is_empty() { 0 } else { encoding::$module::encoded_len(tag, self) }
            }

            fn read(&mut self, wire_type: WireType, input: &mut impl Buf, context: DecodeContext) -> Result<(), DecodeError> {
                encoding::$module::merge(wire_type, self, input, context)
            }
        }
    )*};
}

texts! {
    String: string;
    Bytes: bytes;
}

macro_rules! ids {
    ($($id:ident),*) => {$(
        scalars! {
            $id: fixed64 as u64, |id: &$id| id.0, $id;
            Option<$id>: fixed64 as u64, |id: &Option<$id>| id.map_or(0, |id| id.0), |raw| (raw != 0).then_some($id(raw));
        }
    )*};
}

ids!(MemberId, RaftId, ClusterId, Birth, StateDigest, ReplicaSetId, Nonce);

macro_rules! lists {
    ($([$($generics:tt)*] $item:ty: $module:ident;)*) => {$(
        impl<$($generics)*> Field for Vec<$item> {
            fn absent() -> Self {
                Vec::new()
            }

            fn write(&self, tag: u32, out: &mut impl BufMut) {
                encoding::$module::encode_repeated(tag, self, out);
            }

            fn length(&self, tag: u32) -> usize {
                encoding::$module::encoded_len_repeated(tag, self)
            }

            fn read(&mut self, wire_type: WireType, input: &mut impl Buf, context: DecodeContext) -> Result<(), DecodeError> {
                encoding::$module::merge_repeated(wire_type, self, input, context)
            }
        }
    )*};
}

lists! {
    [] String: string;
    [] Bytes: bytes;
    [M: Nested] M: message;
}

impl<M: Nested> Field for M {
    fn absent() -> Self {
        M::default()
    }

    fn write(&self, tag: u32, out: &mut impl BufMut) {
        message::encode(tag, self, out);
    }

    fn length(&self, tag: u32) -> usize {
        message::encoded_len(tag, self)
    }

    fn read(
        &mut self,
        wire_type: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        message::merge(wire_type, self, input, context)
    }
}

impl<M: Nested> Field for Option<M> {
    fn absent() -> Self {
        None
    }

    fn write(&self, tag: u32, out: &mut impl BufMut) {
        self.iter().for_each(|nested| nested.write(tag, out));
    }

    fn length(&self, tag: u32) -> usize {
        self.as_ref().map_or(0, |nested| nested.length(tag))
    }

    fn read(
        &mut self,
        wire_type: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        self.get_or_insert_default().read(wire_type, input, context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::message! {
        pub struct Inner {
            1 => term: Term,
        }
    }

    crate::message! {
        pub struct Typed {
            1 => id: RaftId,
            2 => birth: Option<Birth>,
            3 => level: Level,
            4 => always: Inner,
            5 => maybe: Option<Inner>,
            6 => urls: Vec<String>,
            7 => payload: Bytes,
        }
    }

    #[derive(Clone, PartialEq, Message)]
    struct BareInner {
        #[prost(uint64, tag = 1)]
        term: u64,
    }

    #[derive(Clone, PartialEq, Message)]
    struct Bare {
        #[prost(fixed64, tag = 1)]
        id: u64,
        #[prost(fixed64, tag = 2)]
        birth: u64,
        #[prost(uint32, tag = 3)]
        level: u32,
        #[prost(message, required, tag = 4)]
        always: BareInner,
        #[prost(message, optional, tag = 5)]
        maybe: Option<BareInner>,
        #[prost(string, repeated, tag = 6)]
        urls: Vec<String>,
        #[prost(bytes = "bytes", tag = 7)]
        payload: Bytes,
    }

    #[test]
    fn the_bytes_are_those_of_prosts_own_derive() {
        let (urls, payload) = (vec![String::new(), "url".into()], Bytes::from("payload"));
        let typed = Typed {
            id: RaftId(7),
            birth: Some(Birth(8)),
            level: Level::TWO,
            always: Inner { term: Term(300) },
            maybe: Some(Inner::default()),
            urls: urls.clone(),
            payload: payload.clone(),
        };
        let (always, maybe) = (BareInner { term: 300 }, Some(BareInner::default()));
        let bare = Bare { id: 7, birth: 8, level: 2, always, maybe, urls, payload };
        for (typed, bare) in [(typed, bare), Default::default()] {
            let bytes = bare.encode_to_vec();
            assert_eq!((typed.encode_to_vec(), typed.encoded_len()), (bytes.clone(), bytes.len()));
            let with_an_unknown_field = [&bytes[..], &[8 << 3, 1]].concat();
            assert_eq!(Typed::decode(&with_an_unknown_field[..]).unwrap(), typed);
        }
    }
}
