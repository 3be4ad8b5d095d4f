#pragma once

namespace gpusim {

/// Device memory can be read and written only while one of these lives. At other times a touch is a segmentation fault.
class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
};

}  // namespace gpusim
