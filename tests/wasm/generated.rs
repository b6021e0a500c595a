//! Generated modules behave the same before and after each probe: results, traps, globals and memory.

use arbitrary::Unstructured;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use support::Run;

use crate::folder::{Folder, PROBES, host};

const MODULES: u8 = 24;
/// Bounds loops and recursion, so that no run depends on the depth of the engine's stack.
const FUEL: u32 = 500;

pub fn generate(seed: [u8; 32]) -> Vec<u8> {
    let mut noise = vec![0; 20_000];
    TestRng::from_seed(RngAlgorithm::ChaCha, &seed).fill_bytes(&mut noise);
    let config = wasm_smith::Config {
        min_types: 4,
        min_funcs: 6,
        max_funcs: 12,
        max_imports: 0,
        max_memories: 2,
        max_memory32_bytes: 1 << 20,
        max_memory64_bytes: 1 << 20,
        memory_max_size_required: true,
        max_table_elements: 100,
        table_max_size_required: true,
        export_everything: true,
        canonicalize_nans: true,
        // Half of the modules get far, and the others trap early.
        disallow_traps: seed[0].is_multiple_of(2),
        gc_enabled: seed[0].is_multiple_of(3),
        relaxed_simd_enabled: false,
        wide_arithmetic_enabled: false,
        ..wasm_smith::Config::default()
    };
    let mut module = wasm_smith::Module::new(config, &mut Unstructured::new(&noise)).unwrap();
    module.ensure_termination(FUEL).unwrap();
    module.to_bytes()
}

/// `WASM_SEED=N` tries another batch.
#[test]
fn generated_modules_behave_as_before() {
    let batch: u64 = std::env::var("WASM_SEED").map_or(0, |seed| seed.parse().unwrap());
    let folder = Folder::empty().in_new_node();
    for number in 0..MODULES {
        let mut seed = [number; 32];
        seed[24..].copy_from_slice(&batch.to_le_bytes());
        folder.write("in.wasm", generate(seed));
        std::fs::copy(folder.path("in.wasm"), folder.path(&format!("{number}.wasm"))).unwrap();
        for probe in PROBES {
            folder.rewrite(probe, &[]);
            for suffix in ["wasm", "wasm.mjs"] {
                let kept = format!("{number}.{probe}.{suffix}");
                std::fs::rename(folder.path(&format!("out.{suffix}")), folder.path(&kept)).unwrap();
            }
        }
    }
    let totals = folder.node().arg(host("compare.mjs")).arg(MODULES.to_string()).succeeds().json();
    for kind in ["returns", "traps"] {
        assert!(totals[kind].as_u64().unwrap() >= MODULES.into(), "{totals}");
    }
}
