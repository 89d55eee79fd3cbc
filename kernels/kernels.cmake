dfs_layer(dfs_kernels kernels)
