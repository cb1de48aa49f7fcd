//! The check on each instruction set, and what only the processor promises.

use std::io::Write;
use std::sync::LazyLock;

use tapetum_tensor::check::{Check, fingerprint};
use tapetum_tensor::{CpuOptions, Device, InstructionSet, Precision};

fn cpu(set: InstructionSet, precision: Precision, threads: usize) -> Device {
    Device::cpu(CpuOptions { threads: Some(threads), precision, max_instruction_set: Some(set) }).unwrap()
}

/// Both precisions on each instruction set that the processor has.
static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let available = InstructionSet::available();
    for set in InstructionSet::ALL {
        if !available.contains(&set) {
            // Not `eprintln!`, whose output the test runner hides.
            std::io::stderr().write_all(format!("skipped: this processor lacks {set}\n").as_bytes()).unwrap();
        }
    }
    let threads = |precision| if precision == Precision::F32 { 1 } else { 2 };
    let both =
        |set| [Precision::F32, Precision::Mixed].map(|precision| cpu(set, precision, threads(precision)));
    available.into_iter().flat_map(both).collect()
});

macro_rules! areas {
    ($($area:ident),*) => {$(
        #[test]
        fn $area() {
            let report = Check::new().only(concat!(stringify!($area), ":")).run(&DEVICES);
            assert!(report.verdict().is_ok(), "{report}");
        }
    )*};
}

areas!(programs, elementwise, convolutions, numerics, training);

#[test]
fn results_are_the_same_bits_with_any_threads() {
    let best = *InstructionSet::available().last().unwrap();
    for precision in [Precision::Mixed, Precision::F32] {
        let expected = fingerprint(&cpu(best, precision, 1)).unwrap();
        for device in [2, 3, 32].map(|threads| cpu(best, precision, threads)) {
            assert!((0..2).all(|_| fingerprint(&device).unwrap() == expected), "{device}");
        }
    }
}
