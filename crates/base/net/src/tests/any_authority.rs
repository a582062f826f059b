//! What a server reads of a client's bytes.

use loona_hpack::{Decoder, Encoder};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::AnyAuthority;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

fn frame(kind: u8, flags: u8, stream: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags, 0, 0, 0, stream], payload].concat()
}

/// Two calls. The first has padding, a priority and a continuation, and the second leans on the table.
fn conversation(authority: &str) -> Vec<u8> {
    let (mut encoder, headers) =
        (Encoder::new(), [(&b":authority"[..], authority.as_bytes()), (b"token", b"secret")]);
    let (first, second) = (encoder.encode(headers), encoder.encode(headers));
    let padded = [&[2, 0, 0, 0, 0, 9], &first[..3], &[0, 0]].concat();
    let frames = [
        frame(4, 0, 0, &[]),
        frame(1, 0x28, 1, &padded),
        frame(9, 4, 1, &first[3..]),
        frame(0, 1, 1, b"data"),
        frame(1, 5, 3, &second),
    ];
    [PREFACE, &frames.concat()].concat()
}

async fn read_in_pieces(sent: &[u8], piece_bytes: usize) -> std::io::Result<Vec<u8>> {
    let ((mut client, server), mut read) = (tokio::io::duplex(piece_bytes), Vec::new());
    let receive = async { AnyAuthority::new(server).read_to_end(&mut read).await };
    tokio::join!(async move { client.write_all(sent).await }, receive).1.map(|_| read)
}

#[tokio::test]
async fn what_is_in_order_or_is_not_http2_passes_as_it_is() {
    for sent in [conversation("[::1]:2379"), b"GET /health HTTP/1.1\r\n\r\n".to_vec()] {
        for piece_bytes in [1, 7, 1000] {
            assert_eq!(read_in_pieces(&sent, piece_bytes).await.unwrap(), sent);
        }
    }
}

#[tokio::test]
async fn only_the_authority_changes() {
    let block = b"\0\x0a:authority\x09localhost\0\x05token\x06secret";
    assert_eq!(Decoder::new().decode(block).unwrap().len(), 2);
    let frames = [frame(4, 0, 0, &[]), frame(1, 4, 1, block), frame(0, 1, 1, b"data"), frame(1, 5, 3, block)];
    for piece_bytes in [1, 7, 1000] {
        assert_eq!(
            read_in_pieces(&conversation("a:1,b:2"), piece_bytes).await.unwrap(),
            [PREFACE, &frames.concat()].concat()
        );
    }
}

#[tokio::test]
async fn no_damage_to_one_byte_causes_a_panic_or_a_flood() {
    let sound = conversation("a:1,b:2");
    for place in PREFACE.len()..sound.len() {
        for byte in [0, 1, 0x20, 0x3f, 0x7f, 0x80, 0xbe, 0xff] {
            let mut damaged = sound.clone();
            damaged[place] = byte;
            assert!(read_in_pieces(&damaged, 1000).await.unwrap_or_default().len() < 10 * sound.len());
        }
    }
}

#[tokio::test]
async fn a_block_of_very_many_fields_or_very_long_ones_is_not_mended() {
    let odd = Encoder::new().encode([(&b":authority"[..], &b"a:1,b:2"[..])]);
    let long = Encoder::new().encode([(&b"long"[..], &[b'x'; 4000][..])]);
    for block in [[&odd[..], &[0x82; 64]].concat(), [&odd[..], &long, &[0xbe; 20]].concat()] {
        let first = [PREFACE, &frame(1, 4, 1, &block)].concat();
        assert_eq!(read_in_pieces(&first, 1 << 16).await.unwrap(), first);
        assert!(
            read_in_pieces(&[conversation("a:1,b:2"), frame(1, 4, 5, &block)].concat(), 1 << 16)
                .await
                .is_err()
        );
    }
}
