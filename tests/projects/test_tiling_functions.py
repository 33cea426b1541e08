"""The host's tiling functions give what Huawei's gave."""

import sys

import pytest

import npurig
from npurig_suites.kernel_loading.tilings import TILINGS

PROGRAM = """#include "tiling/tiling_api.h"
using namespace AscendC;
ge::Shape S(const std::vector<int64_t>& sizes) { return ge::Shape(sizes); }
static_assert(BLOCK_CUBE == 16 && AscendC::ONE_BLK_SIZE == 32 && CUBE_MAX_SIZE == 256);
int main()
{
    const auto& P = *platform_ascendc::PlatformAscendCManager::GetInstance();
    %s
    optiling::SoftMaxTiling t;
    SoftMaxTilingFunc(S({2, 1024}), 4, 4384, t);
    printf("%%u %%u %%zu", GetSoftMaxMinTmpSize(S({2, 1024}), 4, false), t.get_splitM(), t.GetDataSize());
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")
@pytest.mark.parametrize(("soc", "expected"), [("910B", "4384 1 64"), ("950", "9312 1 64")])
def test_each_field_is_as_huawei_gives_it(tmp_path, soc, expected):
    checks = [
        f"{{ {each.struct} t{{}}, known{{{(soc == '950' and each.on_950) or each.fields}}}; {each.call}"
        # The last bytes of one struct are padding.
        f' if (memcmp(&t, &known, sizeof t - {3 if name == "group" else 0})) puts("{name} differs"); }}'
        for name, each in TILINGS.items()
    ]
    (tmp_path / "main.cpp").write_text(PROGRAM % "\n".join(checks))
    with npurig.open_device("emulator", soc=soc) as device:
        assert npurig.run_program(device, tmp_path / "main.cpp").output == expected
