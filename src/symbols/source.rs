//! Places in source code.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::Address;

/// Where Highway, xsimd and SIMDe keep their operations.
const PORTABLE_INTRINSICS: [&str; 6] =
    ["hwy/ops", "xsimd/arch", "xsimd/arch/generic", "xsimd/types", "simde/x86", "simde/x86/avx512"];

/// The language that a function was written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cpp,
    Rust,
    Fortran,
    Other,
}

impl Language {
    pub(super) fn from_dwarf(language: gimli::DwLang) -> Self {
        match language.static_string().and_then(|name| name.strip_prefix("DW_LANG_")) {
            Some("C" | "C89" | "C99" | "C11" | "C17" | "C23") => Self::C,
            Some("Rust") => Self::Rust,
            Some(name) if name.starts_with("C_plus_plus") => Self::Cpp,
            Some(name) if name.starts_with("Fortran") => Self::Fortran,
            _ => Self::Other,
        }
    }
}

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    /// The full path, as far as the compiler recorded it.
    pub file: Arc<Path>,
    pub line: u32,
}

impl SourceLine {
    /// Whether this is a wrapper around an instruction, the compiler's or a SIMD library's, and not
    /// the user's code.
    pub fn is_intrinsic_header(&self) -> bool {
        let name = self.file.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_under = |folder: &str| self.file.iter().any(|component| component == folder);
        // clang also has names such as `__wmmintrin_aes.h`.
        let is_c_header = name.ends_with("intrin.h")
            || (name.starts_with("__") && name.contains("intrin_"))
            || matches!(name, "mm3dnow.h" | "mm_malloc.h");
        let is_in = |folder: &str| self.file.parent().is_some_and(|own| own.ends_with(folder));
        let is_portable = PORTABLE_INTRINSICS.into_iter().any(is_in)
            || name.starts_with("simd") && is_in("experimental/bits");
        is_c_header && is_under("include")
            || is_under("stdarch")
            || is_under("core_arch")
            || is_portable
    }
}

/// A run of instructions that belongs to one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineRow {
    pub source: SourceLine,
    pub range: Range<Address>,
    /// Whether the compiler recommends the start of the range as a place to stop.
    pub is_statement: bool,
}
