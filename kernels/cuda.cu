/* The device seam on CUDA's runtime. What the kernels do is in gpu_block.h. */
#include "kernels/device.h"
#include "kernels/gpu_block.h"

#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

template <dfs_gpu_kernel kernel>
static __global__ void __launch_bounds__(DFS_GPU_THREADS) bare_kernel(const dfs_gpu_job job)
{
    dfs_gpu_bare_block(blockIdx.x, &job, kernel);
}

/* The shared tables let five blocks onto an H100's multiprocessor, if their registers fit too. */
template <dfs_gpu_kernel kernel>
static __global__ void __launch_bounds__(DFS_GPU_THREADS, 5) gcm_kernel(const dfs_gpu_job job)
{
    __shared__ dfs_gpu_gcm shared;
    dfs_gpu_gcm_block(blockIdx.x, &job, kernel, &shared);
}

static __global__ void __launch_bounds__(DFS_GPU_THREADS) orsca_kernel(const dfs_gpu_job job)
{
    __shared__ uint8_t boxes[DFS_BOXES_LEN];
    dfs_gpu_orsca_block(blockIdx.x, &job, boxes);
}

static const void *kernel_address(dfs_gpu_kernel kernel)
{
    switch (kernel) {
    case DFS_GPU_MEAA:
        return (const void *)bare_kernel<DFS_GPU_MEAA>;
    case DFS_GPU_PLBC:
        return (const void *)bare_kernel<DFS_GPU_PLBC>;
    case DFS_GPU_ORSCA:
        return (const void *)orsca_kernel;
    case DFS_GPU_GCM:
        return (const void *)gcm_kernel<DFS_GPU_GCM>;
    default:
        return (const void *)gcm_kernel<DFS_GPU_MEAA_GCM>;
    }
}

struct cuda_device : dfs_device {
    cudaStream_t streams[DFS_DEVICE_STREAMS];
    cudaEvent_t marks[DFS_DEVICE_STREAMS];
};

static cuda_device *self(dfs_device *device)
{
    return static_cast<cuda_device *>(device);
}

static const char *failure(cudaError_t err)
{
    return err == cudaSuccess ? NULL : cudaGetErrorString(err);
}

static const char *cuda_alloc(dfs_device *, void **memory, size_t len)
{
    return failure(cudaMalloc(memory, len));
}

static void cuda_release(dfs_device *, void *memory)
{
    cudaFree(memory);
}

static const char *cuda_pin(dfs_device *, void **mapped, void *memory, size_t len)
{
    cudaError_t err = cudaHostRegister(memory, len, cudaHostRegisterMapped);
    if (err == cudaSuccess && (err = cudaHostGetDevicePointer(mapped, memory, 0)) != cudaSuccess)
        cudaHostUnregister(memory);
    return failure(err);
}

static void cuda_unpin(dfs_device *, void *memory)
{
    cudaHostUnregister(memory);
}

static const char *cuda_copy(dfs_device *device, unsigned stream, void *to, const void *from, size_t len)
{
    return failure(cudaMemcpyAsync(to, from, len, cudaMemcpyDefault, self(device)->streams[stream]));
}

static const char *cuda_clear(dfs_device *device, unsigned stream, void *memory, size_t len)
{
    return failure(cudaMemsetAsync(memory, 0, len, self(device)->streams[stream]));
}

/* Unlike <<< >>>, this call returns its own error, and not one left by an earlier call on the thread. */
static const char *cuda_launch(dfs_device *device, unsigned stream, dfs_gpu_kernel kernel, unsigned blocks,
                               const dfs_gpu_job *job)
{
    void *arguments[] = {const_cast<dfs_gpu_job *>(job)};
    return failure(cudaLaunchKernel(kernel_address(kernel), dim3(blocks), dim3(DFS_GPU_THREADS), arguments, 0,
                                    self(device)->streams[stream]));
}

static const char *cuda_mark(dfs_device *device, unsigned stream)
{
    return failure(cudaEventRecord(self(device)->marks[stream], self(device)->streams[stream]));
}

static const char *cuda_wait(dfs_device *device, unsigned stream)
{
    return failure(cudaEventSynchronize(self(device)->marks[stream]));
}

static const char *cuda_drain(dfs_device *device, unsigned stream)
{
    return failure(cudaStreamSynchronize(self(device)->streams[stream]));
}

static void cuda_close(dfs_device *device)
{
    cuda_device *cuda = self(device);
    for (unsigned i = 0; i < DFS_DEVICE_STREAMS; i++) {
        if (cuda->marks[i])
            cudaEventDestroy(cuda->marks[i]);
        if (cuda->streams[i])
            cudaStreamDestroy(cuda->streams[i]);
    }
    free(cuda);
}

static const dfs_device_ops cuda_ops = {cuda_alloc, cuda_release, cuda_pin,    cuda_unpin,
                                        cuda_copy,  cuda_clear,   cuda_launch, cuda_mark,
                                        cuda_wait,  cuda_drain,   cuda_close};

const char *dfs_cuda_open(dfs_device **device)
{
    /* Without a driver, the runtime reports one that is too old. */
    int version = 0;
    if (cudaDriverGetVersion(&version) == cudaSuccess && version == 0)
        return "no NVIDIA driver is installed";
    cudaDeviceProp properties;
    cudaError_t err = cudaGetDeviceProperties(&properties, 0);
    if (err != cudaSuccess)
        return failure(err);

    cuda_device *cuda = static_cast<cuda_device *>(calloc(1, sizeof *cuda));
    if (!cuda)
        return "out of memory";
    cuda->ops = &cuda_ops;
    snprintf(cuda->name, sizeof cuda->name, "%s", properties.name);
    for (unsigned i = 0; err == cudaSuccess && i < DFS_DEVICE_STREAMS; i++) {
        err = cudaStreamCreateWithFlags(&cuda->streams[i], cudaStreamNonBlocking);
        if (err == cudaSuccess)
            err = cudaEventCreateWithFlags(&cuda->marks[i], cudaEventBlockingSync | cudaEventDisableTiming);
    }
    if (err != cudaSuccess) {
        cuda_close(cuda);
        return failure(err);
    }
    *device = cuda;
    return NULL;
}
