//! Element types and their spellings.

/// The type of a tensor's elements. Unsigned types wider than a byte count as the signed ones. The
/// order of the variants matters: integers come first, and promotion picks the later of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Dtype {
    Bool,
    U8,
    I8,
    I16,
    I32,
    I64,
    /// One element packs two values.
    Fp4x2,
    Fp8,
    Fp16,
    Bf16,
    Fp32,
    Fp64,
    Complex32,
    Complex64,
    Complex128,
    /// A tensor whose type has a name that is not known here.
    Unknown,
}

impl Dtype {
    /// From a C++ type, a `ScalarType` name or PyTorch's own name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = name
            .trim()
            .to_ascii_lowercase()
            .replace("struct ", "")
            .replace("c10::", "");
        Some(match name.trim_start_matches("torch.") {
            "bool" => Self::Bool,
            "unsigned char" | "byte" | "uint8" | "quint8" | "quint4x2" | "quint2x4" => Self::U8,
            "signed char" | "char" | "int8" | "qint8" => Self::I8,
            "short int" | "short" | "short unsigned int" | "unsigned short" | "int16"
            | "uint16" | "bits16" => Self::I16,
            "int" | "unsigned int" | "int32" | "uint32" | "qint32" => Self::I32,
            "long int" | "long" | "long long" | "long long int" | "__int64" | "int64"
            | "uint64" => Self::I64,
            "long unsigned int" | "unsigned long" | "unsigned long long" | "unsigned __int64" => {
                Self::I64
            }
            "half" | "float16" | "fp16" | "f16" => Self::Fp16,
            "bfloat16" | "bf16" => Self::Bf16,
            "float" | "float32" | "fp32" | "f32" => Self::Fp32,
            "double" | "float64" | "fp64" | "f64" => Self::Fp64,
            "complex<half>" | "complex<bfloat16>" | "complexhalf" | "bcomplex32" => Self::Complex32,
            "complex<float>" | "complexfloat" | "complex64" => Self::Complex64,
            "complex<double>" | "complexdouble" | "complex128" => Self::Complex128,
            other if other.starts_with("float8") || other == "fp8" => Self::Fp8,
            other if other.starts_with("float4") || other == "fp4" => Self::Fp4x2,
            other if other.starts_with("bits") || other.starts_with("dummy_") => Self::U8,
            _ => return None,
        })
    }

    /// From the `ScalarType` code that stands for a dtype argument.
    pub fn from_code(code: i64) -> Option<Self> {
        Some(match code {
            0 | 13 | 16..=21 | 30..=43 => Self::U8,
            1 | 12 => Self::I8,
            2 | 22 | 27 => Self::I16,
            3 | 14 | 28 => Self::I32,
            4 | 29 => Self::I64,
            5 => Self::Fp16,
            6 => Self::Fp32,
            7 => Self::Fp64,
            8 | 46 => Self::Complex32,
            9 => Self::Complex64,
            10 => Self::Complex128,
            11 => Self::Bool,
            15 => Self::Bf16,
            23..=26 | 44 | 47 => Self::Fp8,
            45 => Self::Fp4x2,
            _ => return None,
        })
    }

    /// The bytes of one element.
    pub fn size(self) -> Option<u64> {
        Some(match self {
            Self::Bool | Self::U8 | Self::I8 | Self::Fp4x2 | Self::Fp8 => 1,
            Self::I16 | Self::Fp16 | Self::Bf16 => 2,
            Self::I32 | Self::Fp32 | Self::Complex32 => 4,
            Self::I64 | Self::Fp64 | Self::Complex64 => 8,
            Self::Complex128 => 16,
            Self::Unknown => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "uint8",
            Self::I8 => "int8",
            Self::I16 => "int16",
            Self::I32 => "int32",
            Self::I64 => "int64",
            Self::Fp4x2 => "fp4",
            Self::Fp8 => "fp8",
            Self::Fp16 => "fp16",
            Self::Bf16 => "bf16",
            Self::Fp32 => "fp32",
            Self::Fp64 => "fp64",
            Self::Complex32 => "complex32",
            Self::Complex64 => "complex64",
            Self::Complex128 => "complex128",
            Self::Unknown => "unknown",
        }
    }

    /// Whether it is an integer or a boolean.
    pub fn is_integral(self) -> bool {
        self <= Self::I64
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::Complex32 | Self::Complex64 | Self::Complex128)
    }

    /// PyTorch's promotion between two tensors. The variants are declared in its order.
    pub fn promote(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (Self::Fp16, Self::Bf16) => Self::Fp32,
            (Self::U8, Self::I8) => Self::I16,
            (Self::Bf16 | Self::Fp32, Self::Complex32) => Self::Complex64,
            (Self::Fp64, Self::Complex32 | Self::Complex64) => Self::Complex128,
            (_, wider) => wider,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Dtype::*;

    /// As `torch.promote_types` gives them.
    #[test]
    fn a_complex_type_widens_to_hold_a_real_one() {
        let promoted = [Fp16, Bf16, Fp32, Fp64].map(|real| real.promote(Complex32));
        assert_eq!(promoted, [Complex32, Complex64, Complex64, Complex128]);
    }
}
