#include "record/work.h"

#include <string.h>

#include "record/ops.h"
#include "record/sampling.h"

enum formula {
    NOT_LOOKED_UP,
    NO_FORMULA,
    MATMUL,
    MATMUL_WITH_BIAS,
    CONVOLUTION,
    CONVOLUTION_BACKWARD,
    ATTENTION,
    ATTENTION_BACKWARD,
};

// Each name is followed by a space. Those with no namespace are ONNX Runtime's.
static const char *const ops_by_formula[] = {
    [MATMUL] = " aten::mm aten::bmm aten::_int_mm aten::_scaled_mm MatMul ",
    [MATMUL_WITH_BIAS] =
        " aten::addmm aten::addmm_ aten::_addmm_activation aten::baddbmm "
        "aten::baddbmm_ ",
    [CONVOLUTION] =
        " aten::mkldnn_convolution aten::cudnn_convolution aten::miopen_convolution "
        "aten::mkldnn_convolution_transpose aten::cudnn_convolution_transpose "
        "aten::_slow_conv2d_forward aten::slow_conv3d_forward aten::_conv_depthwise2d "
        "aten::slow_conv_dilated2d aten::slow_conv_transpose2d "
        "aten::slow_conv_transpose3d aten::_nnpack_spatial_convolution ",
    [CONVOLUTION_BACKWARD] = " aten::convolution_backward ",
    [ATTENTION] =
        " aten::_scaled_dot_product_flash_attention_for_cpu "
        "aten::_scaled_dot_product_flash_attention "
        "aten::_scaled_dot_product_efficient_attention "
        "aten::_scaled_dot_product_cudnn_attention ",
    [ATTENTION_BACKWARD] =
        " aten::_scaled_dot_product_flash_attention_for_cpu_backward "
        "aten::_scaled_dot_product_flash_attention_backward "
        "aten::_scaled_dot_product_efficient_attention_backward "
        "aten::_scaled_dot_product_cudnn_attention_backward ",
};

static uint8_t formulas[MAX_OPS];

static bool is_listed(const char *list, const char *name) {
    for (const char *found = list; *name && (found = strstr(found + 1, name));)
        if (found[-1] == ' ' && found[strlen(name)] == ' ') return true;
    return false;
}

COLD static enum formula look_up(uint16_t op) {
    const struct name *name = names_get(&op_names, op);
    for (enum formula each = MATMUL; name && each < LENGTH(ops_by_formula); each++)
        if (is_listed(ops_by_formula[each], name->bytes)) return each;
    return NO_FORMULA;
}

static enum formula formula_of(uint16_t op) {
    uint8_t *known = &formulas[op % MAX_OPS];
    if (UNLIKELY(LOAD(*known) == NOT_LOOKED_UP)) STORE(*known, (uint8_t)look_up(op));
    return LOAD(*known);
}

bool work_has_formula(uint16_t op) {
    return formula_of(op) != NO_FORMULA;
}

static uint64_t matmul(const struct shape *factors) {
    return 2 * shape_elements(factors[0]) * (factors[1].rank > 1 ? shape_size(factors[1], -1) : 1);
}

// Each element of the output meets one filter. In a transposed convolution, each element of the
// input does. That side has a channel for each filter, and if both have, it is the smaller.
static uint64_t convolution(struct shape input, struct shape weight, struct shape output) {
    uint64_t filters = shape_size(weight, 0), elements = shape_elements(output);
    if (shape_size(input, 1) == filters &&
        (shape_size(output, 1) != filters || shape_elements(input) < elements))
        elements = shape_elements(input);
    return filters ? 2 * elements * (shape_elements(weight) / filters) : 0;
}

// Forward, there are 2 matmuls. Backward recomputes the scores, and adds 4. A mask saves nothing.
static uint64_t attention(const struct shape *qkv, unsigned with_keys, unsigned with_values) {
    uint64_t key_size = shape_size(qkv[0], -1), value_size = shape_size(qkv[2], -1);
    uint64_t scores = shape_elements(qkv[0]) / (key_size ?: 1) * shape_size(qkv[1], -2);
    return 2 * scores * (with_keys * key_size + with_values * value_size);
}

// Of the gradients of the input and of the weight, those that were asked for.
static unsigned count_gradients(const struct details *details) {
    unsigned count = 0;
    for (unsigned i = 0; i < details->output_count; i++) count += details->outputs[i].rank > 1;
    return count;
}

static bool are_known(const struct shape *shapes, unsigned count, unsigned needed) {
    for (unsigned i = 0; i < needed; i++)
        if (i >= count || !shape_is_known(shapes[i])) return false;
    return true;
}

static bool find_flops(enum formula formula, const struct details *details, uint64_t *flops) {
    static const uint8_t inputs_needed[] = {
        [MATMUL] = 2,    [MATMUL_WITH_BIAS] = 3,   [CONVOLUTION] = 2, [CONVOLUTION_BACKWARD] = 3,
        [ATTENTION] = 3, [ATTENTION_BACKWARD] = 4,
    };
    const struct shape *in = details->inputs.shapes;
    if (!are_known(in, details->inputs.count, inputs_needed[formula]) ||
        !are_known(details->outputs, details->output_count, formula == CONVOLUTION))
        return false;
    switch (formula) {
    case MATMUL:
    case MATMUL_WITH_BIAS:
        *flops = matmul(in + (formula == MATMUL_WITH_BIAS));
        return true;
    case CONVOLUTION:
        *flops = convolution(in[0], in[1], details->outputs[0]);
        return true;
    case CONVOLUTION_BACKWARD:
        *flops = count_gradients(details) * convolution(in[1], in[2], in[0]);
        return true;
    case ATTENTION:
        *flops = attention(in, 1, 1);
        return true;
    case ATTENTION_BACKWARD:
        *flops = attention(in + 1, 3, 2);
        return true;
    default:
        return false;
    }
}

static uint64_t bytes_of(const struct shape *shapes, unsigned count) {
    uint64_t bytes = 0;
    for (unsigned i = 0; i < count; i++)
        if (shape_is_known(shapes[i])) bytes += shape_bytes(shapes[i]);
    return bytes;
}

uint64_t work_output_bytes(const struct details *details) {
    return bytes_of(details->outputs, details->output_count);
}

struct work work_of(uint16_t op, const struct details *details) {
    struct work work = {0};
    work.is_known = find_flops(formula_of(op), details, &work.flops);
    if (work.is_known)
        work.bytes =
            bytes_of(details->inputs.shapes, details->inputs.count) + work_output_bytes(details);
    return work;
}
