use std::fmt;
use std::io;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use twox_hash::XxHash3_128;

/// A 128-bit hash (XXH3) that tells whether something changed.
///
/// It is the same on every platform and in every release. It detects accidents, not tampering.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(pub(crate) u128);

impl Fingerprint {
    /// The fingerprint of some bytes, such as a dataset's name and version.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(XxHash3_128::oneshot(bytes.as_ref()))
    }

    /// Starts a fingerprint of several fields, or of a stream.
    pub fn builder() -> FingerprintBuilder {
        FingerprintBuilder(XxHash3_128::new())
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Fingerprint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        u128::from_str_radix(&text, 16).map(Self).map_err(de::Error::custom)
    }
}

/// Builds a [`Fingerprint`].
///
/// As an [`io::Write`], it gives what [`Fingerprint::of`] gives for all the bytes written.
pub struct FingerprintBuilder(XxHash3_128);

impl FingerprintBuilder {
    /// Adds one field. Its length counts too, so `"ab", "c"` differs from `"a", "bc"`.
    pub fn bytes(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        let field = field.as_ref();
        self.number(field.len() as u64).0.write(field);
        self
    }

    /// Adds a number.
    pub fn number(&mut self, number: u64) -> &mut Self {
        self.0.write(&number.to_le_bytes());
        self
    }

    /// Adds the fingerprint of a part.
    pub fn part(&mut self, part: Fingerprint) -> &mut Self {
        self.0.write(&part.0.to_le_bytes());
        self
    }

    /// The fingerprint of what was added so far.
    pub fn finish(&self) -> Fingerprint {
        Fingerprint(self.0.finish_128())
    }
}

impl io::Write for FingerprintBuilder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for FingerprintBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FingerprintBuilder").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_published_xxh3_value() {
        assert_eq!(Fingerprint::of("").to_string(), "99aa06d3014798d86001c324468d497f");
    }

    #[test]
    fn field_boundaries_count() {
        let of = |a, b| Fingerprint::builder().bytes(a).bytes(b).finish();
        assert_ne!(of("ab", "c"), of("a", "bc"));
    }
}
