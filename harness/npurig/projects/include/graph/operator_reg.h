// An operator's prototype serves a graph's compiler. It is compiled, and says nothing here.
#pragma once
#include "graph/tensor.h"

namespace npurig {
struct Prototype {
    constexpr Prototype more() const { return {}; }
};
}  // namespace npurig

#define REG_OP(type) static constexpr auto npurig_prototype_##type = npurig::Prototype()
#define INPUT(...) more()
#define OPTIONAL_INPUT(...) more()
#define DYNAMIC_INPUT(...) more()
#define OUTPUT(...) more()
#define DYNAMIC_OUTPUT(...) more()
#define ATTR(...) more()
#define REQUIRED_ATTR(...) more()
#define DATATYPE(...) more()
#define OP_END_FACTORY_REG(type) more();
