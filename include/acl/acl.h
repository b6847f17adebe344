// The few calls of AscendCL that launch kernels. There is one device, and every call returns only
// when its work is done, so streams order nothing.
#pragma once

#include "tilenpu/prelude.h"

#include <cmath>
#include <cstdlib>

using aclError = int;
using aclrtStream = void*;
using aclrtContext = void*;
using aclrtEvent = void*;
using aclFloat16 = uint16_t;

constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0, ACL_ERROR_INVALID_PARAM = 100000,
                   ACL_ERROR_BAD_ALLOC = 200000, ACL_ERROR_RT_INVALID_DEVICEID = 107001;

enum aclrtMemMallocPolicy {
  ACL_MEM_MALLOC_HUGE_FIRST,
  ACL_MEM_MALLOC_HUGE_ONLY,
  ACL_MEM_MALLOC_NORMAL_ONLY
};
enum aclrtMemcpyKind {
  ACL_MEMCPY_HOST_TO_HOST,
  ACL_MEMCPY_HOST_TO_DEVICE,
  ACL_MEMCPY_DEVICE_TO_HOST,
  ACL_MEMCPY_DEVICE_TO_DEVICE
};

namespace tilenpu::ascendc {

using Request = Interface::Request;

inline int64_t ask(Request kind, const void* address = nullptr, int64_t bytes = 0) {
  return chip->request(kind, "", reinterpret_cast<int64_t>(address), bytes, nullptr, 0);
}

/// What streams, contexts and events point to.
struct Handle {
  int64_t picoseconds = 0;
};

inline aclError makeHandle(void** handle) { return *handle = new Handle, ACL_SUCCESS; }
inline aclError dropHandle(void* handle) {
  return delete static_cast<Handle*>(handle), ACL_SUCCESS;
}

} // namespace tilenpu::ascendc

inline aclError aclInit(const char*) { return ACL_SUCCESS; }
inline aclError aclFinalize() { return ACL_SUCCESS; }
inline const char* aclGetRecentErrMsg() { return ""; }

inline aclError aclrtSetDevice(int32_t device) {
  return device ? ACL_ERROR_RT_INVALID_DEVICEID : ACL_SUCCESS;
}
inline aclError aclrtResetDevice(int32_t device) { return aclrtSetDevice(device); }
inline aclError aclrtGetDevice(int32_t* device) { return *device = 0, ACL_SUCCESS; }
inline aclError aclrtGetDeviceCount(uint32_t* count) { return *count = 1, ACL_SUCCESS; }
inline aclError aclrtSynchronizeDevice() { return ACL_SUCCESS; }

inline aclError aclrtCreateContext(aclrtContext* context, int32_t) {
  return tilenpu::ascendc::makeHandle(context);
}
inline aclError aclrtDestroyContext(aclrtContext context) {
  return tilenpu::ascendc::dropHandle(context);
}
inline aclError aclrtSetCurrentContext(aclrtContext) { return ACL_SUCCESS; }

inline aclError aclrtCreateStream(aclrtStream* stream) {
  return tilenpu::ascendc::makeHandle(stream);
}
inline aclError aclrtDestroyStream(aclrtStream stream) {
  return tilenpu::ascendc::dropHandle(stream);
}
inline aclError aclrtSynchronizeStream(aclrtStream) { return ACL_SUCCESS; }

inline aclError aclrtCreateEvent(aclrtEvent* event) { return tilenpu::ascendc::makeHandle(event); }
inline aclError aclrtDestroyEvent(aclrtEvent event) { return tilenpu::ascendc::dropHandle(event); }
inline aclError aclrtSynchronizeEvent(aclrtEvent) { return ACL_SUCCESS; }
inline aclError aclrtStreamWaitEvent(aclrtStream, aclrtEvent) { return ACL_SUCCESS; }

/// From the first of these on, launches are timed. The clock counts only their estimates.
inline aclError aclrtRecordEvent(aclrtEvent event, aclrtStream) {
  using namespace tilenpu::ascendc;
  return static_cast<Handle*>(event)->picoseconds = ask(Request::Picoseconds), ACL_SUCCESS;
}

inline aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end) {
  using tilenpu::ascendc::Handle;
  *milliseconds =
      (static_cast<Handle*>(end)->picoseconds - static_cast<Handle*>(start)->picoseconds) / 1e9;
  return ACL_SUCCESS;
}

inline aclError aclrtMalloc(void** address, size_t bytes, aclrtMemMallocPolicy) {
  using namespace tilenpu::ascendc;
  if (bytes == 0)
    return ACL_ERROR_INVALID_PARAM;
  *address = reinterpret_cast<void*>(ask(Request::Allocate, nullptr, bytes));
  return *address ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}

inline aclError aclrtFree(void* address) {
  using namespace tilenpu::ascendc;
  return address ? ask(Request::Release, address), ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}

inline aclError aclrtMallocHost(void** address, size_t bytes) {
  return (*address = std::calloc(bytes, 1)) ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}

inline aclError aclrtFreeHost(void* address) { return std::free(address), ACL_SUCCESS; }

inline aclError aclrtMemcpy(void* dst, size_t room, const void* src, size_t bytes,
                            aclrtMemcpyKind kind) {
  using namespace tilenpu::ascendc;
  if (bytes > room)
    return ACL_ERROR_INVALID_PARAM;
  if (kind == ACL_MEMCPY_DEVICE_TO_HOST || kind == ACL_MEMCPY_DEVICE_TO_DEVICE)
    ask(Request::Read, src, bytes);
  if (kind == ACL_MEMCPY_HOST_TO_DEVICE || kind == ACL_MEMCPY_DEVICE_TO_DEVICE)
    ask(Request::Write, dst, bytes);
  return std::memmove(dst, src, bytes), ACL_SUCCESS;
}

inline aclError aclrtMemcpyAsync(void* dst, size_t room, const void* src, size_t bytes,
                                 aclrtMemcpyKind kind, aclrtStream) {
  return aclrtMemcpy(dst, room, src, bytes, kind);
}

/// It takes the host's memory too.
inline aclError aclrtMemset(void* dst, size_t room, int32_t value, size_t bytes) {
  using namespace tilenpu::ascendc;
  if (bytes > room)
    return ACL_ERROR_INVALID_PARAM;
  ask(Request::Fill, dst, bytes);
  return std::memset(dst, value, bytes), ACL_SUCCESS;
}

inline aclError aclrtMemsetAsync(void* dst, size_t room, int32_t value, size_t bytes, aclrtStream) {
  return aclrtMemset(dst, room, value, bytes);
}

inline float aclFloat16ToFloat(aclFloat16 bits) { return AscendC::Internal::valueOf<half>(bits); }
inline aclFloat16 aclFloatToFloat16(float value) { return AscendC::Internal::bitsIn<half>(value); }
