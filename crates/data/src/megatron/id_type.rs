use emberloom_core::{Error, Result};

/// How a `.bin` file stores each token id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdType {
    /// Unsigned, in one byte.
    U8,
    /// Signed, in one byte.
    I8,
    /// Signed, in two bytes.
    I16,
    /// Signed, in four bytes: Megatron's choice for large vocabularies.
    I32,
    /// Signed, in eight bytes.
    I64,
    /// A whole number as a double-precision float.
    F64,
    /// A whole number as a single-precision float.
    F32,
    /// Unsigned, in two bytes: Megatron's choice for small vocabularies.
    U16,
}

impl IdType {
    const ALL: [Self; 8] =
        [Self::U8, Self::I8, Self::I16, Self::I32, Self::I64, Self::F64, Self::F32, Self::U16];

    /// The type that Megatron picks for a vocabulary of `size` tokens.
    pub fn for_vocabulary(size: usize) -> Self {
        if size < 65_500 { Self::U16 } else { Self::I32 }
    }

    pub(super) fn from_code(code: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|id_type| id_type.code() == code)
    }

    /// The number that stands for this type in an `.idx` file.
    pub(super) fn code(self) -> u8 {
        match self {
            Self::U8 => 1,
            Self::I8 => 2,
            Self::I16 => 3,
            Self::I32 => 4,
            Self::I64 => 5,
            Self::F64 => 6,
            Self::F32 => 7,
            Self::U16 => 8,
        }
    }

    pub(super) fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    pub(super) fn decode(self, bytes: &[u8]) -> Result<Vec<u32>> {
        let whole = |value: f64| (f64::from(value as u32) == value).then_some(value as u32);
        match self {
            Self::U8 => decode(bytes, |id| Some(u8::from_le_bytes(id).into())),
            Self::I8 => decode(bytes, |id| i8::from_le_bytes(id).try_into().ok()),
            Self::I16 => decode(bytes, |id| i16::from_le_bytes(id).try_into().ok()),
            Self::I32 => decode(bytes, |id| i32::from_le_bytes(id).try_into().ok()),
            Self::I64 => decode(bytes, |id| i64::from_le_bytes(id).try_into().ok()),
            Self::F64 => decode(bytes, |id| whole(f64::from_le_bytes(id))),
            Self::F32 => decode(bytes, |id| whole(f32::from_le_bytes(id).into())),
            Self::U16 => decode(bytes, |id| Some(u16::from_le_bytes(id).into())),
        }
    }

    /// Appends `ids` to `bytes`.
    pub(super) fn encode(self, ids: &[u32], bytes: &mut Vec<u8>) -> Result<()> {
        let largest = match self {
            Self::U8 => u8::MAX.into(),
            Self::I8 => i8::MAX as u32,
            Self::I16 => i16::MAX as u32,
            Self::U16 => u16::MAX.into(),
            Self::I32 => i32::MAX as u32,
            Self::F32 => 1 << f32::MANTISSA_DIGITS,
            Self::I64 | Self::F64 => u32::MAX,
        };
        if let Some(id) = ids.iter().find(|&&id| id > largest) {
            return Err(Error::data(format!("id {id} does not fit {self:?}; use a wider type")));
        }
        for &id in ids {
            match self {
                Self::F32 => bytes.extend((id as f32).to_le_bytes()),
                Self::F64 => bytes.extend(f64::from(id).to_le_bytes()),
                _ => bytes.extend(&u64::from(id).to_le_bytes()[..self.bytes()]),
            }
        }
        Ok(())
    }
}

fn decode<const N: usize>(bytes: &[u8], read: impl Fn([u8; N]) -> Option<u32>) -> Result<Vec<u32>> {
    let stored = bytes.as_chunks().0;
    // Checking in a pass of its own lets the conversion be vectorized.
    if let Some(at) = stored.iter().position(|&id| read(id).is_none()) {
        return Err(Error::data(format!("token {at} is negative, too large or not whole")));
    }
    Ok(stored.iter().map(|&id| read(id).unwrap_or_default()).collect())
}
