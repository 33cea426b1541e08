"""load_operator. One project serves most cases, since each costs a native build: an attribute chooses its mistake."""

import json
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import npurig
from npurig.cli import main

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")

TILING = """#include "register/tilingdata_base.h"
namespace optiling {
constexpr int RANK = 1 + 2;
BEGIN_TILING_DATA_DEF(Span) TILING_DATA_FIELD_DEF(uint8_t, first); END_TILING_DATA_DEF;
BEGIN_TILING_DATA_DEF(Data)
TILING_DATA_FIELD_DEF_ARR(int16_t, RANK, sizes);
TILING_DATA_FIELD_DEF_STRUCT(Span, span);
TILING_DATA_FIELD_DEF(int32_t, limit);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Keep, Data)
}
"""
HOST = """#include "keep_tiling.h"
#include "../../shared/op_host/cores.h"
#include "op_host/base.h"
#include "register/op_def_registry.h"
static_assert(std::__gcd(12L, 18L) == 6 && sizeof(matmul_tiling::half) == 8);
static ge::graphStatus Tile(gert::TilingContext* context)
{
    const std::string mistake = context->GetAttrs()->GetStr(0);
    if (mistake == "crash") return context->GetOptionalInputShape(1)->GetStorageShape().GetDim(0);
    if (mistake == "throw") return std::vector<int>().at(1);
    if (mistake == "exit") exit(0);
    if (mistake == "loop") for (puts("looking for a tile");;) {}
    if (mistake == "fail") return puts("no tile fits"), ge::GRAPH_FAILED;
    char* const room = (char*)context->GetRawTilingData()->GetData();
    for (int at : {100, 70000}) {
        if (room[at]++) return puts("an earlier tiling's bytes are still there"), ge::GRAPH_FAILED;
    }
    optiling::Data data;
    data.get_sizes()[2] = context->GetRequiredInputShape(0)->GetOriginShape().GetShapeSize();
    data.span.set_first(context->GetAttrs()->GetListListInt(1)->Get(1)->GetSize());
    data.get_sizes()[1] = context->GetOutputShape(1)->GetStorageShape().GetDimNum() - 1;
    data.set_limit(*context->GetRequiredInputTensor(2)->GetData<int32_t>());
    data.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(data.GetDataSize());
    context->SetBlockDim(mistake == "blocks" ? 0 : shared::Cores());
    context->SetTilingKey(mistake == "key" ? 2 : 1);
    *context->GetWorkspaceSizes(1) = (mistake == "workspace" ? 0 : 16 << 20) + 64;
    return ge::GRAPH_SUCCESS;
}
static ge::graphStatus Check(const ge::Operator& op, ge::AscendString&) { return op.GetInputDesc("x").GetDataType(); }
namespace ops {
struct Keep : OpDef {
    explicit Keep(const char* name) : OpDef(name)
    {
        Input("x").DataType({ge::DT_INT32, ge::DT_INT16});
        Input("unused").ParamType(OPTIONAL).DataTypeList({ge::DT_FLOAT, ge::DT_INT4});
        Input("limit").DataType({ge::DT_INT32, ge::DT_INT32}).ValueDepend(REQUIRED);
        Output("kept").Follow("x").OutputShapeDependOnCompute();
        Output("x").Follow("x").UnknownShapeFormat({std::vector{ge::FORMAT_ND}});
        Attr("mistake").AttrType(OPTIONAL).String("");
        Attr("table").AttrType(OPTIONAL).ListListInt({{5, 6}, {7}});
        AICore().SetCheckSupport(Check).SetTiling(Tile).AddConfig("ascend910b");
        optiling::OpCheckFuncHelper(FUNC_CHECK_SUPPORTED, name, AICore().GetCheckSupport());
    }
};
OP_ADD(Keep);
}
"""
KERNEL = """#include "kernel_operator.h"
// Moves what is below the limit from x to kept, and leaves out the first span.first elements.
extern "C" __global__ __aicore__ void keep(
    GM_ADDR x, GM_ADDR unused, GM_ADDR limit, GM_ADDR kept, GM_ADDR same, GM_ADDR shapes, GM_ADDR w, GM_ADDR tiling)
{
    GET_TILING_DATA(t, tiling);
    if (TILING_KEY_IS(1) && unused == nullptr) {
        auto count = (__gm__ uint64_t*)AscendC::GetUserWorkspace(w);
        *count = 0;
        for (int i = t.span.first; i < t.sizes[2]; i++) {
            DTYPE_X value = ((__gm__ DTYPE_X*)x)[i];
            if (value < t.limit) ((__gm__ DTYPE_KEPT*)kept)[(*count)++] = value, ((__gm__ DTYPE_X_REF*)same)[i] = 0;
        }
        ((__gm__ uint64_t*)shapes)[0] = 0x80000001;
        ((__gm__ uint64_t*)shapes)[1] = *count;
    }
}
"""
FILES = {
    "CMakeLists.txt": "",
    "keep/op_host/keep_tiling.h": TILING,
    "keep/op_host/keep.cpp": HOST,
    "keep/op_host/base.h": "#error the one in common/inc is meant",
    "common/inc/op_host/base.h": "",
    "keep/op_kernel/keep.cpp": KERNEL,
    "shared/op_host/cores.h": "namespace shared { int Cores(); }",
    "shared/op_host/unrelated.cpp": "#error this is not needed",
    "shared/op_host/cores.cpp": '#include "cores.h"\nnamespace shared {\nint Cores() { return 1; }\n}',
    "logs/op_host/logs.cpp": '#include "log/log.h"\nOP_ADD(Logs);',
    "logs/op_kernel/logs.cpp": "",
}
X = np.int32([1, 9, 2, 8, 3])


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("operators") / "my répository"
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    return root


@pytest.fixture(scope="module")
def keep(repository):
    return npurig.load_operator(repository / "keep")


@pytest.fixture
def device():
    with npurig.open_device("emulator", soc="910B") as opened:
        yield opened


def test_the_definition(keep):
    definition = keep.definition("910B")
    assert [(each.name, each.kind) for each in definition.inputs[:2]] == [("x", "required"), ("unused", "optional")]
    assert [each.default for each in definition.attributes] == ["", [[5, 6], [7]]]
    assert [each.dtypes[:2] for each in definition.columns] == [
        (x, unused) for x in ("int32", "int16") for unused in ("float32", "int4")
    ]
    with pytest.raises(npurig.UnsupportedError, match="Keep is defined for ascend910b"):
        keep.definition("950")
    with npurig.open_device(soc="950") as other, pytest.raises(npurig.UnsupportedError, match="with --npu-soc"):
        other.call(keep)


@pytest.mark.parametrize("backend", ["emulator", "loopback"])
def test_a_computed_shape_an_output_in_place_and_a_workspace(keep, backend):
    with npurig.open_device(backend, soc="910B") as device:
        kept, left = device.call(keep, X, limit=5)
    assert (kept.tolist(), left.tolist(), X.tolist()) == ([2, 3], [1, 9, 0, 8, 0], [1, 9, 2, 8, 3])


def test_tiling_alone(keep):
    nibbles = npurig.Formatted(np.uint8([0, 0]), dtype="int4", shape=3)
    assert keep.plan("910B", X, nibbles, 5).column.dtypes[1] == "int4"
    tiling = keep.plan("910B", npurig.Formatted(X, original_shape=(2, 3)), limit=5, table=[[], [1, 2]]).tiling
    assert (tiling.key, tiling.blocks, tiling.fields) == (1, 1, {"sizes": [0, 0, 6], "span.first": 2, "limit": 5})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("crash", r"keep.cpp:9: crash: the tiling of Keep touches memory"),
        ("throw", r"crash: the tiling of Keep throws an exception: vector"),
        ("exit", r"crash: the tiling of Keep ends its process"),
        ("blocks", r"sets no block count"),
        ("key", r"561003.*builds no kernel for tiling key 2"),
        ("workspace", r"(?s)op_kernel/keep.cpp:9: out-of-bounds.*a workspace of 64 bytes.*sizes=\[0, 0, 5\]"),
    ],
)
def test_a_mistake_in_the_tiling_and_the_next_call(device, keep, mistake, message):
    with pytest.raises(npurig.RigError, match=message):
        device.call(keep, X, limit=5, mistake=mistake)
    assert keep.plan("910B", X, limit=5).tiling.key == 1


def test_an_output_in_place_may_have_other_axes(keep):
    outs = [npurig.Out(5, "int32"), npurig.Formatted(npurig.Out((1, 1, 5), "int32"))]
    assert keep.plan("910B", X, None, 4, out=outs).tiling.fields["sizes"] == [0, 2, 5]


def test_a_failure_shows_only_its_own_log(keep):
    for _ in range(2):
        with pytest.raises(npurig.AclError, match=r"Its log ends:\n  no tile fits$"):
            keep.plan("910B", X, limit=5, mistake="fail")


def test_a_tiling_that_loops(keep, monkeypatch):
    monkeypatch.setattr(keep.built("910B").host._child.process, "_seconds", 0.2)
    with pytest.raises(npurig.Finding, match=r"(?s)hang: the tiling of Keep was stopped.*looking for a tile"):
        keep.plan("910B", X, limit=5, mistake="loop")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": X}, "needs its input 'limit'"),
        ({"x": X, "limit": 1.5}, "'limit' is int32, which cannot hold 1.5"),
        ({"x": X, "limits": 1}, "did you mean limit"),
        ({"x": X, "limit": 1, "mistake": 3}, "'mistake' of Keep is String"),
        ({"x": X, "limit": 1, "out": npurig.Out(5, "int32")}, r"has 2 outputs \(kept, x\), and out= gives 1"),
        ({"x": X.astype("int8"), "limit": 1}, "no column for x int8.* It has int32, int32; int16, int16"),
        ({"x": npurig.Formatted(X, "NZ"), "limit": 1}, "no column for x int32 FRACTAL_NZ"),
    ],
)
def test_unusable_arguments(device, keep, arguments, message):
    with pytest.raises(npurig.RigError, match=message):
        device.call(keep, **arguments)


def test_a_header_of_the_project_is_not_taken_for_one_of_canns(tmp_path):
    for name in ("op_host", "settings/tiling"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "settings/tiling/sizes.h").write_text("#define TILE 64")
    (tmp_path / "op_host/a.cpp").write_text('#include "tiling/sizes.h"\nOP_ADD(A);')
    with pytest.raises(npurig.CompileError, match=r"a.cpp: tiling/sizes.h is in no include folder; pass .*settings"):
        npurig.load_operator(tmp_path).definition("910B")


def test_op_check(repository):
    result = CliRunner().invoke(main, ["op", "check", str(repository), "--soc", "910B", "--json"])
    keep, logs = json.loads(result.stdout)
    assert (result.exit_code, keep["state"], keep["keys"], logs["state"]) == (1, "ok", [1], "blocked")
    assert "log/log.h belongs to CANN's opbase" in logs["obstacles"][0]
    assert CliRunner().invoke(main, ["op", "check", str(repository / "keep"), "--soc", "950"]).exit_code == 2
