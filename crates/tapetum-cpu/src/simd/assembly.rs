//! Instructions that the compiler would not choose: it splits the integer dot product in two, and lacks the
//! feature for `bf16`.
//!
//! Each macro takes the assembly, the vector that it changes and those that it reads, and names for spare
//! registers. If the vectors are of its instruction set, it returns the changed one from the function.

macro_rules! on_avx512 {
    ($($rest:tt)*) => { $crate::simd::in_assembly!(is_avx512 "avx512f" __m512 zmm_reg [0] $($rest)*) };
}

macro_rules! on_avx2 {
    ($($rest:tt)*) => { $crate::simd::in_assembly!(is_avx2 "avx2" __m256 ymm_reg [0 1] $($rest)*) };
}

macro_rules! in_assembly {
    (
        $is_set:ident $feature:literal $register:ident $class:ident [$($part:literal)*]
        $code:literal; $result:ident $(, $input:ident)* $(; $($spare:ident),*)?
    ) => {
        #[cfg(target_arch = "x86_64")]
        if $crate::simd::$is_set($result.token()) {
            use std::arch::x86_64::$register;
            use std::mem::transmute;

            type Parts = [$register; [$($part),*].len()];

            #[target_feature(enable = $feature)]
            #[inline]
            unsafe fn step(mut $result: $register $(, $input: $register)*) -> $register {
                $($(let $spare: $register;)*)?
                std::arch::asm!(
                    $code,
                    $result = inout($class) $result,
                    $($input = in($class) $input,)*
                    $($($spare = out($class) $spare,)*)?
                    options(pure, nomem, nostack, preserves_flags),
                );
                $($(let _ = $spare;)*)?
                $result
            }
            let simd = $result.token();
            let mut $result = transmute::<[f32; LANES], Parts>(*$result);
            $(let $input = transmute::<[f32; LANES], Parts>(*$input);)*
            for part in [$($part),*] {
                $result[part] = step($result[part] $(, $input[part])*);
            }
            return Vector::load_array(simd, transmute::<Parts, [f32; LANES]>($result));
        }
    };
}

pub(crate) use {in_assembly, on_avx2, on_avx512};
