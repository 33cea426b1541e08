"""Tensor records: dims, dtypes, formats with their sub-formats, and ops that need several records."""

import pytest

from npurig_suites.profiling import records
from npurig_suites.profiling.outputs import cells
from npurig_suites.profiling.packed import THREAD, PackedCapture, kinds
from npurig_suites.profiling.records import ALL_ONES, OUTPUT, tensor

DTYPES = """0=FLOAT 1=FLOAT16 2=INT8 3=INT32 4=UINT8 6=INT16 7=UINT16 8=UINT32 9=INT64 10=UINT64 11=DOUBLE 12=BOOL
    13=STRING 14=DUAL_SUB_INT8 15=DUAL_SUB_UINT8 16=COMPLEX64 17=COMPLEX128 18=QINT8 19=QINT16 20=QINT32 21=QUINT8
    22=QUINT16 23=RESOURCE 24=STRING_REF 25=DUAL 26=DT_VARIANT 27=DT_BF16 28=DT_UNDEFINED 29=DT_INT4 30=DT_UINT1
    31=DT_INT2 32=DT_UINT2 33=DT_COMPLEX32 34=DT_HIFLOAT8 35=DT_FLOAT8_E5M2 36=DT_FLOAT8_E4M3FN 37=DT_FLOAT8_E8M0
    38=DT_FLOAT6_E3M2 39=DT_FLOAT6_E2M3 40=DT_FLOAT4_E2M1 41=DT_FLOAT4_E1M2"""
FRAMEWORK_DTYPES = """230=BOOL_ 231=INT_ 232=INT8_ 233=INT16_ 234=INT32_ 235=INT64_ 236=UINT_ 237=UINT8_ 238=UINT16_
    239=UINT32_ 240=UINT64_ 241=FLOAT_ 242=FLOAT16_ 243=FLOAT32_ 244=FLOAT64_ 245=COMPLEX_"""
FORMATS = """0=NCHW 1=NHWC 2=ND 3=NC1HWC0 4=FRACTAL_Z 5=NC1C0HWPAD 6=NHWC1C0 7=FSR_NCHW 8=FRACTAL_DECONV 9=C1HWNC0
    12=NC1HWC0_C04 13=FRACTAL_Z_C04 14=CHWN 16=HWCN 17=NC1KHKWHWC0 20=HASHTABLE_LOOKUP_LOOKUPS 25=C1HWNCoC0 26=MD
    27=NDHWC 28=FRACTAL_ZZ 29=FRACTAL_NZ 30=NCDHW 31=DHWCN 32=NDC1HWC0 33=FRACTAL_Z_3D 34=CN 35=NC 36=DHWNC
    38=FRACTAL_ZN_LSTM 39=FRACTAL_Z_G 42=NULL 43=ND_RNN_BIAS 44=FRACTAL_ZN_RNN 47=NCL 48=FRACTAL_Z_WINO 49=C1HWC0
    50=FRACTAL_NZ_C0_16 51=FRACTAL_NZ_C0_32 52=FRACTAL_NZ_C0_2 53=FRACTAL_NZ_C0_4 54=FRACTAL_NZ_C0_8"""
FRAMEWORK_FORMATS = """200=UNKNOWN_ 201=DEFAULT_ 203=ND_ 204=NCHW_ 205=NHWC_ 207=NC1HWC0_ 208=FRAC_Z_ 210=FRAC_NZ_
    213=NDHWC_ 217=NDC1HWC0_ 218=NCDHW_ 220=DHWNC_ 221=DHWCN_"""


def numbered(text):
    return {int(code): name for code, name in (pair.split("=") for pair in text.split())}


# For each case: the field, and what each of its values means.
NAMES = {
    "dtypes": ("dtype", numbered(DTYPES)),
    "framework-dtypes": ("dtype", numbered(FRAMEWORK_DTYPES)),
    "unknown-dtypes": ("dtype", {5: "5", 77: "77", 256: "256", ALL_ONES: "UNDEFINED"}),
    "formats": ("format", numbered(FORMATS)),
    "framework-formats": ("format", numbered(FRAMEWORK_FORMATS)),
    "unknown-formats": ("format", {99: "99", 0x363: "867", ALL_ONES: "UNDEFINED"}),
    "sub-formats": ("format", {0x104: "FRACTAL_Z:1", 0x2004: "FRACTAL_Z:32", 0x0321: "FRACTAL_Z_3D:3"}),
    "sub-formats-of-16-bits": ("format", {0x010004: "FRACTAL_Z:256", 0xFFFF04: "FRACTAL_Z:65535"}),
    "bits-above-the-sub-format": ("format", {0x0100001D: "FRACTAL_NZ", 0x05001004: "FRACTAL_Z:16"}),
}
# For each case: the dims as recorded, the shape that they mean, and whether it is in doubt.
DIMS = {
    "every-rank": [(list(range(2, 2 + rank)), list(range(2, 2 + rank)), False) for rank in range(1, 9)],
    "scalar": [([], [], False)],
    "dims-of-32-bits": [([65536, 2**31, ALL_ONES], [65536, 2**31, ALL_ONES], False)],
    "dims-after-a-zero": [([3, 0, 5], [3], True), ([0, 7], [], True), ([1, 2, 3, 4, 5, 6, 0, 8], [*range(1, 7)], True)],
}


@pytest.fixture(scope="module")
def decoded(tmp_path_factory):
    """The tensors of an op for each of the cases above."""
    capture = PackedCapture(tmp_path_factory.mktemp("tensors"))
    for case, (field, names) in NAMES.items():
        entries = [tensor([4], dtype=code) if field == "dtype" else tensor([4], format_=code) for code in names]
        capture.kernel(case, tensors=entries)
    for case, rows in DIMS.items():
        capture.kernel(case, tensors=[tensor(dims) for dims, _, _ in rows])
    profile = capture.read()
    return {name: profile.tensors.filter(op=op) for op, name in profile.ops.select("op", "name").rows()}


@pytest.mark.parametrize("case", NAMES)
def test_names(decoded, case):
    field, names = NAMES[case]
    assert decoded[case][field].to_list() == list(names.values())


@pytest.mark.parametrize("case", DIMS)
def test_dims(decoded, case):
    wanted = [((dims + [0] * 8)[:8], shape, ambiguous) for dims, shape, ambiguous in DIMS[case]]
    assert decoded[case].select("raw_dims", "shape", "ambiguous").rows() == wanted


def test_tensors_go_on_in_further_records(tmp_path):
    capture, counts = PackedCapture(tmp_path), (4, 5, 6, 0, 10, 11, 103)
    for count in counts:
        capture.kernel("Concat", tensors=[tensor([count, place + 1]) for place in range(count)])
    wanted = [(op, [count, place + 1]) for op, count in enumerate(counts) for place in range(count)]
    assert capture.read().tensors.select("op", "shape").rows() == wanted


def test_two_threads_interleave_their_records(tmp_path):
    capture = PackedCapture(tmp_path)
    for thread in (1, 2):
        capture.launch("Same", 10, 20, thread)
        capture.track(15, thread, 1, thread=thread)
        capture.describe("Same", 11, thread=thread)
        capture.run(thread, 1)
    for thread, sizes in ((2, [20] * 5), (1, [10] * 5), (1, [11]), (2, [21, 22])):
        record = records.tensors(thread, capture.stamp(11), capture.hashed("Same"), [tensor([size]) for size in sizes])
        capture.add_host("additional.tensor_info", record)
    wanted = [(0, [size]) for size in [10] * 5 + [11]] + [(1, [size]) for size in [20] * 5 + [21, 22]]
    assert capture.read().tensors.select("op", "shape").rows() == wanted


def test_a_record_that_claims_six_tensors_is_skipped(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.kernel("Bad")
    record = records.tensors(THREAD, capture.stamp(12), capture.hashed("Bad"), [tensor([1])] * 5, count=6)
    capture.add_host("additional.tensor_info", record)
    capture.kernel("Good", tensors=[tensor([2])])
    profile = capture.read()
    assert (profile.tensors.select("op", "shape").rows(), kinds(profile)) == ([(1, [2])], ["bad-record"])


def test_csv_lists_inputs_and_outputs_apart(tmp_path):
    capture = PackedCapture(tmp_path)
    mixed = [tensor([2, 3], 1), tensor([9], 9, 29, OUTPUT), tensor([], 3, 0x2004), tensor([8, 1], 12, 2, OUTPUT)]
    capture.kernel("Mixed", tensors=mixed)
    capture.kernel("Fill", tensors=[tensor([5], role=OUTPUT)])
    headings = [f"{side} {what}" for side in ("Input", "Output") for what in ("Shapes", "Data Types", "Formats")]
    assert cells(capture.read(), "op_summary", *headings) == [
        ('"2,3;"', "FLOAT16;INT32", "ND;FRACTAL_Z:32", '"9;8,1"', "INT64;BOOL", "FRACTAL_NZ;ND"),
        ("N/A", "N/A", "N/A", '"5"', "FLOAT", "ND"),
    ]


def test_csv_tells_nearly_equal_ops_apart(tmp_path):
    first, second, long = tensor([2]), tensor([3]), [1] * 7
    wanted = [
        ([first, second], ('"2;3"', "FLOAT;FLOAT", "ND;ND")),
        ([second, first], ('"3;2"', "FLOAT;FLOAT", "ND;ND")),
        ([first, tensor([3], dtype=1)], ('"2;3"', "FLOAT;FLOAT16", "ND;ND")),
        ([first, tensor([3], format_=0)], ('"2;3"', "FLOAT;FLOAT", "ND;NCHW")),
        ([first, tensor([3], role=OUTPUT)], ('"2"', "FLOAT", "ND")),
        ([tensor([*long, 2])], ('"1,1,1,1,1,1,1,2"', "FLOAT", "ND")),
        ([tensor([*long, 3])], ('"1,1,1,1,1,1,1,3"', "FLOAT", "ND")),
    ]
    capture = PackedCapture(tmp_path)
    for entries, _ in wanted:
        capture.kernel("Op", tensors=entries)
    found = cells(capture.read(), "op_summary", "Input Shapes", "Input Data Types", "Input Formats")
    assert found == [row for _, row in wanted]
