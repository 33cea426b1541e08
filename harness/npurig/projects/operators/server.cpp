// The child's side of host.py: it answers one request after another about one operator.
// Requests and answers lie in a file, so that each takes a single call over the socket.
#include <cstdarg>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "ascendc/host_api/tiling/template_argument.h"

namespace {
enum Action { DESCRIBE, INFER, TILE };
constexpr size_t TILING_BYTES = 1 << 20, MAX_LOG_BYTES = 64 << 20, MAX_SHOWN = 64;
constexpr int WARNING = 2;

int mailbox;

struct Operator {
    npurig::Functions functions = {};
    ops::OpDef* (*make)(const char*) = nullptr;
    std::vector<std::pair<const char*, ops::OpAICoreConfig (*)()>> configs;
};

Operator& named(const char* type)
{
    static std::map<std::string, Operator> all;
    return all[type];
}

// Words of 64 bits. Bytes follow their count, and are padded with zeros to beyond the next word.
class Request {
public:
    explicit Request(size_t size) : words(size / 8) { pread(mailbox, words.data(), size, 0); }
    int64_t word() { return words[at++]; }

    void* bytes()
    {
        const int64_t size = word();
        return size < 0 ? nullptr : &words[std::exchange(at, at + size / 8 + 1)];
    }

    void read(gert::Shape& shape) { for (int64_t left = word(); left--;) shape.AppendDim(word()); }

    void read(npurig::Tensors& tensors)
    {
        for (int64_t declarations = word(); declarations--;) {
            const int64_t count = word();
            tensors.declared.push_back({tensors.slots.size(), size_t(std::max<int64_t>(count, 0))});
            if (count < 0) {
                tensors.gaps.push_back(tensors.slots.size());
                tensors.slots.emplace_back().SetDataType(ge::DT_UNDEFINED);
            }
            for (size_t left = tensors.declared.back().GetInstanceNum(); left--;) {
                gert::Tensor& tensor = tensors.slots.emplace_back();
                tensor.SetDataType(ge::DataType(word()));
                tensor.SetStorageFormat(ge::Format(word()));
                tensor.SetOriginFormat(ge::Format(word()));
                read(tensor.MutableStorageShape());
                read(tensor.MutableOriginShape());
                tensor.npurig_data = bytes();
            }
        }
    }

    // How deep its lists go, and then the value.
    const void* attribute()
    {
        const int64_t depth = word();
        if (!depth) return bytes();
        const size_t count = word();
        if (depth == 1) return &lists.emplace_back(bytes(), count);
        auto& rows = tables.emplace_back();
        while (rows.size() < count) rows.push_back(attribute());
        return &lists.emplace_back(rows.data(), count);
    }

private:
    std::vector<int64_t> words;
    size_t at = 0;
    std::list<gert::ContinuousVector> lists;
    std::list<std::vector<const void*>> tables;
};

struct {
    char* bytes = (char*)mmap(nullptr, TILING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t size;
    void (*show)(const void*);
    std::string fields, next_scope;
    std::vector<std::string> scopes;
    size_t numbers_left;
    const char* closer;
} tiling;

std::string without_setter_mark(std::string name)
{
    if (!name.empty() && name.back() == '_') name.pop_back();
    return name;
}

// Making it is also what registers the functions that it names.
ops::OpDef* made(const char* type)
{
    Operator& own = named(type);
    if (!own.make) return nullptr;
    ops::OpDef* definition = own.make(type);
    for (auto [chip, make] : own.configs) definition->AICore().AddConfig(chip, make());
    return definition;
}

void describe(const Operator& own, const ops::OpDef& definition, npurig::Notes& answer)
{
    answer.set("definition", definition.text());
    answer.set("tiles", npurig::json(bool(own.functions.tile)));
    answer.set("infers_shapes", npurig::json(bool(own.functions.infer_shape)));
    answer.set("values_needed", npurig::json(own.functions.values_needed));
    answer.set("shapes_computed", npurig::json(own.functions.shapes_computed));
}

void infer(const npurig::Functions& functions, const gert::ComputeNodeInfo& node, npurig::Notes& answer)
{
    gert::InferShapeContext shapes;
    gert::InferDataTypeContext types;
    shapes.npurig_node = types.npurig_node = &node;
    ge::graphStatus status = functions.infer_type ? functions.infer_type(&types) : 0;
    if (!status && functions.infer_shape) status = functions.infer_shape(&shapes);
    answer.set("status", npurig::json(status));
    std::vector<std::vector<int64_t>> outputs;
    for (const gert::Tensor& tensor : node.npurig_outputs.slots) {
        const gert::Shape& shape = tensor.GetOriginShape();
        outputs.push_back({tensor.GetDataType()});
        for (size_t axis = 0; axis < std::min(shape.GetDimNum(), shape.kMaxDimNum); axis++) outputs.back().push_back(shape[axis]);
    }
    answer.set("outputs", npurig::json(outputs));
}

void tile(const npurig::Functions& functions, const gert::ComputeNodeInfo& node, bool deterministic, npurig::Notes& answer)
{
    static void* compile_info;
    ge::graphStatus status = 0;
    if (!compile_info && functions.parse) {
        gert::TilingParseContext parsing;
        parsing.npurig_node = &node;
        parsing.npurig_compile_info = functions.new_compile_info();
        if (!(status = functions.parse(&parsing))) compile_info = parsing.npurig_compile_info;
    }
    gert::TilingContext context = {};
    auto& result = context.npurig_result;
    context.npurig_node = &node;
    context.npurig_compile_info = compile_info ? compile_info : &compile_info;  // without TilingParse, an empty struct
    context.npurig_deterministic = deterministic;
    result.data.Init(TILING_BYTES, tiling.bytes);
    // Few tilings reach past the first page. The system zeroes the rest, which costs nothing where none has.
    const size_t page = getpagesize();
    memset(tiling.bytes, 0, page);
    if (madvise(tiling.bytes + page, TILING_BYTES - page, MADV_DONTNEED)) memset(tiling.bytes, 0, TILING_BYTES);
    tiling.show = nullptr, tiling.fields = "";
    if (!status) status = functions.tile(&context);
    if (tiling.show) tiling.show(tiling.bytes);
    answer.set("status", npurig::json(status));
    answer.set("key", npurig::json(result.key));
    answer.set("blocks", npurig::json(result.blocks));
    answer.set("clears_outputs", npurig::json(result.clears_outputs));
    answer.set("local_memory", npurig::json(result.local_memory));
    answer.set("workspaces", npurig::json(std::vector<size_t>(result.workspaces, result.workspaces + result.workspace_count)));
    tiling.size = std::min(result.data.GetDataSize(), TILING_BYTES);
    answer.set("fields", "{" + tiling.fields + "}");
}

std::string answered(const char* type, Request request)
{
    static const ops::OpDef* const definition = made(type);
    npurig::Notes answer;
    const int64_t action = request.word();
    if (!definition) return answer.text();
    if (action == DESCRIBE) return describe(named(type), *definition, answer), answer.text();
    gert::ComputeNodeInfo node = {type};
    request.read(node.npurig_inputs);
    request.read(node.npurig_outputs);
    for (int64_t left = request.word(); left--;) node.npurig_attributes.npurig_values.push_back(request.attribute());
    if (action == INFER) infer(named(type).functions, node, answer);
    else tile(named(type).functions, node, request.word(), answer);
    return answer.text();
}
}  // namespace

extern "C" void npurig_main(int, char** argv)
{
    const rlimit log_limit = {MAX_LOG_BYTES, MAX_LOG_BYTES};
    setrlimit(RLIMIT_FSIZE, &log_limit);
    mailbox = dup(STDIN_FILENO);
    freopen("/dev/null", "r", stdin);
    for (std::string answer = "{}";;) {
        std::cout.flush();
        pwrite(mailbox, answer.data(), answer.size(), 0);
        pwrite(mailbox, tiling.bytes, tiling.size, answer.size());
        const uint64_t sizes[] = {answer.size(), std::exchange(tiling.size, 0)};
        const size_t size = npurig::exchange("answer", sizes, 2, false);
        try {
            answer = answered(argv[0], Request(size));
        } catch (const std::exception& error) {
            npurig::report("crash", (std::string("the program throws an exception: ") + error.what()).c_str());
        }
    }
}

// Only logs use this, and the real one would take a slow part of the C++ library to be built.
extern "C" __attribute__((weak)) char* __cxa_demangle(const char* name, char*, size_t*, int* status)
{
    if (status) *status = 0;
    return strdup(name);
}

extern "C" int32_t CheckLogLevel(int32_t, int32_t level) { return level >= WARNING; }

extern "C" void DlogRecord(int32_t, int32_t level, const char* format, ...)
{
    if (level < WARNING) return;
    va_list values;
    va_start(values, format);
    vprintf(format, values);
    va_end(values);
    putchar('\n');
}

namespace npurig {
Functions& functions_of(const char* type) { return named(type).functions; }
int add_operator(const char* type, ops::OpDef* (*make)(const char*)) { return named(type).make = make, 0; }
int add_config(const char* type, const char* chip, ops::OpAICoreConfig (*make)()) { return named(type).configs.push_back({chip, make}), 0; }

gert::Tensor* Tensors::described(size_t index) const { return index < slots.size() ? const_cast<gert::Tensor*>(&slots[index]) : nullptr; }
gert::Tensor* Tensors::at(size_t index) const { return std::count(gaps.begin(), gaps.end(), index) ? nullptr : described(index); }
const gert::AnchorInstanceInfo* Tensors::place(size_t declaration) const { return declaration < declared.size() ? &declared[declaration] : nullptr; }

gert::Tensor* Tensors::of(size_t declaration, size_t member) const
{
    const auto found = place(declaration);
    return found && member < found->GetInstanceNum() ? at(found->GetInstanceStart() + member) : nullptr;
}

uint64_t tiling_key(const std::vector<TemplateParameter>& parameters, std::initializer_list<uint64_t> arguments)
{
    uint64_t key = 0;
    int used = 0;
    for (size_t index = 0; index < std::min(parameters.size(), arguments.size()); used += parameters[index++].bits) {
        const auto& written = parameters[index].values;
        uint64_t code = arguments.begin()[index];
        if (!written.empty()) {
            std::vector<uint64_t> values;
            auto rest = written.begin() + 1;
            for (uint64_t ranges = written[0] == ASCENDC_TPL_UI_LIST ? 0 : *rest++; ranges--; rest += 2) {
                for (uint64_t value = rest[0]; value <= rest[1]; value++) values.push_back(value);
            }
            if (written[0] != ASCENDC_TPL_UI_RANGE) values.insert(values.end(), rest, written.end());
            const auto found = std::find(values.begin(), values.end(), code);
            if (found == values.end()) {
                printf("%s is given %" PRIu64 ", which ASCENDC_TPL_UINT_DECL does not list\n", parameters[index].name, code);
                return INVALID_TILING_KEY;
            }
            code = found - values.begin();
        }
        key |= code << used;
    }
    return used > 64 ? INVALID_TILING_KEY : key;
}

std::string json(const char* text)
{
    std::string quoted = "\"";
    for (char escape[8]; *text; text++) {
        if ((unsigned char)*text >= ' ' && *text != '"' && *text != '\\') quoted += *text;
        else quoted.append(escape, sprintf(escape, "\\u%04x", *text));
    }
    return quoted + "\"";
}

std::string json(long double number)
{
    if (!__builtin_isfinite(number)) return number != number ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
    if (number && number > -1e18 && number < 1e18 && number == (long long)number) return std::to_string((long long)number);
    char text[40];
    snprintf(text, sizeof text, "%.21Lg", number);
    return text;
}

void Notes::set(const char* key, const std::string& text) { child(key).value = text; }

Notes& Notes::child(const char* key)
{
    for (auto& [name, member] : members) {
        if (name == key) return *member;
    }
    return *members.emplace_back(key, std::make_shared<Notes>()).second;
}

std::string Notes::text() const
{
    std::string listed;
    for (auto& [name, member] : members) listed += (listed.empty() ? "" : ",") + json(name.c_str()) + ":" + member->text();
    return value.empty() ? "{" + listed + "}" : value;
}

void note_shown_by(const void* to, void (*show)(const void*))
{
    if (to == tiling.bytes) tiling.show = show;
}

void show_scope(const char* format, const char* name)
{
    if (strchr(format, '=')) tiling.next_scope = without_setter_mark(name) + ".";
    if (strchr(format, '{')) tiling.scopes.push_back(std::exchange(tiling.next_scope, ""));
    if (strchr(format, '}')) tiling.scopes.pop_back();
}

void show_name(const char* name, size_t count)
{
    const std::string path = std::accumulate(tiling.scopes.begin(), tiling.scopes.end(), std::string()) + without_setter_mark(name);
    tiling.fields += (tiling.fields.empty() ? "" : ",") + json(path.c_str()) + (count ? ":[" : ":");
    tiling.numbers_left = std::clamp<size_t>(count, 1, MAX_SHOWN);
    tiling.closer = count ? "]" : "";
}

void show_number(long double value)
{
    if (tiling.numbers_left) tiling.fields += json(value) + (--tiling.numbers_left ? "," : tiling.closer);
}
}  // namespace npurig
