//! What a matmul kernel's name and grid say about the size of its result.
//!
//! Classic kernels run one block for each tile of the result, and have the tile's size in their
//! name. So `ampere_bf16_s16816gemm_bf16_64x64_…_tn` with 80 blocks writes at most 80 tiles of 64
//! by 64. Newer kernels, such as cuBLAS's `nvjet`, loop over the tiles, and their grid says nothing.

/// The tiles that one launch computes.
#[derive(Debug, PartialEq)]
pub(crate) struct TileGrid {
    /// How many of the weights' outputs a tile spans.
    tile_columns: u64,
    /// How many tokens a tile spans.
    tile_rows: u64,
    pub tiles: u64,
    /// Whether `tiles` counts a tile several times if the inner dimension is split among blocks.
    pub may_count_splits: bool,
}

impl TileGrid {
    /// How many of these tiles cover a result of this size.
    pub fn tiles_for(&self, rows: u64, columns: u64) -> u64 {
        rows.div_ceil(self.tile_rows)
            .saturating_mul(columns.div_ceil(self.tile_columns))
    }
}

/// The tiles of a linear layer's kernel, if it is of a kind whose grid shows them.
pub(crate) fn tile_grid_of(
    kernel: &str,
    grid: Option<[u32; 3]>,
    block: Option<[u32; 3]>,
) -> Option<TileGrid> {
    let [x, y, _] = grid?.map(u64::from);
    let mut words = kernel.split('_');
    let (tile, tiles, may_count_splits) = match words.next()? {
        // cuBLAS splits the inner dimension along the grid's third axis.
        "ampere" | "turing" | "volta" if kernel.ends_with("_tn") => {
            (words.find_map(two_sizes)?, x * y, false)
        }
        // ROCm records a launch's threads in place of its blocks, under either key.
        "Cijk" if kernel.starts_with("Cijk_Alik_Bljk_") => {
            let tile = words.find_map(|word| two_sizes(word.strip_prefix("MT")?))?;
            let threads = u64::from(block?[0]);
            (tile, x.max(threads).checked_div(x.min(threads))?, true)
        }
        _ => return None,
    };
    Some(TileGrid {
        tile_columns: tile.0,
        tile_rows: tile.1,
        tiles,
        may_count_splits,
    })
}

/// The first two numbers of a word such as `128x64` or `256x192x64`.
fn two_sizes(word: &str) -> Option<(u64, u64)> {
    let mut sizes = word
        .split('x')
        .map(|size| size.parse().ok().filter(|&size| size > 0));
    Some((sizes.next()??, sizes.next()??))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grids_of_cublas_and_tensile_have_one_block_for_each_tile() {
        let cublas = "ampere_bf16_s16816gemm_bf16_64x64_sliced1x2_ldg8_f2f_stages_64x6_tn";
        let grid = tile_grid_of(cublas, Some([80, 1, 3]), None).unwrap();
        assert_eq!((grid.tiles, grid.tiles_for(8, 5120)), (80, 80));

        let tensile = "Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT256x192x64_MI16x16x1_SN";
        let grid = tile_grid_of(tensile, Some([1920 * 256, 1, 1]), Some([256, 1, 1])).unwrap();
        assert_eq!(
            (grid.tiles, grid.tiles_for(80 * 192, 24 * 256)),
            (1920, 1920)
        );

        assert_eq!(
            tile_grid_of("nvjet_tst_64x64_64x16_TNT", Some([132, 1, 1]), None),
            None
        );
    }
}
