//! Compiles each kernel for NVIDIA's GPUs, in the forms that the operations launch, with no such GPU.

mod compiler;
mod recorder;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use burn::tensor::DType;

use self::compiler::Usage;
pub(in crate::kernels) use self::recorder::Recorder;
use self::workload::Workload;
use crate::kernels::attention::gpu::Tiling;

/// A type, a head's width, and whether they are for the tensor cores.
const HEADS: [(DType, usize, bool); 6] = [
    (DType::BF16, 32, true),
    (DType::BF16, 64, true),
    (DType::BF16, 128, true),
    (DType::BF16, 80, false),
    (DType::F32, 64, false),
    (DType::F32, 128, false),
];

#[test]
#[ignore = "needs NVRTC, CUDA's headers and a Vulkan device"]
fn every_kernel_compiles_without_spills() {
    let workload = Workload::new().unwrap();
    let mut compiled = check_attention(&workload);
    compiled.extend(check_other_operations(&workload));
    assert_eq!(compiled, kernels_in(&std::path::absolute("src").unwrap()));
}

/// Prints a table, and returns the kernels' names.
fn check_attention(workload: &Workload) -> BTreeSet<String> {
    println!(
        "| Kernel | Heads | Tile | Registers, sm_80 | sm_90a | Shared bytes | Bytes read | FLOPs | FLOPs per byte |"
    );
    println!("|---|---|---|--:|--:|--:|--:|--:|--:|");
    let mut names = BTreeSet::new();
    for (dtype, width, on_tensor_cores) in HEADS {
        let (tiling, launches) = workload.attention(dtype, width).unwrap();
        let (Tiling { rows, step, .. }, costs) = (tiling, costs_of_a_tile(tiling, dtype));
        assert_eq!(launches.len(), costs.len());
        for (index, ((name, kernel), [bytes, flops])) in launches.into_iter().zip(costs).enumerate()
        {
            let usage = Usage::of(&*kernel, &format!("{name}_{}_{width}_{index}", dtype.name()));
            let (heads, ratio) = (format!("{}, {width}", dtype.name()), flops / bytes);
            println!(
                "| `{name}` | {heads} | {rows} x {step} | {usage} | {bytes} | {flops} | {ratio} |"
            );
            assert_eq!(usage.uses_tensor_cores, on_tensor_cores);
            assert!(usage.shared_bytes <= tiling.shared_bytes(dtype));
            assert!((dtype, width) != (DType::BF16, 64) || ratio >= 64);
            names.insert(name.to_owned());
        }
    }
    names
}

/// As [`check_attention`]. A row has the most that any form of its kernel takes.
fn check_other_operations(workload: &Workload) -> BTreeSet<String> {
    let mut most = BTreeMap::<_, Usage>::new();
    for (index, (name, kernel)) in workload.other_operations().unwrap().into_iter().enumerate() {
        let usage = Usage::of(&*kernel, &format!("{name}_{index}"));
        most.entry(name).and_modify(|most| *most = most.max(usage)).or_insert(usage);
    }
    println!("\n| Kernel | Registers, sm_80 | sm_90a | Shared bytes |\n|---|--:|--:|--:|");
    most.iter().for_each(|(name, usage)| println!("| `{name}` | {usage} |"));
    most.into_keys().map(str::to_owned).collect()
}

/// For each of attention's launches, the bytes that a cube reads from global memory for a tile, and
/// the FLOPs of its products with it.
fn costs_of_a_tile(tiling: Tiling, dtype: DType) -> Vec<[usize; 2]> {
    let Tiling { rows, step, head_width, .. } = tiling;
    // A row of a tile has two heads, and may have some numbers.
    let cost = |products: usize, numbers: usize| {
        let bytes = step * (2 * head_width * dtype.size() + numbers * size_of::<f32>());
        [bytes, products * 2 * rows * step * head_width]
    };
    let passes = tiling.key_passes().iter();
    let for_keys = passes.map(|it| cost(1 + 2 * usize::from(it.keys) + usize::from(it.values), 2));
    [cost(2, 0), cost(3, 0)].into_iter().chain(for_keys).collect()
}

/// The names of the functions under `path` that can be launched.
fn kernels_in(path: &Path) -> BTreeSet<String> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|it| kernels_in(&it.unwrap().path())).collect();
    }
    let name = |item: &str| Some(item.split_once("fn ")?.1.split(['<', '(']).next()?.to_owned());
    let text = fs::read_to_string(path).unwrap();
    text.split("\n#[cube(launch").skip(1).map(|item| name(item).unwrap()).collect()
}
