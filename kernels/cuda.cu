/* The device seam on CUDA's runtime. What the kernels do is in gpu_block.h. */
#include "kernels/device.h"
#include "kernels/gpu_block.h"

#include <cuda_runtime.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static __device__ void sign_off(const dfs_gpu_job &job)
{
    if (threadIdx.x == 0)
        job.ran[blockIdx.x] = 1;
}

template <dfs_gpu_kernel kernel>
static __global__ void __launch_bounds__(DFS_GPU_THREADS) bare_kernel(const dfs_gpu_job job)
{
    dfs_gpu_bare_block(blockIdx.x, &job, kernel);
    sign_off(job);
}

/* The shared tables let five blocks onto an H100's multiprocessor, if their registers fit too. */
template <dfs_gpu_kernel kernel>
static __global__ void __launch_bounds__(DFS_GPU_THREADS, 5) gcm_kernel(const dfs_gpu_job job)
{
    __shared__ dfs_gpu_gcm shared;
    dfs_gpu_gcm_block(blockIdx.x, &job, kernel, &shared);
    sign_off(job);
}

static __global__ void __launch_bounds__(DFS_GPU_THREADS) orsca_kernel(const dfs_gpu_job job)
{
    __shared__ uint8_t boxes[DFS_BOXES_LEN];
    dfs_gpu_orsca_block(blockIdx.x, &job, boxes);
    sign_off(job);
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
    char problem[200]; /* Why it did not open. */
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

/* All the devices of a process share CUDA's primary context, so the last one to close gives it up. */
static pthread_mutex_t context_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned context_users;

static void cuda_close(dfs_device *device)
{
    cuda_device *cuda = self(device);
    for (unsigned i = 0; i < DFS_DEVICE_STREAMS; i++) {
        if (cuda->marks[i])
            cudaEventDestroy(cuda->marks[i]);
        if (cuda->streams[i])
            cudaStreamDestroy(cuda->streams[i]);
        cuda->marks[i] = NULL;
        cuda->streams[i] = NULL;
    }
    pthread_mutex_lock(&context_lock);
    if (--context_users == 0)
        cudaDeviceReset();
    pthread_mutex_unlock(&context_lock);
}

static cudaError_t make_context(cuda_device *cuda)
{
    /* By default a thread spins while it waits, which would cost a core for as long as the GPU hangs. */
    pthread_mutex_lock(&context_lock);
    cudaError_t err = context_users++ ? cudaSuccess : cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync);
    pthread_mutex_unlock(&context_lock);
    for (unsigned i = 0; err == cudaSuccess && i < DFS_DEVICE_STREAMS; i++) {
        err = cudaStreamCreateWithFlags(&cuda->streams[i], cudaStreamNonBlocking);
        if (err == cudaSuccess)
            err = cudaEventCreateWithFlags(&cuda->marks[i], cudaEventBlockingSync | cudaEventDisableTiming);
    }
    /* CUDA loads a kernel at its first use, and may have to compile it. Asking about it does that now, and
     * not during a launch, whose wait has a much shorter limit. */
    for (int kernel = 0; err == cudaSuccess && kernel < DFS_GPU_KERNELS; kernel++) {
        cudaFuncAttributes attributes;
        err = cudaFuncGetAttributes(&attributes, kernel_address(static_cast<dfs_gpu_kernel>(kernel)));
    }
    return err;
}

static const char *explain_old_driver(cuda_device *cuda)
{
    int version = 0;
    if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0)
        return "the NVIDIA driver's libcuda.so.1 is missing; install it (libcuda1 on Debian)";
    snprintf(cuda->problem, sizeof cuda->problem,
             "the NVIDIA driver has CUDA %d.%d, and this dynafs was built with %d.%d; update the driver, or "
             "build dynafs with the driver's CUDA",
             version / 1000, version % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
    return cuda->problem;
}

static const char *explain(cuda_device *cuda, cudaError_t err)
{
    const char *remedy;
    switch (err) {
    case cudaErrorInsufficientDriver:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorCallRequiresNewerDriver:
        return explain_old_driver(cuda);
    case cudaErrorNoDevice:
        return "CUDA shows no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
        remedy = "build dynafs with -DCMAKE_CUDA_ARCHITECTURES=native";
        break;
    case cudaErrorSystemDriverMismatch:
        remedy = "reboot, so that the driver's module matches its library";
        break;
    case cudaErrorDevicesUnavailable:
    case cudaErrorMemoryAllocation:
        remedy = "try again when the program that is using the GPU has ended";
        break;
    default:
        remedy = "check nvidia-smi, and after a suspend reload the nvidia_uvm module";
    }
    snprintf(cuda->problem, sizeof cuda->problem, "%s; %s", cudaGetErrorString(err), remedy);
    return cuda->problem;
}

static const char *cuda_open(dfs_device *device)
{
    cuda_device *cuda = self(device);
    cudaDeviceProp properties;
    cudaError_t err = cudaGetDeviceProperties(&properties, 0);
    if (err != cudaSuccess)
        return explain(cuda, err);
    snprintf(cuda->name, sizeof cuda->name, "%s", properties.name);
    err = make_context(cuda);
    if (err == cudaSuccess)
        return NULL;
    cuda_close(cuda);
    return explain(cuda, err);
}

/* This clock stands still during a suspend, so sleeping is not taken for hanging. */
static uint64_t cuda_clock(dfs_device *)
{
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return static_cast<uint64_t>(now.tv_sec) * 1000000000 + now.tv_nsec;
}

static void exit_at_once(int status, void *)
{
    fflush(NULL);
    _exit(status);
}

/* At exit, CUDA's own handlers call the driver, and would wait for the thread that is stuck in it. Handlers
 * run newest first, so this one ends the process before them. */
static void cuda_abandon(dfs_device *)
{
    on_exit(exit_at_once, NULL);
}

static void cuda_destroy(dfs_device *device)
{
    free(self(device));
}

static const dfs_device_ops cuda_ops = {cuda_open,  cuda_close, cuda_alloc, cuda_release, cuda_pin,
                                        cuda_unpin, cuda_copy,  cuda_clear, cuda_launch,  cuda_mark,
                                        cuda_wait,  cuda_drain, cuda_clock, cuda_abandon, cuda_destroy};

const char *dfs_cuda_find(dfs_device **device)
{
    /* Either half of a driver is enough: `open` then says which one is missing. The library stays loaded,
     * since the runtime will want it. */
    if (access("/dev/nvidiactl", F_OK) != 0 && !dlopen("libcuda.so.1", RTLD_LAZY))
        return "no NVIDIA driver is installed";
    cuda_device *cuda = static_cast<cuda_device *>(calloc(1, sizeof *cuda));
    if (!cuda)
        return "out of memory";
    cuda->ops = &cuda_ops;
    cuda->trial_len = 2 << 20;
    *device = cuda;
    return NULL;
}
