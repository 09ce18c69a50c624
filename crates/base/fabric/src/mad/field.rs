/// Bits in a datagram, counted from its first as the specification's tables count them.
#[derive(Debug, Clone, Copy)]
pub struct Field {
    offset: usize,
    width: usize,
}

impl Field {
    pub const fn at(offset: usize, width: usize) -> Self {
        Self { offset, width }
    }

    pub const fn max(self) -> u64 {
        u64::MAX >> (64 - self.width)
    }

    pub fn get(self, data: &[u8]) -> u64 {
        let (bytes, shift) = self.place();
        (joined(&data[bytes]) >> shift) as u64 & self.max()
    }

    pub fn byte(self, data: &[u8]) -> u8 {
        self.get(data) as u8
    }

    pub fn set(self, data: &mut [u8], value: u64) {
        let (bytes, shift) = self.place();
        let bytes = &mut data[bytes];
        let others = joined(bytes) & !(u128::from(self.max()) << shift);
        let all = (others | u128::from(value & self.max()) << shift).to_be_bytes();
        bytes.copy_from_slice(&all[16 - bytes.len()..]);
    }

    /// The bytes that it touches, and how many bits follow it in the last.
    fn place(self) -> (std::ops::Range<usize>, usize) {
        let end = (self.offset + self.width).div_ceil(8);
        (self.offset / 8..end, end * 8 - self.offset - self.width)
    }
}

fn joined(bytes: &[u8]) -> u128 {
    bytes.iter().fold(0, |all, &byte| all << 8 | u128::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_keeps_its_neighbours() {
        let mut data = [0xff; 3];
        Field::at(5, 6).set(&mut data, 0b100_001);
        assert_eq!(data, [0b1111_1100, 0b0011_1111, 0xff]);
        assert_eq!(Field::at(5, 6).get(&data), 0b100_001);
    }
}
