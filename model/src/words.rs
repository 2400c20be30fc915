//! 64-bit words in JSON. Many readers round large numbers, so those are written as hex strings.

use std::fmt;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Word(pub u64);

/// Writes `0x1e2d140` at the end of `buffer`, much faster than `format!`.
pub(crate) fn hex(word: u64, buffer: &mut [u8; 18]) -> &[u8] {
    for (place, digit) in buffer[2..].iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdef"[(word >> (4 * place) & 15) as usize];
    }
    let start = (word | 1).leading_zeros() as usize / 4;
    buffer[start..start + 2].copy_from_slice(b"0x");
    &buffer[start..]
}

/// Whether a word reads better as a signed step than as an address.
pub(crate) fn is_small(word: u64) -> bool {
    (word as i64).unsigned_abs() < 1 << 22
}

impl Serialize for Word {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if is_small(self.0) {
            return serializer.serialize_i64(self.0 as i64);
        }
        serializer.serialize_str(str::from_utf8(hex(self.0, &mut [0; 18])).expect("hex digits are ASCII"))
    }
}

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(WordVisitor)
    }
}

struct WordVisitor;

impl Visitor<'_> for WordVisitor {
    type Value = Word;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a 64-bit integer, or a string such as \"0x1e2d140\"")
    }

    fn visit_u64<E>(self, value: u64) -> Result<Word, E> {
        Ok(Word(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Word, E> {
        Ok(Word(value as u64))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Word, E> {
        let value = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        value.map(Word).ok_or_else(|| E::invalid_value(de::Unexpected::Other("another string"), &self))
    }
}

pub(crate) fn serialize<S: Serializer>(words: &[u64], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(words.iter().copied().map(Word))
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u64>, D::Error> {
    Ok(Vec::<Word>::deserialize(deserializer)?.into_iter().map(|word| word.0).collect())
}
