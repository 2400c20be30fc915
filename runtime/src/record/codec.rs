//! Packs records for the file: two bytes for one that continues its site's stride.
//!
//! A record starts with the number of the recent tag that it repeats, or with [`NEW_TAG`] and the tag.
//! Then comes its value's distance from that tag's last value plus last stride, as a zigzag varint.

use super::abi::Record;

/// The most bytes that one record takes.
pub const MAX_RECORD_BYTES: usize = 1 + 8 + 10;
const RECENT_TAGS: usize = 128;
const NEW_TAG: u8 = 0xff;

#[derive(Clone, Copy, Default)]
struct Recent {
    tag: u64,
    value: u64,
    stride: u64,
}

impl Recent {
    fn expected(self) -> u64 {
        self.value.wrapping_add(self.stride)
    }

    fn advance(&mut self, value: u64) {
        self.stride = if self.value == 0 { 0 } else { value.wrapping_sub(self.value) };
        self.value = value;
    }
}

/// What encoder and decoder remember within one chunk.
pub struct Codec([Recent; RECENT_TAGS]);

impl Default for Codec {
    fn default() -> Self {
        Self([Recent::default(); RECENT_TAGS])
    }
}

/// A loop's sites have consecutive numbers, so they do not evict each other.
fn place(tag: u64) -> usize {
    tag.wrapping_add((tag >> 56) * 41) as usize % RECENT_TAGS
}

impl Codec {
    /// Writes records while there is room for one more, and returns the numbers of bytes and of records.
    pub fn encode_all(&mut self, records: impl Iterator<Item = Record>, out: &mut [u8]) -> (usize, u64) {
        let (mut len, mut count) = (0, 0);
        for record in records {
            let Some(room) = out[len..].first_chunk_mut() else { break };
            len += self.encode(record, room);
            count += 1;
        }
        (len, count)
    }

    /// Writes a record, and returns how many bytes it took.
    #[inline]
    fn encode(&mut self, record: Record, out: &mut [u8; MAX_RECORD_BYTES]) -> usize {
        let place = place(record.tag);
        let recent = &mut self.0[place];
        let mut len = 1;
        out[0] = place as u8;
        if recent.tag != record.tag {
            *recent = Recent { tag: record.tag, ..Recent::default() };
            out[0] = NEW_TAG;
            out[1..9].copy_from_slice(&record.tag.to_le_bytes());
            len = 9;
        }
        let error = record.value.wrapping_sub(recent.expected()) as i64;
        recent.advance(record.value);
        let mut zigzag = (error << 1 ^ error >> 63) as u64;
        while zigzag >= 0x80 {
            out[len] = zigzag as u8 | 0x80;
            zigzag >>= 7;
            len += 1;
        }
        out[len] = zigzag as u8;
        len + 1
    }

    /// Takes one record off the front, unless the bytes hold none.
    #[inline]
    pub fn decode(&mut self, bytes: &mut &[u8]) -> Option<Record> {
        let recent = match *bytes.split_off_first()? {
            NEW_TAG => {
                let tag = u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?);
                self.0[place(tag)] = Recent { tag, ..Recent::default() };
                &mut self.0[place(tag)]
            }
            place => self.0.get_mut(usize::from(place))?,
        };
        let mut zigzag = 0;
        for shift in (0..64).step_by(7) {
            let byte = *bytes.split_off_first()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                recent.advance(recent.expected().wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg()));
                return Some(Record { tag: recent.tag, value: recent.value });
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed_size(records: &[Record]) -> usize {
        let mut bytes = vec![0; MAX_RECORD_BYTES * records.len()];
        let (len, _) = Codec::default().encode_all(records.iter().copied(), &mut bytes);
        let (mut decoder, mut rest) = (Codec::default(), &bytes[..len]);
        assert_eq!(std::iter::from_fn(|| decoder.decode(&mut rest)).collect::<Vec<_>>(), records);
        len
    }

    #[test]
    fn any_records_come_back_and_strides_take_two_bytes() {
        let scramble = |n: u64| n.wrapping_mul(0x2545_f491_4f6c_dd1d).rotate_left(n as u32) >> (n % 64);
        let wild: Vec<_> =
            (0..5000).map(|n| Record { tag: scramble(n % 300), value: !scramble(n) }).collect();
        packed_size(&wild);
        let strided: Vec<_> =
            (0..5000).map(|n| Record { tag: 1 << 56 | (n % 3), value: (1 << 46) - 64 * n }).collect();
        assert!(packed_size(&strided) < 2 * 5000 + 60);
    }
}
