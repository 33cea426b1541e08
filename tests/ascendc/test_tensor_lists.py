import numpy as np
import pytest

import npurig

SOURCE = """using namespace AscendC;
__global__ __vector__ void k(__gm__ uint64_t* list, __gm__ float* a, __gm__ float* b, __gm__ float* out, int index) {
    list[7] = (uint64_t)a;
    list[8] = (uint64_t)b;
    ListTensorDesc tensors(list);
    TensorDesc<float> tensor;
    uint64_t shape[2];
    tensor.SetShapeAddr(shape);
    tensors.GetDesc(tensor, index);
    out[0] = int(tensors.GetSize());
    out[1] = int(100 * tensor.GetDim() + 10 * tensor.GetShape(0) + tensor.GetShape(1));
    out[2] = tensor.GetDataObj().GetValue(1);
    out[3] = tensors.GetDataPtr<float>(0)[2];
}"""


def launch(run, ranks, index):
    words = np.array([56, ranks[0], 1, 3, ranks[1], 4, 5, 0, 0], np.uint64)
    a, b = np.arange(3, dtype=np.float32), np.arange(20, dtype=np.float32) + 50
    return run(SOURCE, npurig.InOut(words), a, b, npurig.Out(4, "float32"), np.int32(index), soc="910B")[1]


@pytest.mark.parametrize("ranks", [(2 << 32 | 2, 2), (2, 1 << 32 | 2)], ids=["a count", "indices"])
def test_a_list_gives_each_tensor_s_shape_and_data(run, ranks):
    assert launch(run, ranks, 1).tolist() == [2, 245, 51, 2]


def test_an_index_past_the_list_is_found(run):
    with pytest.raises(npurig.Finding, match=r"k\.asc:9.*tensor 2 is asked of a list of 2"):
        launch(run, (2 << 32 | 2, 2), 2)
