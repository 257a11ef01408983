//! The instruction sets, of which one is chosen at run time.

use std::fmt;
use std::sync::LazyLock;

use emberloom_core::{Error, Result};
use pulp::Scalar128b;
#[cfg(target_arch = "x86_64")]
use pulp::x86::{V3, V4};

/// Names the instruction set to use in place of the fastest.
const VARIABLE: &str = "EMBERLOOM_CPU";

/// Proof that the CPU has an instruction set.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512Bf16(V4, HasBf16),
    #[cfg(target_arch = "x86_64")]
    Avx512(V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(V3),
    Portable(Scalar128b),
}

/// Proof that the CPU has AVX-512 BF16.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy, Debug)]
pub(crate) struct HasBf16(());

impl Isa {
    /// All that this CPU can run, fastest first.
    pub(crate) fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let special = [
            V4::try_new()
                .filter(|_| is_x86_feature_detected!("avx512bf16"))
                .map(|lanes| Self::Avx512Bf16(lanes, HasBf16(()))),
            V4::try_new().map(Self::Avx512),
            V3::try_new().map(Self::Avx2),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let special = [None];
        special.into_iter().flatten().chain([Self::Portable(Scalar128b)])
    }

    /// For where no error can be returned. [`Precision::resolve`](crate::Precision::resolve) gives it.
    pub(crate) fn chosen_or_fastest() -> Self {
        Self::chosen().or_else(|_| Self::named("")).expect("the portable path runs anywhere")
    }

    /// The fastest, unless the environment names another.
    pub(crate) fn chosen() -> Result<Self> {
        static NAME: LazyLock<String> = LazyLock::new(|| {
            std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into_owned()
        });
        Self::named(&NAME)
    }

    fn named(name: &str) -> Result<Self> {
        Self::available().find(|isa| name.is_empty() || isa.name() == name).ok_or_else(|| {
            let names = Vec::from_iter(Self::available().map(Self::name)).join(", ");
            Error::setting(VARIABLE, format!("{name:?}"), format!("this CPU has only {names}"))
        })
    }

    fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Bf16(..) => "avx512_bf16",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            Self::Portable(_) => "portable",
        }
    }

    /// Whether products are faster in bf16 than in f32.
    ///
    /// AMD's cores take a pair of bf16 terms in the time of one f32 term. Intel's are not known to.
    pub(crate) fn favours_bf16(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if let Self::Avx512Bf16(..) = self {
            let vendor = std::arch::x86_64::__cpuid(0);
            let name = [vendor.ebx, vendor.edx, vendor.ecx].map(u32::to_le_bytes);
            return name.as_flattened() == b"AuthenticAMD";
        }
        false
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Bf16(..) => "AVX-512 BF16",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "AVX2",
            Self::Portable(_) => "portable",
        })
    }
}

/// Compiles `body` once for each kind of [`Lanes`](super::Lanes), and runs the copy for `isa`.
macro_rules! vectorize {
    ($isa:expr, |$lanes:ident| $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::cpu::Isa::Avx512Bf16($lanes, _)
            | $crate::kernels::cpu::Isa::Avx512($lanes) => {
                $lanes.vectorize($crate::kernels::cpu::once(
                    #[inline(always)]
                    || $body,
                ))
            }
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::cpu::Isa::Avx2($lanes) => {
                $lanes.vectorize($crate::kernels::cpu::once(
                    #[inline(always)]
                    || $body,
                ))
            }
            $crate::kernels::cpu::Isa::Portable($lanes) => $body,
        }
    };
}
pub(in crate::kernels) use vectorize;

/// Makes a closure a plain `FnOnce`. Any other is called through a shim, and if that is not inlined,
/// each vector instruction in it becomes a call.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(in crate::kernels) fn once<T, F: FnOnce() -> T>(body: F) -> F {
    body
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_is_chosen_by_name() {
        assert_eq!(Isa::named("").unwrap().name(), Isa::available().next().unwrap().name());
        for isa in Isa::available() {
            assert_eq!(Isa::named(isa.name()).unwrap().name(), isa.name());
        }
        let error = Isa::named("sse").unwrap_err().to_string();
        assert!(error.starts_with("EMBERLOOM_CPU is \"sse\", but this CPU has only"), "{error}");
    }
}
