/* Start-up, the settings from the environment, and what the devices say about themselves. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim.h"

int device_count;
size_t device_bytes;
int64_t max_pinned_bytes;
static int64_t configured_pinned_bytes;
bool peers_connected;
static int hidden_attribute;
static CUuuid first_uuid = {"simulated cuda "};

/* Reads a whole number with an optional binary prefix, as in 512M. Keeps *value if it is unset. */
static bool read_setting(const char *name, uint64_t least, uint64_t most, uint64_t *value) {
  static const char prefixes[] = "KMGT";
  const char *text = getenv(name);
  if (!text || !*text) return true;
  char *rest;
  uint64_t number = strtoull(text, &rest, 10);
  const char *prefix = *rest ? strchr(prefixes, toupper((unsigned char)*rest)) : NULL;
  int shift = prefix ? 10 * (int)(prefix - prefixes + 1) : 0;
  if (isdigit((unsigned char)*text) && !rest[prefix ? 1 : 0] && number <= most >> shift &&
      number << shift >= least) {
    *value = number << shift;
    return true;
  }
  fprintf(stderr,
          "simulated CUDA driver: set %s to a whole number from %llu to %llu"
          " (a size may end in K, M, G or T)\n",
          name, (unsigned long long)least, (unsigned long long)most);
  return false;
}

static bool read_uuid(const char *name, CUuuid *uuid) {
  const char *text = getenv(name);
  if (!text || !*text) return true;
  if (strlen(text) != 32 || strspn(text, "0123456789abcdefABCDEF") != 32) {
    fprintf(stderr, "simulated CUDA driver: set %s to 32 hexadecimal digits\n", name);
    return false;
  }
  for (int i = 0; i < 16; i++) sscanf(text + 2 * i, "%2hhx", (unsigned char *)&uuid->bytes[i]);
  return true;
}

EXPORT CUresult cuInit(unsigned flags) {
  ENTER(NEEDS_NOTHING);
  REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
  if (device_count > 0) return CUDA_SUCCESS;
  uint64_t count = 2, bytes = 4ull << 30, pinned = 8ull << 30, peers = 1;
  REQUIRE(read_setting("SLUICE_SIM_CUDA_DEVICES", 0, MAX_DEVICES, &count) &&
              read_setting("SLUICE_SIM_CUDA_MEMORY", 1, 1ull << 40, &bytes) &&
              read_setting("SLUICE_SIM_CUDA_PINNED", 0, 1ull << 40, &pinned) &&
              read_setting("SLUICE_SIM_CUDA_PEER_ACCESS", 0, 1, &peers) &&
              read_uuid("SLUICE_SIM_CUDA_UUID", &first_uuid),
          CUDA_ERROR_INVALID_VALUE);
  device_count = (int)count;
  device_bytes = bytes;
  max_pinned_bytes = configured_pinned_bytes = (int64_t)pinned;
  peers_connected = peers;
  return count > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

EXPORT CUresult cuDriverGetVersion(int *version) {
  ENTER(NEEDS_NOTHING);
  REQUIRE(version, CUDA_ERROR_INVALID_VALUE);
  *version = 12060;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetCount(int *count) {
  ENTER(NEEDS_INIT);
  REQUIRE(count, CUDA_ERROR_INVALID_VALUE);
  *count = device_count;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  ENTER(NEEDS_INIT);
  REQUIRE(device, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(is_device(ordinal), CUDA_ERROR_INVALID_DEVICE);
  *device = ordinal;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
  ENTER(NEEDS_INIT);
  REQUIRE(name && capacity > 0, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
  snprintf(name, (size_t)capacity, "Simulated CUDA device %d", device);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  ENTER(NEEDS_INIT);
  REQUIRE(uuid, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
  *uuid = first_uuid;
  uuid->bytes[15] ^= (char)device;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  ENTER(NEEDS_INIT);
  REQUIRE(bytes, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
  *bytes = device_bytes;
  return CUDA_SUCCESS;
}

bool has_capability(CUdevice_attribute attribute) { return (int)attribute != hidden_attribute; }

EXPORT CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  ENTER(NEEDS_INIT);
  REQUIRE(value, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HOST_NUMA_MEMORY_POOLS_SUPPORTED:
      *value = has_capability(attribute);
      return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
      *value = 0;
      return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID:
      *value = -1;
      return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
      *value = MAX_PITCH;
      return CUDA_SUCCESS;
    default:
      return CUDA_ERROR_NOT_SUPPORTED;
  }
}

EXPORT CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
  ENTER(NEEDS_INIT);
  REQUIRE(can, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(is_device(device) && is_device(peer), CUDA_ERROR_INVALID_DEVICE);
  *can = peers_connected && device != peer;
  return CUDA_SUCCESS;
}

/* Makes the devices deny one capability, named by its attribute. 0 withdraws that. */
EXPORT void sluiceSimHide(int attribute) {
  lock();
  hidden_attribute = attribute;
  unlock();
}

/* Lets at most so many MiB be pinned and registered. 0 puts the first limit back. */
EXPORT void sluiceSimLimitPinning(int mebibytes) {
  lock();
  max_pinned_bytes = mebibytes ? (int64_t)mebibytes << 20 : configured_pinned_bytes;
  unlock();
}
