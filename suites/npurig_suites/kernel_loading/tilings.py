"""Tilings for the cases of the high-level calls. Huawei's host functions gave these fields, for float."""

from typing import NamedTuple


class Tiling(NamedTuple):
    """`call` fills `t`. In it, S makes a shape and P is the platform. Fields that are left out are 0."""

    struct: str
    call: str
    fields: str
    on_950: str = ""

    def __str__(self):
        """Declares `t` in a kernel."""
        if not self.on_950:
            return f"{self.struct} t{{{self.fields}}};"
        return f"auto t = __NPU_ARCH__ == 3510 ? {self.struct}{{{self.on_950}}} : {self.struct}{{{self.fields}}};"


TILINGS = {
    "layer": Tiling(
        "LayerNormTiling",
        "GetLayerNormNDTilingInfo(S({2, 8, 48, 48}), 4800, 4, false, t);",
        "2, 8, 48, 48, 768, 16, 3, 0, 16, 16, 16, 1200, 384, 0, 384, 768, 2, 384, 0, 768, 8, 0, 16, 384, 8, 1.0f / 48",
    ),
    "deep": Tiling(
        "DeepNormTiling",
        "GetDeepNormTilingInfo(S({2, 8, 48}), S({2, 8, 48}), 4800, 4, false, false, t);",
        "2, 8, 48, 48, 768, 16, 3, 0, 16, 16, 16, 1200, 384, 0, 384, 768, 2, 384, 0, 768, 8, 0, 16, 384, 8, 1.0f / 48",
    ),
    "rms": Tiling(
        "RmsNormTiling",
        "GetRmsNormTilingInfo(S({2, 8, 48}), S({2, 8, 43}), 4800, 4, t);",
        "2, 8, 48, 43, 1.0f / 43, 768, 16, 16, 1, 768",
    ),
    "batch": Tiling(
        "BatchNormTiling",
        "GetBatchNormNDTilingInfo(S({16, 2, 32}), S({16, 2, 32}), 9000, 4, false, t);",
        "16, 64, 0, 64, 2250, 640, 0, 640, 1280, 1, 384, 40, 24, 40, 640, 40, 1.0f / 16, 4, 5, 4",
    ),
    "group": Tiling(
        "GroupNormTiling",
        "GetGroupNormNDTilingInfo(S({2, 8, 1, 48}), 20000, 4, false, 4, t);",
        "2, 8, 48, 4, 2, 48, 96, 768, 8, 3, 0, 8, 8, 8, 5000, 768, 0, 768, 1536, 1, 768, 0, 768, 8, 0, 8, 768, 8,"
        " 1.0f / 96, 1",
    ),
    "grad": Tiling(
        "LayerNormGradTiling",
        "GetLayerNormGradNDTilingInfo(S({2, 8, 48, 48}), 20000, 4, false, t);",
        "20000, 2, 8, 48, 48, 1152, 24, 0, 768, 16, 0, 1152, 1152, 1152, 2304, 1152, 3456, 1152, 4608, 1152, "
        "5760, 1152, 0, 1152, 0, 1152, 0, 1152, 1017817771, 1026206379",
        "20000, 2, 8, 48, 48, 1, 1, 768, 0, 0, 0, 1, 1, 1, 2, 1, 3, 1, 4, 1, 5, 1, 0, 1, 0, 1, 0, 1, 1017817771, "
        "1026206379",
    ),
    "beta": Tiling(
        "LayerNormGradBetaTiling",
        "GetLayerNormGradBetaNDTilingInfo(S({2, 8, 48, 48}), 4800, 4, false, t);",
        "1200, 2, 8, 48, 48, 768, 16, 768, 1, 1, 0, 768, 0, 768, 16",
    ),
    "rows": Tiling(
        "LayerNormSeparateTiling",
        "GetLayerNormNDTilingInfo(S({5, 43}), 4800, 4, false, true, t);",
        "5, 43, 0, 0, 0, 0, 240, 5, 2, 0, 8, 1200, 240, 8, 248, 0, 1, 240, 0, 240, 5, 0, 5, 240, 5, 1.0f / 43",
        "0, 43, 0, 64, 1.0f / 64, 64.0f / 43, 0, 0, 0, 0, 0, 0, 6",
    ),
    "top": Tiling(
        "TopkTiling",
        "TopKTilingFunc(P, 160, 3, 5, 4, true, TopKMode::TOPK_NORMAL, true, t);",
        "640, 480, 320, 5, 40, 8, 16, 24, 10, 20, 2, 4, 6, 2, 320, 1, 0, 40",
        "640, 480, 320, 5, 0, 8, 16, 24, 10, 20",
    ),
    "pad": Tiling(
        "PadTiling",
        "PadTilingFunc(S({16, 13}), S({16, 13}), 4096, 4, t);",
        "16, 13, 13, 5, 1, 255, 0, 16, 3315, 5, 4, 64, 512, 64, 0, 13, 16, 64, 3, 16, 254, 0, 8, 0, 2",
    ),
    "unpad": Tiling(
        "UnPadTiling",
        "UnPadTilingFunc(S({16, 16}), 0, 4, t);",
        "16, 16",
    ),
    "heads": Tiling(
        "ConfusionTransposeTiling",
        "GetTransposeTilingInfo(S({1, 2, 32, 20}), 4096, 4, 1, t);",
        "8, 1, 2, 32, 32, 2, 1024, 64, 512, 0, 512, 1024, 2048, 64, 32",
    ),
    "flash": Tiling(
        "SoftMaxTiling",
        "SoftMaxFlashV3TilingFunc(S({2, 640}), 2, 4, 30000, t, false);",
        "2, 640, 1280, 2, 8, 16, 2, 640, 1280, 2, 8, 16, 1",
    ),
}
