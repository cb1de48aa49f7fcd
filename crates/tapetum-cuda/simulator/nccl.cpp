// Sums between processes on one machine, through files in a folder that the id names.
#include <nccl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "simulator.h"

struct ncclComm {
    std::string folder;
    int rank, size, sums = 0;
};

const char* ncclGetErrorString(ncclResult_t) { return "refused by the simulator"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
    const auto pattern = std::filesystem::temp_directory_path() / "ringXXXXXX";
    return mkdtemp(std::strncpy(id->internal, pattern.c_str(), sizeof id->internal - 1)) ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* ring, int size, ncclUniqueId id, int rank) {
    return *ring = new ncclComm{id.internal, rank, size}, rank < size ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclAllReduce(
    const void* own, void* total, size_t count, ncclDataType_t type, ncclRedOp_t operation, ncclComm_t ring, cudaStream_t stream
) {
    if (type != ncclFloat32 || operation != ncclSum) return ncclInvalidArgument;
    const auto file = [ring, sum = ring->sums++](int rank) {
        return ring->folder + "/" + std::to_string(sum) + "-" + std::to_string(rank);
    };
    const auto status = enqueue(stream, [=] {
        std::ofstream(file(ring->rank) + ".part").write(static_cast<const char*>(own), 4 * count);
        std::filesystem::rename(file(ring->rank) + ".part", file(ring->rank));
        std::memset(total, 0, 4 * count);
        std::vector<float> part(count);
        for (int rank = 0; rank < ring->size; rank++) {
            while (!std::filesystem::exists(file(rank))) usleep(1000);
            std::ifstream(file(rank)).read(reinterpret_cast<char*>(part.data()), 4 * count);
            for (size_t place = 0; place < count; place++) static_cast<float*>(total)[place] += part[place];
        }
    });
    return status == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError;
}
