// Compiled once for each instruction set: see kernels.cmake.
#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/activation.hpp"
#include "ops/cpu/simd/amx.hpp"
#include "ops/cpu/simd/attention.hpp"
#include "ops/cpu/simd/bf16.hpp"
#include "ops/cpu/simd/exponentials.hpp"
#include "ops/cpu/simd/int16.hpp"
#include "ops/cpu/simd/norm.hpp"
#include "ops/cpu/simd/product.hpp"
#include "ops/cpu/simd/sums.hpp"
#include "ops/cpu/simd/update.hpp"

namespace abrupt::ops::cpu {

constexpr KernelTable ABRUPT_TABLE = {
    .name = ABRUPT_TABLE_NAME,
    .name_without_amx = ABRUPT_TABLE_NAME,
    .panel_width = panel_width,
    .pack = pack,
    .multiply = multiply_in_any_precision,
    .pair_columns = pair_columns,
    .pair_rows = pair_rows,
    .quantize_rows = quantize_rows,
    .quantize_columns = quantize_columns,
    .copy_transposed = transpose_matrix,
    .add = add,
    .add_rows = add_rows,
    .activate = activate,
    .activate_backward = activate_backward,
    .activate_gated = activate_gated,
    .activate_gated_backward = activate_gated_backward,
    .normalize = normalize,
    .normalize_backward = normalize_backward,
    .add_norm_weight_gradient = add_norm_weight_gradient,
    .pattern_size = pattern_size,
    .attend = attend,
    .attend_backward = attend_backward,
    .rotate = rotate,
    .sum_exponentials = sum_exponentials,
    .exponentiate = exponentiate,
    .scale = scale,
    .to_unit_rms = to_unit_rms,
    .columns_to_unit_rms = columns_to_unit_rms,
    .sum_squares = sum_squares,
    .adam = adam,
};

#if defined(__AVX512F__)
constexpr KernelTable amx_kernels = [] {
  KernelTable table = avx512_kernels;
  table.name = "amx";
  table.amx = &amx_product_kernels;
  return table;
}();
#endif

}  // namespace abrupt::ops::cpu
