// Compiles a kernel with g++. Its "machine code" is the length and the bytes of a shared library.
#include <nvrtc.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>

struct _nvrtcProgram {
    std::string source, log, code;
};

static std::string take_file(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    unlink(path.c_str());
    return {std::istreambuf_iterator<char>(file), {}};
}

nvrtcResult nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = 0, NVRTC_SUCCESS; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int, const char* const*,
                               const char* const*) {
    return *program = new _nvrtcProgram{source}, NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return delete *program, NVRTC_SUCCESS; }

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char* const*) {
    std::string path = FOLDER "/kernel-XXXXXX";
    close(mkstemp(path.data()));
    const bool has_barriers = program->source.find("__syncthreads") != std::string::npos;
    std::ofstream(path) << program->source << "extern \"C\" {\n"
                        << "int argument_bytes = sizeof(Arguments), has_barriers = " << has_barriers << ";\n"
                        << "void run_thread(const Arguments* arguments) { fused(*arguments); }\n}\n";
    const std::string command =
        "cd '" FOLDER "' && g++ -std=c++17 -Og -pipe -shared -fPIC -nostdlib -fno-exceptions -fno-strict-aliasing "
        "-Werror=narrowing -fsanitize=alignment -fsanitize-undefined-trap-on-error -include builtins.h "
        "-Wl,--no-as-needed libcuda.so.1 -xc++ '" + path + "' -o '" + path + ".so' 2> '" + path + ".log'";
    const int status = std::system(command.c_str());
    unlink(path.c_str());
    program->log = take_file(path + ".log");
    const std::string library = take_file(path + ".so");
    const size_t length = library.size();
    program->code = std::string(reinterpret_cast<const char*>(&length), sizeof length) + library;
    return status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
    return *size = program->log.size() + 1, NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
    return log[program->log.copy(log, program->log.size())] = 0, NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return *size = program->code.size(), NVRTC_SUCCESS; }

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) {
    return program->code.copy(code, program->code.size()), NVRTC_SUCCESS;
}
