#include <cstdlib>

#include "lockstep/backend/cuda/loader.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

class CardPresence : public ::testing::Test {
 protected:
  void SetUp() override {
    unsetenv("CUDA_VISIBLE_DEVICES");
    unsetenv("LOCKSTEP_CUDA_MODULE");
  }

  void plug_in(const std::string& slot, const std::string& vendor, const std::string& kind) const {
    root.write("sys/bus/pci/devices/" + slot + "/vendor", vendor + "\n");
    root.write("sys/bus/pci/devices/" + slot + "/class", kind + "\n");
  }

  ScratchFolder root;
};

TEST_F(CardPresence, OtherDevicesAreNoCard) {
  plug_in("0000:01:00.0", "0x1002", "0x030000");  // Another maker's card.
  plug_in("0000:02:00.0", "0x10de", "0x068000");  // NVIDIA's switch.
  for (const char* file : {"dev/nvidiactl", "dev/nvidia-uvm", "dev/nvidia-nvswitch0"}) root.write(file, "");
  EXPECT_EQ(cuda::reason_to_skip(root.path()), "no NVIDIA card was found");
}

TEST_F(CardPresence, ACardWithoutADriverCounts) {
  plug_in("0000:01:00.0", "0x10de", "0x030200");
  EXPECT_EQ(cuda::reason_to_skip(root.path()), std::nullopt);
}

TEST_F(CardPresence, ADeviceFileCountsUnlessTheUserHidesEveryCard) {
  root.write("dev/nvidia3", "");
  setenv("CUDA_VISIBLE_DEVICES", "0", /*replace=*/1);
  EXPECT_EQ(cuda::reason_to_skip(root.path()), std::nullopt);
  for (const char* none : {"", "-1", "NoDevFiles"}) {
    setenv("CUDA_VISIBLE_DEVICES", none, /*replace=*/1);
    EXPECT_EQ(cuda::reason_to_skip(root.path()), "CUDA_VISIBLE_DEVICES hides every card");
  }
}

}  // namespace
}  // namespace lockstep::test
