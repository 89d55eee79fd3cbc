/* Takes the place of cuda.cu in a build for the CPU alone. */
#include "kernels/device.h"

#ifndef DYNAFS_HAVE_CUDA
const char *dfs_cuda_find(struct dfs_device **device)
{
    *device = NULL;
    return "this dynafs was built without CUDA";
}
#endif
