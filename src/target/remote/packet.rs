//! The framing of gdb's remote protocol, and the ways it writes bytes and numbers.

/// No reply is longer, before or after its runs are expanded.
const LONGEST_REPLY: usize = 1 << 20;
const ESCAPE: u8 = b'}';
const ESCAPED_BIT: u8 = 0x20;
/// In a run, this stands for no further copies.
const RUN_BIAS: u8 = 29;

/// A thing that a stub has sent.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Item {
    Packet(Vec<u8>),
    /// A packet whose checksum is wrong.
    Damaged,
    /// The stub asks for the last packet again.
    Refusal,
    /// A byte outside of any packet.
    Stray(u8),
}

fn checksum(body: &[u8]) -> u8 {
    body.iter().fold(0, |sum, byte| sum.wrapping_add(*byte))
}

pub(super) fn frame(body: &[u8]) -> Vec<u8> {
    [b"$", body, format!("#{:02x}", checksum(body)).as_bytes()].concat()
}

/// The first item of `input` with its length, or `None` if that is not whole yet.
pub(super) fn first_item(input: &[u8]) -> Result<Option<(Item, usize)>, &'static str> {
    let rest = match input {
        [] => return Ok(None),
        [b'$', rest @ ..] => rest,
        [b'-', ..] => return Ok(Some((Item::Refusal, 1))),
        [byte, ..] => return Ok(Some((Item::Stray(*byte), 1))),
    };
    let end = memchr::memchr(b'#', rest).unwrap_or(rest.len());
    if end > LONGEST_REPLY {
        return Err("a packet is longer than 1 MiB");
    }
    let Some(sum) = rest.get(end + 1..end + 3) else { return Ok(None) };
    let item = match number(sum) == Some(checksum(&rest[..end]).into()) {
        true => Item::Packet(expand_runs(&rest[..end]).ok_or("a packet has a bad repeat count")?),
        false => Item::Damaged,
    };
    Ok(Some((item, end + 4)))
}

fn expand_runs(body: &[u8]) -> Option<Vec<u8>> {
    let (mut expanded, mut bytes) = (Vec::with_capacity(body.len()), body.iter());
    while let Some(&byte) = bytes.next() {
        if byte == b'*' {
            let length = expanded.len() + usize::from(bytes.next()?.checked_sub(RUN_BIAS)?);
            expanded.resize(Some(length).filter(|&it| it <= LONGEST_REPLY)?, *expanded.last()?);
        } else {
            expanded.push(byte);
        }
    }
    Some(expanded)
}

pub(super) fn escape(bytes: &[u8]) -> Vec<u8> {
    let escaped = |&byte: &u8| match b"$#*}".contains(&byte) {
        true => vec![ESCAPE, byte ^ ESCAPED_BIT],
        false => vec![byte],
    };
    bytes.iter().flat_map(escaped).collect()
}

pub(super) fn unescape(data: &[u8]) -> Vec<u8> {
    let mut bytes = data.iter();
    let next = || match *bytes.next()? {
        ESCAPE => Some(bytes.next()? ^ ESCAPED_BIT),
        byte => Some(byte),
    };
    std::iter::from_fn(next).collect()
}

/// A number in hexadecimal digits.
pub(super) fn number(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, &digit: &u8| {
        Some(sum.checked_mul(16)? + u64::from(char::from(digit).to_digit(16)?))
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}

/// Bytes of two hexadecimal digits each.
pub(super) fn unhex(digits: &[u8]) -> Option<Vec<u8>> {
    let (pairs, []) = digits.as_chunks::<2>() else { return None };
    pairs.iter().map(|pair| Some(number(pair)? as u8)).collect()
}

/// `Enn` or `E.text`. Data in hexadecimal has an even length and no dot.
pub(super) fn is_error(reply: &[u8]) -> bool {
    matches!(reply, [b'E', _, _] | [b'E', b'.', ..])
}

/// The start of a stub's bytes, fit to stand in a message.
pub(super) fn excerpt(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes[..bytes.len().min(40)].escape_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_expanded_as_in_the_protocols_own_example() {
        let packet = frame(b"0* ");
        assert_eq!(first_item(&packet), Ok(Some((Item::Packet(b"0000".into()), packet.len()))));
        assert_eq!(first_item(&packet[..packet.len() - 1]), Ok(None));
        assert_eq!(first_item(b"$OK#9b"), Ok(Some((Item::Damaged, 6))));
    }

    #[test]
    fn replies_have_a_limit() {
        assert!(first_item(&frame(&[b"0".to_vec(), b"*~".repeat(20_000)].concat())).is_err());
        assert!(first_item(&[b"$".to_vec(), vec![b'0'; LONGEST_REPLY + 1]].concat()).is_err());
        assert!(first_item(&frame(b"*~")).is_err());
    }

    #[test]
    fn every_byte_survives_escaping() {
        let bytes: Vec<u8> = (0..=255).collect();
        let Ok(Some((Item::Packet(body), _))) = first_item(&frame(&escape(&bytes))) else {
            panic!("the packet is not whole");
        };
        assert_eq!(unescape(&body), bytes);
    }
}
